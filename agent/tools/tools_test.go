package tools

import (
	"context"
	"encoding/json"
	"fmt"
	"io"
	"strings"
	"testing"
	"time"

	"magpie/internal/redact"
	"magpie/internal/workspace"
	"magpie/scheduler"
	"magpie/store"
	"magpie/store/bolt/bolttest"
)

func newCall(t *testing.T, files ...string) *Call {
	t.Helper()
	space, err := workspace.Folders(t.TempDir()).Open("test:ann")
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(space.Close)
	for i := 0; i < len(files); i += 2 {
		if err := space.Write(files[i], strings.NewReader(files[i+1])); err != nil {
			t.Fatal(err)
		}
	}
	return &Call{Origin: store.Origin{Person: "test:ann", Address: store.PrivateChat("test:ann")}, MaxUpload: 2048, MaxResult: 1000, Secrets: new(redact.Secrets), Workspace: space}
}

// expect runs a tool and holds its result, or "error: " and its error, to contain want.
func expect(t *testing.T, tool Tool, call *Call, args, want string) string {
	t.Helper()
	result, err := tool.Run(t.Context(), call, args)
	if err != nil {
		result = "error: " + err.Error()
	}
	if !strings.Contains(result, want) {
		t.Errorf("%s %s gave %.200q, want %q", tool.Name, args, result, want)
	}
	return result
}

func TestArgumentsAreHeldToTheirStruct(t *testing.T) {
	type args struct {
		Name  string `json:"name" description:"Who."`
		Count int    `json:"count,omitempty"`
	}
	tool := New("greet", "", ReadOnly, func(_ context.Context, _ *Call, a args) (string, error) { return fmt.Sprint(a), nil })
	var schema struct {
		Required   []string
		Properties map[string]struct{ Type, Description string }
	}
	if err := json.Unmarshal(tool.Schema, &schema); err != nil || fmt.Sprint(schema) != "{[name] map[_intent:{string } count:{integer } name:{string Who.}]}" {
		t.Errorf("the schema is %s", tool.Schema)
	}
	for raw, want := range map[string]string{
		`{"name": "Ann", "count": 2}`:                              "{Ann 2}",
		`{"name": "", "count": "", "other": null, "_intent": "x"}`: "{ 0}",
		`{"name": "Ann", "count": "two"}`:                          "error: the argument count does not fit its type, integer",
		`{"name": "Ann", "until": "May"}`:                          "error: there is no argument until; there are count, name",
		`{"name": null}`:                                           "error: the argument name is missing",
		``:                                                         "error: the argument name is missing",
		`{"name": "A`:                                              "error: the arguments are not a valid JSON object",
		`[]`:                                                       "error: the arguments are not a valid JSON object",
	} {
		expect(t, tool, nil, raw, want)
	}
}

func TestReadFile(t *testing.T) {
	call := newCall(t, "in/gbk.csv", "\xb1\xb1\xbe\xa9;42\r\n", "in/empty", "", "scan.png", "\x89PNG\x00\x00")
	for args, want := range map[string]string{
		`{"path": "in/gbk.csv"}`:               "北京;42\n",
		`{"path": "in/empty"}`:                 "(empty file)",
		`{"path": "."}`:                        "in/\nscan.png",
		`{"path": "scan.png"}`:                 "error: scan.png is not text",
		`{"path": "nope"}`:                     "error: nope: file does not exist",
		`{"path": "../ben/a"}`:                 "outside this chat's workspace",
		`{"path": "in/gbk.csv", "offset": 99}`: "error: the offset must be below 10",
	} {
		expect(t, ReadFile(), call, args, want)
	}
}

func TestLongFileIsReadInPagesThatLoseNothing(t *testing.T) {
	text := strings.Repeat("北京", 250)
	call := newCall(t, "long.txt", text)
	first, hint, _ := strings.Cut(expect(t, ReadFile(), call, `{"path": "long.txt"}`, "read on with offset"), "\n")
	offset := strings.TrimSuffix(hint[strings.LastIndex(hint, " "):], "]")
	if first+expect(t, ReadFile(), call, `{"path": "long.txt", "offset":`+offset+`}`, "北京") != text {
		t.Error("the pages do not add up to the file")
	}
}

