package model

import (
	"context"
	"encoding/json"
	"errors"
	"net/http"
	"slices"
	"strings"
	"time"
)

// Provider is a preset: all that a configuration needs but the key.
type Provider struct {
	ID, Title    string
	BaseURL, API string
	Model        string // a good one to begin with
	// KeyVariable is where its key usually is in the environment, and KeyURL where to get one. Both are empty if it needs none.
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

var errNoList = errors.New("the reply is not a list of models")

// List returns the sorted names of the models that the provider offers now. It fails as Complete does.
func (c *Client) List(ctx context.Context) ([]string, error) {
	path := "/models"
	if c.cfg.API == Anthropic {
		path += "?limit=1000" // or it comes in pages
	}
	body, err := c.call(ctx, plainCall{tries: 2, timeout: 20 * time.Second, limit: 16 << 20, garbled: errNoList}, Quote{},
		func(ctx context.Context) error { return c.send(ctx, http.MethodGet, path) })
	if err != nil {
		return nil, err
	}
	var list struct{ Data []struct{ ID string } }
	if json.Unmarshal(body, &list) != nil {
		return nil, &Error{Kind: Invalid, Detail: errNoList.Error()}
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
