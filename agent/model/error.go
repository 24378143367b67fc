package model

import "fmt"

// Kind says why a request failed, and so what can be done about it.
type Kind string

// The kinds of failure.
const (
	Unavailable Kind = "unavailable"       // busy, unreachable, or no whole reply, even after retries
	BadKey      Kind = "key refused"       // the API key is wrong or lacks the right
	NoCredit    Kind = "out of credit"     // the balance or the plan's quota is spent
	NotFound    Kind = "not found"         // the model's name or the base URL is wrong
	Overflow    Kind = "context overflow"  // the request does not fit the window
	Filtered    Kind = "blocked by filter" // the provider's content filter refused the request or the reply
	BadCall     Kind = "unreadable call"   // the model tried to call a tool, and may do better if it is told
	Invalid     Kind = "request refused"   // any other refusal
)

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
