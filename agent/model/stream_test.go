package model

import (
	"encoding/json"
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"reflect"
	"slices"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"magpie/store"
)

func TestRecordings(t *testing.T) {
	const dir = "../../../shared/data/streams/"
	data, err := os.ReadFile(dir + "expected.json")
	if errors.Is(err, fs.ErrNotExist) {
		t.Skip("the recorded streams are not in", dir)
	}
	type call struct {
		Name      string
		Arguments map[string]any
	}
	var expected map[string][]call
	if err := json.Unmarshal(data, &expected); err != nil {
		t.Fatal(err)
	}
	if files, _ := filepath.Glob(dir + "*.sse"); len(files) != len(expected) {
		t.Errorf("%d recordings have %d expectations", len(files), len(expected))
	}
	replayed := map[string]string{
		"deepseek.sse": `"reasoning_content":"The user`, "zai-glm.sse": `"reasoning_content":"The user`,
		"llama-cpp.sse": `"reasoning_content":"User`, "openrouter-gemini.sse": `"reasoning_details":[{"type":"reasoning.encrypted"`,
	}
	for name, want := range expected {
		t.Run(name, func(t *testing.T) {
			stream, err := os.ReadFile(dir + name)
			if err != nil {
				t.Fatal(err)
			}
			cfg := Config{}
			if strings.HasPrefix(string(stream), "event: message_start") {
				cfg.API = Anthropic
			}
			client, _ := serveAs(cfg, ok(string(stream)))
			reply := ask(t, client, Request{})
			body := bodyOf(t, client, Request{Entries: []store.Entry{reply.Entry}})
			got := make([]call, len(reply.Calls))
			for i, c := range reply.Calls {
				got[i].Name = c.Name
				if json.Unmarshal([]byte(c.Args), &got[i].Arguments) != nil || !strings.Contains(body, `"id":"`+c.ID+`"`) {
					t.Errorf("%+v went back as %s", c, body)
				}
			}
			if !reflect.DeepEqual(got, want) || !strings.Contains(body, replayed[name]) {
				t.Errorf("got %+v, want %+v; sent back %s", got, want, body)
			}
			if counted := reply.Usage.Input > 0 && reply.Usage.Output > 0; counted != (cfg.API == Anthropic || strings.Contains(string(stream), "prompt_tokens")) {
				t.Errorf("usage is %+v", reply.Usage)
			}
			// Wherever the stream is cut, it yields all of its calls or none.
			for cut := 0; cut < len(stream); cut += len(stream)/20 + 1 {
				client, _ := serveAs(cfg, ok(string(stream[:cut])))
				if part, _, failed := client.try(t.Context(), Request{}, []byte("{}"), &preview{}); failed == nil && !reflect.DeepEqual(part.Calls, reply.Calls) {
					t.Errorf("cut at %d: %+v", cut, part.Calls)
				}
			}
		})
	}
}

func callsOf(reply Reply) string {
	var list []string
	for _, c := range reply.Calls {
		list = append(list, c.ID+"/"+c.Name+c.Args)
	}
	return strings.Join(list, " ")
}

