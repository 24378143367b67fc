// Package model asks a language model for the next entry of a journal, through OpenAI's
// chat completions or Responses, or Anthropic's Messages. It also turns text into vectors
// and speech into text and back, and knows the common providers and models.
//
// Start with Client.Complete, in client.go. A request passes through:
//
//	history.go   turns entries into valid messages
//	protocol.go  encodes them, with chat.go, responses.go or anthropic.go
//	http.go      sends and retries, and errors.go classifies a failure
//	stream.go    reads the reply into a draft
//	markup.go    finds reasoning and tool calls (textcalls.go) in its text
//
// limits.go decides the window and the cap on a reply, and meter.go says what each try costs.
// endpoints.go has embeddings and audio, and providers.go the presets and the catalogue.
package model

import (
	"cmp"
	"encoding/json"
	"math"
	"net/http"
	"time"

	"magpie/store"
)

// The protocols, as the configuration names them.
const (
	Chat      = "openai"
	Responses = "responses"
	Anthropic = "anthropic"
)

// Config says where a model is and what it can take.
type Config struct {
	Name    string // for people; Model if empty
	BaseURL string // up to, but without, /chat/completions, /responses or /messages
	API     string // Chat if empty
	APIKey  string // empty sends none
	Model   string // the provider's name for it

	Window      int // tokens that a request and its reply may hold together
	MaxTokens   int // cap on a reply; 0 leaves it to the model's limits
	OutputLimit int // the longest reply that the model can give; 0 if unknown

	// Local marks a self-hosted server, which may be slow and can be asked for its window.
	// WindowAssumed says that Window is only a default, which the server's answer replaces.
	Local, WindowAssumed bool

	Vision bool // the model takes pictures
	Price  Price

	Temperature *float64        // nil sends none
	Extra       json.RawMessage // an object to merge into each request, in which null removes a field

	// FirstToken, if set, is the wait for a reply to begin, whatever else the server sends.
	// Silence is the wait for any byte otherwise; 0 means two minutes, or ten if Local.
	FirstToken, Silence time.Duration

	// HTTP should have no timeout, which would cut long streams. Nil means http.DefaultClient.
	HTTP *http.Client
}

// Tool is a function that the model may call.
type Tool struct {
	Name   string
	Doc    string
	Schema json.RawMessage // of its arguments
}

// Request is a conversation for the model to continue.
type Request struct {
	System string
	// Entries may be any part of a journal: whatever would make the history invalid is repaired when it is sent.
	Entries []store.Entry
	Tools   []Tool
	// Unlisted names further tools, which the model may call although they are not described to it.
	Unlisted []string
	// MaxTokens, unless 0, caps the reply, as a Meter does. It cannot raise the model's usual cap.
	MaxTokens int
	// OnText, if set, is given the visible answer so far, without reasoning or tool markup. Each text
	// replaces the last: after a retry it starts again, and may be empty. It is called less often as the
	// answer grows, on Complete's goroutine, and should not block.
	OnText func(sofar string)

	dropThoughts bool // the provider has refused those in Entries; see step
}

// toolNames lists the tools that can be called.
func (r Request) toolNames() (names []string) {
	for _, tool := range r.Tools {
		names = append(names, tool.Name)
	}
	return append(names, r.Unlisted...)
}

// Reply is an assistant entry for the journal, without its time. It may be empty.
type Reply struct {
	store.Entry
	// Truncated says that the model ran out of tokens. Calls that may be cut are left out.
	Truncated bool
}

// Price is in US dollars for a million tokens. The zero price is unknown, or free.
type Price struct {
	Input, Output float64
	// Cached is for input read from the cache, and Stored for input written to it. Zero stands for Input.
	Cached, Stored float64
}

// Free is a price's Cached or Stored for tokens that cost nothing.
const Free = -1

// Micros is the cost of a request in millionths of a dollar, rounded up.
func (p Price) Micros(u store.Usage) int64 {
	plain := max(0, u.Input-u.Cached-u.Stored)
	return int64(math.Ceil(float64(plain)*p.Input + float64(u.Cached)*max(0, cmp.Or(p.Cached, p.Input)) +
		float64(u.Stored)*max(0, cmp.Or(p.Stored, p.Input)) + float64(u.Output)*p.Output))
}
