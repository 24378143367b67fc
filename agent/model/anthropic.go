package model

import (
	"cmp"
	"encoding/json"
	"slices"

	"magpie/store"
)

// Anthropic's Messages API.

type messagesRequest struct {
	common
	MaxTokens int            `json:"max_tokens"`
	Tools     []messagesTool `json:"tools,omitempty"`
	System    []block        `json:"system,omitempty"`
}

type messagesTool struct {
	Name        string          `json:"name"`
	Description string          `json:"description,omitempty"`
	Schema      json.RawMessage `json:"input_schema"`
	Cache       json.RawMessage `json:"cache_control,omitempty"`
}

// cacheMark asks for everything up to it to be cached.
const cacheMark = `{"type":"ephemeral"}`

type blockMessage struct {
	Role    store.Role `json:"role"`
	Content []block    `json:"content"`
}

// block is a part of a message.
type block struct {
	thought json.RawMessage // if set, it is sent as the whole block

	Type   string          `json:"type"`
	Text   string          `json:"text,omitempty"`
	Source imageSource     `json:"source,omitzero"`
	ID     string          `json:"id,omitempty"`
	Name   string          `json:"name,omitempty"`
	Input  json.RawMessage `json:"input,omitempty"`
	CallID string          `json:"tool_use_id,omitempty"`
	Result string          `json:"content,omitempty"`
	Cache  json.RawMessage `json:"cache_control,omitempty"`
}

type imageSource struct {
	Type      string `json:"type"`
	MediaType string `json:"media_type"`
	Data      []byte `json:"data"` // written as base64
}

func (b block) MarshalJSON() ([]byte, error) {
	if b.thought != nil {
		return b.thought, nil
	}
	type fields block
	return marshal(fields(b))
}

func encodeMessages(c *Client, r Request, history []message) ([]byte, error) {
	mark := json.RawMessage(cacheMark)
	request := messagesRequest{common: c.common(), MaxTokens: c.maxTokens(r)}
	for _, tool := range r.Tools {
		request.Tools = append(request.Tools, messagesTool{Name: tool.Name, Description: tool.Doc, Schema: tool.schema()})
	}
	if n := len(request.Tools); n > 0 {
		request.Tools[n-1].Cache = mark
	}
	if !blank(r.System) {
		request.System = []block{{Type: "text", Text: r.System, Cache: mark}}
	}
	sent := blockMessages(history)
	if n := len(sent); n > 0 {
		last := sent[n-1].Content
		last[len(last)-1].Cache = mark
	}
	extra := c.cfg.Extra
	if c.extra.Thinking.Budget > 0 && loopLacksThought(sent) {
		extra = mergePatch(extra, json.RawMessage(`{"thinking":null}`))
	}
	return requestBody(request, extra, "messages", sent)
}

// blockMessages converts a history. The results of calls go at the start of the next user message.
func blockMessages(history []message) []blockMessage {
	var sent []blockMessage
	for _, m := range history {
		role := store.User
		if m.Role == store.Assistant {
			role = store.Assistant
		}
		if n := len(sent); n > 0 && sent[n-1].Role == role {
			sent[n-1].Content = append(sent[n-1].Content, blocksOf(m)...)
		} else {
			sent = append(sent, blockMessage{role, blocksOf(m)})
		}
	}
	return sent
}

func blocksOf(m message) []block {
	var blocks []block
	switch m.Role {
	case store.Tool:
		blocks = []block{{Type: "tool_result", CallID: m.CallID, Result: m.Content[0].text}}
	case store.Assistant:
		for _, p := range m.pieces() {
			b := block{thought: p.thought, Type: "text", Text: p.text}
			if p.call != nil {
				b = block{Type: "tool_use", ID: p.call.ID, Name: p.call.Function.Name, Input: json.RawMessage(p.call.Function.Arguments)}
			}
			blocks = append(blocks, b)
		}
	default:
		for _, p := range m.Content {
			b := block{Type: "text", Text: p.text}
			if p.text == "" {
				b = block{Type: "image", Source: imageSource{"base64", p.picture.Type, p.picture.Data}}
			}
			blocks = append(blocks, b)
		}
	}
	return blocks
}

