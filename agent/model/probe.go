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
	probeTimeout = 5 * time.Second
	// ollamaWindow is what Ollama gives a model with less than 24 GiB of VRAM, unless it is told otherwise.
	ollamaWindow = 4096
)

var errNotReady = errors.New("the server is down or starting")

// Server is what a local server has said of itself.
type Server struct {
	Name    string
	Window  int    // 0 if it has not said
	Setting string // that sets its window
}

// Probe asks a local server for the model's window, trying the endpoints of the common servers.
// The zero Server is that of a hosted model, or of a server that has none of them.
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

// fetch decodes what a path at the server's root answers, if anything. With a body it posts.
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

// ollama loads the model if need be, as the request would: only then is its window decided.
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

var numCtx = pattern(`(?m)^num_ctx\s+(\d+)`)

// ollamaDeclared is for a model that is not listed with a window: one in Ollama's cloud, which has
// all that it was trained for, or one on an old server.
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
