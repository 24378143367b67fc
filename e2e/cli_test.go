//go:build unix

package e2e

import (
	"encoding/json"
	"fmt"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"testing"

	. "magpie/e2e/rig"
)

// failure runs a command that must fail with nothing on standard output, and returns its standard error.
func failure(t *testing.T, e *Env, args ...string) string {
	t.Helper()
	var problems strings.Builder
	cmd := e.Command(args...)
	cmd.Stderr = &problems
	if output, err := cmd.Output(); err == nil || len(output) > 0 {
		t.Errorf("%q printed %q and ended with %v", args, output, err)
	}
	return problems.String()
}

func TestCLIQuestionPrintsItsAnswerAlone(t *testing.T) {
	e := OnTelegram(t)
	e.Run("send", "--to", "terminal:local", "an earlier message")
	cue, near, far, refused := Word(), Word(), Word(), Word()
	e.Model.On(near, Say("a subagent's answer"))
	started := make(chan struct{})
	e.Model.On(far, func(Request) Reply { return Reply{Text: "from afar", Gate: started} })
	e.Model.On(cue, Then(`{"a": "*\"b\"*"}`, Tool("read_file", "path", "downloads/stdin.txt"), Tool("delegate", "tasks", []string{near}),
		Tool("delegate", "tasks", []string{far}, "background", true)))
	cmd, out, aside := e.Command("chat", cue, "--attach", "-"), filepath.Join(e.Dir, "answer"), new(strings.Builder)
	cmd.Stdin, cmd.Stdout, cmd.Stderr = strings.NewReader("green tea"), create(t, out), aside
	if err := cmd.Start(); err != nil {
		t.Fatal(err)
	}
	e.Await("the answer", func() bool { return read(t, out) != "" })
	close(started)
	if err := cmd.Wait(); err != nil {
		t.Fatal(err, aside)
	}
	if got, want := read(t, out), `{"a": "*\"b\"*"}`+"\nBackground subagent done: "+far+"\n\nfrom afar\n"; got != want {
		t.Errorf("standard output is %q, want %q", got, want)
	}
	Has(t, "standard error", aside.String(), "an earlier message", "✓ read_file", "Subagents are working")
	Has(t, "the last request", e.AwaitRequest(cue, 3).Text(), "green tea", "a subagent's answer")

	e.Start()
	e.Model.On(refused, func(Request) Reply { return Reply{Status: http.StatusUnauthorized, Body: "{}"} })
	Has(t, "the failure", failure(t, e, "chat", refused), "refused the API key", "no answer")
	Has(t, "a command's reply", e.Run("chat", "/whoami"), "terminal:local")
}

func create(t *testing.T, path string) *os.File {
	t.Helper()
	file, err := os.Create(path)
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { file.Close() })
	return file
}

func TestCLIMemoryImportWarnsOfAnUnknownChannel(t *testing.T) {
	e := OnTelegram(t)
	for scope, warns := range map[string]bool{"telegarm:1": true, "telegram:1": false, "terminal:local": false} {
		output, err := e.Command("memory", "import", "--scope", scope, e.Write("records", `{"id": "1", "text": "Tea"}`)).CombinedOutput()
		if err != nil || strings.Contains(string(output), "warning") != warns {
			t.Errorf("%s: %v: %s", scope, err, output)
		}
	}
}

func TestCLIMemoriesCannotSteerTheTerminal(t *testing.T) {
	e := OnTelegram(t)
	scope := "--scope=" + e.Person(Ann)
	e.Run("memory", "import", scope, e.Write("memories", `{"id": "a", "text": "likes \u001b[2J tea \u009b"}`))
	for _, args := range [][]string{{"export"}, {"search", "tea"}, {"search", "tea", "--json"}} {
		output := e.Run(append([]string{"memory", scope}, args...)...)
		Has(t, args[0], output, "tea")
		Lacks(t, args[0], output, "\x1b", "\u009b")
	}
}

// A service's secrets are in a file that only systemd reads, so the operator's shell and cron lack them.
func TestCLICommandsNeedNoneOfTheDaemonsVariables(t *testing.T) {
	e := OnTelegram(t)
	withConsole(t, e)
	e.Set("console.token", "${CONSOLE_TOKEN}")
	e.Environ = append(e.Environ, "CONSOLE_TOKEN=the-operators-token")
	e.Start()
	e.Environ = append(e.Environ, "CONSOLE_TOKEN=")
	Has(t, "the chat", e.Run("chat", "/whoami"), "terminal:local")
	Has(t, "the status", e.Run("status", "--json"), `"running":true`)
	e.Run("backup", filepath.Join(e.Dir, "live.tar.gz"))

	e.Stop()
	e.Run("send", "--to", e.Person(Ann), "hello")
	for _, command := range []string{"run", "check", "chat", "doctor"} {
		output, err := e.Command(command).CombinedOutput()
		if err == nil || !strings.Contains(string(output), "CONSOLE_TOKEN is not set") {
			t.Errorf("%s gave %v: %s", command, err, output)
		}
	}
}

