package store

import (
	"cmp"
	"slices"
	"time"
)

// The rules of sessions and inboxes that every back end follows.

// DueAt says whether a session with this turn, which may be nil, has work once nobody holds it, and from when.
func (t *Turn) DueAt(inbox []Input) (at time.Time, work bool) {
	if t.Parked() && !slices.ContainsFunc(inbox, t.Resumes) {
		return t.ParkedUntil(), true
	}
	for _, input := range slices.Backward(inbox) {
		if t == nil && input.Kind.Wakes() {
			return input.NotBefore, true
		}
	}
	return time.Time{}, t != nil
}

// WokenBy reports whether a new input gives work to a session with this turn, which may be nil.
func (t *Turn) WokenBy(input Input) bool {
	if t.Parked() {
		return t.Resumes(input)
	}
	return input.Kind.Wakes()
}

// Displaces lists the inputs that a new one pushes out of an inbox, by its Key or by KeepQuiet.
func (input Input) Displaces(inbox []Input) (gone []Input) {
	kept := 1
	for _, old := range slices.Backward(inbox) {
		gives := input.Key != "" && old.Key == input.Key
		if !gives && old.Kind == input.Kind && !input.Kind.Wakes() {
			kept++
			gives = kept > KeepQuiet
		}
		if gives {
			gone = append(gone, old)
		}
	}
	return gone
}

// Withdraws lists the inputs that an interrupt changes to Stopped, and those that it drops from an inbox.
func (order Interrupt) Withdraws(inbox []Input) (stopped, gone []Input) {
	kept := 0
	for _, input := range slices.Backward(inbox) {
		stops := input.Kind == Message && input.Origin.Account == order.Account && order.Account != ""
		if stops {
			input.Kind = Stopped
		}
		if input.Kind == Stopped {
			kept++
		}
		switch {
		case order.Open != 0 && !input.Kind.Wakes(), input.Kind == Stopped && kept > KeepQuiet:
			gone = append(gone, input)
		case stops:
			stopped = append(stopped, input)
		}
	}
	return stopped, gone
}

// History is a conversation whose entries in use are at the positions From to Length-1.
type History struct {
	Conversation
	From   uint64 `json:"from,omitempty"`
	Length uint64 `json:"length,omitempty"`
}

// Extend takes note of a step's entries, title and trim.
func (h *History) Extend(step Step) {
	if len(step.Journal) > 0 {
		h.Length, h.Updated = h.Length+uint64(len(step.Journal)), time.Now()
	}
	h.From, h.Title = min(h.From+uint64(step.Trim), h.Length), cmp.Or(h.Title, step.Title)
}

// Seen is the write that records an arrival's key. It conflicts if the arrival is a repeat.
func (a Arrival) Seen() Record {
	return Kind[bool]("arrival").Put(ID(a.Channel), a.Key, true).If(0).For(KeepArrivals)
}

// Expired reports whether a record's time is over.
func (r Record) Expired() bool { return !r.Expires.IsZero() && !r.Expires.After(time.Now()) }
