package model

import (
	"errors"
	"fmt"
	"net/http"
	"strings"
	"testing"

	"magpie/store"
)

const marked = `,"cache_control":{"type":"ephemeral"}`

// blockEvents streams a block of an Anthropic message.
func blockEvents(index int, start string, deltas ...string) string {
	stream := event(fmt.Sprintf(`{"type":"content_block_start","index":%d,"content_block":%s}`, index, start))
	for _, delta := range deltas {
		stream += event(fmt.Sprintf(`{"type":"content_block_delta","index":%d,"delta":%s}`, index, delta))
	}
	return stream + event(fmt.Sprintf(`{"type":"content_block_stop","index":%d}`, index))
}

func messageEnd(reason string) string {
	return event(`{"type":"message_delta","delta":{"stop_reason":"`+reason+`"},"usage":{"output_tokens":7}}`) + event(`{"type":"message_stop"}`)
}

var (
	messageStart = event(`{"type":"message_start","message":{"content":[],"usage":` +
		`{"input_tokens":10,"cache_read_input_tokens":60,"cache_creation_input_tokens":30,"output_tokens":1}}}`)
	thoughtfulBlocks = messageStart +
		blockEvents(0, `{"type":"thinking","thinking":"","signature":""}`, `{"thinking":"a<"}`, `{"thinking":"b "}`, `{"signature":"SEALED"}`) +
		blockEvents(1, `{"type":"text","text":""}`, `{"text":"Look"}`, `{"text":"ing."}`) + event(`{"type":"ping"}`) +
		blockEvents(2, `{"type":"tool_use","id":"toolu_1","name":"f","input":{}}`, `{"partial_json":""}`, `{"partial_json":"{\"x\":"}`, `{"partial_json":"1}"}`) +
		blockEvents(3, `{"type":"redacted_thinking","data":"SEALED2"}`) +
		blockEvents(4, `{"type":"tool_use","id":"toolu_2","name":"g","input":{}}`, `{"partial_json":""}`)
	thoughtfulMessage = thoughtfulBlocks + messageEnd("tool_use")
)

func TestAnthropicRequest(t *testing.T) {
	picture := []store.Picture{{Type: "image/png", Data: []byte("abc")}}
	const image = `{"type":"image","source":{"type":"base64","media_type":"image/png","data":"YWJj"}}`
	for _, baseURL := range []string{"https://llm.test/x", "https://llm.test/x/v1/"} {
		var bodies []string
		client, _ := serveAs(Config{BaseURL: baseURL, API: Anthropic, Vision: true}, recorded(&bodies, func(r *http.Request) (*http.Response, error) {
			if h := r.Header; r.Method+r.URL.Path != "POST/x/v1/messages" || h.Get("X-Api-Key") != testKey || h.Get("Authorization") != "" ||
				h.Get("Anthropic-Version") != "2023-06-01" || h.Get("Content-Type") != "application/json" {
				t.Errorf("got %s with %v", r.URL, h)
			}
			return ok(thoughtfulMessage)(r)
		}))
		ask(t, client, Request{System: "s<", Tools: []Tool{{Name: "f"}, {"g", "doc", []byte(`{"type": "object"}`)}}, Entries: []store.Entry{
			{Role: store.User, Text: "a", Pictures: picture},
			assistant("", store.Call{ID: "functions.f:0", Name: "f", Args: `{"x": 1}`}, store.Call{Name: "g", Args: "{"}),
			{Role: store.Tool, Answers: 0, Text: "r", Pictures: picture}, user("b"),
		}})
		holds(t, bodies[0], `{"model":"m","stream":true,"max_tokens":8192,"tools":[{"name":"f","input_schema":`+anyArguments+`},`+
			`{"name":"g","description":"doc","input_schema":{"type":"object"}`+marked+`}],"system":[{"type":"text","text":"s<"`+marked+`}],`+
			`"messages":[{"role":"user","content":[{"type":"text","text":"a"},`+image+`]},{"role":"assistant","content":[`+
			`{"type":"tool_use","id":"call00000","name":"f","input":{"x":1}},{"type":"tool_use","id":"call00001","name":"g","input":{"invalid_arguments":"{"}}]},`+
			`{"role":"user","content":[{"type":"tool_result","tool_use_id":"call00000","content":"r"},`+
			`{"type":"tool_result","tool_use_id":"call00001","content":"`+noResult+`"},`+
			`{"type":"text","text":"`+fmt.Sprintf(toolPictures, 1, "f")+`"},`+image+`,{"type":"text","text":"b"`+marked+`}]}]}`)
	}
}

