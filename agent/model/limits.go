package model

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"net/http"
	"net/url"
	"strconv"
	"strings"
	"time"

	"magpie/internal/lazyregexp"
)

const (
	// MinWindow has room for Magpie's prompt and tools, a short conversation and a reply.
	MinWindow = 8000

	// probePause is how long to wait before asking a server again that did not tell its window.
	probePause = time.Minute
	// rateMemory is how long the account's tokens per minute are remembered, since the account may be upgraded.
	rateMemory = time.Hour
)

// Limits is what bounds the requests to a model.
type Limits struct {
	Window int // the model's own, ignoring the account's rate limit
	// Strict says that Window is a local server's, which may silently truncate a larger request.
	Strict  bool
	Silence time.Duration // how long the server may send nothing
}

// expiring is a number of tokens, and the time until which it is trusted.
type expiring struct {
	value int
	until time.Time
}

// Window is how many tokens a request and its reply may hold together, without asking the server.
// It is less than the model's own if a request has recently exceeded the account's tokens per minute.
func (c *Client) Window() int {
	if rate := c.rate.Load(); time.Now().Before(rate.until) {
		return min(c.modelWindow(), rate.value)
	}
	return c.modelWindow()
}

func (c *Client) modelWindow() int { return cmp.Or(c.probed.Load().value, c.cfg.Window) }

// Limits returns the current limits. Unless the window is configured, it first asks a local server for it.
// It asks each time, since the server may have been restarted with another size.
func (c *Client) Limits(ctx context.Context) Limits {
	if c.cfg.WindowAssumed && !time.Now().Before(c.probed.Load().until) {
		switch server, err := c.Probe(ctx); {
		case server.Window > 0:
			c.probed.Store(&expiring{value: server.Window})
		case server.Name == "" && err == nil:
			c.probed.Store(&expiring{until: time.Now().Add(probePause)})
		case errors.Is(err, errSilent):
			c.probed.Store(&expiring{c.probed.Load().value, time.Now().Add(probePause)})
		}
	}
	return Limits{Window: c.modelWindow(), Strict: c.cfg.Local && (!c.cfg.WindowAssumed || c.probed.Load().value > 0), Silence: c.cfg.Silence}
}

// The limits on a reply, in tokens.
const (
	unknownOutput = 8192  // of a model that the catalogue lacks
	ampleOutput   = 32000 // more than an answer in a chat takes
	afterThinking = 4096  // beyond a thinking budget
	lowOutput     = 4096  // what a server that refuses more is asked for
	leastReply    = 256   // below which a request is not worth making
	leastThinking = 1024  // the smallest budget that Anthropic takes
)

// extraCaps is what a Config's Extra says of a reply's length.
type extraCaps struct {
	Thinking struct {
		Budget int `json:"budget_tokens"` // 0 for adaptive thinking
	}
	Reasoning *struct { // OpenRouter's form, which without a number is a share of the cap
		Budget int `json:"max_tokens"`
	}
	Tokens     int `json:"max_tokens"`
	Completion int `json:"max_completion_tokens"`
}

// thinking returns the thinking budget. Anthropic refuses a request whose cap is not above it.
func (e extraCaps) thinking() int {
	if e.Reasoning != nil {
		return max(e.Thinking.Budget, e.Reasoning.Budget, leastThinking)
	}
	return e.Thinking.Budget
}

// fixed is the cap that Extra sets, or 0.
func (e extraCaps) fixed() int { return max(e.Tokens, e.Completion, 0) }

// safeCap is a cap that the provider will accept, for when none is configured. It leaves most of the window to the request.
func (c *Client) safeCap() int {
	limit := min(cmp.Or(c.cfg.OutputLimit, unknownOutput), cmp.Or(c.Window()/4, ampleOutput), ampleOutput)
	if c.lowCap.Load() {
		limit = min(limit, lowOutput)
	}
	if budget := c.extra.Thinking.Budget; budget > 0 {
		return max(limit, budget+afterThinking)
	}
	return limit
}

