package model

import (
	"cmp"
	"encoding/json"
	"math"
	"slices"
	"strconv"
	"strings"

	"magpie/store"
)

// The limits on one reply.
const (
	maxCalls = 256
	maxSteps = 4 * maxCalls
)

// usage is what a reply has used, with the names that chat completions give it.
type usage struct {
	Prompt     int          `json:"prompt_tokens"`
	Completion int          `json:"completion_tokens"`
	Total      int          `json:"total_tokens"`
	Cached     int          `json:"cached_tokens"`
	CacheHits  int          `json:"prompt_cache_hit_tokens"`
	Details    cacheDetails `json:"prompt_tokens_details"`
	Cost       anyString    `json:"cost"`
}

type cacheDetails struct {
	Cached int `json:"cached_tokens"`
	Stored int `json:"cache_write_tokens"`
}

// draft accumulates a reply as it arrives, in any protocol.
type draft struct {
	tools   []string // that can be called
	dialect dialect
	status  int // of the HTTP response

	content                     strings.Builder
	reasoningContent, reasoning *strings.Builder // nil unless the field came
	details                     details
	calls                       callDrafts
	usage                       usage
	cached                      int // by llama.cpp's count
	steps                       []*stepDraft
	size                        int // in bytes, of all that is kept
	skipped                     int // in bytes, of what counts as progress but is not kept
	finished, truncated         bool
	announcedCalls              bool // by the finish reason
	ended                       bool // the protocol's last event has come

	openCalls int // that a response has begun and not completed
	itemText  int // where, in content, the current item of a response begins
}

func (d *draft) write(text string) {
	d.content.WriteString(text)
	d.size += len(text)
}

func (d *draft) addCall(id, name, args string) *callDraft {
	call := &callDraft{id: id, name: name}
	call.args.WriteString(args)
	d.calls = append(d.calls, call)
	return call
}

// finish takes a finish reason. A stream may have several, and more may follow one.
func (d *draft) finish(reason string) error {
	if reason == "" || reason == "null" { // some servers quote it
		return nil
	}
	if err := finishError(reason); err != nil {
		return err
	}
	switch strings.ToLower(reason) {
	case "length", "max_tokens", "max_output_tokens", "model_length", "repetition":
		d.truncated = true
	case "tool_calls", "tool_use", "function_call":
		d.announcedCalls = true
	}
	d.finished = true
	return nil
}

// finishError returns the error that a finish reason stands for, if any. Gemini adds details after a colon.
func finishError(reason string) error {
	head, _, _ := strings.Cut(reason, ":")
	var kind Kind
	switch {
	case mentions(head, "function_call_filter", "malformed", "unexpected_tool_call", "too_many_tool_calls"):
		kind = BadCall
	case mentions(head, "filter", "sensitive", "safety", "refusal", "recitation", "prohibited", "block", "spii", "guardrail"):
		kind = Filtered
	case mentions(head, "context_window", "context_length"):
		kind = Overflow
	case mentions(head, "error", "fail", "insufficient", "abort", "cancel", "timeout", "overload"), strings.EqualFold(head, "other"):
		kind = Unavailable
	default:
		return nil
	}
	return &providerError{kind: kind, message: "the reply ended with " + reason}
}

// end takes the event that ends a stream. That needs no finish reason, unless
// nothing or half a call has come: gateways also send it when the model behind them breaks off.
func (d *draft) end() {
	d.ended = true
	halfCall := d.openCalls > 0 || slices.ContainsFunc(d.calls.done(), func(c store.Call) bool { return !isObject(c.Args) })
	d.finished = d.finished || d.content.Len()+len(d.calls) > 0 && !halfCall
}

// parts splits the content so far into answer, reasoning and calls.
func (d *draft) parts() parts {
	reasoned := d.reasoningContent != nil && d.reasoningContent.Len() > 0 || d.reasoning != nil && d.reasoning.Len() > 0
	at := streaming
	if d.truncated {
		at = truncated
	} else if d.finished {
		at = whole
	}
	return split(d.content.String(), d.tools, reasoned, at)
}

