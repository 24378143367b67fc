package model

import (
	"cmp"
	"encoding/json"
	"strings"

	"github.com/sashabaranov/go-openai"

	"magpie/store"
)

// OpenAI's Responses API. The server keeps nothing, so reasoning travels encrypted with the history.

type responsesRequest struct {
	common
	Store        bool            `json:"store"`
	Include      []string        `json:"include,omitempty"`
	MaxTokens    int             `json:"max_output_tokens,omitempty"`
	Tools        []responsesTool `json:"tools,omitempty"`
	Instructions string          `json:"instructions,omitempty"`
}

type responsesTool struct {
	Type openai.ToolType `json:"type"`
	openai.FunctionDefinition
	Strict bool `json:"strict"` // unless it is false, optional arguments become required
}

// item is a part of a conversation. It has no id, which would name something that the server has kept.
type item struct {
	Type      string          `json:"type"`
	Role      store.Role      `json:"role,omitempty"`
	Phase     string          `json:"phase,omitempty"`
	CallID    string          `json:"call_id,omitempty"`
	Name      string          `json:"name,omitempty"`
	Arguments string          `json:"arguments,omitempty"`
	Output    string          `json:"output,omitempty"`
	Content   json.RawMessage `json:"content,omitempty"` // a string, or inputParts
}

type inputPart struct {
	Type   string `json:"type"`
	Text   string `json:"text,omitempty"`
	Image  string `json:"image_url,omitempty"`
	Detail string `json:"detail,omitempty"`
}

func encodeResponses(c *Client, r Request, history []message) ([]byte, error) {
	request := responsesRequest{common: c.common(), MaxTokens: c.maxTokens(r), Instructions: r.System}
	if !strings.HasPrefix(c.cfg.Model, "gpt-4") { // which does not reason, and may refuse to be asked
		request.Include = []string{"reasoning.encrypted_content"}
	}
	for _, tool := range r.Tools {
		request.Tools = append(request.Tools, responsesTool{Type: openai.ToolTypeFunction, FunctionDefinition: tool.function()})
	}
	var items []json.RawMessage
	for _, m := range history {
		items = append(items, itemsOf(m)...)
	}
	return requestBody(request, c.cfg.Extra, "input", items)
}

func itemsOf(m message) (items []json.RawMessage) {
	switch m.Role {
	case store.Tool:
		return append(items, toJSON(item{Type: "function_call_output", CallID: m.CallID, Output: m.Content[0].text}))
	case store.Assistant:
		for _, p := range m.pieces() {
			switch {
			case p.thought != nil:
				items = append(items, p.thought)
			case p.call != nil:
				items = append(items, toJSON(item{Type: "function_call", CallID: p.call.ID, Name: p.call.Function.Name, Arguments: p.call.Function.Arguments}))
			default:
				items = append(items, toJSON(item{Type: "message", Role: m.Role, Phase: p.phase, Content: toJSON(p.text)}))
			}
		}
		return items
	}
	var parts []inputPart
	for _, p := range m.Content {
		part := inputPart{Type: "input_text", Text: p.text}
		if p.text == "" {
			part = inputPart{Type: "input_image", Image: p.dataURL(), Detail: "auto"}
		}
		parts = append(parts, part)
	}
	return append(items, toJSON(item{Type: "message", Role: m.Role, Content: toJSON(parts)}))
}

// responsesEvent is an event of a stream, or a whole response.
type responsesEvent struct {
	wholeResponse
	Type     string          `json:"type"`
	Delta    anyString       `json:"delta"`
	Item     json.RawMessage `json:"item"`
	Object   string          `json:"object"`
	Response wholeResponse   `json:"response"`
}

type wholeResponse struct {
	errorFields
	Status     string                  `json:"status"`
	Incomplete struct{ Reason string } `json:"incomplete_details"`
	Output     []json.RawMessage       `json:"output"`
	Usage      struct {
		Input   int          `json:"input_tokens"`
		Output  int          `json:"output_tokens"`
		Details cacheDetails `json:"input_tokens_details"`
	} `json:"usage"`
}

func addResponsesEvent(d *draft, data []byte) error {
	var e responsesEvent
	switch err := decodeEvent(data, &e); {
	case e.Type == "error":
		return parseError(data)
	case e.Response.reported():
		return parseError(toJSON(e.Response.errorFields))
	case err != nil:
		return err
	case e.Object == "response":
		return d.endResponse(e.wholeResponse)
	}
	switch e.Type {
	case "response.output_text.delta", "response.refusal.delta":
		d.write(string(e.Delta))
	case "response.output_item.added":
		var begun struct{ Type string }
		if json.Unmarshal(e.Item, &begun) == nil && begun.Type == "function_call" {
			d.openCalls++
		}
		d.skipped += len(e.Item)
	case "response.output_item.done":
		return d.addItem(e.Item)
	case "response.completed", "response.incomplete", "response.failed":
		e.Response.Status = cmp.Or(e.Response.Status, strings.TrimPrefix(e.Type, "response."))
		return d.endResponse(e.Response)
	default: // calls and reasoning are taken when they are whole
		d.skipped += len(e.Delta) + len(e.Item)
	}
	return nil
}

func (d *draft) addItem(raw json.RawMessage) error {
	var whole struct {
		Type, Phase, Name string
		CallID            string `json:"call_id"`
		Arguments         anyString
		Encrypted         string `json:"encrypted_content"`
		Content           []struct{ Text, Refusal string }
	}
	if json.Unmarshal(raw, &whole) != nil {
		return errGarbled
	}
	var s step
	switch {
	case whole.Type == "message":
		if d.content.Len() == d.itemText { // none of it was streamed
			for _, part := range whole.Content {
				d.write(part.Text + part.Refusal)
			}
		}
		d.write("\n\n")
		s.Phase = whole.Phase
		d.itemText = d.content.Len()
		d.size += len(whole.Phase)
	case whole.Type == "function_call":
		d.addCall(whole.CallID, whole.Name, string(whole.Arguments))
		s.Call = true
		d.openCalls--
		d.size += len(raw)
	case whole.Type == "reasoning" && whole.Encrypted != "": // without that, it only refers to something that the server has not stored
		s.Thought = raw
		d.size += len(raw)
	default:
		return nil
	}
	d.steps = append(d.steps, &stepDraft{step: s})
	return nil
}

func (d *draft) endResponse(r wholeResponse) error {
	noSteps, noCalls := len(d.steps) == 0, len(d.calls) == 0 // else it repeats what was streamed
	for _, raw := range r.Output {
		var item struct{ Type string }
		if noSteps || noCalls && json.Unmarshal(raw, &item) == nil && item.Type == "function_call" {
			if err := d.addItem(raw); err != nil {
				return err
			}
		}
	}
	d.usage = usage{Prompt: r.Usage.Input, Completion: r.Usage.Output, Details: r.Usage.Details}
	d.ended = true
	switch r.Status {
	case "completed":
		return d.finish("stop")
	case "incomplete":
		return cmp.Or(finishError(r.Incomplete.Reason), d.finish("length"))
	case "":
		d.end()
		return nil
	}
	return d.finish("error")
}
