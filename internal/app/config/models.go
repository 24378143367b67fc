package config

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"net/http"
	"slices"
	"strings"
	"time"

	"magpie/agent/model"
)

// Model is an entry of models. Once loaded, it has what its provider supplies.
type Model struct {
	Name              string          `key:"name"`
	Provider          string          `key:"provider"`
	BaseURL           string          `key:"base_url"`
	APIKey            string          `key:"api_key"`
	Model             string          `key:"model"`
	API               string          `key:"api"`
	ContextWindow     int             `key:"context_window"` // zero leaves it to the catalogue or the server
	MaxTokens         int             `key:"max_tokens"`     // zero leaves it to the model's limits
	Vision            *bool           `key:"vision"`
	Offered           bool            `key:"offered"` // members may choose it, as they always may the first
	Price             Price           `key:"price"`
	Temperature       *float64        `key:"temperature"`
	FirstTokenTimeout time.Duration   `key:"first_token_timeout"`
	SilenceTimeout    time.Duration   `key:"silence_timeout"`
	Extra             json.RawMessage `key:"extra"`
	Proxy             string          `key:"proxy"` // empty for the environment's, as is every Proxy
}

// unknownWindow is the window of a model that neither the catalogue nor its server tells.
const unknownWindow = 64000

// Price is in US dollars for a million tokens.
type Price struct {
	Input  *float64 `key:"input"`
	Cached *float64 `key:"cached"`
	Stored *float64 `key:"stored"`
	Output *float64 `key:"output"`
}

type Embedding struct {
	BaseURL string `key:"base_url" default:"https://api.openai.com/v1"`
	APIKey  string `key:"api_key"`
	Model   string `key:"model"`
	Proxy   string `key:"proxy"`
	Price   struct {
		Input *float64 `key:"input"`
	} `key:"price"`
}

// listed returns what the catalogue says of the model. Ollama's are not in it, wherever it runs.
func (m Model) listed() (model.Facts, bool) {
	if m.local() {
		return model.Facts{}, false
	}
	return model.Lookup(m.BaseURL, m.Model)
}

func (m Model) local() bool { return m.Provider == "ollama" || model.SelfHosted(m.BaseURL) }

// window is the one that is known without asking the server.
func (m Model) window() int {
	facts, _ := m.listed()
	return cmp.Or(m.ContextWindow, facts.Window, unknownWindow)
}

// Priced reports whether the model's price is known, which a free one's is.
func (m Model) Priced() bool {
	_, listed := m.listed()
	return listed || m.Price.Input != nil && m.Price.Output != nil
}

func (m Model) Client() *model.Client { return m.ClientOver(HTTPClient(m.Proxy)) }

func (m Model) ClientOver(network *http.Client) *model.Client {
	facts, _ := m.listed()
	return model.New(model.Config{
		Name: m.Name, BaseURL: m.BaseURL, API: m.API, APIKey: m.APIKey, Model: m.Model,
		Window: m.window(), WindowAssumed: m.ContextWindow == 0, Local: m.local(), MaxTokens: m.MaxTokens, OutputLimit: facts.OutputLimit,
		Vision: *cmp.Or(m.Vision, &facts.Vision), Price: m.Price.over(facts.Price),
		Temperature: m.Temperature, Extra: m.Extra, FirstToken: m.FirstTokenTimeout, Silence: m.SilenceTimeout,
		HTTP: network,
	})
}

// On reports whether a model is named.
func (e Embedding) On() bool { return e.Model != "" }

func (e Embedding) Client() *model.Client { return e.AsModel().Client() }

func (e Embedding) AsModel() Model {
	return Model{BaseURL: e.BaseURL, APIKey: e.APIKey, Model: e.Model, Proxy: e.Proxy,
		Price: Price{Input: e.Price.Input, Output: new(0.0)}}
}

