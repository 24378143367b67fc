package model

import (
	"fmt"
	"slices"
)

// Kind says why a request failed, and so what can be done about it.
type Kind string

// The kinds of failure.
const (
	Unreachable Kind = "cannot be reached" // no connection
	NoHost      Kind = "host not found"    // by DNS
	BadTLS      Kind = "TLS failed"        // such as for an untrusted certificate
	Unavailable Kind = "server error"      // the server is overloaded or has failed
	RateLimited Kind = "rate limit"        // too many requests or tokens for now
	Silent      Kind = "timed out"         // the server took the request and fell silent
	Cut         Kind = "connection lost"   // before the reply was whole
	Garbled     Kind = "unreadable reply"  // not in the protocol's format
	Runaway     Kind = "oversize reply"

	BadKey      Kind = "key refused"       // the API key is wrong or lacks the right
	NoCredit    Kind = "out of credit"     // the balance or the plan's quota is spent
	NotFound    Kind = "not found"         // the model's name or the base URL is wrong
	SmallWindow Kind = "window too small"  // for even the system prompt and the tools
	Overflow    Kind = "context overflow"  // the request does not fit the window
	OverRate    Kind = "request too large" // by itself it exceeds the account's tokens per minute
	Filtered    Kind = "blocked by filter" // the provider's content filter refused the request or the reply
	BadCall     Kind = "unreadable call"   // the model tried to call a tool, and may do better if it is told
	Invalid     Kind = "request refused"   // any other refusal
)

// Transient reports whether the same request may work later. A Client has retried it already.
func (k Kind) Transient() bool {
	return slices.Contains([]Kind{Unreachable, NoHost, Unavailable, RateLimited, Silent, Cut, Garbled, Runaway}, k)
}

// NoImages begins the Detail of an Invalid request whose model was sent a picture and takes none.
const NoImages = "the model takes no images, so set its vision to false"

// Error is a failed request. A Client returns it as a pointer.
type Error struct {
	Kind   Kind
	Status int    // of the HTTP response; 0 if none came
	Detail string // the provider's own words: one short line, without the key or any part of it
}

func (e *Error) Error() string {
	text := "model: " + string(e.Kind)
	if e.Status != 0 {
		text += fmt.Sprintf(" (HTTP %d)", e.Status)
	}
	if e.Detail != "" {
		text += ": " + e.Detail
	}
	return text
}
