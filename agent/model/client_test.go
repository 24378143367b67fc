package model

import (
	"context"
	"errors"
	"io"
	"net/http"
	"net/http/httptest"
	"slices"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"magpie/store"
)

func TestRequestOverHTTP(t *testing.T) {
	for key, authorization := range map[string]string{testKey + "\n": "Bearer " + testKey, "": ""} {
		server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
			if r.URL.Path == "/old/chat/completions" {
				http.Redirect(w, r, "/v1/chat/completions", http.StatusPermanentRedirect)
				return
			}
			body, _ := io.ReadAll(r.Body)
			want := `{"model":"gpt-5","stream":true,"stream_options":{"include_usage":true},` +
				`"tools":[{"type":"function","function":{"name":"t","description":"a<b","parameters":{"type":"object"}}}],` +
				`"messages":[{"role":"system","content":"Be brief."},{"role":"user","content":"<b> & 你好"}]}`
			if string(body) != want || r.Header.Get("Authorization") != authorization {
				t.Errorf("got %s with %v", body, r.Header)
			}
			_, _ = io.WriteString(w, text("hi")+stop)
		}))
		client := New(Config{BaseURL: server.URL + "/old/", APIKey: key, Model: "gpt-5", Window: 9})
		reply, err := client.Complete(t.Context(), Request{System: "Be brief.", Entries: []store.Entry{user("<b> & 你好")},
			Tools: []Tool{{"t", "a<b", []byte(`{"type": "object"}`)}}})
		server.Close()
		if err != nil || reply.Text != "hi" || reply.Role != store.Assistant || client.Name() != "gpt-5" || client.Window() != 9 {
			t.Errorf("got %+v, %v", reply, err)
		}
	}
}

func TestMistakesAreNotSent(t *testing.T) {
	for _, c := range []struct {
		cfg   Config
		tools []Tool
		want  Kind
	}{
		{Config{}, nil, NotFound},
		{Config{BaseURL: "llm.test/v1"}, nil, NotFound},
		{Config{BaseURL: testURL, APIKey: "sk-a\nb"}, nil, BadKey},
		{Config{BaseURL: testURL, Extra: []byte("[]")}, nil, Invalid},
		{Config{BaseURL: testURL, API: Anthropic}, []Tool{{Schema: []byte("{")}}, Invalid},
		{Config{BaseURL: testURL}, []Tool{{Schema: []byte("{")}}, Invalid},
	} {
		s := &server{answers: []answer{hello}}
		c.cfg.HTTP = &http.Client{Transport: s}
		_, err := New(c.cfg).Complete(t.Context(), Request{Tools: c.tools})
		if failed, ok := errors.AsType[*Error](err); !ok || failed.Kind != c.want || len(s.times) > 0 {
			t.Errorf("%+v: %v after %d requests", c.cfg, err, len(s.times))
		}
	}
}

func TestRetriesBackOff(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		unreachable := func(*http.Request) (*http.Response, error) { return nil, errors.New("connection refused") }
		cut := ok(text("Let me") + calls(`{"id":"a","function":{"name":"rm","arguments":"{}"}}`))
		client, s := serve("", respond(429, ""), respond(503, ""), unreachable, cut, hello)
		var shown []string
		reply, err := client.Complete(t.Context(), Request{OnText: func(sofar string) { shown = append(shown, sofar) }})
		if err != nil || reply.Text != "hello" || len(reply.Calls) > 0 || !slices.Equal(shown, []string{"Let me", "hello"}) {
			t.Fatalf("got %+v, %v; shown %q", reply, err, shown)
		}
		for i, mean := range []time.Duration{time.Second / 2, time.Second, 2 * time.Second, 4 * time.Second} {
			if wait := s.times[i+1].Sub(s.times[i]); wait < mean*3/4 || wait > mean*5/4 {
				t.Errorf("wait %d was %v, want about %v", i, wait, mean)
			}
		}
	})
}

func TestRetryAfter(t *testing.T) {
	for header, want := range map[string]time.Duration{
		"7": 7 * time.Second, "1.5": 1500 * time.Millisecond, "Sat, 01 Jan 2000 00:00:20 GMT": 20 * time.Second,
		"45": 0, "3600": 0, "1e300": 0, // past the deadline: no second try
	} {
		synctest.Test(t, func(t *testing.T) {
			ctx, cancel := context.WithTimeout(t.Context(), 30*time.Second)
			defer cancel()
			client, s := serve("", respond(429, "", "Retry-After", header), hello)
			_, err := client.Complete(ctx, Request{})
			if took := time.Since(s.times[0]); took != want || (err != nil) != (want == 0) {
				t.Errorf("Retry-After %s: %v after %v", header, err, took)
			}
		})
	}
	if failed, tries := fail(t, "", respond(429, "", "Retry-After", "61")); failed.Kind != RateLimited || tries != 1 {
		t.Errorf("a long wait: %v after %d tries", failed, tries)
	}
}