// over returns a listed price with the parts that are set replaced.
func (p Price) over(price model.Price) model.Price {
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

func (b Budget) CountsMoney() bool { return b.MemberCostPerDay > 0 || b.CostPerDay > 0 }

const needsPrice = "is not known, and budget has a limit in money; set it in US dollars per million tokens, as %s, with 0 for free"

func (f *configFile) checkModels(c *Config) {
	var on []Model
	for i, m := range c.Models {
		key := indexKey("models", i)
		f.checkModel(key, &m)
		if m.Model == "" {
			if m.APIKey != "" {
				f.reject(key+".model", "is empty although api_key is set; give the provider's name for the model")
			}
			c.modelsOff = append(c.modelsOff, m)
			continue
		}
		if c.Budget.CountsMoney() && !m.Priced() {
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

func (f *configFile) checkModel(key string, m *Model) {
	f.applyProvider(key, m)
	m.Name = cmp.Or(m.Name, m.Model)
	path, known := map[string]string{model.Chat: "/chat/completions", model.Responses: "/responses", model.Anthropic: "/messages"}[m.API]
	if !known {
		f.reject(key+".api", "must be openai, for any server that offers chat completions, or responses or anthropic")
	}
	m.BaseURL = f.checkService(key, m.BaseURL, m.Proxy, cmp.Or(path, "/chat/completions"))
	if m.MaxTokens >= m.window() {
		f.reject(key+".max_tokens", "leaves no room for the request; lower it, or raise context_window")
	}
	if m.Temperature != nil && *m.Temperature > 2 {
		f.reject(key+".temperature", "must be from 0 to 2")
	}
	if m.Price != (Price{}) && !m.Priced() {
		f.reject(key+".price", "needs both input and output, as the catalogue has no price for this model")
	}
	var fields map[string]json.RawMessage
	_ = json.Unmarshal(m.Extra, &fields) // it is an object, or absent
	for _, name := range slices.Sorted(maps.Keys(fields)) {
		if model.OwnsField(name) {
			f.reject(key+".extra", "cannot set %s, which Magpie writes; remove it", name)
		}
	}
}

// applyProvider fills in what the entry leaves to its provider.
func (f *configFile) applyProvider(key string, m *Model) {
	// An entry with no provider has the address of its protocol's maker, and no model.
	id := cmp.Or(m.Provider, "openai")
	if m.Provider == "" && m.API == model.Anthropic {
		id = "anthropic"
	}
	preset := ProviderNamed(id)
	switch {
	case preset.ID == "":
		var ids []string
		for _, p := range model.Providers() {
			ids = append(ids, p.ID)
		}
		f.reject(key+".provider", "must be one of %s; for any other, leave it out and set base_url", strings.Join(ids, ", "))
		m.Model = cmp.Or(m.Model, id) // so that this one mistake is not reported as two
	case m.Provider != "":
		m.API = cmp.Or(m.API, preset.API)
		m.Model = cmp.Or(m.Model, preset.Model)
	}
	m.BaseURL = cmp.Or(m.BaseURL, preset.BaseURL)
	m.API = cmp.Or(m.API, model.Chat)
}

// ProviderNamed returns the zero Provider for an id that none has.
func ProviderNamed(id string) model.Provider {
	for _, p := range model.Providers() {
		if p.ID == id {
			return p
		}
	}
	return model.Provider{}
}

func hasModel(models []Model, name string) bool {
	return slices.ContainsFunc(models, func(m Model) bool { return m.Name == name })
}

// numberRepeats makes names distinct, so that each model can be chosen. The first to have a name keeps it.
func numberRepeats(models []Model) {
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

func (f *configFile) checkEmbedding(c *Config) {
	const key = "memory.embedding"
	e := &c.Memory.Embedding
	e.BaseURL = f.checkService(key, e.BaseURL, e.Proxy, "/embeddings")
	if e.On() && c.Budget.CountsMoney() && !e.AsModel().Priced() {
		f.reject(key+".price", needsPrice, "{input: 0.02}")
	}
}

type Voice struct {
	BaseURL string `key:"base_url" default:"https://api.openai.com/v1"`
	APIKey  string `key:"api_key"`
	Model   string `key:"model"`
	Proxy   string `key:"proxy"`
	Voice   string `key:"voice" default:"alloy"` // only speech takes it
	// Price is in US dollars, for a minute of a recording or a million characters of speech.
	Price *float64 `key:"price"`
}

// On reports whether a model is named.
func (c Voice) On() bool { return c.Model != "" }

func (c Voice) Client() *model.Client {
	return model.New(model.Config{BaseURL: c.BaseURL, APIKey: c.APIKey, Model: c.Model, HTTP: HTTPClient(c.Proxy)})
}

func (f *configFile) checkVoice(c *Config) {
	for key, m := range map[string]*Voice{"voice.transcription": &c.Voice.Transcription, "voice.speech": &c.Voice.Speech} {
		m.BaseURL = f.checkService(key, m.BaseURL, m.Proxy, "/audio/transcriptions", "/audio/speech")
	}
	if key := "voice.transcription.voice"; f.has(key) {
		f.reject(key, "is a key of speech, not of transcription; remove it")
	}
}

// Describe shows what a model has been given by its entry and the catalogue together.
func (m Model) Describe() string {
	client, price := m.Client(), "no known price"
	if m.Priced() {
		price = fmt.Sprintf("$%g in and $%g out per million", client.Price().Input, client.Price().Output)
	}
	pictures := "no pictures"
	if client.Vision() {
		pictures = "pictures"
	}
	window := fmt.Sprint(client.Window(), " tokens")
	if m.local() && m.ContextWindow == 0 {
		window = "its server's window or else " + window
	}
	return fmt.Sprintf("%s (%s, %s, %s)", m.Name, window, pictures, price)
}

// ModelNamed returns the first model if the name is empty.
func (c *Config) ModelNamed(name string) (Model, error) {
	var names []string
	for _, m := range c.Models {
		if m.Name == name || name == "" {
			return m, nil
		}
		names = append(names, m.Name)
	}
	if len(names) == 0 {
		return Model{}, cmp.Or(c.Incomplete, errors.New("no model is configured; add one with `magpie init`"))
	}
	return Model{}, fmt.Errorf("there is no model %q; there are %s", name, strings.Join(names, ", "))
}

// KnownPrice is the configured one. One's own server is free.
func (c Voice) KnownPrice() *float64 {
	if c.Price == nil && model.SelfHosted(c.BaseURL) {
		return new(0.0)
	}
	return c.Price
}
