package model

import (
	"bytes"
	"encoding/json"
	"slices"
	"strings"

	"github.com/sashabaranov/go-openai"
)

// protocol is what differs between the APIs. Repairing a history, retries, timeouts,
// reading events and classifying errors are the same for all.
type protocol struct {
	path string
	// encode writes a request, with history in place of its entries.
	encode func(c *Client, r Request, history []message) ([]byte, error)
	// add adds an event of a stream, or a whole reply, to the draft. It returns the provider's errors as *providerError.
	add func(d *draft, event []byte) error
}

// common is the fields that every protocol's request has.
type common struct {
	Model       string   `json:"model"`
	Stream      bool     `json:"stream"`
	Temperature *float64 `json:"temperature,omitempty"`
}

func (c *Client) common() common { return common{c.cfg.Model, true, c.cfg.Temperature} }

// OwnsField reports whether the client sets a field of a request itself, so that Config's Extra must not.
func OwnsField(name string) bool {
	return slices.Contains([]string{"model", "stream", "system", "instructions", "tools", "messages", "input"}, name)
}

// requestBody encodes settings with extra merged in, and then the conversation as the field called name.
// That comes last, so that a request only grows at its end.
func requestBody(settings any, extra json.RawMessage, name string, conversation any) ([]byte, error) {
	head, err := marshal(settings)
	if err != nil {
		return nil, err
	}
	if len(extra) > 0 {
		head = mergePatch(head, extra)
	}
	tail, err := marshal(conversation)
	return slices.Concat(head[:len(head)-1], []byte(`,"`+name+`":`), tail, []byte("}")), err
}

// decodeEvent reads an event into a struct that embeds errorFields, and returns the error that it reports, if any.
func decodeEvent(data []byte, event interface{ reported() bool }) error {
	err := json.Unmarshal(data, event)
	switch {
	case event.reported():
		return parseError(data)
	case err != nil:
		return errGarbled
	}
	return nil
}

// anyArguments is the schema of a tool that has none.
const anyArguments = `{"type":"object","properties":{}}`

func (t Tool) schema() json.RawMessage {
	if len(t.Schema) == 0 {
		return json.RawMessage(anyArguments)
	}
	return t.Schema
}

func (t Tool) function() openai.FunctionDefinition {
	return openai.FunctionDefinition{Name: t.Name, Description: t.Doc, Parameters: t.schema()}
}

// anyString decodes a string, and keeps any other JSON value as it was written.
type anyString string

func (s *anyString) UnmarshalJSON(data []byte) error {
	if data[0] == '"' || string(data) == "null" {
		return json.Unmarshal(data, (*string)(s))
	}
	*s = anyString(data)
	return nil
}

// textOf reads a value as anyString does. An absent one is empty.
func textOf(raw json.RawMessage) string {
	var text anyString
	_ = json.Unmarshal(raw, &text)
	return string(text)
}

// restore reads an Opaque field; a damaged one counts as absent. It undoes the escapes that
// encoding/json adds to raw JSON, so that the bytes sent are the same before and after storage.
func restore(opaque json.RawMessage, into any) {
	text := string(opaque)
	if strings.Contains(text, `\u`) {
		text = strings.NewReplacer(`\\`, `\\`, `\u003c`, "<", `\u003e`, ">", `\u0026`, "&",
			`\u2028`, "\u2028", `\u2029`, "\u2029").Replace(text)
	}
	_ = json.Unmarshal([]byte(text), into)
}

// marshal is json.Marshal that leaves <, > and & as they are.
func marshal(v any) ([]byte, error) {
	var b bytes.Buffer
	encoder := json.NewEncoder(&b)
	encoder.SetEscapeHTML(false)
	err := encoder.Encode(v)
	return bytes.TrimSpace(b.Bytes()), err
}

// toJSON marshals what cannot fail: strings, and JSON that has been parsed.
func toJSON(v any) json.RawMessage {
	data, _ := marshal(v)
	return data
}

func blank(text string) bool { return strings.TrimSpace(text) == "" }

func isObject(text string) bool {
	text = strings.Trim(text, " \t\r\n")
	return strings.HasPrefix(text, "{") && strings.HasSuffix(text, "}") && json.Valid([]byte(text))
}

// mergePatch returns the object base with patch applied as in RFC 7386: objects are merged, null removes a field,
// and any other value replaces it. The fields come out sorted, and so the same each time.
func mergePatch(base, patch json.RawMessage) json.RawMessage {
	var changes map[string]json.RawMessage
	if json.Unmarshal(patch, &changes) != nil {
		return patch
	}
	var fields map[string]json.RawMessage
	if json.Unmarshal(base, &fields) != nil || fields == nil {
		fields = map[string]json.RawMessage{}
	}
	for name, value := range changes {
		if string(value) == "null" {
			delete(fields, name)
		} else {
			fields[name] = mergePatch(fields[name], value)
		}
	}
	return toJSON(fields)
}
