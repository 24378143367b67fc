package model

import (
	"encoding/json"
	"slices"
	"strings"
)

// maxSteps bounds the blocks or items of one reply.
const maxSteps = 4 * maxCalls

// step is a block of an Anthropic message or an item of a response: a thought, the place of
// a call, or else the place of the text. Providers want each thought back as and where it was.
type step struct {
	Thought json.RawMessage `json:"thought,omitempty"`
	Call    bool            `json:"call,omitempty"`
	Phase   string          `json:"phase,omitempty"` // of a response's text
}

// stepDraft is a step as it arrives.
type stepDraft struct {
	step
	index               int // by which deltas name it
	call                *callDraft
	streamed            bool            // deltas have brought arguments of call
	thinking, signature strings.Builder // what deltas add to Thought
}

// stepsDone returns the steps to store, or nil if they say nothing that the entry does not.
func stepsDone(drafts []*stepDraft) []step {
	if !slices.ContainsFunc(drafts, func(s *stepDraft) bool { return s.Thought != nil || s.Phase != "" }) {
		return nil
	}
	steps := make([]step, len(drafts))
	for i, s := range drafts {
		steps[i] = s.step
		var fields map[string]json.RawMessage
		if s.thinking.Len()+s.signature.Len() > 0 && json.Unmarshal(s.Thought, &fields) == nil {
			fields["thinking"] = encoded(textOf(fields["thinking"]) + s.thinking.String())
			fields["signature"] = encoded(textOf(fields["signature"]) + s.signature.String())
			steps[i].Thought = encoded(fields)
		}
	}
	return steps
}

// piece is one thing in an assistant's message: a thought, a call, or else its text.
type piece struct {
	thought     json.RawMessage
	call        *toolCall
	text, phase string
}

// pieces lays an assistant's message out in the order of its steps. Whatever those are, it has
// the text and each call once, and does not end with a thought, which no provider takes.
func (m message) pieces() []piece {
	var pieces, thoughts []piece
	place := func(p piece) {
		pieces = append(append(pieces, thoughts...), p)
		thoughts = nil
	}
	text, calls := m.Content, m.Calls
	rest := append([]step{{}}, slices.Repeat([]step{{Call: true}}, len(calls))...)
	for _, s := range slices.Concat(m.steps, rest) {
		switch {
		case s.Thought != nil:
			thoughts = append(thoughts, piece{thought: s.Thought})
		case s.Call && len(calls) > 0:
			place(piece{call: &calls[0]})
			calls = calls[1:]
		case !s.Call && len(text) > 0:
			place(piece{text: text[0].text, phase: s.Phase})
			text = nil
		}
	}
	return pieces
}

// refusesThoughts reports whether a request may have failed for the thoughts in its history. They are bound
// to the account and to all that came before them, so a summary, a new prompt or a new key can void them.
func refusesThoughts(failed *Error) bool {
	return (failed.Kind == Invalid || failed.Kind == NotFound) &&
		(&fault{message: failed.Detail}).says("thinking", "signature", "reasoning", "encrypted", "'rs_")
}
