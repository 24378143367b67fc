package model

import (
	"context"
	"encoding/json"
	"reflect"
	"slices"
)

// protocol is what differs between the APIs. Mending a history, retries, timeouts,
// reading events and classifying errors are the same for all.
type protocol interface {
	// encode writes a request, with history in place of its entries.
	encode(c *Client, r Request, history []message) ([]byte, error)
	// send posts the request of ctx's exchange, and leaves the response in it.
	send(ctx context.Context, c *Client) error
	// add takes an event of a stream, or a whole reply. What the provider reports as an error is a *fault.
	add(d *draft, event []byte) error
}

// common is the fields that every protocol's request has.
type common struct {
	Model       string   `json:"model"`
	Stream      bool     `json:"stream"`
	Temperature *float64 `json:"temperature,omitempty"`
}

func (c *Client) common() common { return common{c.cfg.Model, true, c.cfg.Temperature} }

// OwnsField reports whether a field of a request is one that Config's Extra must leave alone.
func OwnsField(name string) bool {
	return slices.Contains([]string{"model", "stream", "system", "instructions", "tools", "messages", "input"}, name)
}

// requestBody writes settings with extra merged in, and then the conversation under a name,
// so that a request only grows at its end.
func (c *Client) requestBody(settings any, extra json.RawMessage, name string, conversation any) ([]byte, error) {
	head, err := c.encodeHead(settings, extra)
	if err != nil {
		return nil, err
	}
	tail, err := marshal(conversation)
	return slices.Concat(head[:len(head)-1], []byte(`,"`+name+`":`), tail, []byte("}")), err
}

// requestHead is a request without its conversation, and what that was made from.
type requestHead struct {
	settings any
	extra    json.RawMessage
	encoded  []byte
}

// encodeHead keeps its last result: the tools are most of a short request, and nearly every request has the same.
func (c *Client) encodeHead(settings any, extra json.RawMessage) ([]byte, error) {
	if last := c.lastHead.Load(); last != nil && slices.Equal(last.extra, extra) && reflect.DeepEqual(last.settings, settings) {
		return last.encoded, nil
	}
	head, err := marshal(settings)
	if err != nil {
		return nil, err
	}
	if len(extra) > 0 {
		head = merged(head, extra)
	}
	c.lastHead.Store(&requestHead{settings, extra, head})
	return head, nil
}

// anyArguments is the schema of a tool that has none, for the protocols that need one.
const anyArguments = `{"type":"object","properties":{}}`

func (t Tool) schema() json.RawMessage {
	if len(t.Schema) == 0 {
		return json.RawMessage(anyArguments)
	}
	return t.Schema
}
