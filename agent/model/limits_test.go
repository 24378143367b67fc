package model

import (
	"errors"
	"fmt"
	"io"
	"net/http"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"magpie/store"
)

// routes answers by path, and 404 otherwise.
func routes(bodies map[string]string) answer {
	return func(r *http.Request) (*http.Response, error) {
		if body, found := bodies[r.URL.Path]; found {
			return ok(body)(r)
		}
		return respond(http.StatusNotFound, "404 page not found")(r)
	}
}

func props(window int) map[string]string {
	return map[string]string{"/props": fmt.Sprintf(`{"default_generation_settings":{"n_ctx":%d},"total_slots":4}`, window)}
}

var assumed = Config{Local: true, WindowAssumed: true, Window: 64000}

func TestLocalServersAreAskedForTheirWindow(t *testing.T) {
	const trained = `"model_info":{"general.architecture":"qwen3","qwen3.context_length":40960}`
	const none, lmStudio = `{"models":[]}`, `{"error":"Unexpected endpoint or method."}`
	for name, c := range map[string]struct {
		bodies map[string]string
		want   int
	}{
		"llama.cpp":             {props(8192), 8192},
		"Ollama":                {map[string]string{"/api/ps": `{"models":[{"name":"x:latest","context_length":9},{"name":"m:latest","context_length":32768}]}`}, 32768},
		"an old Ollama":         {map[string]string{"/api/ps": `{"models":[{"name":"m:latest"}]}`, "/api/show": "{" + trained + "}"}, 4096},
		"with num_ctx":          {map[string]string{"/api/ps": none, "/api/show": `{"parameters":"top_k 20\nnum_ctx    16384",` + trained + "}"}, 16384},
		"Ollama's cloud":        {map[string]string{"/api/ps": none, "/api/show": `{"remote_host":"https://ollama.com:443",` + trained + "}"}, 40960},
		"a model not pulled":    {map[string]string{"/api/ps": none}, 0},
		"vLLM":                  {map[string]string{"/v1/models": `{"data":[{"id":"x","max_model_len":9},{"id":"m","max_model_len":20000}]}`}, 20000},
		"LM Studio":             {map[string]string{"/props": lmStudio, "/api/ps": lmStudio, "/api/v0/models": `{"data":[{"id":"m","state":"loaded","max_context_length":131072,"loaded_context_length":4096}]}`}, 4096},
		"LM Studio, not loaded": {map[string]string{"/api/v0/models": `{"data":[{"id":"m","state":"not-loaded","max_context_length":131072}]}`}, 0},
		"a gateway":             {map[string]string{"/props": "<html>", "/v1/models": `{"data":[{"id":"m"}]}`}, 0},
	} {
		for _, api := range []string{Chat, Responses, Anthropic} {
			cfg, want := assumed, Limits{Window: c.want, Strict: true, Silence: localIdleLimit}
			if cfg.API = api; c.want == 0 {
				want.Window, want.Strict = cfg.Window, false
			}
			client, _ := serveAs(cfg, routes(c.bodies))
			if got := client.Limits(t.Context()); got != want || client.Window() != want.Window {
				t.Errorf("%s, %s: got %+v, want %+v", name, api, got, want)
			}
			if api == Anthropic && client.MaxOutput() > want.Window/4 {
				t.Errorf("%s: replies are capped at %d", name, client.MaxOutput())
			}
		}
	}
}

func TestOllamaLoadsTheModelToTellItsWindow(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		bodies := map[string]string{"/api/ps": `{"models":[]}`, "/api/generate": `{"done":true,"done_reason":"load"}`}
		client, _ := serveAs(assumed, func(r *http.Request) (*http.Response, error) {
			if r.Method == http.MethodPost {
				if body, _ := io.ReadAll(r.Body); string(body) == `{"model":"m"}` && r.URL.Path == "/api/generate" {
					time.Sleep(3 * time.Minute)
					bodies["/api/ps"] = `{"models":[{"name":"m:latest","context_length":16384}]}`
				}
			}
			return routes(bodies)(r)
		})
		if got := client.Limits(t.Context()).Window; got != 16384 {
			t.Errorf("got %d", got)
		}
	})
}

