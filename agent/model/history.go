package model

import (
	"cmp"
	"encoding/json"
	"fmt"
	"slices"
	"strings"

	"magpie/agent/marks"
	"magpie/store"
)

// What stands in for things that a valid history cannot lack.
const (
	noResult  = marks.Failure + "this call was interrupted and has no result"
	noOutput  = "(no output)"
	noOpening = "(earlier messages are left out)"
	// noReasoning is not empty, which a server may take for absent.
	noReasoning = " "
	noSignature = `{"google":{"thought_signature":"skip_thought_signature_validator"}}`
)

// message is a message of any protocol, with the names that chat completions give its fields.
// Content is last, so that a request only grows at its end.
type message struct {
	steps []step
	Role  store.Role `json:"role"`
	reasoning
	Calls   []toolCall `json:"tool_calls,omitempty"`
	CallID  string     `json:"tool_call_id,omitempty"`
	Content contents   `json:"content"` // null only beside calls
}

type toolCall struct {
	ID       string `json:"id"`
	Type     string `json:"type"`
	Function struct {
		Name      string `json:"name"`
		Arguments string `json:"arguments"`
	} `json:"function"`
	callOpaque
}

// reasoning is a message's reasoning under each of its names. An empty one is not an absent one.
type reasoning struct {
	ReasoningContent *string         `json:"reasoning_content,omitempty"`
	Reasoning        *string         `json:"reasoning,omitempty"`
	Details          json.RawMessage `json:"reasoning_details,omitempty"`
}

// entryOpaque is what an Entry's Opaque holds.
type entryOpaque struct {
	reasoning
	Think string `json:"think,omitempty"` // from between <think> tags
	Steps []step `json:"steps,omitempty"`
	// Afresh says that the provider refused the thoughts before this entry, so they are never sent again.
	Afresh bool `json:"afresh,omitempty"`
}

// callOpaque is what a Call's Opaque holds.
type callOpaque struct {
	Extra json.RawMessage `json:"extra_content,omitempty"`
}

// history returns entries as messages. With forget, none has the thoughts that a provider signs.
func (c *Client) history(entries []store.Entry, forget bool) []message {
	h := history{author: c.author, dialect: c.dialect, vision: c.cfg.Vision, ids: map[string]bool{}}
	h.dialect.needsReasoning = h.dialect.needsReasoning || c.wantsReasoning.Load()
	for i, entry := range entries {
		switch entry.Role {
		case store.User:
			h.addUser(entry)
		case store.Assistant:
			h.addAssistant(entry, entries[i+1:])
		}
	}
	if forget {
		h.forget()
	}
	return h.messages
}

// history turns entries into messages that strict providers accept. How an entry is written
// never depends on later turns, unless its thoughts were refused, so each request
// extends the last and prompt caches hit.
type history struct {
	author    string
	dialect   dialect
	vision    bool
	messages  []message
	ids       map[string]bool // of the calls so far
	forgotten int             // how many messages forget has been through
}

func (h *history) addUser(e store.Entry) {
	if said := userContent(e, h.vision); said != nil {
		h.add(message{Role: store.User, Content: said})
	}
}

// addAssistant adds an entry and, from the start of rest, one result for each of its calls.
// A tool message takes no pictures, so the results' pictures follow the last of them in a user message.
func (h *history) addAssistant(e store.Entry, rest []store.Entry) {
	var opaque entryOpaque
	if e.Model == h.author {
		restore(e.Opaque, &opaque)
	}
	if opaque.Afresh {
		h.forget()
	}
	if blank(e.Text) && len(e.Calls) == 0 {
		return
	}
	if len(h.messages) == 0 {
		h.add(message{Role: store.User, Content: textContent(noOpening)})
	}
	m := h.assistant(e, opaque)
	h.add(m)
	if end := slices.IndexFunc(rest, func(e store.Entry) bool { return e.Role != store.Tool }); end >= 0 {
		rest = rest[:end]
	}
	var shown contents
	for i, call := range m.Calls {
		text := noResult
		if at := slices.IndexFunc(rest, func(e store.Entry) bool { return e.Answers == i }); at >= 0 {
			text = rest[at].Text
			shown = shown.join(resultPictures(rest[at], i, call.Function.Name, h.vision))
		}
		if blank(text) {
			text = noOutput
		}
		h.messages = append(h.messages, message{Role: store.Tool, CallID: call.ID, Content: textContent(text)})
	}
	if len(shown) > 0 {
		h.add(message{Role: store.User, Content: shown})
	}
}

// add appends a message, or merges it with the last if that has the same role.
// Results follow every message that has calls, so the last one has none.
func (h *history) add(m message) {
	if n := len(h.messages) - 1; n >= 0 && h.messages[n].Role == m.Role {
		last := h.messages[n]
		h.messages = h.messages[:n]
		m.Content = last.Content.join(m.Content)
		if len(m.Calls) == 0 { // calls keep the reasoning that led to them
			m.reasoning, m.steps = last.reasoning, last.steps
		}
		h.forgotten = min(h.forgotten, n)
	}
	h.messages = append(h.messages, m)
}

// forget drops the thoughts of the messages so far.
func (h *history) forget() {
	for ; h.forgotten < len(h.messages); h.forgotten++ {
		m := &h.messages[h.forgotten]
		m.steps = slices.DeleteFunc(m.steps, func(s step) bool { return s.Thought != nil })
	}
}

func (h *history) assistant(e store.Entry, opaque entryOpaque) message {
	m := message{Role: store.Assistant, reasoning: opaque.reasoning, steps: opaque.Steps}
	if opaque.Think != "" {
		e.Text = "<think>" + opaque.Think + "</think>\n\n" + e.Text
	}
	if !blank(e.Text) {
		m.Content = textContent(e.Text)
	}
	for _, call := range e.Calls {
		sent := toolCall{Type: "function"}
		if e.Model == h.author {
			sent.ID = call.ID
			restore(call.Opaque, &sent.callOpaque)
		}
		sent.ID = h.unique(sent.ID)
		sent.Function.Name = legalName(call.Name)
		sent.Function.Arguments = legalArgs(call.Args)
		m.Calls = append(m.Calls, sent)
	}
	if h.dialect.needsReasoning && m.ReasoningContent == nil {
		m.ReasoningContent = new(noReasoning)
	}
	if len(m.Calls) > 0 && h.dialect.needsSignature && m.Calls[0].Extra == nil {
		m.Calls[0].Extra = json.RawMessage(noSignature)
	}
	return m
}

// unique claims id, or else a new one of nine letters and digits, the form that the strictest providers ask for.
func (h *history) unique(id string) string {
	for n := len(h.ids); blank(id) || h.ids[id]; n++ {
		id = fmt.Sprintf("call%05d", n)
	}
	h.ids[id] = true
	return id
}

// legalName mends the name of a tool that the model made up.
func legalName(name string) string {
	name = strings.Map(func(r rune) rune {
		if r == '-' || '0' <= r && r <= '9' || 'a' <= r && r <= 'z' || 'A' <= r && r <= 'Z' {
			return r
		}
		return '_'
	}, name)
	return cmp.Or(name[:min(len(name), 64)], "unnamed")
}

// legalArgs returns a JSON object. Bad arguments go inside one, so that the model sees what it wrote.
func legalArgs(args string) string {
	switch {
	case blank(args):
		return "{}"
	case isObject(args):
		return args
	}
	return `{"invalid_arguments":` + string(encoded(args)) + "}"
}
