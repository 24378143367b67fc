package model

import (
	"cmp"
	"encoding/json"
	"strings"
)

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

func capsIn(extra json.RawMessage) (caps extraCaps) {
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
	if budget := capsIn(c.cfg.Extra).Thinking.Budget; budget > 0 {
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
	extra := capsIn(c.cfg.Extra)
	if r.MaxTokens == 0 || extra.Tokens > 0 || extra.Completion > 0 { // servers refuse a cap under both names
		return usual
	}
	return max(min(r.MaxTokens, cmp.Or(usual, c.safeCap())), extra.thinking()+1)
}

// quote says what a request may use. A cap that Extra sets cannot be lowered.
func (c *Client) quote(r Request) Quote {
	prompt, extra := r.Tokens(), capsIn(c.cfg.Extra)
	if fixed := max(extra.Tokens, extra.Completion); fixed > 0 {
		return Quote{Prompt: prompt, Worst: c.worst(r, prompt), Least: fixed, Most: fixed}
	}
	most := cmp.Or(c.usualCap(), c.safeCap())
	if window := c.Window(); window > 0 { // some servers refuse a cap that the window has no room for
		most = min(most, max(window-prompt, min(window/4, unknownOutput)))
	}
	most = max(min(most, cmp.Or(r.MaxTokens, most)), extra.thinking()+1)
	return Quote{Prompt: prompt, Worst: c.worst(r, prompt), Least: min(most, extra.thinking()+leastReply), Most: most}
}

// learnCap keeps what a refusal says of the cap that was sent.
func (c *Client) learnCap(words string, sent int) {
	switch says := (&fault{message: words}).says; {
	case sent == 0:
	case strings.Contains(words, "max_completion_tokens") && says("instead", "unsupported", "not supported"):
		c.renamedCap.Store(true)
	case sent > lowOutput && says("max_tokens", "max_completion_tokens", "max_output_tokens", "max_new_tokens", "maxoutputtokens"):
		c.lowCap.Store(true)
	}
}
