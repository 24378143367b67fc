package model

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"time"
)

const (
	// MinWindow has room for Magpie's prompt and tools, a short conversation and a reply.
	MinWindow = 8000

	// probePause is how long to wait before asking a server again that did not tell its window.
	probePause = time.Minute
	// rateMemory is how long a refusal for the account's rate limits requests. The account may be upgraded.
	rateMemory = time.Hour
)

// Limits is what bounds the requests to a model.
type Limits struct {
	Window int // the model's own, whatever the account's rate
	// Strict says that Window is a local server's, which may silently truncate a larger request.
	Strict  bool
	Silence time.Duration // how long the server may send nothing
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

// thinking is the budget that a cap must be above: Anthropic refuses one that thinking could use up.
func (e extraCaps) thinking() int {
	if e.Reasoning != nil {
		return max(e.Thinking.Budget, e.Reasoning.Budget, leastThinking)
	}
	return e.Thinking.Budget
}

func parseCaps(extra json.RawMessage) (caps extraCaps) {
	if len(extra) > 0 {
		_ = json.Unmarshal(extra, &caps) // what is wrong with it is for the provider to say
	}
	return caps
}

// safeCap is a cap that the provider will accept, where none is configured. It leaves most of the window to the request.
func (c *Client) safeCap() int {
	limit := min(cmp.Or(c.cfg.OutputLimit, unknownOutput), cmp.Or(c.Window()/4, ampleOutput), ampleOutput)
	if c.lowCap.Load() {
		limit = min(limit, lowOutput)
	}
	if budget := parseCaps(c.cfg.Extra).Thinking.Budget; budget > 0 {
		return max(limit, budget+afterThinking)
	}
	return limit
}

// usualCap is the configured cap, unless the protocol needs one, or the window has turned out too small for it.
func (c *Client) usualCap() int {
	if window := c.Window(); c.cfg.MaxTokens == 0 && c.cfg.API == Anthropic || window < c.cfg.Window && c.cfg.MaxTokens > window/4 {
		return c.safeCap()
	}
	return c.cfg.MaxTokens
}

// maxTokens is the cap to send with a request, or 0 for none.
func (c *Client) maxTokens(r Request) int {
	usual := c.usualCap()
	extra := parseCaps(c.cfg.Extra)
	if r.MaxTokens == 0 || extra.Tokens > 0 || extra.Completion > 0 { // servers refuse a cap under both names
		return usual
	}
	return max(min(r.MaxTokens, cmp.Or(usual, c.safeCap())), extra.thinking()+1)
}

// quote says what a request may use. A cap that Extra sets cannot be lowered.
func (c *Client) quote(r Request) Quote {
	prompt, extra := r.Tokens(), parseCaps(c.cfg.Extra)
	if fixed := max(extra.Tokens, extra.Completion); fixed > 0 {
		return Quote{Prompt: prompt, Worst: c.worstCase(r, prompt), Least: fixed, Most: fixed}
	}
	most := cmp.Or(c.usualCap(), c.safeCap())
	if window := c.Window(); window > 0 { // some servers refuse a cap that the window has no room for
		most = min(most, max(window-prompt, min(window/4, unknownOutput)))
	}
	most = max(min(most, cmp.Or(r.MaxTokens, most)), extra.thinking()+1)
	return Quote{Prompt: prompt, Worst: c.worstCase(r, prompt), Least: min(most, extra.thinking()+leastReply), Most: most}
}
