package config

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"net/http"
	"net/url"
	"slices"
	"strings"
	"time"

	"magpie/agent/model"
	"magpie/internal/settings"
)

// Model is an entry of models. Check fills in its provider's defaults.
type Model struct {
	Provider          string          `key:"provider" fix:"for any other, leave it out and set base_url" doc:"A [preset](models.md#providers) that supplies the URL, model and protocol"`
	BaseURL           string          `key:"base_url" is:"base_url" doc:"Up to /chat/completions, /responses or /messages. With no preset, OpenAI's, or Anthropic's for its protocol"`
	APIKey            string          `key:"api_key" secret:"true" doc:"A local server may need none"`
	Model             string          `key:"model" doc:"The provider's name for it. Without one, the entry is off and takes no api_key"`
	Name              string          `key:"name" doc:"For /model, logs and history. Default: the model's. Repeats get -2, -3"`
	Offered           bool            `key:"offered" doc:"Members may choose it, as they may the first"`
	API               string          `key:"api" choices:"openai responses anthropic" fix:"openai is for any server that offers chat completions" doc:"The [protocol](models.md#protocols). Default: openai, which is chat completions"`
	ContextWindow     int             `key:"context_window" doc:"Tokens per request. Default: the [catalogue](models.md#the-catalogue)'s, the [server](models.md#local-servers)'s, or 64000"`
	MaxTokens         int             `key:"max_tokens" doc:"The [longest reply](models.md#how-a-budget-is-kept); below context_window"`
	Vision            *bool           `key:"vision" doc:"Whether it takes pictures. Default: the catalogue's, or false"`
	Temperature       *float64        `key:"temperature" doc:"0 to 2. Default: the provider's"`
	FirstTokenTimeout time.Duration   `key:"first_token_timeout" doc:"The [wait](models.md#what-is-retried) for a reply's start"`
	SilenceTimeout    time.Duration   `key:"silence_timeout" doc:"The wait for the next byte. Default: 2m, or 10m for local servers"`
	Extra             json.RawMessage `key:"extra" doc:"[Fields](models.md#extra-request-fields) merged into each request"`
	Proxy             string          `key:"proxy" is:"proxy" doc:"See [Proxies](#proxies)"`
	Price             Price           `key:"price" doc:"Per million tokens. Default: the catalogue's"`
}

// unknownWindow is assumed if neither the catalogue nor the server gives a model's context window.
const unknownWindow = 64000

// Price is in US dollars for a million tokens.
type Price struct {
	Input  *float64 `key:"input" doc:"Prompts. If set, also the default for the cache"`
	Cached *float64 `key:"cached" doc:"Cache reads"`
	Stored *float64 `key:"stored" doc:"Cache writes"`
	Output *float64 `key:"output" doc:"Replies"`
}

// catalogue returns what the catalogue says of the model. It does not apply to self-hosted models, or to Ollama on any host.
func (m Model) catalogue() (model.Facts, bool) {
	if m.local() {
		return model.Facts{}, false
	}
	return model.Lookup(m.BaseURL, m.Model)
}

func (m Model) local() bool { return m.Provider == "ollama" || model.SelfHosted(m.BaseURL) }

// window is the context window, as far as it is known without asking the server.
func (m Model) window() int {
	facts, _ := m.catalogue()
	return cmp.Or(m.ContextWindow, facts.Window, unknownWindow)
}

// Priced reports whether the model's price is known. A price of zero counts.
func (m Model) Priced() bool {
	_, listed := m.catalogue()
	return listed || m.Price.Input != nil && m.Price.Output != nil
}

// Client returns a client of the model.
func (m Model) Client() *model.Client { return m.ClientOver(HTTPClient(m.Proxy)) }

