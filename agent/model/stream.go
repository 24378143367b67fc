package model

import (
	"bufio"
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"io"
	"math"
	"slices"
	"strconv"
	"strings"
	"time"

	"magpie/store"
)

const (
	idleLimit  = 2 * time.Minute  // without a byte, unless configured
	stallLimit = 10 * time.Minute // with nothing but keep-alives
	// localIdleLimit is for a local server. On a CPU, it is silent for minutes while it reads a prompt or writes a call.
	localIdleLimit = 10 * time.Minute
	// After a finish reason, usageLimit is the wait for the usage, and endLimit the wait for the last event once the usage has come.
	usageLimit, endLimit = 3 * time.Second, time.Second
	// drainLimit is the wait, after the last event, for the end of the body, so that the connection can be reused.
	drainLimit = 100 * time.Millisecond

	maxReply  = 2 << 20  // text, reasoning and arguments together
	maxEvent  = 4 << 20  // one event, or a body that is not a stream
	maxStream = 64 << 20 // a token takes some 300 bytes on the wire
)

// watchdog ends a request whose server has fallen silent.
type watchdog struct {
	idle, stall *time.Timer
	silence     time.Duration
	waiting     bool // for the first token, whose deadline keep-alives do not move
	cancel      context.CancelCauseFunc
}

// newWatchdog returns a context that the watchdog cancels. The limits are Config's FirstToken and Silence.
func newWatchdog(ctx context.Context, first, silence time.Duration) (context.Context, *watchdog) {
	ctx, cancel := context.WithCancelCause(ctx)
	expire := func() { cancel(errSilent) }
	w := &watchdog{silence: silence, waiting: first > 0, cancel: cancel}
	w.idle = time.AfterFunc(cmp.Or(first, w.silence), expire)
	w.stall = time.AfterFunc(cmp.Or(first, max(stallLimit, w.silence)), expire)
	return ctx, w
}

// Write restarts the idle timer on any bytes.
func (w *watchdog) Write(p []byte) (int, error) {
	if !w.waiting {
		w.idle.Reset(w.silence)
	}
	return len(p), nil
}

// progress notes that the reply has grown.
func (w *watchdog) progress() {
	w.waiting = false
	w.idle.Reset(w.silence)
	w.stall.Reset(max(stallLimit, w.silence))
}

// finish allows only a short wait for the rest of a finished reply, however many keep-alives come.
func (w *watchdog) finish(hasUsage bool) {
	w.progress()
	if hasUsage {
		w.stall.Reset(endLimit)
	} else {
		w.stall.Reset(usageLimit)
	}
}

func (w *watchdog) stop() {
	w.idle.Stop()
	w.stall.Stop()
	w.cancel(nil)
}

// read fills the draft from a response's body. The reply is complete after a finish reason or the protocol's last event.
// What a provider reports as an error comes back as a *providerError.
func (d *draft) read(p protocol, body io.Reader, watch *watchdog, view *preview) error {
	limited := &io.LimitedReader{R: io.TeeReader(body, watch), N: maxStream}
	stream := eventReader{lines: bufio.NewScanner(limited)}
	stream.lines.Buffer(nil, maxEvent)
	for !d.ended && stream.next() {
		before, finished, used := d.size+d.skipped, d.finished, d.usage
		if stream.failed {
			return parseError(stream.data)
		}
		if string(stream.data) == "[DONE]" {
			d.end()
			break
		}
		if err := d.add(p, stream.data); err != nil {
			return err
		}
		switch grown := d.size+d.skipped > before; {
		case d.finished && (grown || !finished || d.usage != used):
			watch.finish(d.usage.Completion > 0)
		case grown:
			watch.progress()
		}
		view.grow(d)
	}
	if d.ended {
		watch.idle.Reset(drainLimit)
		_, _ = io.CopyN(io.Discard, body, 1024)
	}
	stray := bytes.TrimSpace(stream.stray)
	switch {
	case limited.N == 0 || errors.Is(stream.err, bufio.ErrTooLong):
		return errTooLarge
	case d.finished: // at worst the usage is lost
		return nil
	case stream.err != nil:
		return stream.err
	case bytes.HasPrefix(stray, []byte("<")) && d.size == 0:
		return errWebPage
	case len(stray) > 0 && d.size == 0:
		return d.addPlain(p, stray)
	case json.Valid(stray) && parseError(stray).message != "":
		return parseError(stray)
	}
	return errCut
}

func (d *draft) add(p protocol, event []byte) error {
	err := p.add(d, event)
	switch {
	case len(d.calls) > maxCalls:
		return errTooManyCalls
	case d.size > maxReply || len(d.steps) > maxSteps:
		return errTooLarge
	}
	return err
}