// usualCap is the configured cap, or 0 for none. It is safeCap if the protocol requires
// a cap and none is configured, or if the window has turned out too small for the configured one.
func (c *Client) usualCap() int {
	if window := c.Window(); c.cfg.MaxTokens == 0 && c.cfg.API == Anthropic || window < c.cfg.Window && c.cfg.MaxTokens > window/4 {
		return c.safeCap()
	}
	return c.cfg.MaxTokens
}

// maxTokens is the cap to send with a request, or 0 for none.
func (c *Client) maxTokens(r Request) int {
	usual := c.usualCap()
	if r.MaxTokens == 0 || c.extra.fixed() > 0 { // servers refuse a cap under both names
		return usual
	}
	return max(min(r.MaxTokens, cmp.Or(usual, c.safeCap())), c.extra.thinking()+1)
}

// quote says what a request may use. A cap that Extra sets cannot be lowered.
func (c *Client) quote(r Request) Quote {
	prompt := r.Tokens()
	if fixed := c.extra.fixed(); fixed > 0 {
		return Quote{Prompt: prompt, Worst: c.worstCase(r, prompt), Least: fixed, Most: fixed}
	}
	most := cmp.Or(c.usualCap(), c.safeCap())
	if window := c.Window(); window > 0 { // some servers refuse a cap that the window has no room for
		most = min(most, max(window-prompt, min(window/4, unknownOutput)))
	}
	most = max(min(most, cmp.Or(r.MaxTokens, most)), c.extra.thinking()+1)
	return Quote{Prompt: prompt, Worst: c.worstCase(r, prompt), Least: min(most, c.extra.thinking()+leastReply), Most: most}
}

const (
	probeTimeout = 5 * time.Second
	// ollamaWindow is what Ollama gives a model with less than 24 GiB of VRAM, unless it is told otherwise.
	ollamaWindow = 4096
)

var errNotReady = errors.New("the server is down or starting")

// Server is what a local server reports about itself.
type Server struct {
	Name    string
	Window  int    // 0 if unknown
	Setting string // the server's setting that changes the window
}

// Probe asks a local server for the model's window, trying the endpoints of the common servers.
// It returns the zero Server for a hosted model, or for a server that has none of those endpoints.
func (c *Client) Probe(ctx context.Context) (Server, error) {
	if !c.cfg.Local || c.configErr != nil {
		return Server{}, nil
	}
	p := prober{Client: c}
	for _, ask := range []func(context.Context) Server{p.llamaCpp, p.ollama, p.vllm, p.lmStudio} {
		if server := ask(ctx); server.Name != "" || errors.Is(p.err, errSilent) {
			return server, p.err
		}
	}
	return Server{}, p.err
}

type prober struct {
	*Client
	err error // set if the server is down, starting or silent
}

// fetch requests a path at the server's root, by POST if there is a body, and decodes the response if it can.
func (p *prober) fetch(ctx context.Context, timeout time.Duration, path string, body []byte, into any) {
	ctx, cancel := context.WithTimeoutCause(ctx, timeout, errSilent)
	defer cancel()
	r := &recorder{client: p.Client, limit: maxEvent}
	err := r.fetch(ctx, strings.TrimSuffix(p.cfg.BaseURL, "/v1")+path, body)
	switch failed, ok := errors.AsType[*Error](err); {
	case !ok:
		_ = json.Unmarshal(r.body, into) // another server's answer leaves it empty
	case failed.Kind == Silent:
		p.err = errSilent
	case failed.Status == 0, failed.Status == http.StatusServiceUnavailable, failed.Status == http.StatusBadGateway:
		p.err = errNotReady
	}
}

