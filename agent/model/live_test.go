package model

import (
	"encoding/json"
	"errors"
	"os"
	"strings"
	"testing"

	"magpie/store"
)

// onLlama runs a test in each protocol against the llama.cpp server that .ci/real-chat names in a variable.
func onLlama(t *testing.T, variable string, test func(*testing.T, Config)) {
	url := os.Getenv(variable)
	if url == "" {
		t.Skip(variable + " is not set; see .ci/real-chat")
	}
	for _, api := range []string{Chat, Responses, Anthropic} {
		t.Run(api, func(t *testing.T) {
			test(t, Config{BaseURL: url, API: api, APIKey: os.Getenv("MAGPIE_LIVE_CHAT_KEY"), Model: "smollm2",
				Local: true, Window: 64000, WindowAssumed: true, MaxTokens: 200, Temperature: new(0.0)})
		})
	}
}

func liveRequest(text string) Request {
	return Request{System: "You are an assistant.", Entries: []store.Entry{{Role: store.User, Text: text}}}
}

func liveCallAndAnswer(t *testing.T, cfg Config) {
	client, request := New(cfg), liveRequest("What is the weather in Oslo?")
	request.Tools = []Tool{{Name: "weather", Doc: "Get the weather of a city.",
		Schema: json.RawMessage(`{"type":"object","properties":{"city":{"type":"string"}},"required":["city"]}`)}}
	var shown string
	request.OnText = func(sofar string) { shown += sofar }
	call, err := client.Complete(t.Context(), request)
	if err != nil || len(call.Calls) != 1 || call.Calls[0].Name != "weather" || !strings.Contains(call.Calls[0].Args, `"Oslo"`) || shown != "" {
		t.Fatalf("the first reply is %+v, %v, and %q was shown", call, err, shown)
	}
	request.Entries = append(request.Entries, call.Entry, store.Entry{Role: store.Tool, Text: "17 degrees and sunny"})
	answer, err := client.Complete(t.Context(), request)
	if err != nil || !strings.Contains(answer.Text, "17") || shown == "" {
		t.Fatalf("the second reply is %+v, %v, and %q was shown", answer, err, shown)
	}
	if u := answer.Usage; u.Input <= call.Usage.Input || u.Cached < call.Usage.Input || u.Output == 0 {
		t.Errorf("the usage is %+v after %+v", u, call.Usage)
	}

	// Providers refuse some histories that they have written themselves.
	request.Entries = append(request.Entries, answer.Entry, store.Entry{Role: store.User, Text: "And in Lima?"})
	if next, err := client.Complete(t.Context(), request); err != nil || next.Text == "" && len(next.Calls) == 0 {
		t.Errorf("the third reply is %+v, %v", next, err)
	}
}

func TestLiveCallAndAnswer(t *testing.T) { onLlama(t, "MAGPIE_LIVE_CHAT", liveCallAndAnswer) }

func TestLiveCallWrittenAsText(t *testing.T) {
	onLlama(t, "MAGPIE_LIVE_CHAT_UNPARSED", liveCallAndAnswer)
}

func TestLiveWindowIsAskedFor(t *testing.T) {
	onLlama(t, "MAGPIE_LIVE_CHAT", func(t *testing.T, cfg Config) {
		if limits := New(cfg).Limits(t.Context()); limits.Window != 8192 {
			t.Errorf("the limits are %+v", limits)
		}
	})
}

func TestLiveReplyAtItsCapIsTruncated(t *testing.T) {
	onLlama(t, "MAGPIE_LIVE_CHAT", func(t *testing.T, cfg Config) {
		cfg.MaxTokens = 8
		if reply, err := New(cfg).Complete(t.Context(), liveRequest("Tell a long story.")); err != nil || !reply.Truncated || reply.Text == "" {
			t.Errorf("the reply is %+v, %v", reply, err)
		}
	})
}

func TestLiveRefusalsAreNamed(t *testing.T) {
	onLlama(t, "MAGPIE_LIVE_CHAT", func(t *testing.T, cfg Config) {
		wrongKey, wrongPath := cfg, cfg
		wrongKey.APIKey, wrongPath.BaseURL = "wrong", cfg.BaseURL+"/api"
		picture := liveRequest("What is this?")
		picture.Entries[0].Pictures = []store.Picture{{Type: "image/png", Data: []byte("\x89PNG")}}
		seeing := cfg
		seeing.Vision = true
		for _, c := range []struct {
			cfg     Config
			request Request
			kind    Kind
			detail  string
		}{
			{cfg, liveRequest(strings.Repeat("7 ", 9000)), Overflow, ""},
			{wrongKey, liveRequest("Hello"), BadKey, ""},
			{wrongPath, liveRequest("Hello"), NotFound, ""},
			{seeing, picture, Invalid, noImages},
		} {
			_, err := New(c.cfg).Complete(t.Context(), c.request)
			if failure, ok := errors.AsType[*Error](err); !ok || failure.Kind != c.kind || !strings.HasPrefix(failure.Detail, c.detail) {
				t.Errorf("want %q, got %v", c.kind, err)
			}
		}
	})
}