func TestDelayInTheBody(t *testing.T) {
	for body, want := range map[string]time.Duration{
		`[{"error":{"code":429,"details":[{"@type":"type.googleapis.com/google.rpc.RetryInfo","retryDelay": "35s"}]}}]`: 35 * time.Second,
		`{"error":{"message":"Quota exceeded. Please retry in 12.5s."}}`:                                                12500 * time.Millisecond,
		`{"error":{"message":"Please try again in 0m7s. Visit us."}}`:                                                   7 * time.Second,
	} {
		synctest.Test(t, func(t *testing.T) {
			client, s := serve("", respond(429, body), hello)
			ask(t, client, Request{})
			if waited := s.times[1].Sub(s.times[0]); waited != want {
				t.Errorf("%s: waited %v", body, waited)
			}
		})
	}
}

func TestSlowLocalServer(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		client, _ := serveAs(Config{Local: true}, drip(8*time.Minute, text("a"), stop), noHeaders)
		ask(t, client, Request{})
		ctx, cancel := context.WithTimeout(t.Context(), 15*time.Minute)
		defer cancel()
		_, err := client.Complete(ctx, Request{})
		if failed, ok := errors.AsType[*Error](err); !ok || failed.Kind != Silent {
			t.Errorf("a hang that leaves no time for another try: %v", err)
		}
	})
}

func noHeaders(r *http.Request) (*http.Response, error) {
	<-r.Context().Done()
	return nil, r.Context().Err()
}

func TestSilence(t *testing.T) {
	pings := slices.Repeat([]string{": ping\n\n"}, 400)
	for name, c := range map[string]struct {
		answer answer
		took   time.Duration
		whole  bool
	}{
		"no headers":         {noHeaders, 2 * idleLimit, false},
		"no body":            {drip(0), 2 * idleLimit, false},
		"half a reply":       {drip(0, text("a")), 2 * idleLimit, false},
		"only keep-alives":   {drip(time.Minute, pings...), 2 * stallLimit, false},
		"many keep-alives":   {drip(time.Second, append(pings, text("a")+stop)...), 401 * time.Second, true},
		"slow but steady":    {drip(time.Minute, append(slices.Repeat([]string{text("a")}, 19), stop)...), 20 * time.Minute, true},
		"open after the end": {drip(0, text("a")+stop), 0, true},
	} {
		synctest.Test(t, func(t *testing.T) {
			client, s := serve("", c.answer)
			_, err := client.Complete(t.Context(), Request{})
			took := time.Since(s.times[0]).Truncate(time.Second)
			if took != c.took || (err == nil) != c.whole || err != nil && !strings.Contains(err.Error(), "silent") {
				t.Errorf("%s: %v after %v", name, err, took)
			}
		})
	}
}

func TestConfiguredTimeouts(t *testing.T) {
	pings := slices.Repeat([]string{event(`{"type":"ping"}`)}, 400)
	for name, c := range map[string]struct {
		first, silence time.Duration
		answer         answer
		took           time.Duration // of two tries, or of a whole reply
		whole          bool
	}{
		"no first token":          {5 * time.Second, 0, drip(time.Second, pings...), 10 * time.Second, false},
		"a long wait for it":      {time.Hour, time.Second, drip(30*time.Minute, text("a")+stop), 30 * time.Minute, true},
		"silence after it":        {time.Hour, 7 * time.Second, drip(0, text("a")), 14 * time.Second, false},
		"longer than the first":   {5 * time.Second, 0, drip(4*time.Second, text("a"), text("b"), stop), 12 * time.Second, true},
		"a long silence":          {0, time.Hour, drip(30*time.Minute, text("a"), stop), time.Hour, true},
		"events that say nothing": {0, 0, drip(time.Minute, pings...), 2 * stallLimit, false},
	} {
		synctest.Test(t, func(t *testing.T) {
			client, s := serveAs(Config{FirstToken: c.first, Silence: c.silence}, c.answer)
			_, err := client.Complete(t.Context(), Request{})
			if took := time.Since(s.times[0]).Truncate(time.Second); took != c.took || (err == nil) != c.whole {
				t.Errorf("%s: %v after %v", name, err, took)
			}
		})
	}
}

func TestEndOfContext(t *testing.T) {
	for name, a := range map[string]answer{"waiting": noHeaders, "reading": drip(0, text("a")), "backing off": respond(500, "")} {
		synctest.Test(t, func(t *testing.T) {
			ctx, cancel := context.WithCancel(t.Context())
			time.AfterFunc(time.Second, cancel)
			client, s := serve("", a)
			_, err := client.Complete(ctx, Request{})
			if took := time.Since(s.times[0]); !errors.Is(err, context.Canceled) || took != time.Second {
				t.Errorf("%s: %v after %v", name, err, took)
			}
		})
	}
}

func TestRunawayRepliesAreCapped(t *testing.T) {
	big := strings.Repeat("x", maxReply/2+1)
	for name, stream := range map[string]string{
		"text and reasoning": text(big) + says(`{"reasoning":"`+big+`"}`),
		"one line":           strings.Repeat("x", maxEvent+1),
		"calls":              strings.Repeat(calls(`{"function":{"name":"t","arguments":"{}"}}`), maxCalls+1),
	} {
		if failed, tries := fail(t, "", ok(stream+stop)); failed.Kind != Runaway || tries != maxCostly {
			t.Errorf("%s: %v after %d tries", name, failed, tries)
		}
	}
}