func TestCLISendQueuesOnceWithOrWithoutADaemon(t *testing.T) {
	t.Parallel()
	e := New(t, NewDiscord(t)) // where a group and a person are reached in different ways
	ann, text := e.Person(Ann), Word()
	e.Set("channels.telegram", map[string]any{"token": "${ABSENT:-}"})
	Has(t, "the first send", e.Pipe(text+"\n", e.Command("send", "--to", ann, "--key", "k", "-")), "Queued")
	Has(t, "a send without credentials", e.Run("send", "--to", "telegram:1", "hi"), "Queued", "credentials")
	e.Start()
	Has(t, "the second send", e.Run("send", "--to", ann, "--key", "k", text), "Not queued again")
	e.Run("send", "--to", ann, "--file", e.Write("报告.txt", "tea"))
	if file := e.AwaitFiles(DM(Ann), 1)[0]; file.Name != "报告.txt" || string(file.Data) != "tea" {
		t.Errorf("the file arrived as %+v", file)
	}
	e.Once(DM(Ann), text)
	Has(t, "the history", e.Turn(Incoming{From: Ann}).Text(), text, "报告.txt")

	talk := Incoming{From: Ben, Group: 77, Mention: true}
	e.Turn(talk)
	e.Run("send", "--to", "discord:800000077", "to the group")
	e.AwaitText(talk.Room(), "to the group")

	for want, args := range map[string][]string{
		"it has: discord, telegram, terminal:local": {"--to", "slack:1", "hi"},
		"such as telegram:1001":                     {"--to", "1001", "hi"},
		"is empty":                                  {"--to", ann, " "},
		"over 64 KB":                                {"--to", ann, strings.Repeat("x", 70_000)},
		"discord takes at most":                     {"--to", ann, "--file", e.Write("big", strings.Repeat("x", 26<<20))},
	} {
		Has(t, "the refusal", failure(t, e, append([]string{"send"}, args...)...), want)
	}
}

func TestCLIMonitorFollowsTheDaemon(t *testing.T) {
	e := OnTelegram(t)
	Has(t, "the refusal", failure(t, e, "monitor"), "no daemon is running")
	e.Start()
	monitor := func(name string, args ...string) (func() string, func() error) {
		cmd, path := e.Command(append([]string{"monitor"}, args...)...), filepath.Join(e.Dir, name)
		cmd.Stdout = create(t, path)
		if err := cmd.Start(); err != nil {
			t.Fatal(err)
		}
		return func() string { return read(t, path) }, cmd.Wait
	}
	all, allEnds := monitor("all")
	tools, toolsEnds := monitor("tools", "--json", "--kind", "tool", "--chat", e.Person(Ann))
	e.Use(Ben, Tool("read_file", "path", "absent"))
	e.Use(Ann, Tool("write_file", "path", "a", "content", "b", "_intent", "note\u009bit"))
	e.Await("the events", func() bool { return strings.Count(all(), "delivery  ok") >= 2 && tools() != "" })
	e.Stop()
	if allEnds() == nil || toolsEnds() == nil {
		t.Error("a monitor did not fail when the daemon stopped")
	}
	Has(t, "the monitor", all(), "model     started  main", "tool      error    read_file       "+e.Person(Ben))
	Lacks(t, "the monitors", all()+tools(), "\u009b")
	var event struct{ Name string }
	if err := json.Unmarshal([]byte(tools()), &event); err != nil || event.Name != "write_file" {
		t.Errorf("the filtered monitor printed %q (%v)", tools(), err)
	}
}

func TestCLIListingsWorkWithOrWithoutADaemon(t *testing.T) {
	e := OnTelegram(t).Start()
	e.Use(Ann, Tool("schedule", "action", "create", "mode", "say", "in", "2h", "text", "喝茶"))
	for _, running := range []bool{true, false} {
		for command, want := range map[string]string{"status": "CHANNELS", "sessions": e.Person(Ann), "tasks": "喝茶", "people": e.Person(Owner),
			"usage": "REQUESTS", "skills": "builtin", "components": "None.", "undelivered": "None."} {
			if running {
				Has(t, command, e.Run(command), want)
			} else if out := e.Run(command, "--json"); !json.Valid([]byte(out)) || want == "None." && out != "[]\n" {
				t.Errorf("%s --json printed %q", command, out)
			}
		}
		Has(t, "the status", e.Run("status", "--json"), fmt.Sprint(`"running":`, running), `"jobs":`)
		e.Kill()
	}
}

func TestCLIListsAllThatFiftyChatsWroteAtOnce(t *testing.T) {
	const chats = 50
	e, gate, answer := OnTelegram(t).Set("memory.reflect", false).Start(), make(chan struct{}), Word()
	for i := range int64(chats) {
		cue := e.Send(Incoming{From: 2000 + i}, func(Request) Reply { return Reply{Text: answer, Gate: gate} })
		e.AwaitRequest(cue, 0)
	}
	close(gate)
	for i := range int64(chats) {
		e.AwaitText(DM(2000+i), answer)
	}
	if histories := strings.Count(e.Run("sessions", "--json", "--prefix", "telegram:20"), `"conversations":1,`); histories != chats {
		t.Errorf("%d chats have a conversation", histories)
	}
	Has(t, "the usage", e.Run("usage", "--json"), `"models":[{"name":"main","requests":50,`)
}