func TestCallDeltas(t *testing.T) {
	d := func(head, name, args string) string {
		return calls(`{` + head + `"function":{"name":"` + name + `","arguments":` + string(toJSON(args)) + `}}`)
	}
	const i0, i1, a, b = `"index":0,`, `"index":1,`, `"id":"a",`, `"id":"b",`
	for name, c := range map[string]struct{ stream, want string }{
		"no index":            {d(a, "f", "{") + d("", "", "}") + d(b, "f", "{") + d("", "", "}"), "a/f{} b/f{}"},
		"always index 0":      {d(i0+a, "f", "{}") + d(i0+b, "g", "{") + d(i0, "", "}"), "a/f{} b/g{}"},
		"first index 1":       {d(i1+a, "f", "{") + d(i1, "", "}"), "a/f{}"},
		"interleaved":         {d(i0+a, "f", `{"x"`) + d(i1+b, "g", "{") + d(i0, "", ":1}") + d(i1, "", "}"), `a/f{"x":1} b/g{}`},
		"unknown index":       {d(i0+a, "f", "{") + d(i1, "", "}"), "a/f{}"},
		"later id empty":      {d(i0+a, "f", "{") + d(i0+`"id":"",`, "", "}"), "a/f{}"},
		"no id":               {d(i0, "f", "") + d(i1, "f", ""), "/f{} /f{}"},
		"no id or index":      {d("", "f", `{"x":1}`) + d("", "f", `{"x":2}`) + d("", "g", ""), `/f{"x":1} /f{"x":2} /g{}`},
		"shared id":           {d(i0+a, "f", "{}") + d(i1+a, "f", "{}"), "a/f{} a/f{}"},
		"shared id, no index": {d(a, "f", `{"x":1}`) + d(a, "f", `{"x":2}`), `a/f{"x":1} a/f{"x":2}`},
		"name in every chunk": {d(i0+a, "f", `{"x":`) + d(i0+a, "f", "{}") + d(i0, "f", "}") + d(i0, "f", ""), `a/f{"x":{}}`},
		"name late":           {d(i0+a, "", "") + d(i0, "f", "{}"), "a/f{}"},
		"call repeated":       {d(i0+a, "f", "{}") + d(i0+a, "f", "{}"), "a/f{}"},
		"invalid arguments":   {d(a, "f", `{"x`), `a/f{"x`},
		"object arguments":    {calls(`{"id":7,"function":{"name":"f","arguments":{"x":1}}}`), `7/f{"x":1}`},
		"empty delta":         {calls(`{"index":0}`), ""},
		"Kimi's ids":          {d(i0+`"id":"functions.f:0",`, "f", "{}"), "functions.f:0/f{}"},
		"two finishes":        {d(a, "f", "{}") + finish("tool_calls"), "a/f{}"},
	} {
		if got := callsOf(complete(t, Request{}, c.stream+stop)); got != c.want {
			t.Errorf("%s: got %s, want %s", name, got, c.want)
		}
	}
	for stream, want := range map[string]string{
		d(a, "f", ""):                                     "",
		d(a, "f", "{}") + d(b, "g", `{"x":"cu`):           "a/f{}",
		d(a, "f", `{"x`) + d(b, "g", "{}"):                "",
		text(`<tool_call>{"name":"f","arguments":{"x":1`): "",
		says(`{"reasoning":"hm"}`):                        "",
	} {
		reply := complete(t, Request{Tools: []Tool{{Name: "f"}}}, stream+finish("length")+stop)
		if got := callsOf(reply); got != want || !reply.Truncated || reply.Text != "" {
			t.Errorf("%s ended for length: got %+v", stream, reply)
		}
	}
}

func TestUsage(t *testing.T) {
	const counts = `"prompt_tokens":100,"completion_tokens":7`
	for _, tail := range []string{
		event(`{"choices":[],"usage":{` + counts + `,"prompt_tokens_details":{"cached_tokens":60}}}`),
		event(`{"usage":{` + counts + `,"prompt_cache_hit_tokens":60,"prompt_tokens_details":null}}`),
		event(`{"choices":[{"usage":{` + counts + `,"cached_tokens":60}}]}`),
		event(`{"usage":{` + counts + `},"timings":{"cache_n":60}}`),
		event(`{"usage":{"prompt_tokens":100,"completion_tokens":2,"total_tokens":107,"cached_tokens":60}}`),
		event(`{"usage":{"prompt_tokens":1}}`) + event(`{"usage":{`+counts+`,"cached_tokens":60}}`) + event(`{"usage":null}`),
	} {
		if got := complete(t, Request{}, finish("stop")+tail+done).Usage; got != (store.Usage{Input: 100, Cached: 60, Output: 7}) {
			t.Errorf("%s: got %+v", tail, got)
		}
	}
}

func TestReportedCostAndCacheWrites(t *testing.T) {
	stream := finish("stop") + event(`{"usage":{"prompt_tokens":100,"cost":0.00025,"prompt_tokens_details":{"cache_write_tokens":30}}}`)
	for baseURL, micros := range map[string]int64{"https://openrouter.ai/api/v1": 250, testURL: 0} { // elsewhere the unit is unknown
		client, _ := serve(baseURL, ok(stream))
		if got := ask(t, client, Request{}).Usage; got != (store.Usage{Input: 100, Stored: 30, Micros: micros}) {
			t.Errorf("%s: got %+v", baseURL, got)
		}
	}
	if got := complete(t, Request{}, event(`{"usage":{"prompt_tokens":1,"cost":{"total":2}}}`)+stop).Usage.Input; got != 1 {
		t.Errorf("beside a cost in parts, the input is %d", got)
	}
}

