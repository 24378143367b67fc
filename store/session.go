package store

import (
	"cmp"
	"strings"
	"time"
)

// SessionID names an inbox and a history: a chat's, or a job's.
type SessionID string

// Channel is the channel that the session answers on.
func (id SessionID) Channel() string {
	if i := strings.IndexAny(string(id), ":/"); i >= 0 {
		return string(id[:i])
	}
	return ""
}

// Commands is the session in which a chat's queued commands run: in order, and beside the chat's own turn.
func (a Address) Commands() SessionID {
	return SessionID(strings.Replace(a.Key(), ":", "/commands/", 1))
}

// Lease is the right to write a session's journal. Its token fences out earlier holders.
type Lease struct {
	Session SessionID
	Token   uint64
}

// Session is the state of one session.
type Session struct {
	Lease
	// Turn is the unfinished turn, if one has committed a step.
	Turn *Turn
	// Busy is true while the session is held, or has work that does not wait for a decision.
	Busy bool
	// Crashes counts the holders that vanished since the last commit.
	Crashes int
}

// Conversation is one of a session's histories. /new begins another.
type Conversation struct {
	Number  int       `json:"number"` // from 1
	Title   string    `json:"title,omitempty"`
	Updated time.Time `json:"updated,omitzero"`
	Current bool      `json:"-"`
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
		h.Length += uint64(len(step.Journal))
		h.Updated = time.Now()
	}
	h.From = min(h.From+uint64(step.Trim), h.Length)
	h.Title = cmp.Or(h.Title, step.Title)
}

// Deletion removes a conversation with its entries. The current one is left alone.
type Deletion struct {
	Session      SessionID
	Conversation int
}

// Step is one commit of a session's holder.
type Step struct {
	Consume []uint64 // inputs, by Seq, that leave the inbox
	Journal []Entry
	Title   string // for the conversation, unless it has one
	// Trim leaves this many more of the oldest entries out of Store.Journal. They stay stored.
	Trim int
	// Turn replaces the stored turn. Nil ends it. That, or a parked one, ends the lease.
	Turn *Turn
	// Discard, at a turn's end, deletes the history, and the session too unless it has input.
	Discard bool
	// Release ends the lease and changes nothing else in the session: the next holder goes on.
	Release bool
	Effects
}

// Interrupt ends a session's turn from outside and fences out its holder.
type Interrupt struct {
	Session SessionID
	// Discard deletes the session, with its history and its inbox.
	Discard bool
	// Account's unanswered messages and edits are withdrawn: they stay in the inbox as Stopped.
	Account ID
	// Open, unless 0, makes an earlier conversation or a NewConversation the current one,
	// and drops the inputs that wake nothing. A number that the session lacks is an ErrConflict.
	Open int
}

// NewConversation is the value of Interrupt.Open that begins an empty conversation.
const NewConversation = -1
