package config

import (
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"testing"

	"magpie/agent/model"
)

func onlyModel(t *testing.T, entry string) Model {
	t.Helper()
	return validConfig(t, configAt(t, "models: [{"+entry+"}]")).Models[0]
}

func TestConfigProviders(t *testing.T) {
	for entry, want := range map[string]string{
		"model: m":                   "openai https://api.openai.com/v1 m",
		"model: m, api: responses":   "responses https://api.openai.com/v1 m",
		"model: m, api: anthropic":   "anthropic https://api.anthropic.com/v1 m",
		"provider: openai, model: m": "responses https://api.openai.com/v1 m",
		"provider: anthropic, model: m, api: openai, base_url: 'https://llm.test/'": "openai https://llm.test m",
	} {
		m := onlyModel(t, entry)
		sameSetting(t, m.API+" "+m.BaseURL+" "+m.Name, want)
	}
	for _, p := range model.Providers() {
		m := onlyModel(t, "provider: "+p.ID)
		sameSetting(t, m.API+m.BaseURL+m.Model+m.Name, p.API+p.BaseURL+p.Model+p.Model)
	}
}

func TestConfigOverridesTheCatalogue(t *testing.T) {
	listed, _ := model.Lookup("https://llm.test", "claude-haiku-4-5")
	with := func(change func(*model.Facts)) model.Facts {
		facts := listed
		change(&facts)
		return facts
	}
	for more, want := range map[string]model.Facts{
		"": listed,
		"context_window: 9000, max_tokens: 500, vision: false": {Window: 9000, OutputLimit: 500, Price: listed.Price},
		"price: {input: 0, output: 0}":                         with(func(f *model.Facts) { f.Price = model.Price{} }),
		"price: {output: 9, cached: 0}":                        with(func(f *model.Facts) { f.Price.Output, f.Price.Cached = 9, model.Free }),
		"price: {input: 7, stored: 8}":                         with(func(f *model.Facts) { f.Price.Input, f.Price.Cached, f.Price.Stored = 7, 0, 8 }),
		"base_url: 'http://192.168.1.9/v1', vision: true":      {Window: 64000, Vision: true},
		"provider: ollama, base_url: 'https://llm.test/v1'":    {Window: 64000},
	} {
		c := onlyModel(t, "model: claude-haiku-4-5, "+more).Client()
		sameSetting(t, model.Facts{Window: c.Window(), OutputLimit: c.MaxOutput(), Vision: c.Vision(), Price: c.Price()}, want)
	}
	sameSetting(t, onlyModel(t, "model: m").Describe(), "m (64000 tokens, no pictures, no known price)")
	sameSetting(t, onlyModel(t, "model: m, vision: true, price: {input: 0.5, output: 0}").Describe(), "m (64000 tokens, pictures, $0.5 in and $0 out per million)")
}

func TestConfigReachesTheRequest(t *testing.T) {
	t.Setenv("TEAM", "a: b")
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		body, _ := io.ReadAll(r.Body)
		sameSetting(t, string(body), `{"a.b":{"Day":"2026-01-02","list":[1,0.5,true,null,"7",{"Team":"a: b"},[]]},`+
			`"model":"m","stream":true,"temperature":0,"topK":40,"messages":null}`)
		fmt.Fprint(w, `{"choices":[{"finish_reason":"stop"}]}`)
	}))
	defer server.Close()
	m := onlyModel(t, "model: m, base_url: '"+server.URL+`', temperature: 0,
  extra: {topK: 40, stream_options: null, a.b: {Day: 2026-01-02, list: [1, 0.5, true, ~, "7", {Team: "${TEAM}"}, []]}}`)
	if _, err := m.Client().Complete(t.Context(), model.Request{}); err != nil {
		t.Error(err)
	}
}

func TestConfigModelNamesAreMadeDistinct(t *testing.T) {
	c := validConfig(t, configAt(t, "models: [{model: m}, {model: m}, {model: x, name: m-2}, {model: y, name: m}]\nagent: {housekeeping_model: m-3}"))
	var names []string
	for _, m := range c.Models {
		names = append(names, m.Name)
	}
	sameSetting(t, names, []string{"m", "m-3", "m-2", "m-4"})
}

func TestConfigBudgetAndMemory(t *testing.T) {
	c := validConfig(t, configAt(t, ""))
	sameSetting(t, c.Budget, Budget{MemberTokensPerDay: 500_000, SharedTokensPerDay: 5_000_000})
	sameSetting(t, c.Memory.Reflect && !c.Memory.Embedding.On(), true)

	c = validConfig(t, configAt(t, `
budget: {member_tokens_per_day: 0, member_cost_per_day: 0.25, tokens_per_day: 9, cost_per_day: 5}
models: [{provider: deepseek}, {provider: ollama, price: {input: 0, output: 0}}]
memory: {reflect: false, embedding: {model: text-embedding-3-small, api_key: embedding-key}}`))
	sameSetting(t, c.Budget, Budget{MemberCostPerDay: 0.25, SharedTokensPerDay: 5_000_000, TokensPerDay: 9, CostPerDay: 5})
	sameSetting(t, !c.Memory.Reflect && c.Memory.Embedding.On() && c.Memory.Embedding.Client().Price().Input > 0, true)
	sameSetting(t, c.Secrets(), []string{"embedding-key"})
}
