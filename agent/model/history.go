package model

import (
	"cmp"
	"encoding/base64"
	"encoding/json"
	"fmt"
	"slices"
	"strings"

	"github.com/sashabaranov/go-openai"

	"magpie/agent/marks"
	"magpie/store"
)

// Placeholders for what a valid history must have.
const (
	noResult  = marks.Failure + "this call was interrupted and has no result"
	noOutput  = "(no output)"
	noOpening = "(earlier messages are left out)"
	// noReasoning is not empty, since a server may treat that as absent.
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
	ID       string              `json:"id"`
	Type     string              `json:"type"`
	Function openai.FunctionCall `json:"function"`
	callOpaque
}

// reasoning is a message's reasoning under each of its names. Providers tell an empty field from an absent one.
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
	// DropThoughts says that the provider refused the thoughts before this entry, so they are never sent again.
	DropThoughts bool `json:"afresh,omitempty"`
}

// callOpaque is what a Call's Opaque holds.
type callOpaque struct {
	Extra json.RawMessage `json:"extra_content,omitempty"`
}

// history returns a request's entries as messages.
func (c *Client) history(r Request) []message {
	h := history{author: c.author, dialect: c.dialect, vision: c.cfg.Vision, ids: map[string]bool{}}
	h.dialect.needsReasoning = h.dialect.needsReasoning || c.needsReasoning.Load()
	for i, entry := range r.Entries {
		switch entry.Role {
		case store.User:
			h.addUser(userContent(entry, h.vision))
		case store.Assistant:
			h.addAssistant(entry, r.Entries[i+1:])
		}
	}
	if r.dropThoughts {
		h.dropThoughts()
	}
	return h.messages
}

// history turns entries into messages that strict providers accept. How an entry is written
// never depends on later turns, unless its thoughts were refused, so each request
// extends the last and prompt caches hit.
type history struct {
	author   string
	dialect  dialect
	vision   bool
	messages []message
	ids      map[string]bool // of the calls so far
}

func (h *history) addUser(said contents) {
	if len(said) > 0 {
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
	if opaque.DropThoughts {
		h.dropThoughts()
	}
	if blank(e.Text) && len(e.Calls) == 0 {
		return
	}
	if len(h.messages) == 0 {
		h.addUser(textContent(noOpening))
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
			if pictures := rest[at].Pictures; len(pictures) > 0 {
				heading := fmt.Sprintf(toolPictures, i+1, call.Function.Name)
				shown = shown.join(userContent(store.Entry{Text: heading, Pictures: pictures}, h.vision))
			}
		}
		if blank(text) {
			text = noOutput
		}
		h.messages = append(h.messages, message{Role: store.Tool, CallID: call.ID, Content: textContent(text)})
	}
	h.addUser(shown)
}

// add appends a message, or merges it with the last if that has the same role.
// The last then has no calls to lose, since a message with calls is always followed by their results.
func (h *history) add(m message) {
	if n := len(h.messages) - 1; n >= 0 && h.messages[n].Role == m.Role {
		last := h.messages[n]
		h.messages = h.messages[:n]
		m.Content = last.Content.join(m.Content)
		if len(m.Calls) == 0 { // calls keep the reasoning that led to them
			m.reasoning, m.steps = last.reasoning, last.steps
		}
	}
	h.messages = append(h.messages, m)
}

// dropThoughts removes the thoughts of the messages so far.
func (h *history) dropThoughts() {
	for i, m := range h.messages {
		h.messages[i].steps = slices.DeleteFunc(m.steps, func(s step) bool { return s.Thought != nil })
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
		sent := toolCall{Type: "function", Function: openai.FunctionCall{Name: validName(call.Name), Arguments: validArgs(call.Args)}}
		if e.Model == h.author {
			sent.ID = call.ID
			restore(call.Opaque, &sent.callOpaque)
		}
		sent.ID = h.uniqueID(sent.ID)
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

// uniqueID returns id if it is unused, or else a new one of nine letters and digits, the form that the strictest providers ask for.
func (h *history) uniqueID(id string) string {
	for n := len(h.ids); blank(id) || h.ids[id]; n++ {
		id = fmt.Sprintf("call%05d", n)
	}
	h.ids[id] = true
	return id
}

// validName repairs the name of a tool that the model made up.
func validName(name string) string {
	name = strings.Map(func(r rune) rune {
		if r == '-' || '0' <= r && r <= '9' || 'a' <= r && r <= 'z' || 'A' <= r && r <= 'Z' {
			return r
		}
		return '_'
	}, name)
	return cmp.Or(name[:min(len(name), 64)], "unnamed")
}

// validArgs returns a JSON object. Bad arguments go inside one, so that the model sees what it wrote.
func validArgs(args string) string {
	switch {
	case blank(args):
		return "{}"
	case isObject(args):
		return args
	}
	return `{"invalid_arguments":` + string(toJSON(args)) + "}"
}

// noPicture replaces a picture that is not sent.
const noPicture = "[There was a picture here that you cannot see.]"

// toolPictures comes before a result's pictures, which would otherwise seem to be the person's.
const toolPictures = "[Pictures in the result of call %d above, %s. The person did not send them.]"

// contents is what a message says. Adjacent texts are joined.
type contents []contentPart

// contentPart is a text or a picture.
type contentPart struct {
	text    string
	picture store.Picture // if text is empty
}

func (p contentPart) dataURL() string {
	return "data:" + p.picture.Type + ";base64," + base64.StdEncoding.EncodeToString(p.picture.Data)
}

func textContent(text string) contents { return contents{{text: text}} }

// userContent returns an entry's text and then its pictures, or nil if it has neither.
func userContent(e store.Entry, vision bool) contents {
	var c contents
	if !blank(e.Text) {
		c = textContent(e.Text)
	}
	for _, picture := range e.Pictures {
		if vision && len(picture.Data) > 0 {
			c = append(c, contentPart{picture: picture})
		} else {
			c = c.join(textContent(noPicture))
		}
	}
	return c
}

// join returns c followed by more, with a blank line between adjacent texts.
func (c contents) join(more contents) contents {
	if last := len(c) - 1; last >= 0 && len(more) > 0 && c[last].text != "" && more[0].text != "" {
		return slices.Concat(c[:last], textContent(c[last].text+"\n\n"+more[0].text), more[1:])
	}
	return slices.Concat(c, more)
}

// piece is one thing in an assistant's message: a thought, a call, or else its text.
type piece struct {
	thought     json.RawMessage
	call        *toolCall
	text, phase string
}

// pieces splits an assistant's message in the order of its steps. Whatever those are, the result has
// the text and each call once, and does not end with a thought, which no provider accepts.
func (m message) pieces() []piece {
	var pieces, thoughts []piece
	place := func(p piece) {
		pieces = append(append(pieces, thoughts...), p)
		thoughts = nil
	}
	text, calls := m.Content, m.Calls
	rest := append([]step{{}}, slices.Repeat([]step{{Call: true}}, len(calls))...)
	for _, s := range slices.Concat(m.steps, rest) {
		switch {
		case s.Thought != nil:
			thoughts = append(thoughts, piece{thought: s.Thought})
		case s.Call && len(calls) > 0:
			place(piece{call: &calls[0]})
			calls = calls[1:]
		case !s.Call && len(text) > 0:
			place(piece{text: text[0].text, phase: s.Phase})
			text = nil
		}
	}
	return pieces
}