func TestLoadingCountsAgainstTheFirstToken(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		cfg := assumed
		cfg.FirstToken = 20 * time.Second
		client, _ := serveAs(cfg, func(r *http.Request) (*http.Response, error) {
			if r.URL.Path == "/api/generate" {
				return noHeaders(r)
			}
			return routes(map[string]string{"/api/ps": `{"models":[]}`})(r)
		})
		began := time.Now()
		if client.Limits(t.Context()); time.Since(began) != cfg.FirstToken {
			t.Errorf("waited %v", time.Since(began))
		}
	})
}

func TestWindowFollowsTheServer(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		down := func(*http.Request) (*http.Response, error) { return nil, errors.New("connection refused") }
		var now answer
		client, s := serveAs(assumed, func(r *http.Request) (*http.Response, error) { return now(r) })
		for i, step := range []struct {
			server answer
			want   int
		}{
			{down, 64000}, {respond(503, `{"error":{"message":"Loading model"}}`), 64000}, {routes(props(32768)), 32768},
			{down, 32768}, {routes(props(8192)), 8192}, {noHeaders, 8192},
		} {
			now = step.server
			if got := client.Limits(t.Context()).Window; got != step.want {
				t.Errorf("step %d: got %d, want %d", i, got, step.want)
			}
		}
		now = routes(nil)
		time.Sleep(probePause)
		client.Limits(t.Context())
		asked := len(s.times)
		if got := client.Limits(t.Context()).Window; got != 64000 || len(s.times) > asked {
			t.Errorf("a server that does not tell has %d, and was asked again %d times", got, len(s.times)-asked)
		}
	})
	for _, cfg := range []Config{{Local: true, Window: 9000}, {WindowAssumed: true, Window: 9000}} {
		client, s := serveAs(cfg, routes(props(8192)))
		if got := client.Limits(t.Context()); got.Window != 9000 || got.Strict != cfg.Local || len(s.times) > 0 {
			t.Errorf("%+v: got %+v after %d requests", cfg, got, len(s.times))
		}
	}
}

func TestRequestOverTheRateLowersTheWindowForAWhile(t *testing.T) {
	long := Request{Entries: []store.Entry{user(strings.Repeat("word ", 30000))}}
	const gemini = `[{"error":{"code":429,"message":"You exceeded your current quota.","details":[{"violations":[{"quotaId":"GenerateContentInputTokensPerModelPerMinute-FreeTier",` +
		`"quotaDimensions":{"model":"m"},"quotaValue":"15000"}]}]}}]`
	worded := func(status int, words string) answer { return respond(status, `{"error":{"message":"`+words+`"}}`) }
	for want, a := range map[int]answer{
		10000:                 worded(429, "Request too large for m in organization o on tokens per min (TPM): Limit 10000, Requested 41000."),
		12000:                 worded(413, "Request too large for model `m` on tokens per minute (TPM): Limit 12000, Requested 41000, please reduce your message size"),
		30000:                 worded(429, "This request would exceed the rate limit for your organization of 30,000 input tokens per minute."),
		32000:                 worded(429, "Your account request reached organization TPM rate limit, current: 41000, limit: 32000"),
		15000:                 respond(429, gemini),
		long.Tokens() * 3 / 4: worded(429, "Request too large"),
	} {
		synctest.Test(t, func(t *testing.T) {
			client, s := serveAs(Config{Window: 1e6}, a)
			_, err := client.Complete(t.Context(), long)
			if failed, ok := errors.AsType[*Error](err); !ok || failed.Kind != OverRate || len(s.times) != 1 || client.Window() != want {
				t.Errorf("%v after %d tries; the window is %d, want %d", err, len(s.times), client.Window(), want)
			}
			if time.Sleep(rateMemory); client.Window() != 1e6 {
				t.Errorf("later the window is %d", client.Window())
			}
		})
	}
	if failed, _ := fail(t, "", worded(429, "Rate limit reached on tokens per min (TPM): Limit 10000, Used 9990, Requested 20.")); failed.Kind != RateLimited {
		t.Errorf("a small request: %v", failed)
	}
	var bodies []string
	client, _ := serveAs(Config{Window: 1e6, MaxTokens: 30000}, worded(413, "Request too large on tokens per minute (TPM): Limit 8000, Requested 30020"), recorded(&bodies, hello))
	ask(t, client, Request{})
	holds(t, bodies[0], `"max_tokens":2000`)
}