// llamaCpp reads the window of one slot, which is less than the server's if it has several.
func (p *prober) llamaCpp(ctx context.Context) Server {
	var props struct {
		Slot struct {
			Window int `json:"n_ctx"`
		} `json:"default_generation_settings"`
	}
	p.fetch(ctx, probeTimeout, "/props?model="+url.QueryEscape(p.cfg.Model), nil, &props)
	if props.Slot.Window <= 0 {
		return Server{}
	}
	return Server{"llama.cpp", props.Slot.Window, "--ctx-size"}
}

// ollama loads the model if necessary, as the request would, because Ollama decides the window on loading.
func (p *prober) ollama(ctx context.Context) Server {
	window, isOllama := p.ollamaLoaded(ctx)
	if !isOllama {
		return Server{}
	}
	name := toJSON(struct {
		Model string `json:"model"`
	}{p.cfg.Model})
	if window == 0 {
		p.fetch(ctx, cmp.Or(p.cfg.FirstToken, p.cfg.Silence), "/api/generate", name, new(struct{}))
		window, _ = p.ollamaLoaded(ctx)
	}
	if window == 0 && p.err == nil {
		window = p.ollamaDeclared(ctx, name)
	}
	return Server{"Ollama", window, "OLLAMA_CONTEXT_LENGTH"}
}

func (p *prober) ollamaLoaded(ctx context.Context) (window int, isOllama bool) {
	var loaded struct {
		Models []struct {
			Name   string
			Window int `json:"context_length"`
		}
	}
	p.fetch(ctx, probeTimeout, "/api/ps", nil, &loaded)
	plain := func(name string) string { return strings.TrimSuffix(strings.ToLower(name), ":latest") }
	for _, m := range loaded.Models {
		if plain(m.Name) == plain(p.cfg.Model) {
			window = max(m.Window, 0)
		}
	}
	return window, loaded.Models != nil
}

var numCtx = lazyregexp.New(`(?m)^num_ctx\s+(\d+)`)

// ollamaDeclared finds the window of a model that /api/ps does not give one for: a model on
// an old server, or one in Ollama's cloud, which has the full window that it was trained with.
func (p *prober) ollamaDeclared(ctx context.Context, name []byte) int {
	var shown struct {
		Parameters string
		Remote     string               `json:"remote_host"`
		Info       map[string]anyString `json:"model_info"`
	}
	p.fetch(ctx, probeTimeout, "/api/show", name, &shown)
	trained, _ := strconv.Atoi(string(shown.Info[string(shown.Info["general.architecture"])+".context_length"]))
	if match := numCtx().FindStringSubmatch(shown.Parameters); match != nil {
		set, _ := strconv.Atoi(match[1])
		return min(set, cmp.Or(trained, set))
	}
	if shown.Remote != "" || strings.HasSuffix(p.cfg.Model, "cloud") || shown.Info == nil {
		return trained
	}
	return min(ollamaWindow, cmp.Or(trained, ollamaWindow))
}

// listedModel is an entry of vLLM's, SGLang's or LM Studio's list.
type listedModel struct {
	ID     string
	MaxLen int    `json:"max_model_len"`
	State  string `json:"state"`
	Loaded int    `json:"loaded_context_length"`
}

func (p *prober) listed(ctx context.Context, path string) listedModel {
	var list struct{ Data []listedModel }
	p.fetch(ctx, probeTimeout, path, nil, &list)
	for _, m := range list.Data {
		if strings.EqualFold(m.ID, p.cfg.Model) || len(list.Data) == 1 {
			return m
		}
	}
	return listedModel{}
}

func (p *prober) vllm(ctx context.Context) Server {
	if m := p.listed(ctx, "/v1/models"); m.MaxLen > 0 {
		return Server{"vLLM or SGLang", m.MaxLen, "--max-model-len or --context-length"}
	}
	return Server{}
}

// lmStudio has a window only for a model that is loaded.
func (p *prober) lmStudio(ctx context.Context) Server {
	if m := p.listed(ctx, "/api/v0/models"); m.State != "" {
		return Server{"LM Studio", max(m.Loaded, 0), "the model's context length"}
	}
	return Server{}
}
