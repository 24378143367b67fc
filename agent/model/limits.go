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
)

const (
	// MinWindow has room for Magpie's prompt and tools, a short conversation and a reply.
	MinWindow = 8000

	probeTimeout = 5 * time.Second
	// probePause is how long a server that does not tell its window is left alone.
	probePause = time.Minute
	// ollamaWindow is what Ollama gives a model with less than 24 GiB of VRAM, unless it is told otherwise.
	ollamaWindow = 4096
	// rateMemory is how long a refusal for the account's rate limits requests. The account may be upgraded.
	rateMemory = time.Hour
)

// Limits is what bounds the requests to a model.
type Limits struct {
	Window int // the model's own, whatever the account's rate
	// Strict says that Window is a local server's, which may cut a larger request without a word.
	Strict  bool
	Silence time.Duration // how long the server may send nothing
}

// Server is what a local server has said of itself.
type Server struct {
	Name    string
	Window  int    // 0 if it has not said
	Setting string // that sets its window
}

// expiring is a value that holds until a time.
type expiring[T any] struct {
	value T
	until time.Time
}

// Window is how many tokens a request and its reply may hold, as far as is known without asking.
func (c *Client) Window() int {
	window := c.ownWindow()
	return min(window, cmp.Or(c.knownRate(), window))
}

func (c *Client) ownWindow() int { return cmp.Or(c.knownServer().Window, c.cfg.Window) }

func (c *Client) knownServer() Server {
	if known := c.server.Load(); known != nil {
		return known.value
	}
	return Server{}
}

// knownRate is the account's tokens per minute, if a request has lately been refused for exceeding them, or else 0.
func (c *Client) knownRate() int {
	if rate := c.rate.Load(); rate != nil && time.Now().Before(rate.until) {
		return rate.value
	}
	return 0
}

// Limits first asks a local server for its window, unless that is configured. It does so
// each time, since the server may have been started or restarted with another size.
func (c *Client) Limits(ctx context.Context) Limits {
	if known := c.server.Load(); c.cfg.WindowAssumed && (known == nil || !time.Now().Before(known.until)) {
		switch server, err := c.Probe(ctx); {
		case server.Window > 0:
			c.server.Store(&expiring[Server]{value: server})
		case server.Name == "" && err == nil:
			c.server.Store(&expiring[Server]{until: time.Now().Add(probePause)})
		case errors.Is(err, errSilent):
			c.server.Store(&expiring[Server]{c.knownServer(), time.Now().Add(probePause)})
		}
	}
	return Limits{Window: c.ownWindow(), Strict: c.cfg.Local && (!c.cfg.WindowAssumed || c.knownServer().Window > 0), Silence: c.cfg.Silence}
}

// Probe asks a local server for the model's window, in the ways of the common servers.
// The zero Server is that of a hosted model, or of a server that knows none of them.
func (c *Client) Probe(ctx context.Context) (Server, error) {
	if !c.cfg.Local || c.unusable != nil {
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

var errStarting = errors.New("the server is not ready")

// fetch reads what a path at the server's root answers, if anything. With a body it posts.
func (p *prober) fetch(ctx context.Context, timeout time.Duration, path string, body []byte, into any) {
	ctx, cancel := context.WithTimeoutCause(ctx, timeout, errSilent)
	defer cancel()
	x, method := &exchange{request: body, maxWhole: maxEvent}, http.MethodGet
	if body != nil {
		method = http.MethodPost
	}
	err := p.sendTo(context.WithValue(ctx, exchangeKey{}, x), method, strings.TrimSuffix(p.cfg.BaseURL, "/v1")+path)
	switch {
	case x.response == nil:
		p.err = cmp.Or(context.Cause(ctx), err)
	case x.response.StatusCode == http.StatusServiceUnavailable || x.response.StatusCode == http.StatusBadGateway:
		p.err = errStarting
	default:
		_ = json.Unmarshal(x.whole, into) // another server's answer leaves it empty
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

// ollama loads the model if need be, as the request would: only then is its window decided.
func (p *prober) ollama(ctx context.Context) Server {
	window, isOllama := p.ollamaLoaded(ctx)
	if !isOllama {
		return Server{}
	}
	name := encoded(struct {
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

var numCtx = pattern(`(?m)^num_ctx\s+(\d+)`)

// ollamaDeclared is for a model that is not listed with a window: one in Ollama's cloud, which has
// all that it was trained for, or one on an old server.
func (p *prober) ollamaDeclared(ctx context.Context, name []byte) int {
	var shown struct {
		Parameters string
		Remote     string           `json:"remote_host"`
		Info       map[string]loose `json:"model_info"`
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