// loopLacksThought reports whether the conversation ends in a loop of tool calls that did not begin with
// a thought, as when another model began it. Anthropic refuses a thinking budget until that loop ends.
func loopLacksThought(sent []blockMessage) bool {
	lacks := false
	for i := len(sent) - 1; i > 0 && sent[i].Content[0].CallID != ""; i -= 2 {
		lacks = sent[i-1].Content[0].thought == nil
	}
	return lacks
}

// messagesEvent is an event of a stream, or a whole message.
type messagesEvent struct {
	errorFields
	Type  string          `json:"type"`
	Index int             `json:"index"`
	Block json.RawMessage `json:"content_block"`
	Delta struct {
		Text, Thinking, Signature string
		JSON                      string `json:"partial_json"`
		Stop                      string `json:"stop_reason"`
	} `json:"delta"`
	Message struct{ Usage messagesUsage } `json:"message"`
	Usage   messagesUsage                 `json:"usage"`

	Content []json.RawMessage `json:"content"`
	Stop    string            `json:"stop_reason"`
}

type messagesUsage struct {
	Plain  int `json:"input_tokens"`
	Cached int `json:"cache_read_input_tokens"`
	Stored int `json:"cache_creation_input_tokens"`
	Output int `json:"output_tokens"`
}

func addMessagesEvent(d *draft, data []byte) error {
	var e messagesEvent
	if err := decodeEvent(data, &e); err != nil {
		return err
	}
	d.addUsage(cmp.Or(e.Usage, e.Message.Usage))
	switch e.Type {
	case "content_block_start":
		return d.startBlock(e.Index, e.Block)
	case "content_block_delta":
		d.growBlock(e)
	case "message", "message_stop":
		for i, raw := range e.Content {
			if err := d.startBlock(i, raw); err != nil {
				return err
			}
		}
		d.end()
	}
	return d.finish(cmp.Or(e.Delta.Stop, e.Stop))
}

// addUsage updates the usage. The figures are running totals, and an event may omit any of them.
func (d *draft) addUsage(more messagesUsage) {
	u := &d.usage
	plain := cmp.Or(more.Plain, u.Prompt-u.Details.Cached-u.Details.Stored)
	u.Details.Cached = cmp.Or(more.Cached, u.Details.Cached)
	u.Details.Stored = cmp.Or(more.Stored, u.Details.Stored)
	u.Prompt = plain + u.Details.Cached + u.Details.Stored
	u.Completion = cmp.Or(more.Output, u.Completion)
}

func (d *draft) startBlock(index int, raw json.RawMessage) error {
	var b struct {
		Type, Text, ID, Name string
		Input                json.RawMessage
	}
	if json.Unmarshal(raw, &b) != nil {
		return errGarbled
	}
	s := &stepDraft{index: index}
	switch b.Type {
	case "text":
		if d.content.Len() > 0 {
			d.write("\n\n")
		}
		d.write(b.Text)
	case "tool_use":
		s.Call, s.call = true, d.addCall(b.ID, b.Name, string(b.Input))
		d.size += len(raw)
	case "thinking", "redacted_thinking":
		s.Thought = raw
		d.size += len(raw)
	default: // such as the calls that the server runs itself
		return nil
	}
	d.steps = append(d.steps, s)
	return nil
}

func (d *draft) growBlock(e messagesEvent) {
	more := e.Delta
	d.write(more.Text)
	at := slices.IndexFunc(d.steps, func(s *stepDraft) bool { return s.index == e.Index })
	if at < 0 {
		return
	}
	s := d.steps[at]
	d.size += len(more.JSON) + len(more.Thinking) + len(more.Signature)
	s.thinking.WriteString(more.Thinking)
	s.signature.WriteString(more.Signature)
	if s.Call && more.JSON != "" {
		if !s.streamed { // the input at the block's start was a placeholder
			s.call.args.Reset()
		}
		s.streamed = true
		s.call.args.WriteString(more.JSON)
	}
}
