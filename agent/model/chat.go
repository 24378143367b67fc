package model

import (
	"cmp"
	"encoding/json"
	"slices"
	"strings"

	"github.com/sashabaranov/go-openai"
)

// OpenAI's chat completions, which most servers speak.
//
// go-openai's request and message types are not used, because they have no place for temperature 0, for Config's Extra,
// or for the reasoning and signatures that providers want back.

type chatRequest struct {
	common
	StreamOptions       openai.StreamOptions `json:"stream_options"`
	MaxTokens           int                  `json:"max_tokens,omitempty"`
	MaxCompletionTokens int                  `json:"max_completion_tokens,omitempty"`
	ToolStream          bool                 `json:"tool_stream,omitempty"`
	Tools               []chatTool           `json:"tools,omitempty"`
}

type chatTool struct {
	Type     openai.ToolType           `json:"type"`
	Function openai.FunctionDefinition `json:"function"`
}

func encodeChat(c *Client, r Request, history []message) ([]byte, error) {
	request := chatRequest{common: c.common(), ToolStream: c.dialect.toolStream && len(r.Tools) > 0}
	request.StreamOptions.IncludeUsage = true
	if c.dialect.completionTokens || c.renamedCap.Load() {
		request.MaxCompletionTokens = c.maxTokens(r)
	} else {
		request.MaxTokens = c.maxTokens(r)
	}
	for _, tool := range r.Tools {
		request.Tools = append(request.Tools, chatTool{openai.ToolTypeFunction, tool.function()})
	}
	if !blank(r.System) {
		history = append([]message{{Role: "system", Content: textContent(r.System)}}, history...)
	}
	return requestBody(request, c.cfg.Extra, "messages", history)
}

// MarshalJSON writes a lone text as a string, the only form that every server takes.
func (c contents) MarshalJSON() ([]byte, error) {
	if len(c) == 1 && c[0].text != "" {
		return marshal(c[0].text)
	}
	var parts []openai.ChatMessagePart
	for _, p := range c {
		part := openai.ChatMessagePart{Type: openai.ChatMessagePartTypeText, Text: p.text}
		if p.text == "" {
			part.Type, part.ImageURL = openai.ChatMessagePartTypeImageURL, &openai.ChatMessageImageURL{URL: p.dataURL()}
		}
		parts = append(parts, part)
	}
	return marshal(parts)
}

// chunk is an event of a stream, or a whole completion.
type chunk struct {
	errorFields
	Choices []struct {
		errorFields
		Delta   delta  `json:"delta"`
		Message *delta `json:"message"`
		Finish  string `json:"finish_reason"`
		Native  string `json:"native_finish_reason"` // of the provider behind OpenRouter
		Usage   usage  `json:"usage"`
	} `json:"choices"`
	Usage   usage `json:"usage"`
	Timings struct {
		Cached int `json:"cache_n"`
	} `json:"timings"`
}

type delta struct {
	Content          content           `json:"content"`
	Refusal          string            `json:"refusal"`
	ReasoningContent *string           `json:"reasoning_content"`
	Reasoning        *string           `json:"reasoning"`
	Details          []json.RawMessage `json:"reasoning_details"`
	Calls            []callDelta       `json:"tool_calls"`
}

// content is text, sent as a string or as a list of typed parts.
type content string

func (c *content) UnmarshalJSON(data []byte) error {
	if data[0] != '[' {
		return json.Unmarshal(data, (*string)(c))
	}
	var parts []struct{ Type, Text string }
	err := json.Unmarshal(data, &parts)
	var text strings.Builder
	for _, part := range parts {
		if part.Type == "text" {
			text.WriteString(part.Text)
		}
	}
	*c = content(text.String())
	return err
}

func addChatChunk(d *draft, data []byte) error {
	var c chunk
	if err := decodeEvent(data, &c); err != nil {
		return err
	}
	d.cached = max(d.cached, c.Timings.Cached)
	d.usage = cmp.Or(c.Usage, d.usage)
	if len(c.Choices) == 0 {
		return nil
	}
	choice := c.Choices[0]
	if choice.reported() {
		return parseError(toJSON(choice.errorFields))
	}
	d.usage = cmp.Or(c.Usage, choice.Usage, d.usage)
	if choice.Message != nil && d.size == 0 { // else it repeats what was streamed
		choice.Delta = *choice.Message
		for i := range choice.Delta.Calls {
			choice.Delta.Calls[i].Index = &i
		}
	}
	d.addDelta(choice.Delta)
	return cmp.Or(finishError(choice.Native), d.finish(choice.Finish))
}

func (d *draft) addDelta(more delta) {
	d.write(string(more.Content) + more.Refusal)
	d.size += d.reasoningContent.add(more.ReasoningContent) + d.reasoning.add(more.Reasoning)
	for _, detail := range more.Details {
		d.size += d.details.add(detail)
	}
	for _, call := range more.Calls {
		d.size += d.calls.add(call)
	}
}

// callDelta is a piece of a tool call. Providers may omit or repeat any field, or always send the same id or index.
type callDelta struct {
	Index    *int      `json:"index"`
	ID       anyString `json:"id"`
	Function struct {
		Name      string    `json:"name"`
		Arguments anyString `json:"arguments"`
	} `json:"function"`
	callOpaque
}

// add applies a delta to its call, or starts a new one, and returns the number of bytes added.
func (cs *callDrafts) add(d callDelta) int {
	id, name, args := string(d.ID), d.Function.Name, string(d.Function.Arguments)
	call := cs.find(id, name, d.Index)
	if call != nil && call.isFollowedBy(name, args) {
		if id != "" && name == call.name && args == call.args.String() {
			args = "" // the server repeats the whole call, which must not run twice
		} else {
			call = nil
		}
	}
	size := len(args) + len(d.Extra)
	if call == nil {
		call = &callDraft{index: d.Index, id: id}
		*cs = append(*cs, call)
		size += len(id)
	}
	if call.name == "" {
		call.name = name
		size += len(name)
	}
	call.args.WriteString(args)
	if textOf(d.Extra) != "" {
		call.Extra = d.Extra
	}
	return size
}

// find returns the newest call whose id and index do not contradict a delta's, or nil if the delta starts a new call.
func (cs callDrafts) find(id, name string, index *int) *callDraft {
	for _, call := range slices.Backward(cs) {
		if (id == "" || id == call.id) && (index == nil || call.index == nil || *index == *call.index) {
			return call
		}
	}
	if id == "" && name == "" && len(cs) > 0 {
		return cs[len(cs)-1]
	}
	return nil
}

// isFollowedBy reports whether a delta starts the next call, for when neither its id nor its index tells.
func (c *callDraft) isFollowedBy(name, args string) bool {
	if name == "" || c.name == "" {
		return false
	}
	return name != c.name || strings.HasPrefix(args, "{") && isObject(c.args.String())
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

// add appends or joins an entry, and returns the number of bytes added.
func (ds *details) add(raw json.RawMessage) int {
	var fields map[string]json.RawMessage
	_ = json.Unmarshal(raw, &fields) // anything but an object has no type, and so is kept whole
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
			d.fields[d.name] = toJSON(d.text.String())
			list[i] = toJSON(d.fields)
		}
	}
	return toJSON(list)
}
