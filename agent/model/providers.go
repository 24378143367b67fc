package model

import (
	"context"
	_ "embed"
	"encoding/json"
	"fmt"
	"net/netip"
	"net/url"
	"slices"
	"strings"
	"time"

	"magpie/internal/lazyregexp"
)

// Provider is a preset: all that a configuration needs but the key.
type Provider struct {
	ID, Title    string
	BaseURL, API string
	Model        string // a good default
	// KeyVariable is the usual environment variable for the API key, and KeyURL is where to get one. Both are empty if no key is needed.
	KeyVariable, KeyURL string
}

// Providers lists the presets.
func Providers() []Provider {
	return []Provider{
		{"openai", "OpenAI", "https://api.openai.com/v1", Responses, "gpt-6.1-terra",
			"OPENAI_API_KEY", "https://platform.openai.com/api-keys"},
		{"anthropic", "Anthropic", "https://api.anthropic.com/v1", Anthropic, "claude-sonnet-5-5",
			"ANTHROPIC_API_KEY", "https://console.anthropic.com/settings/keys"},
		{"deepseek", "DeepSeek", "https://api.deepseek.com/v1", Chat, "deepseek-flash",
			"DEEPSEEK_API_KEY", "https://platform.deepseek.com/api_keys"},
		{"qwen", "Qwen", "https://dashscope.aliyuncs.com/compatible-mode/v1", Chat, "qwen3.8-flash",
			"DASHSCOPE_API_KEY", "https://bailian.console.aliyun.com/"},
		{"zhipu", "Zhipu GLM", "https://open.bigmodel.cn/api/paas/v4", Chat, "glm-5.3-flash",
			"ZHIPU_API_KEY", "https://open.bigmodel.cn/usercenter/apikeys"},
		{"kimi", "Kimi", "https://api.moonshot.cn/v1", Chat, "kimi-k2.6",
			"MOONSHOT_API_KEY", "https://platform.moonshot.cn/console/api-keys"},
		{"hunyuan", "Tencent Hunyuan", "https://tokenhub.tencentmaas.com/v1", Chat, "hy4",
			"TENCENT_TOKENHUB_API_KEY", "https://console.cloud.tencent.com/tokenhub/apikey"},
		{"gemini", "Google Gemini", "https://generativelanguage.googleapis.com/v1beta/openai", Chat, "gemini-3.8-flash",
			"GEMINI_API_KEY", "https://aistudio.google.com/apikey"},
		{"openrouter", "OpenRouter", "https://openrouter.ai/api/v1", Chat, "google/gemini-3.8-flash",
			"OPENROUTER_API_KEY", "https://openrouter.ai/keys"},
		{"ollama", "Ollama", "http://localhost:11434/v1", Chat, "qwen3:8b", "", ""},
	}
}

var modelList = endpoint{tries: 2, timeout: 20 * time.Second, limit: 16 << 20, garbled: "the reply is not a list of models"}

// List returns the sorted names of the models that the provider offers now. Its errors are like Complete's.
func (c *Client) List(ctx context.Context) ([]string, error) {
	path := "/models"
	if c.cfg.API == Anthropic {
		path += "?limit=1000" // the default is a short page
	}
	body, err := c.call(ctx, modelList, Quote{}, func(ctx context.Context, r *recorder) error { return r.fetch(ctx, c.cfg.BaseURL+path, nil) })
	if err != nil {
		return nil, err
	}
	var list struct{ Data []struct{ ID string } }
	if json.Unmarshal(body, &list) != nil {
		return nil, &Error{Kind: Invalid, Detail: modelList.garbled}
	}
	var names []string
	for _, m := range list.Data {
		if !blank(m.ID) {
			names = append(names, strings.TrimPrefix(m.ID, "models/")) // Gemini's prefix is no part of the name
		}
	}
	slices.Sort(names)
	return slices.Compact(names), nil
}