// ClientOver is Client with another HTTP client.
func (m Model) ClientOver(network *http.Client) *model.Client {
	facts, _ := m.catalogue()
	return model.New(model.Config{
		Name: m.Name, BaseURL: m.BaseURL, API: m.API, APIKey: m.APIKey, Model: m.Model,
		Window: m.window(), WindowAssumed: m.ContextWindow == 0, Local: m.local(), MaxTokens: m.MaxTokens, OutputLimit: facts.OutputLimit,
		Vision: *cmp.Or(m.Vision, &facts.Vision), Price: m.Price.override(facts.Price),
		Temperature: m.Temperature, Extra: m.Extra, FirstToken: m.FirstTokenTimeout, Silence: m.SilenceTimeout,
		HTTP: network,
	})
}

// override returns the catalogue's price, with the parts that p sets replaced.
func (p Price) override(price model.Price) model.Price {
	if p.Input != nil { // the catalogue's cache prices apply only with its input price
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

// checkModels drops the models that are off, and gives the others distinct names.
func (c *Config) checkModels(s settings.Section) {
	const needsPrice = "is not known, and budget has a limit in money; set it in US dollars per million tokens, as %s, with 0 for free"
	for i, m := range c.Models {
		key := settings.Index("models", i)
		if m.Model == "" && m.APIKey != "" {
			s.Reject(key+".model", "is empty although api_key is set; give the provider's name for the model")
		}
		if m.Model != "" && c.Budget.CountsMoney() && !m.Priced() {
			s.Reject(key+".price", needsPrice, "{input: 0.5, output: 2}")
		}
	}
	if e := c.Memory.Embedding; e.On() && c.Budget.CountsMoney() && !e.AsModel().Priced() {
		s.Reject("memory.embedding.price", needsPrice, "{input: 0.02}")
	}
	c.Models = slices.DeleteFunc(c.Models, func(m Model) bool { return m.Model == "" })
	numberRepeats(c.Models)
	if name := c.Agent.HousekeepingModel; name != "" && !hasModel(c.Models, name) {
		s.Reject("agent.housekeeping_model", "must be the name of an entry of models, which is its model if it has no name")
	}
}

// Choices implements settings.Chooser.
func (*Model) Choices(key string) (ids []string) {
	if key == "provider" {
		for _, p := range model.Providers() {
			ids = append(ids, p.ID)
		}
	}
	return ids
}

// Check implements settings.Checker.
func (m *Model) Check(s settings.Section) {
	m.applyProvider()
	m.Name = cmp.Or(m.Name, m.Model)
	path := map[string]string{model.Responses: "/responses", model.Anthropic: "/messages"}[m.API]
	checkBaseURL(s, m.BaseURL, cmp.Or(path, "/chat/completions"))
	if m.MaxTokens >= m.window() {
		s.Reject("max_tokens", "leaves no room for the request; lower it, or raise context_window")
	}
	if m.Temperature != nil && *m.Temperature > 2 {
		s.Reject("temperature", "must be from 0 to 2")
	}
	if m.Price != (Price{}) && !m.Priced() {
		s.Reject("price", "needs both input and output, as the catalogue has no price for this model")
	}
	var fields map[string]json.RawMessage
	_ = json.Unmarshal(m.Extra, &fields) // it is an object, or absent
	for _, name := range slices.Sorted(maps.Keys(fields)) {
		if model.OwnsField(name) {
			s.Reject("extra", "cannot set %s, which Magpie writes; remove it", name)
		}
	}
}

// checkBaseURL rejects a base URL that ends in a path that the client adds.
func checkBaseURL(s settings.Section, baseURL string, paths ...string) {
	for _, path := range paths {
		if strings.HasSuffix(baseURL, path) {
			s.Reject("base_url", "must end before %s", path)
		}
	}
}

// applyProvider fills in what the entry leaves to its provider.
func (m *Model) applyProvider() {
	// An entry with no provider gets OpenAI's or Anthropic's URL, by its protocol, but no default model.
	id := cmp.Or(m.Provider, "openai")
	if m.Provider == "" && m.API == model.Anthropic {
		id = "anthropic"
	}
	preset := ProviderNamed(id)
	if m.Provider != "" {
		m.API = cmp.Or(m.API, preset.API)
		m.Model = cmp.Or(m.Model, preset.Model, id) // so that an unknown provider is not reported as two mistakes
	}
	m.BaseURL = cmp.Or(m.BaseURL, preset.BaseURL)
	m.API = cmp.Or(m.API, model.Chat)
}

// ProviderNamed finds a provider by its id, or returns the zero Provider.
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

// Describe sums up the model's context window, vision and price.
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

// ModelNamed finds a model by its name, or returns the first if the name is empty.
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

// Service is a model for transcription, speech or embeddings.
type Service struct {
	Model   string `key:"model" doc:"The provider's name for it. Off if empty"`
	BaseURL string `key:"base_url" is:"base_url" default:"https://api.openai.com/v1" doc:"Up to /audio or /embeddings"`
	APIKey  string `key:"api_key" secret:"true" doc:"A local server may need none"`
	Proxy   string `key:"proxy" is:"proxy" doc:"See [Proxies](#proxies)"`
}

// Check implements settings.Checker.
func (c *Service) Check(s settings.Section) {
	checkBaseURL(s, c.BaseURL, "/audio/transcriptions", "/audio/speech", "/embeddings")
}

// On reports whether a model is named.
func (c Service) On() bool { return c.Model != "" }

// Client returns a client of the model.
func (c Service) Client() *model.Client {
	return model.New(model.Config{BaseURL: c.BaseURL, APIKey: c.APIKey, Model: c.Model, HTTP: HTTPClient(c.Proxy)})
}

// KnownPrice returns the configured price. Without one it is zero for a self-hosted server, and otherwise nil.
func (c Service) KnownPrice(configured *float64) *float64 {
	if configured == nil && model.SelfHosted(c.BaseURL) {
		return new(0.0)
	}
	return configured
}

// Voice holds the models that listen and speak.
type Voice struct {
	Transcription struct {
		Service `key:",squash"`
		Price   *float64 `key:"price" doc:"Per minute; built in for OpenAI's"`
	} `key:"transcription" doc:"Turns voice messages into text"`
	Speech struct {
		Service `key:",squash"`
		Voice   string   `key:"voice" default:"alloy" doc:"One of the provider's voices"`
		Price   *float64 `key:"price" doc:"Per million characters; built in for tts-1 and tts-1-hd"`
	} `key:"speech" doc:"Reads answers aloud"`
}

// Check implements settings.Checker.
func (*Voice) Check(s settings.Section) {
	if key := "transcription.voice"; s.Has(key) {
		s.Reject(key, "is a key of speech, not of transcription; remove it")
	}
}

// Memory is long-term memory's section.
type Memory struct {
	Reflect   bool      `key:"reflect" default:"true" doc:"A model reviews substantial turns for what to remember"`
	Embedding Embedding `key:"embedding" doc:"Recall by meaning, beside words"`
}

// Embedding is the model whose vectors help recall.
type Embedding struct {
	Service `key:",squash"`
	Price   struct {
		Input *float64 `key:"input" doc:"Per million tokens. Default: the catalogue's"`
	} `key:"price"`
}

// Client returns a client that knows the model's price.
func (e Embedding) Client() *model.Client { return e.AsModel().Client() }

// AsModel is the model as an entry of models.
func (e Embedding) AsModel() Model {
	return Model{BaseURL: e.BaseURL, APIKey: e.APIKey, Model: e.Model, Proxy: e.Proxy, Price: Price{Input: e.Price.Input, Output: new(0.0)}}
}

// HTTPClient has no timeout, as each call sets its own, and keeps enough connections for chats that run side by side.
func HTTPClient(proxy string) *http.Client {
	transport := http.DefaultTransport.(*http.Transport).Clone()
	transport.Proxy = proxyFunc(proxy)
	transport.MaxIdleConns, transport.MaxIdleConnsPerHost = 256, 256
	// Without pings, every call would wait on an HTTP/2 connection that has silently died.
	transport.HTTP2 = &http.HTTP2Config{SendPingTimeout: 30 * time.Second}
	return &http.Client{Transport: transport}
}

func proxyFunc(proxy string) func(*http.Request) (*url.URL, error) {
	if proxy == "" {
		return http.ProxyFromEnvironment
	}
	return func(*http.Request) (*url.URL, error) { return url.Parse(proxy) }
}
