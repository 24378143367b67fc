package model

import (
	"encoding/json"
	"math"
	"slices"
	"strconv"
	"strings"

	"magpie/store"
)

// usage is what a reply has used, with the names that chat completions give it.
type usage struct {
	Prompt     int          `json:"prompt_tokens"`
	Completion int          `json:"completion_tokens"`
	Total      int          `json:"total_tokens"`
	Cached     int          `json:"cached_tokens"`
	CacheHits  int          `json:"prompt_cache_hit_tokens"`
	Details    cacheDetails `json:"prompt_tokens_details"`
	Cost       loose        `json:"cost"`
}

type cacheDetails struct {
	Cached int `json:"cached_tokens"`
	Stored int `json:"cache_write_tokens"`
}

// draft is a reply as it arrives.
type draft struct {
	tools []string // that can be called

	content                     strings.Builder
	reasoningContent, reasoning *strings.Builder // nil unless the field came
	details                     details
	calls                       callDrafts
	usage                       usage
	cached                      int // by llama.cpp's count
	steps                       []*stepDraft
	size                        int // of all that is kept
	passed                      int // the size of what has shown progress without being kept
	finished, truncated         bool
	announcedCalls              bool // by the finish reason
	refused                     bool // an error has come in the reply's place
	ended                       bool // the protocol's last event has come

	openCalls int // that a response has begun and not completed
	itemText  int // where, in content, the current item of a response begins
}

func (d *draft) write(text string) {
	d.content.WriteString(text)
	d.size += len(text)
}

// finish takes a finish reason. A stream may have several, and more may follow one.
func (d *draft) finish(reason string) error {
	if reason == "" || reason == "null" { // some servers quote it
		return nil
	}
	if err := failureIn(reason); err != nil {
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

// failureIn returns the fault that a finish reason stands for, if any. Gemini adds particulars after a colon.
func failureIn(reason string) error {
	head, _, _ := strings.Cut(reason, ":")
	var kind Kind
	switch says := (&fault{message: head}).says; {
	case says("function_call_filter", "malformed", "unexpected_tool_call", "too_many_tool_calls"):
		kind = BadCall
	case says("filter", "sensitive", "safety", "refusal", "recitation", "prohibited", "block", "spii", "guardrail"):
		kind = Filtered
	case says("context_window", "context_length"):
		kind = Overflow
	case says("error", "fail", "insufficient", "abort", "cancel", "timeout", "overload"), strings.EqualFold(head, "other"):
		kind = Unavailable
	default:
		return nil
	}
	return &fault{kind: kind, message: "the reply ended with " + reason}
}

// end takes the event that ends a stream. That needs no finish reason, unless
// nothing or half a call has come: gateways also send it when the model behind them breaks off.
func (d *draft) end() {
	d.ended = true
	halfCall := d.openCalls > 0 || slices.ContainsFunc(d.calls.done(), func(c store.Call) bool { return !isObject(c.Args) })
	d.finished = d.finished || d.content.Len()+len(d.calls) > 0 && !halfCall
}

// parts takes the content so far apart.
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

// meantToCall reports whether a reply without text or calls has lost one: to the server's parser, or by writing it within its reasoning.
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

func (d *draft) reply(content parts, dialect dialect, afresh bool) Reply {
	entry := store.Entry{Role: store.Assistant, Text: content.answer, Calls: d.calls.done()}
	if len(entry.Calls) > 0 && d.truncated {
		// The last call goes even if it parses: a server may close the JSON that the model left open.
		entry.Calls = slices.DeleteFunc(entry.Calls[:len(entry.Calls)-1], func(c store.Call) bool { return !isObject(c.Args) })
	}
	entry.Calls = withWritten(entry.Calls, content.calls)

	opaque := entryOpaque{reasoning: reasoning{built(d.reasoningContent), built(d.reasoning), d.details.done()},
		Steps: stepsDone(d.steps), Afresh: afresh}
	if dialect.inlineThinking {
		opaque.Think = content.thinking
	}
	if data := encoded(opaque); string(data) != "{}" {
		entry.Opaque = data
	}

	entry.Usage = d.used(dialect)
	return Reply{Entry: entry, Truncated: d.truncated}
}

func (d *draft) used(dialect dialect) store.Usage {
	u := d.usage
	used := store.Usage{
		Input:  max(u.Prompt, 0),
		Cached: max(min(max(u.Details.Cached, u.CacheHits, u.Cached, d.cached), u.Prompt), 0),
		Output: max(u.Completion, u.Total-u.Prompt, 0), // xAI counts reasoning only in the total
	}
	used.Stored = max(min(u.Details.Stored, used.Input-used.Cached), 0)
	if dollars, _ := strconv.ParseFloat(string(u.Cost), 64); dialect.reportsCost && 0 < dollars && dollars < 1e6 {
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

// details gathers reasoning_details in order. A block of text streams as many
// entries and is signed as a whole, so those are joined again; the rest stay as they came.
type details []*detail

type detail struct {
	raw json.RawMessage
	// These are set for a block of text.
	fields map[string]json.RawMessage
	name   string // of the field that streams
	text   strings.Builder
}

// add returns how many more bytes are kept.
func (ds *details) add(raw json.RawMessage) int {
	var fields map[string]json.RawMessage
	_ = json.Unmarshal(raw, &fields) // what is no object has no type, and is kept whole
	name := strings.TrimPrefix(textOf(fields["type"]), "reasoning.")
	if name != "text" && name != "summary" {
		*ds = append(*ds, &detail{raw: raw})
		return len(raw)
	}
	piece := textOf(fields[name])
	if n := len(*ds); n == 0 || !(*ds)[n-1].continuedBy(name, fields) {
		block := &detail{fields: fields, name: name}
		block.text.WriteString(piece)
		*ds = append(*ds, block)
		return len(raw)
	}
	block, size := (*ds)[len(*ds)-1], len(piece)
	block.text.WriteString(piece)
	for key, value := range fields {
		if key != name && textOf(block.fields[key]) == "" {
			size += max(len(value)-len(block.fields[key]), 0)
			block.fields[key] = value
		}
	}
	return size
}

func (d *detail) continuedBy(name string, fields map[string]json.RawMessage) bool {
	return d.name == name && textOf(d.fields["index"]) == textOf(fields["index"]) && textOf(d.fields["signature"]) == ""
}

func (ds details) done() json.RawMessage {
	if len(ds) == 0 {
		return nil
	}
	list := make([]json.RawMessage, len(ds))
	for i, d := range ds {
		list[i] = d.raw
		if d.fields != nil {
			d.fields[d.name] = encoded(d.text.String())
			list[i] = encoded(d.fields)
		}
	}
	return encoded(list)
}