// meantToCall reports whether a reply without text or calls was meant to be a call:
// the server's parser dropped it, or the model wrote it within its reasoning.
func (d *draft) meantToCall(content parts) bool {
	thoughts := []string{content.thinking}
	for _, text := range []*strings.Builder{d.reasoningContent, d.reasoning} {
		if text != nil {
			thoughts = append(thoughts, text.String())
		}
	}
	for _, s := range d.steps {
		thoughts = append(thoughts, s.thinking.String())
	}
	within := split(strings.Join(thoughts, "\n"), d.tools, true, whole)
	return d.announcedCalls || within.badCall || len(within.calls) > 0
}

// entry returns the draft, whose text has been split into content, as an entry of the journal.
func (d *draft) entry(content parts, dropThoughts bool) store.Entry {
	entry := store.Entry{Role: store.Assistant, Text: content.answer, Calls: d.calls.done(), Usage: d.used()}
	if len(entry.Calls) > 0 && d.truncated {
		// The last call is dropped even if it parses: a server may close the JSON that the model left open.
		entry.Calls = slices.DeleteFunc(entry.Calls[:len(entry.Calls)-1], func(c store.Call) bool { return !isObject(c.Args) })
	}
	entry.Calls = mergeCalls(entry.Calls, content.calls)

	opaque := entryOpaque{reasoning: reasoning{built(d.reasoningContent), built(d.reasoning), d.details.done()},
		Steps: stepsDone(d.steps), DropThoughts: dropThoughts}
	if d.dialect.inlineThinking {
		opaque.Think = content.thinking
	}
	if data := toJSON(opaque); string(data) != "{}" {
		entry.Opaque = data
	}
	return entry
}

func (d *draft) used() store.Usage {
	u := d.usage
	used := store.Usage{
		Input:  max(u.Prompt, 0),
		Cached: max(min(max(u.Details.Cached, u.CacheHits, u.Cached, d.cached), u.Prompt), 0),
		Output: max(u.Completion, u.Total-u.Prompt, 0), // xAI counts reasoning only in the total
	}
	used.Stored = max(min(u.Details.Stored, used.Input-used.Cached), 0)
	if dollars, _ := strconv.ParseFloat(string(u.Cost), 64); d.dialect.reportsCost && 0 < dollars && dollars < 1e6 {
		used.Micros = int64(math.Ceil(dollars * 1e6))
	}
	return used
}

func built(b *strings.Builder) *string {
	if b == nil {
		return nil
	}
	return new(b.String())
}

// callDraft is a tool call as it arrives.
type callDraft struct {
	index    *int // a key, not a position
	id, name string
	args     strings.Builder
	callOpaque
}

type callDrafts []*callDraft

func (cs callDrafts) done() []store.Call {
	var calls []store.Call
	for _, c := range cs {
		args := strings.TrimSpace(c.args.String())
		if c.name == "" && args == "" {
			continue
		}
		call := store.Call{ID: c.id, Name: c.name, Args: cmp.Or(args, "{}")}
		if c.Extra != nil {
			call.Opaque = toJSON(c.callOpaque)
		}
		calls = append(calls, call)
	}
	return calls
}

// step records a block of an Anthropic message or an item of a response: a thought, or else the position of a call or of
// the text. A thought is reasoning that the provider has signed or encrypted, and wants back unchanged and in its place.
type step struct {
	Thought json.RawMessage `json:"thought,omitempty"`
	Call    bool            `json:"call,omitempty"`
	Phase   string          `json:"phase,omitempty"` // of a response's text
}

// stepDraft is a step as it arrives.
type stepDraft struct {
	step
	index               int // by which deltas refer to it
	call                *callDraft
	streamed            bool            // deltas have brought arguments of call
	thinking, signature strings.Builder // what deltas add to Thought
}

// stepsDone returns the steps to store, or nil if they say nothing that the entry does not.
func stepsDone(drafts []*stepDraft) []step {
	if !slices.ContainsFunc(drafts, func(s *stepDraft) bool { return s.Thought != nil || s.Phase != "" }) {
		return nil
	}
	steps := make([]step, len(drafts))
	for i, s := range drafts {
		steps[i] = s.step
		var fields map[string]json.RawMessage
		if s.thinking.Len()+s.signature.Len() > 0 && json.Unmarshal(s.Thought, &fields) == nil {
			fields["thinking"] = toJSON(textOf(fields["thinking"]) + s.thinking.String())
			fields["signature"] = toJSON(textOf(fields["signature"]) + s.signature.String())
			steps[i].Thought = toJSON(fields)
		}
	}
	return steps
}
