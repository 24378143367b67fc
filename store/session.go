package store

import (
	"encoding/json"
	"time"
)

// SessionID names an inbox and a history: a chat's, or a job's.
type SessionID string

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
	// Busy is true while the session is held or has work.
	Busy bool
	// Crashes counts the holders that vanished since the last commit.
	Crashes int
}

// Turn is what a turn needs, beside the journal, to go on after a crash.
type Turn struct {
	Origin Origin `json:"origin"`
	Task   string `json:"task,omitempty"`  // the text of the job that is running, if one is
	Steps  int    `json:"steps,omitempty"` // model replies so far
}

// Step is one commit of a session's holder.
type Step struct {
	Consume []uint64 // inputs, by Seq, that leave the inbox
	Journal []Entry
	// Trim leaves this many more of the oldest entries out of Store.Journal. They stay stored.
	Trim int
	// Turn replaces the stored turn. Nil ends it, and ends the lease.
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
	// Person's unanswered messages are withdrawn: they stay in the inbox as Stopped.
	Person ID
	// Restart begins an empty conversation, and drops the inputs that wake nothing.
	Restart bool
}

// InputKind says what an input is.
type InputKind string

// The kinds of input. Only Message and Task start a turn; the others wait to be read with the next.
const (
	Message InputKind = "message" // a person addresses the bot
	Task    InputKind = "task"    // a job's run
	Note    InputKind = "note"    // what a job sent to the chat
	Stopped InputKind = "stopped" // a message whose turn was interrupted
)

// KeepQuiet is how many inputs of each kind that wakes nothing an inbox keeps. Older ones give way.
const KeepQuiet = 50

// Wakes reports whether an input of this kind starts a turn.
func (k InputKind) Wakes() bool { return k == Message || k == Task }

// Input is an entry of a session's inbox.
type Input struct {
	Seq     uint64       `json:"-"` // set by the store
	Session SessionID    `json:"-"`
	Kind    InputKind    `json:"kind"`
	Origin  Origin       `json:"origin"`
	At      time.Time    `json:"at"`
	Text    string       `json:"text,omitempty"`
	Quote   *Quote       `json:"quote,omitempty"`
	Files   []Attachment `json:"files,omitempty"`
	// Key, if set, makes the input replace a waiting one that has the same.
	Key string `json:"key,omitempty"`
	// NotBefore lets more arrive first. A session that is not due yet takes its newest input's time.
	NotBefore time.Time `json:"not_before,omitzero"`
}

// Quote is an earlier message that a message replies to.
type Quote struct {
	Name string `json:"name,omitempty"` // of its author, if known
	Text string `json:"text"`
}

// Attachment is a file that lies with the platform.
type Attachment struct {
	Name string `json:"name"`
	Size int64  `json:"size,omitempty"` // 0 if the platform does not say
	Ref  string `json:"ref"`            // what the adapter needs to fetch it
}

// Role says whose words an entry holds.
type Role string

// The roles of entries.
const (
	User      Role = "user"
	Assistant Role = "assistant"
	Tool      Role = "tool"
)

// Entry is a message of the transcript.
type Entry struct {
	Role Role      `json:"role"`
	At   time.Time `json:"at,omitzero"`
	Text string    `json:"text,omitempty"`
	// Opens marks the first entry of a turn.
	Opens bool `json:"opens,omitempty"`
	// Withdraws, on the last entry of a turn, keeps the whole turn out of later requests.
	Withdraws bool `json:"withdraws,omitempty"`

	// Calls are an assistant entry's tool calls. Their results follow it as tool entries,
	// but an interrupted turn leaves some without one.
	Calls []Call `json:"calls,omitempty"`
	// Answers is the index, in the Calls before it, of the call that a tool entry answers.
	Answers int `json:"answers,omitempty"`

	// Model wrote an assistant entry. Opaque holds the fields, such as reasoning,
	// that its provider wants back; no other model is sent them.
	Model  string          `json:"model,omitempty"`
	Opaque json.RawMessage `json:"opaque,omitempty"`
	Usage  Usage           `json:"usage,omitzero"`
}

// Call is a tool call as the model made it.
type Call struct {
	ID     string          `json:"id,omitempty"` // the provider's: may be empty or repeated
	Name   string          `json:"name"`
	Args   string          `json:"args"` // may be invalid JSON
	Opaque json.RawMessage `json:"opaque,omitempty"`
}

// Usage is what a request cost, in tokens, as the provider reported it.
type Usage struct {
	Input  int `json:"input,omitempty"`
	Cached int `json:"cached,omitempty"` // part of Input
	Output int `json:"output,omitempty"`
}