// dialect is how a provider departs from the common protocol. The zero value suits most.
// It depends on the host, not the model, because strict servers refuse fields that they do not know.
type dialect struct {
	completionTokens bool // the cap is named max_completion_tokens
	toolStream       bool // silent until a call's arguments are whole, unless asked
	needsReasoning   bool // refuses messages of its own that come without reasoning_content
	needsSignature   bool // refuses calls that come without a thought signature
	inlineThinking   bool // wants its <think> text back
	quotaIsRate      bool // says insufficient_quota of a limit per minute
	reportsCost      bool // its usage has a cost in US dollars
}

func dialectOf(host string) dialect {
	at := func(domain string) bool { return inDomain(host, domain) }
	switch {
	case at("openai.com"), at("openai.azure.com"):
		return dialect{completionTokens: true}
	case at("minimaxi.com"), at("minimax.io"):
		return dialect{completionTokens: true, inlineThinking: true}
	case at("bigmodel.cn"), at("z.ai"):
		return dialect{toolStream: true}
	case at("deepseek.com"), at("moonshot.cn"), at("moonshot.ai"):
		return dialect{needsReasoning: true}
	case at("generativelanguage.googleapis.com"):
		return dialect{needsSignature: true}
	case at("aliyuncs.com"):
		return dialect{quotaIsRate: true}
	case at("openrouter.ai"):
		return dialect{reportsCost: true}
	}
	return dialect{}
}

func inDomain(host, domain string) bool {
	return strings.HasSuffix("."+strings.ToLower(host), "."+domain)
}

// catalogue has a model on each line.
//
//go:embed catalogue.txt
var catalogue string

// Facts is what the catalogue says of a model.
type Facts struct {
	Window, OutputLimit int
	Vision              bool
	Price               Price // as the model's maker charges
}

// Lookup finds a model by its name, with or without a vendor before it and a date after it.
// It never finds a self-hosted model, whose window depends on how its server was started.
func Lookup(baseURL, name string) (Facts, bool) {
	if SelfHosted(baseURL) {
		return Facts{}, false
	}
	name = normalizeName(name)
	for line := range strings.Lines(catalogue) {
		if listed, figures, _ := strings.Cut(line, " "); normalizeName(listed) == name {
			var f Facts
			_, err := fmt.Sscan(figures, &f.Window, &f.OutputLimit, &f.Vision, &f.Price.Input, &f.Price.Cached, &f.Price.Stored, &f.Price.Output)
			return f, err == nil
		}
	}
	return Facts{}, false
}

var dateSuffix = lazyregexp.New(`-(?:\d{4}-\d\d-\d\d|\d{8}|\d{6}|\d{4})$`)

// normalizeName reduces the spellings of a model to one: Anthropic/Claude-Haiku-4.5-20251001 is claude-haiku-4-5.
func normalizeName(name string) string {
	name = strings.ToLower(name[strings.LastIndex(name, "/")+1:])
	name = strings.TrimSuffix(strings.ReplaceAll(name, ".", "-"), "-latest")
	return dateSuffix().ReplaceAllString(name, "")
}

// SelfHosted recognises Ollama and private addresses by the URL alone, so that a configuration is checked offline.
func SelfHosted(baseURL string) bool {
	base, err := url.Parse(baseURL)
	if err != nil {
		return false
	}
	host := strings.TrimSuffix(strings.ToLower(base.Hostname()), ".")
	if base.Port() == "11434" {
		return true
	}
	if address, err := netip.ParseAddr(host); err == nil {
		address = address.Unmap()
		return address.IsPrivate() || !address.IsGlobalUnicast() || netip.MustParsePrefix("100.64.0.0/10").Contains(address)
	}
	under := func(domain string) bool { return inDomain(host, domain) }
	return !strings.Contains(host, ".") ||
		slices.ContainsFunc([]string{"localhost", "local", "lan", "internal", "home.arpa", "ts.net", "ollama.com"}, under)
}
