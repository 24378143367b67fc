package model

import (
	"errors"
	"net/http"
	"slices"
	"strings"
	"testing"

	"magpie/store"
)

func TestCatalogueIsSound(t *testing.T) {
	var names []string
	for line := range strings.Lines(catalogue) {
		if name := strings.Fields(line)[0]; name != "#" {
			f, found := Lookup(testURL, name)
			if !found || f.Window <= f.OutputLimit || f.Price.Input <= f.Price.Cached || slices.Contains(names, normalizeName(name)) {
				t.Errorf("%s is read as %+v", line, f)
			}
			names = append(names, normalizeName(name))
		}
	}
	if len(names) < 40 {
		t.Errorf("only %d models", len(names))
	}
	for _, p := range Providers() {
		hosted := p.ID != "ollama"
		if _, found := Lookup(p.BaseURL, p.Model); found != hosted || (p.KeyURL != "" && p.KeyVariable != "") != hosted {
			t.Errorf("%+v: in the catalogue: %t", p, found)
		}
	}
}

func TestLookup(t *testing.T) {
	for spelling, name := range map[string]string{
		"claude-haiku-4-5-20251001": "claude-haiku-4-5", "anthropic/claude-haiku-4.5": "claude-haiku-4-5",
		"gpt-4o-mini-2024-07-18": "gpt-4o-mini", "models/gemini-2.5-pro": "gemini-2.5-pro", "MiniMax-M2.7": "minimax-m2.7",
		"deepseek-v4-pro-0813": "deepseek-v4-pro", "qwen3.8-max-latest": "qwen3.8-max",
		"gpt-5-pro": "", "gpt-5.9": "", "gpt": "", "glm-5:q4": "", "openai/gpt-5:free": "", "": "", "#": "",
	} {
		want, _ := Lookup(testURL, name)
		if got, found := Lookup(testURL, spelling); got != want || found != (name != "") {
			t.Errorf("%s: got %+v, want %+v", spelling, got, want)
		}
	}
	for _, host := range []string{"localhost", "127.0.0.1:8080", "[::1]", "0.0.0.0", "10.1.2.3", "192.168.1.9", "[fd00::1]", "100.100.1.1",
		"gpu", "gpu.lan", "host.docker.internal", "llm.test:11434", "ollama.com"} {
		if facts, found := Lookup("http://"+host+"/v1", "glm-5"); found {
			t.Errorf("%s has %+v", host, facts)
		}
	}
}

func TestPrice(t *testing.T) {
	used := store.Usage{Input: 100, Cached: 60, Stored: 30, Output: 7}
	for price, want := range map[Price]int64{
		{}: 0, {Input: 2, Output: 10}: 270, {Input: 2, Cached: 0.1, Stored: 2.5, Output: 0.1}: 102, {Input: 2, Cached: Free, Stored: Free}: 20,
	} {
		if got := price.Micros(used); got != want {
			t.Errorf("%+v: got %d, want %d", price, got, want)
		}
	}
}

func TestList(t *testing.T) {
	for api, want := range map[string]string{Chat: "/v1/models Bearer " + testKey, Anthropic: "/v1/models?limit=1000 " + testKey} {
		client, _ := serveAs(Config{API: api}, func(r *http.Request) (*http.Response, error) {
			if got := r.URL.RequestURI() + " " + r.Header.Get("Authorization") + r.Header.Get("X-Api-Key"); got != want || r.Method != http.MethodGet {
				t.Errorf("got %s %s", r.Method, got)
			}
			return ok(`{"data":[{"id":"models/b"},{"id":"x/a"},{"id":"b"},{}]}`)(r)
		})
		if names, err := client.List(t.Context()); err != nil || !slices.Equal(names, []string{"b", "x/a"}) {
			t.Errorf("got %q, %v", names, err)
		}
	}
	for want, a := range map[Kind]answer{BadKey: respond(401, ""), NotFound: ok("<html>"), Invalid: ok("hello")} {
		client, _ := serve("", a)
		_, err := client.List(t.Context())
		if failed, ok := errors.AsType[*Error](err); !ok || failed.Kind != want {
			t.Errorf("got %v, want %s", err, want)
		}
	}
}
