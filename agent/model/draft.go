package model

import (
	"cmp"
	"encoding/json"
	"slices"
	"strings"

	"magpie/store"
)

// chunk is an event of a stream, or a whole completion.
type chunk struct {
	trouble
	Choices []struct {
		trouble
		Delta   delta  `json:"delta"`
		Message *delta `json:"message"`
		Finish  string `json:"finish_reason"`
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

// loose is a string, or any other JSON value as it was written.
type loose string

func (l *loose) UnmarshalJSON(data []byte) error {
	if data[0] == '"' || string(data) == "null" {
		return json.Unmarshal(data, (*string)(l))
	}
	*l = loose(data)
	return nil
}

type usage struct {
	Prompt     int `json:"prompt_tokens"`
	Completion int `json:"completion_tokens"`
	Total      int `json:"total_tokens"`
	Cached     int `json:"cached_tokens"`
	CacheHits  int `json:"prompt_cache_hit_tokens"`
	Details    struct {
		Cached int `json:"cached_tokens"`
	} `json:"prompt_tokens_details"`
}

// draft is a reply as it arrives.
type draft struct {
	content                     strings.Builder
	reasoningContent, reasoning *strings.Builder // nil unless the field came
	details                     details
	calls                       callDrafts
	usage                       usage
	cached                      int // by llama.cpp's count
	size                        int
	finished, truncated         bool
}

func (d *draft) add(data []byte) error {
	var c chunk
	err := json.Unmarshal(data, &c)
	if c.reported() {
		return faultIn(data)
	}
	if err != nil {
		return errGarbled
	}
	d.cached = max(d.cached, c.Timings.Cached)
	d.usage = cmp.Or(c.Usage, d.usage)
	if len(c.Choices) == 0 {
		return nil
	}
	choice := c.Choices[0]
	if choice.reported() {
		return faultIn(encoded(choice.trouble))
	}
	d.usage = cmp.Or(c.Usage, choice.Usage, d.usage)
	if choice.Message != nil && d.size == 0 { // else it repeats what was streamed
		choice.Delta = *choice.Message
		for i := range choice.Delta.Calls {
			choice.Delta.Calls[i].Index = &i
		}
	}
	d.addDelta(choice.Delta)
	if d.size > maxReply || len(d.calls) > maxCalls {
		return errTooLarge
	}
	return d.finish(choice.Finish)
}

func (d *draft) addDelta(more delta) {
	write := func(to *strings.Builder, text *string) *strings.Builder {
		if text != nil {
			to = cmp.Or(to, new(strings.Builder))
			to.WriteString(*text)
			d.size += len(*text)
		}
		return to
	}
	write(&d.content, new(string(more.Content)+more.Refusal))
	d.reasoningContent = write(d.reasoningContent, more.ReasoningContent)
	d.reasoning = write(d.reasoning, more.Reasoning)
	for _, detail := range more.Details {
		d.size += d.details.add(detail)
	}
	for _, call := range more.Calls {
		d.size += d.calls.add(call)
	}
}

// finish takes a finish reason. A stream may have several, and more may follow one.
func (d *draft) finish(reason string) error {
	switch reason = strings.ToLower(reason); reason {
	case "":
		return nil
	case "length", "max_tokens", "model_length":
		d.truncated = true
	case "content_filter", "sensitive", "safety", "refusal":
		return stoppedFor(reason, Filtered)
	case "model_context_window_exceeded":
		return stoppedFor(reason, Overflow)
	case "error", "insufficient_system_resource", "aborted", "abort", "network_error":
		return stoppedFor(reason, Unavailable)
	}
	d.finished = true
	return nil
}

// parts takes the content so far apart.
func (d *draft) parts() parts {
	reasoned := d.reasoningContent != nil && d.reasoningContent.Len() > 0 || d.reasoning != nil && d.reasoning.Len() > 0
	return split(d.content.String(), reasoned, d.finished && !d.truncated)
}

func (d *draft) reply(content parts, tools []Tool, dialect dialect) Reply {
	entry := store.Entry{Role: store.Assistant, Text: content.answer, Calls: d.calls.done()}
	if len(entry.Calls) == 0 {
		entry.Calls = writtenCalls(content.calls, tools)
	} else if d.truncated {
		// The last call goes even if it parses: a server may close the JSON that the model left open.
		entry.Calls = slices.DeleteFunc(entry.Calls[:len(entry.Calls)-1], func(c store.Call) bool { return !isObject(c.Args) })
	}

	opaque := entryOpaque{reasoning: reasoning{built(d.reasoningContent), built(d.reasoning), d.details.done()}}
	if dialect.inlineThinking {
		opaque.Think = content.thinking
	}
	if data := encoded(opaque); string(data) != "{}" {
		entry.Opaque = data
	}

	u := d.usage
	entry.Usage = store.Usage{
		Input:  max(u.Prompt, 0),
		Cached: max(min(max(u.Details.Cached, u.CacheHits, u.Cached, d.cached), u.Prompt), 0),
		Output: max(u.Completion, u.Total-u.Prompt, 0), // xAI counts reasoning only in the total
	}
	return Reply{Entry: entry, Truncated: d.truncated}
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
		if list[i] = d.raw; d.fields != nil {
			d.fields[d.name] = encoded(d.text.String())
			list[i] = encoded(d.fields)
		}
	}
	return encoded(list)
}

// textOf reads a value as loose does. An absent one is empty.
func textOf(raw json.RawMessage) string {
	var text loose
	_ = json.Unmarshal(raw, &text)
	return string(text)
}