func TestFraming(t *testing.T) {
	whole := text("hi") + stop
	for name, stream := range map[string]string{
		"CRLF and a BOM":     "\uFEFF" + strings.ReplaceAll(whole, "\n", "\r\n"),
		"no empty lines":     strings.ReplaceAll(whole, "\n\n", "\n"),
		"no space":           strings.ReplaceAll(whole, "data: ", "data:"),
		"no [DONE]":          text("hi") + finish("stop"),
		"no finish reason":   text("hi") + done,
		"whole, without one": `{"choices":[{"message":{"content":"hi"},"finish_reason":null}]}`,
		"other fields":       "event: message\nid: 1\nretry: 5\n" + whole,
		"data in lines":      "data: {\"choices\":\ndata: [{\"delta\":{\"content\":\"hi\"}}]}\n\n" + stop,
		"a long line":        says(`{"reasoning":"`+strings.Repeat("x", 100_000)+`"}`) + whole,
		"many comments":      strings.Repeat(": keep-alive\n\n", 1000) + whole,
		"no error":           event(`{"error":null,"base_resp":{"status_code":0}}`) + whole,
		"parts":              says(`{"content":[{"type":"thinking","thinking":[]},{"type":"text","text":"hi"}]}`) + stop,
		"a refusal":          says(`{"refusal":"hi"}`) + stop,
		"message repeats":    text("hi") + event(`{"choices":[{"message":{"content":"hi"},"finish_reason":"stop"}]}`),
		"not a stream":       "{\n\"choices\": [{\"message\":{\"content\":\"hi\"},\n\"finish_reason\":\"stop\"}]}",
	} {
		if got := complete(t, Request{}, stream).Text; got != "hi" {
			t.Errorf("%s: got %q", name, got)
		}
	}
	if got := complete(t, Request{}, stop); !reflect.DeepEqual(got.Entry, store.Entry{Role: store.Assistant, Model: me}) {
		t.Errorf("an empty reply became %+v", got)
	}
}

func TestEitherEndIsEnough(t *testing.T) {
	pings := slices.Repeat([]string{": ping\n\n"}, 100)
	for name, c := range map[string]struct {
		api    string
		pieces []string // a second apart, and the stream stays open
		output int
		took   time.Duration
	}{
		"keep-alives after the finish": {Chat, append([]string{text("a") + finish("stop")}, pings...), 0, time.Second + usageLimit},
		"late usage":                   {Chat, []string{text("a") + finish("stop"), pings[0], event(`{"usage":{"completion_tokens":7}}`)}, 7, 3*time.Second + endLimit},
		"no message_stop":              {Anthropic, []string{thoughtfulBlocks + event(`{"type":"message_delta","delta":{"stop_reason":"tool_use"},"usage":{"output_tokens":7}}`)}, 7, time.Second + endLimit},
		"no stop reason":               {Anthropic, []string{thoughtfulBlocks + event(`{"type":"message_stop"}`)}, 1, time.Second + drainLimit},
		"only [DONE]":                  {Responses, []string{thoughtfulItems + done}, 0, time.Second + drainLimit},
	} {
		synctest.Test(t, func(t *testing.T) {
			client, s := serveAs(Config{API: c.api}, drip(time.Second, c.pieces...))
			reply := ask(t, client, Request{})
			if took := time.Since(s.times[0]); reply.Text == "" || reply.Usage.Output != c.output || took != c.took {
				t.Errorf("%s: got %+v after %v", name, reply, took)
			}
		})
	}
}

func TestPreviewsStayLinear(t *testing.T) {
	const pieces, piece = 10_000, "word "
	total := 0
	complete(t, Request{OnText: func(sofar string) { total += len(sofar) }}, strings.Repeat(text(piece), pieces)+stop)
	if size := pieces * len(piece); total < size || total > 110*size {
		t.Errorf("%d bytes were shown for an answer of %d", total, size)
	}
}