func TestSentFileIsWhatItWasWhenSent(t *testing.T) {
	call, spool := newCall(t), workspace.Spool(t.TempDir())
	expect(t, WriteFile(), call, `{"path": "out/报告.txt", "content": "first"}`, "Wrote 5 bytes")
	expect(t, SendFile(spool), call, `{"path": "out/报告.txt", "caption": "**Here**"}`, "on its way")
	expect(t, WriteFile(), call, `{"path": "out/报告.txt", "content": "second"}`, "Wrote")
	letter := call.Outbox[0]
	sent, err := spool.Open(letter.File.Copy)
	if err != nil {
		t.Fatal(err)
	}
	defer sent.Close()
	if content, _ := io.ReadAll(sent); string(content) != "first" || letter.File.Name != "报告.txt" || letter.Text != "**Here**" {
		t.Errorf("sent %+v with %q", letter, content)
	}
}

func TestFilesThatCannotBeSent(t *testing.T) {
	call, tool := newCall(t, "big.bin", strings.Repeat("x", 3000), "in/empty", ""), SendFile(workspace.Spool(t.TempDir()))
	for _, path := range []string{"big.bin", "in", "in/empty", "nope", "/etc/passwd"} {
		expect(t, tool, call, `{"path": "`+path+`"}`, "error: "+path)
	}
	if len(call.Outbox) != 1 || call.Outbox[0].Text != "I cannot send big.bin: the limit here is 2 KB." {
		t.Errorf("the chat gets %+v", call.Outbox)
	}
}

func TestSchedule(t *testing.T) {
	db := bolttest.Open(t)
	tool := Schedule(&scheduler.Scheduler{Store: db, Zone: time.UTC})
	use := func(args, want string) []store.Job {
		call := newCall(t)
		expect(t, tool, call, args, want)
		if err := db.Apply(t.Context(), call.Effects); err != nil {
			t.Fatal(err)
		}
		return call.Jobs
	}
	const create = `{"action": "create", "mode": "do", "text": "weather", "cron": "0 8 * * 1-5", "in": "", "times": 0}`
	id := use(create, "08:00")[0].ID
	use(`{"action": "list"}`, "Task "+id+": weather")
	use(`{"action": "cancel", "id": "nope"}`, "error: nothing scheduled here")
	use(`{"action": "cancel", "id": "`+id+`"}`, "Cancelled: weather")
	use(`{"action": "list"}`, "Nothing is scheduled")
	use(`{"action": "snooze"}`, "error: the action")

	run := newCall(t)
	run.Scheduled = true
	if expect(t, tool, run, create, "error: a scheduled run cannot create jobs"); !run.Empty() {
		t.Error("a run created a job")
	}
}

func TestNoPageShowsAPieceOfASecret(t *testing.T) {
	call := newCall(t, "env", "KEY=sk-very-secret")
	call.Secrets.Add("sk-very-secret")
	expect(t, ReadFile(), call, `{"path": "env", "offset": 5}`, "redacted]")
}

func TestAskEndsTheTurnWithButtonsThatCannotRunCommands(t *testing.T) {
	call := newCall(t)
	expect(t, Ask(), call, `{"question": "Which?", "options": ["/allow 666", "", "`+strings.Repeat("长", 40)+`"]}`, "shown")
	letter := call.Answer
	if !strings.HasPrefix(letter.Text, "Which?\n\n1. /allow 666\n2. 长") || letter.Buttons[0].Text != "1. /allow 666" || len(letter.Buttons[1].Text) > store.MaxButtonText {
		t.Errorf("asked %+v", letter)
	}
	expect(t, Ask(), call, `{"question": " "}`, "error: the question is empty")
	call.Scheduled = true
	expect(t, Ask(), call, `{"question": "Which?"}`, "error: a scheduled run")
}
