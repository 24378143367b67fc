package main

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"magpie/agent/model"
)

type modelConfig struct {
	Name          string      `key:"name"`
	BaseURL       string      `key:"base_url" default:"https://api.openai.com/v1"`
	APIKey        string      `key:"api_key"`
	Model         string      `key:"model"`
	API           string      `key:"api" default:"openai"`
	ContextWindow int         `key:"context_window" default:"64000"`
	MaxTokens     int         `key:"max_tokens"` // zero leaves it to the provider
	Vision        bool        `key:"vision"`
	Price         priceConfig `key:"price"`
	Proxy         string      `key:"proxy"` // empty for the environment's, as is every Proxy
}

// priceConfig is in US dollars for a million tokens.
type priceConfig struct {
	Input  *float64 `key:"input"`
	Cached *float64 `key:"cached"`
	Stored *float64 `key:"stored"`
	Output *float64 `key:"output"`
}

type embeddingConfig struct {
	BaseURL string `key:"base_url" default:"https://api.openai.com/v1"`
	APIKey  string `key:"api_key"`
	Model   string `key:"model"`
	Proxy   string `key:"proxy"`
	Price   struct {
		Input *float64 `key:"input"`
	} `key:"price"`
}

func (m modelConfig) client() *model.Client {
	return model.New(model.Config{Name: m.Name, BaseURL: m.BaseURL, APIKey: m.APIKey, Model: m.Model,
		Window: m.ContextWindow, MaxTokens: m.MaxTokens, Vision: m.Vision, Price: m.Price.over(model.Price{}), HTTP: newHTTPClient(m.Proxy)})
}

// on reports whether a model is named.
func (e embeddingConfig) on() bool { return e.Model != "" }

func (e embeddingConfig) client() *model.Client {
	return modelConfig{BaseURL: e.BaseURL, APIKey: e.APIKey, Model: e.Model, Proxy: e.Proxy, Price: priceConfig{Input: e.Price.Input}}.client()
}

// over returns a listed price with the parts that are set replaced.
func (p priceConfig) over(price model.Price) model.Price {
	if p.Input != nil { // the listed prices of the cache go with the listed input
		price = model.Price{Input: *p.Input, Output: price.Output}
	}
	if p.Cached != nil {
		price.Cached = cmp.Or(*p.Cached, model.Free)
	}
	if p.Stored != nil {
		price.Stored = cmp.Or(*p.Stored, model.Free)
	}
	if p.Output != nil {
		price.Output = *p.Output
	}
	return price
}

func (b budgetConfig) countsMoney() bool { return b.MemberCostPerDay > 0 || b.CostPerDay > 0 }

const needsPrice = "is not known, and budget has a limit in money; set it in US dollars per million tokens, as %s, with 0 for free"

func (f *configFile) checkModels(c *config) {
	var on []modelConfig
	for i, m := range c.Models {
		key := indexKey("models", i)
		m.Name = cmp.Or(m.Name, m.Model)
		m.BaseURL = f.checkBaseURL(key+".base_url", m.BaseURL)
		if strings.HasSuffix(m.BaseURL, "/chat/completions") {
			f.reject(key+".base_url", "must end before /chat/completions")
		}
		f.checkProxy(key+".proxy", m.Proxy)
		if m.API != "openai" {
			f.reject(key+".api", "must be openai, which stands for any server that offers chat completions")
		}
		if m.MaxTokens >= m.ContextWindow {
			f.reject(key+".max_tokens", "leaves no room for the request; lower it, or raise context_window")
		}
		if m.Model == "" {
			if m.APIKey != "" {
				f.reject(key+".model", "is empty although api_key is set; give the provider's name for the model")
			}
			c.modelsOff = append(c.modelsOff, m)
			continue
		}
		if c.Budget.countsMoney() && (m.Price.Input == nil || m.Price.Output == nil) {
			f.reject(key+".price", needsPrice, "{input: 0.5, output: 2}")
		}
		on = append(on, m)
	}
	c.Models = on
	numberRepeats(on)
	if name := c.Agent.HousekeepingModel; name != "" && !hasModel(on, name) {
		f.reject("agent.housekeeping_model", "must be the name of an entry of models, which is its model if it has no name")
	}
}

func hasModel(models []modelConfig, name string) bool {
	return slices.ContainsFunc(models, func(m modelConfig) bool { return m.Name == name })
}

// numberRepeats makes names distinct, so that each model can be chosen. The first to have a name keeps it.
func numberRepeats(models []modelConfig) {
	for i, m := range models {
		if !hasModel(models[:i], m.Name) {
			continue
		}
		name := m.Name
		for n := 2; hasModel(models, name); n++ {
			name = fmt.Sprintf("%s-%d", m.Name, n)
		}
		models[i].Name = name
	}
}

func (f *configFile) checkEmbedding(c *config) {
	const key = "memory.embedding"
	e := &c.Memory.Embedding
	e.BaseURL = f.checkBaseURL(key+".base_url", e.BaseURL)
	if strings.HasSuffix(e.BaseURL, "/embeddings") {
		f.reject(key+".base_url", "must end before /embeddings")
	}
	f.checkProxy(key+".proxy", e.Proxy)
	if e.on() && c.Budget.countsMoney() && e.Price.Input == nil {
		f.reject(key+".price", needsPrice, "{input: 0.02}")
	}
}