func TestAnthropicThoughtsGoBackAsAndWhereTheyWere(t *testing.T) {
	client, _ := serveAs(Config{API: Anthropic}, ok(thoughtfulMessage))
	shown := ""
	reply := ask(t, client, Request{OnText: func(sofar string) { shown += sofar + "|" }})
	if reply.Text != "Looking." || shown != "Look|Looking.|" || callsOf(reply) != `toolu_1/f{"x":1} toolu_2/g{}` ||
		reply.Usage != (store.Usage{Input: 100, Cached: 60, Stored: 30, Output: 7}) {
		t.Errorf("got %+v, shown %q", reply, shown)
	}
	holds(t, bodyOf(t, client, Request{Entries: []store.Entry{stored(t, reply.Entry)}}),
		`[{"signature":"SEALED","thinking":"a<b ","type":"thinking"},{"type":"text","text":"Looking."},`+
			`{"type":"tool_use","id":"toolu_1","name":"f","input":{"x":1}},{"type":"redacted_thinking","data":"SEALED2"},`+
			`{"type":"tool_use","id":"toolu_2","name":"g","input":{}}]`)
}

func TestAnthropicEnds(t *testing.T) {
	cfg := Config{API: Anthropic}
	client, _ := serveAs(cfg, ok(thoughtfulBlocks+messageEnd("max_tokens")),
		ok(`{"type":"message","content":[{"type":"text","text":"a"},{"type":"server_tool_use"},{"type":"text","text":"b"},`+
			`{"type":"tool_use","id":"t","name":"f","input":{"x":1}}],"stop_reason":"tool_use","usage":{"input_tokens":3,"output_tokens":2}}`))
	cut := ask(t, client, Request{})
	if body := bodyOf(t, client, Request{Entries: []store.Entry{cut.Entry}}); !cut.Truncated || len(cut.Calls) != 1 || strings.Contains(body, "SEALED2") {
		t.Errorf("out of tokens: %+v went back as %s", cut, body)
	}
	if whole := ask(t, client, Request{}); whole.Text != "a\n\nb" || callsOf(whole) != `t/f{"x":1}` || whole.Usage.Input != 3 || whole.Opaque != nil {
		t.Errorf("not a stream: %+v", whole)
	}
	failure := func(kind string) string {
		return "event: error\n" + event(`{"type":"error","error":{"type":"`+kind+`","message":"no"}}`)
	}
	for end, want := range map[string]Kind{
		"": Cut, event("{nonsense") + messageEnd("end_turn"): Garbled,
		blockEvents(5, `{"type":"tool_use","name":"g"}`, `{"partial_json":"{"}`) + event(`{"type":"message_stop"}`): Cut,
		failure("rate_limit_error"): RateLimited,
		failure("overloaded_error"): Unavailable, failure("invalid_request_error"): Invalid,
		messageEnd("refusal"): Filtered, messageEnd("model_context_window_exceeded"): Overflow,
	} {
		if failed, _ := failAs(t, cfg, ok(thoughtfulBlocks+end)); failed.Kind != want {
			t.Errorf("%s: got %v, want %s", end, failed, want)
		}
	}
}

func TestThinkingOnABudgetPausesInALoopThatBeganWithout(t *testing.T) {
	const budget, adaptive = `{"thinking":{"budget_tokens":2000,"type":"enabled"}}`, `{"thinking":{"type":"adaptive"}}`
	author, _ := serveAs(Config{API: Anthropic}, ok(thoughtfulMessage))
	thought, plain := ask(t, author, Request{}).Entry, assistant("", store.Call{Name: "f"})
	for name, c := range map[string]struct {
		extra   string
		entries []store.Entry
		thinks  bool
	}{
		"a new turn":          {budget, []store.Entry{user("a"), plain, assistant("b"), user("c")}, true},
		"its own loop":        {budget, []store.Entry{user("a"), thought, plain}, true},
		"another's loop":      {budget, []store.Entry{user("a"), plain}, false},
		"after its own turn":  {budget, []store.Entry{user("a"), thought, assistant("b"), user("c"), plain, plain}, false},
		"adaptive needs none": {adaptive, []store.Entry{user("a"), plain}, true},
	} {
		client, _ := serveAs(Config{API: Anthropic, Extra: []byte(c.extra)})
		if body := bodyOf(t, client, Request{Entries: c.entries}); strings.Contains(body, `"thinking":{`) != c.thinks {
			t.Errorf("%s: got %s", name, body)
		}
	}
}

func TestAnthropicKeyFollowsNoRedirectElsewhere(t *testing.T) {
	client, s := serveAs(Config{API: Anthropic}, respond(307, "", "Location", "/moved"), respond(307, "", "Location", "https://other.test/"))
	_, err := client.Complete(t.Context(), Request{})
	if failed, ok := errors.AsType[*Error](err); !ok || failed.Kind != NotFound || len(s.times) != 2 {
		t.Errorf("%v after %d requests", err, len(s.times))
	}
}
