package model

import (
	"cmp"
	"context"
	"encoding/json"
	"net/http"
	"strings"

	"magpie/store"
)

// responsesAPI is OpenAI's Responses API. The server keeps nothing, so reasoning travels encrypted with the history.
type responsesAPI struct{}

type responsesRequest struct {
	common
	Store        bool            `json:"store"`
	Include      []string        `json:"include,omitempty"`
	MaxTokens    int             `json:"max_output_tokens,omitempty"`
	Tools        []responsesTool `json:"tools,omitempty"`
	Instructions string          `json:"instructions,omitempty"`
}

type responsesTool struct {
	Type string `json:"type"`
	functionSpec
	Strict bool `json:"strict"` // unless it is false, optional arguments become required
}

// item is a part of a conversation. It has no id, which would name something that the server has kept.
type item struct {
	thought json.RawMessage // if set, the whole item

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

func (i item) MarshalJSON() ([]byte, error) {
	if i.thought != nil {
		return i.thought, nil
	}
	type fields item
	return marshal(fields(i))
}

func (responsesAPI) encode(c *Client, r Request, history []message) ([]byte, error) {
	request := responsesRequest{common: c.common(), MaxTokens: c.maxTokens(r), Instructions: r.System}
	if !strings.HasPrefix(c.cfg.Model, "gpt-4") { // which does not reason, and may refuse to be asked
		request.Include = []string{"reasoning.encrypted_content"}
	}
	for _, tool := range r.Tools {
		request.Tools = append(request.Tools, responsesTool{Type: "function", functionSpec: functionSpec{tool.Name, tool.Doc, tool.schema()}})
	}
	var items []item
	for _, m := range history {
		items = append(items, itemsOf(m)...)
	}
	return c.requestBody(request, c.cfg.Extra, "input", items)
}

func itemsOf(m message) []item {
	switch m.Role {
	case store.Tool:
		return []item{{Type: "function_call_output", CallID: m.CallID, Output: m.Content[0].text}}
	case store.Assistant:
		var items []item
		for _, p := range m.pieces() {
			next := item{thought: p.thought, Type: "message", Role: m.Role, Phase: p.phase, Content: encoded(p.text)}
			if p.call != nil {
				next = item{Type: "function_call", CallID: p.call.ID, Name: p.call.Function.Name, Arguments: p.call.Function.Arguments}
			}
			items = append(items, next)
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
	return []item{{Type: "message", Role: m.Role, Content: encoded(parts)}}
}

func (responsesAPI) send(ctx context.Context, c *Client) error {
	return c.send(ctx, http.MethodPost, "/responses")
}

// responsesEvent is an event of a stream, or a whole response.
type responsesEvent struct {
	wholeResponse
	Type     string          `json:"type"`
	Delta    loose           `json:"delta"`
	Item     json.RawMessage `json:"item"`
	Object   string          `json:"object"`
	Response wholeResponse   `json:"response"`
}

type wholeResponse struct {
	trouble
	Status     string                  `json:"status"`
	Incomplete struct{ Reason string } `json:"incomplete_details"`
	Output     []json.RawMessage       `json:"output"`
	Usage      struct {
		Input   int          `json:"input_tokens"`
		Output  int          `json:"output_tokens"`
		Details cacheDetails `json:"input_tokens_details"`
	} `json:"usage"`
}

func (responsesAPI) add(d *draft, data []byte) error {
	var e responsesEvent
	err := json.Unmarshal(data, &e)
	switch {
	case e.reported() || e.Type == "error":
		return faultIn(data)
	case e.Response.reported():
		return faultIn(encoded(e.Response.trouble))
	case err != nil:
		return errGarbled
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
		d.passed += len(e.Item)
	case "response.output_item.done":
		return d.addItem(e.Item)
	case "response.completed", "response.incomplete", "response.failed":
		e.Response.Status = cmp.Or(e.Response.Status, strings.TrimPrefix(e.Type, "response."))
		return d.endResponse(e.Response)
	default: // calls and reasoning are taken when they are whole
		d.passed += len(e.Delta) + len(e.Item)
	}
	return nil
}

func (d *draft) addItem(raw json.RawMessage) error {
	var whole struct {
		Type, Phase, Name string
		CallID            string `json:"call_id"`
		Arguments         loose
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
		call := &callDraft{id: whole.CallID, name: whole.Name}
		call.args.WriteString(string(whole.Arguments))
		s.Call = true
		d.openCalls--
		d.calls = append(d.calls, call)
		d.size += len(raw)
	case whole.Type == "reasoning" && whole.Encrypted != "": // without that, it only names what was not kept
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
		return cmp.Or(failureIn(r.Incomplete.Reason), d.finish("length"))
	case "":
		d.end()
		return nil
	}
	return d.finish("error")
}
