package model

import (
	"cmp"
	"context"
	"encoding/json"
	"strings"

	"github.com/sashabaranov/go-openai"
)

// chatAPI is OpenAI's chat completions, which most servers speak.
type chatAPI struct{}

type chatRequest struct {
	common
	StreamOptions struct {
		IncludeUsage bool `json:"include_usage"`
	} `json:"stream_options"`
	MaxTokens           int        `json:"max_tokens,omitempty"`
	MaxCompletionTokens int        `json:"max_completion_tokens,omitempty"`
	ToolStream          bool       `json:"tool_stream,omitempty"`
	Tools               []chatTool `json:"tools,omitempty"`
}

type chatTool struct {
	Type     string       `json:"type"`
	Function functionSpec `json:"function"`
}

type functionSpec struct {
	Name        string          `json:"name"`
	Description string          `json:"description,omitempty"`
	Parameters  json.RawMessage `json:"parameters,omitempty"`
}

func (chatAPI) encode(c *Client, r Request, history []message) ([]byte, error) {
	request := chatRequest{common: c.common(), ToolStream: c.dialect.toolStream && len(r.Tools) > 0}
	request.StreamOptions.IncludeUsage = true
	if c.dialect.completionTokens || c.renamedCap.Load() {
		request.MaxCompletionTokens = c.maxTokens(r)
	} else {
		request.MaxTokens = c.maxTokens(r)
	}
	for _, tool := range r.Tools {
		request.Tools = append(request.Tools, chatTool{"function", functionSpec{tool.Name, tool.Doc, tool.Schema}})
	}
	if !blank(r.System) {
		history = append([]message{{Role: "system", Content: textContent(r.System)}}, history...)
	}
	return c.requestBody(request, c.cfg.Extra, "messages", history)
}

func (chatAPI) send(ctx context.Context, c *Client) error {
	_, err := c.api.CreateChatCompletionStream(ctx, openai.ChatCompletionRequest{Model: c.cfg.Model})
	return err
}

// MarshalJSON writes a lone text as a string, the only form that every server takes.
func (c contents) MarshalJSON() ([]byte, error) {
	if len(c) == 1 && c[0].text != "" {
		return marshal(c[0].text)
	}
	type part struct {
		Type  string `json:"type"`
		Text  string `json:"text,omitempty"`
		Image struct {
			URL string `json:"url"`
		} `json:"image_url,omitzero"`
	}
	var parts []part
	for _, p := range c {
		sent := part{Type: "text", Text: p.text}
		if p.text == "" {
			sent.Type, sent.Image.URL = "image_url", p.dataURL()
		}
		parts = append(parts, sent)
	}
	return marshal(parts)
}

// chunk is an event of a stream, or a whole completion.
type chunk struct {
	trouble
	Choices []struct {
		trouble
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

func (chatAPI) add(d *draft, data []byte) error {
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
	return cmp.Or(failureIn(choice.Native), d.finish(choice.Finish))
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
