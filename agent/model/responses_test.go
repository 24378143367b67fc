package model

import (
	"net/http"
	"strings"
	"testing"

	"magpie/store"
)

const (
	reasoningItem = `{"id":"rs_1","type":"reasoning","summary":[{"type":"summary_text","text":"a<b"}],"encrypted_content":"SEALED"}`
	messageItem   = `{"id":"msg_1","type":"message","phase":"commentary","content":[{"type":"output_text","text":"Looking."}]}`
	callItem      = `{"id":"fc_1","type":"function_call","call_id":"call_1","name":"f","arguments":"{\"x\":1}"}`
	wholeBody     = `{"object":"response","status":"completed","error":null,"output":[` + reasoningItem + `,` + messageItem + `,` + callItem + `],` +
		`"usage":{"input_tokens":100,"input_tokens_details":{"cached_tokens":60,"cache_write_tokens":30},"output_tokens":7}}`
)

func itemDone(item string) string {
	return event(`{"type":"response.output_item.done","item":` + item + `}`)
}

func responseEnd(how, response string) string {
	return "event: response." + how + "\n" + event(`{"type":"response.`+how+`","response":`+response+`}`)
}

var (
	textDeltas      = event(`{"type":"response.output_text.delta","delta":"Look"}`) + event(`{"type":"response.output_text.delta","delta":"ing."}`)
	thoughtfulItems = responseEnd("created", `{"status":"in_progress","error":null,"usage":null}`) +
		event(`{"type":"response.reasoning_summary_text.delta","delta":"a<b"}`) + itemDone(reasoningItem) +
		itemDone(`{"id":"rs_2","type":"reasoning","summary":[]}`) + textDeltas + itemDone(messageItem) +
		event(`{"type":"response.function_call_arguments.delta","delta":"{\"x\":1}"}`) + itemDone(callItem)
	thoughtfulResponse = thoughtfulItems + responseEnd("completed", wholeBody)
)

func TestResponsesRoundTrip(t *testing.T) {
	for name, stream := range map[string]string{
		"streamed":       thoughtfulResponse,
		"no deltas":      strings.Replace(thoughtfulResponse, textDeltas, "", 1),
		"no whole items": textDeltas + responseEnd("completed", wholeBody),
		"no whole call":  strings.Replace(thoughtfulResponse, itemDone(callItem), "", 1),
		"not a stream":   wholeBody,
	} {
		client, _ := serveAs(Config{API: Responses, MaxTokens: 99, Vision: true}, func(r *http.Request) (*http.Response, error) {
			if r.Method+r.URL.Path != "POST/v1/responses" || r.Header.Get("Authorization") != "Bearer "+testKey {
				t.Errorf("got %s with %v", r.URL, r.Header)
			}
			return ok(stream)(r)
		})
		reply := ask(t, client, Request{})
		if reply.Text != "Looking." || callsOf(reply) != `call_1/f{"x":1}` || reply.Usage != (store.Usage{Input: 100, Cached: 60, Stored: 30, Output: 7}) {
			t.Errorf("%s: got %+v", name, reply)
		}
		holds(t, bodyOf(t, client, Request{System: "s", Tools: []Tool{{Name: "f", Doc: "doc"}}, Entries: []store.Entry{
			{Role: store.User, Text: "a", Pictures: []store.Picture{{Type: "image/png", Data: []byte("abc")}}}, stored(t, reply.Entry), result(0, "r"),
		}}), `{"model":"m","stream":true,"store":false,"include":["reasoning.encrypted_content"],"max_output_tokens":99,`+
			`"tools":[{"type":"function","name":"f","description":"doc","parameters":`+anyArguments+`,"strict":false}],"instructions":"s",`+
			`"input":[{"type":"message","role":"user","content":[{"type":"input_text","text":"a"},`+
			`{"type":"input_image","image_url":"data:image/png;base64,YWJj","detail":"auto"}]},`+reasoningItem+`,`+
			`{"type":"message","role":"assistant","phase":"commentary","content":"Looking."},`+
			`{"type":"function_call","call_id":"call_1","name":"f","arguments":"{\"x\":1}"},{"type":"function_call_output","call_id":"call_1","output":"r"}]}`)
	}
	client, _ := serveAs(Config{API: Responses, Model: "gpt-4.1"})
	if body := bodyOf(t, client, Request{}); strings.Contains(body, "encrypted") {
		t.Errorf("a model that does not reason is sent %s", body)
	}
}

func TestResponsesEnds(t *testing.T) {
	cfg := Config{API: Responses}
	incomplete := func(reason string) string {
		return responseEnd("incomplete", `{"incomplete_details":{"reason":"`+reason+`"}}`)
	}
	client, _ := serveAs(cfg, ok(thoughtfulItems+incomplete("max_output_tokens")))
	if cut := ask(t, client, Request{}); !cut.Truncated || cut.Text != "Looking." || len(cut.Calls) > 0 {
		t.Errorf("out of tokens: %+v", cut)
	}
	client, _ = serveAs(Config{API: Responses, MaxTokens: 7}, ok(thoughtfulResponse))
	if cut := ask(t, client, Request{}); !cut.Truncated || len(cut.Calls) > 0 {
		t.Errorf("completed at the cap: %+v", cut)
	}
	for end, want := range map[string]Kind{
		"": Cut, event("{nonsense") + responseEnd("completed", "{}"): Garbled,
		strings.Repeat(event(`{"type":"response.output_item.added","item":{"type":"function_call"}}`), 2) + done: Cut,
		responseEnd("failed", "{}"): Unavailable, incomplete("content_filter"): Filtered,
		responseEnd("failed", `{"error":{"code":"server_error","message":"no"}}`):            Unavailable,
		responseEnd("failed", `{"error":{"code":"context_length_exceeded","message":"no"}}`): Overflow,
		event(`{"type":"error","code":"invalid_prompt","message":"no"}`):                     Invalid,
		event(`{"type":"error","error":{"code":"insufficient_quota","message":"no"}}`):       NoCredit,
	} {
		if failed, _ := failAs(t, cfg, ok(thoughtfulItems+end)); failed.Kind != want {
			t.Errorf("%s: got %v, want %s", end, failed, want)
		}
	}
}