// addPlain reads JSON that came outside any event: a whole completion from a server that does not stream, or an error.
func (d *draft) addPlain(p protocol, body []byte) error {
	err := d.add(p, body)
	if err == nil {
		d.end()
	}
	if d.finished || errors.Is(err, errTooLarge) || errors.Is(err, errTooManyCalls) {
		return err
	}
	if reported := parseError(body); json.Valid(body) && reported.message != "" {
		return reported
	}
	return cmp.Or[error](err, errGarbled)
}

// eventReader reads server-sent events, as leniently as providers write them. go-openai's reader is not used, because it
// gives io.EOF for a cut stream as for a whole one, reads lines of any length, and discards a body that is not a stream.
type eventReader struct {
	lines  *bufio.Scanner
	data   []byte // of the current event; valid until next
	failed bool   // the current event is named as an error
	stray  []byte // the lines that belong to no event
	err    error
}

// next moves to the next event. It drops an event that is cut off by the end of the stream.
func (e *eventReader) next() bool {
	e.data, e.failed = e.data[:0], false
	for e.lines.Scan() {
		line := bytes.TrimPrefix(e.lines.Bytes(), []byte("\uFEFF"))
		field, value, _ := bytes.Cut(line, []byte(":"))
		value = bytes.TrimSpace(value)
		switch string(field) {
		case "data", "error":
			first := len(e.data) == 0
			e.data = append(e.data, value...)
			e.failed = e.failed || string(field) == "error"
			if first && (json.Valid(value) || string(value) == "[DONE]") {
				return true // not every server sends the empty line
			}
		case "event":
			e.failed = string(value) == "error"
		case "id", "retry":
		case "": // an empty line, or a comment
			if len(line) == 0 && len(e.data) > 0 {
				return true
			}
		default:
			e.stray = append(e.stray, line...)
		}
		if len(e.data)+len(e.stray) > maxEvent {
			e.err = bufio.ErrTooLong
			return false
		}
	}
	e.err = e.lines.Err()
	return false
}

// preview passes the visible answer to a Request's OnText.
type preview struct {
	show func(string)
	// untagged expects reasoning with no opening tag, and so shows nothing before the closing one.
	untagged bool
	shown    string
	due      int // the length of content at which to look again
}

// grow looks at the content each time it has grown by a hundredth, which keeps the work linear.
func (p *preview) grow(d *draft) {
	n := d.content.Len()
	if p.show == nil || n <= p.due {
		return
	}
	p.due = n + n/100
	if content := d.parts(); content.reasoned || !p.untagged {
		p.set(content.answer)
	}
}

func (p *preview) set(answer string) {
	if p.show != nil && answer != p.shown {
		p.shown = answer
		p.show(answer)
	}
}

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
	reasoningContent, reasoning optionalText
	details                     details
	calls                       callDrafts
	usage                       usage
	cached                      int // input tokens, as llama.cpp reports them
	steps                       []*stepDraft
	size                        int // in bytes, of all that is kept
	skipped                     int // in bytes, of what counts as progress but is not kept
	finished, truncated         bool
	announcedCalls              bool // the finish reason says that there are calls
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

// finish handles a finish reason. A stream may have several, and more content may follow one.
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

// end handles the event that ends a stream. It finishes the reply even without a finish reason, unless the
// reply is empty or has half a call: gateways also send this event when the model behind them breaks off.
func (d *draft) end() {
	d.ended = true
	halfCall := d.openCalls > 0 || slices.ContainsFunc(d.calls.done(), func(c store.Call) bool { return !isObject(c.Args) })
	d.finished = d.finished || d.content.Len()+len(d.calls) > 0 && !halfCall
}

// parts splits the content so far into answer, reasoning and calls.
func (d *draft) parts() parts {
	reasoned := d.reasoningContent.Len()+d.reasoning.Len() > 0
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
	thoughts := []string{content.thinking, d.reasoningContent.String(), d.reasoning.String()}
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

	opaque := entryOpaque{reasoning: reasoning{d.reasoningContent.value(), d.reasoning.value(), d.details.done()},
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

// optionalText collects a streamed field whose absence differs from an empty text.
type optionalText struct {
	strings.Builder
	present bool
}

// add appends a piece, unless that is nil, and returns its length.
func (t *optionalText) add(piece *string) int {
	if piece == nil {
		return 0
	}
	t.present = true
	t.WriteString(*piece)
	return len(*piece)
}

func (t *optionalText) value() *string {
	if !t.present {
		return nil
	}
	return new(t.String())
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
	index               int // deltas refer to the step by this
	call                *callDraft
	streamed            bool            // deltas have brought arguments of call
	thinking, signature strings.Builder // what deltas add to Thought
}

// stepsDone returns the steps to store, or nil if they add nothing to the entry's text and calls.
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
