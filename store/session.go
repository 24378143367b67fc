package store

import (
	"strings"
	"time"
)

// SessionID names an inbox and a history: a chat's, or a WorkSession.
type SessionID string

// Channel is the channel that the session answers on.
func (id SessionID) Channel() string {
	if i := strings.IndexAny(string(id), ":/"); i >= 0 {
		return string(id[:i])
	}
	return ""
}

// WorkSession names a session that is no chat's, by the sort of work that it holds and a key that tells it from others of that sort.
// The id of a chat's session has a colon where this has its first slash.
func WorkSession(channel, sort, key string) SessionID {
	return SessionID(WorkPrefix(channel) + sort + "/" + key)
}

// WorkPrefix starts the ids of all of a channel's work sessions.
func WorkPrefix(channel string) string { return channel + "/" }

// Commands is the session in which a chat's queued commands run: in order, and beside the chat's own turn.
func (a Address) Commands() SessionID { return WorkSession(a.Channel, "commands", a.Path()) }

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
	// Waiting, if not nil, changes nothing in the session but whether its holder is waiting to start.
	// A holder that vanishes while it waits is not counted in Crashes.
	Waiting *bool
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

// InputKind says what an input is.
type InputKind string

// The kinds of input. Only Message and Instruction start a turn; the others wait to be read with the next.
const (
	Message     InputKind = "message" // a person addresses the bot
	Instruction InputKind = "task"    // work in a session of its own, such as a scheduled run or a subagent
	Talk        InputKind = "talk"    // people in a group speak among themselves
	Edit        InputKind = "edit"    // the new version of a message that has been read
	Note        InputKind = "note"    // what a scheduled task sent to the chat
	Stopped     InputKind = "stopped" // a message whose turn was interrupted
	Report      InputKind = "report"  // a child's answer, whose Key is the child's session
	Mail        InputKind = "mail"    // a message for a background subagent
)

// KeepQuiet is how many inputs of each kind that wakes nothing an inbox keeps. Older ones are dropped.
const KeepQuiet = 50

// Wakes reports whether an input of this kind starts a turn.
func (k InputKind) Wakes() bool { return k == Message || k == Instruction }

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
	// Cards is what the platform shows with the message and its sender did not write, such as a link's preview.
	Cards   string  `json:"cards,omitempty"`
	Opening Opening `json:"opening,omitzero"` // of the thread that the message is in
	// Edited marks the new version of a message whose old one may have been read.
	Edited bool `json:"edited,omitempty"`
	// Forward is set, to its author's name if known, for words that the sender passed on.
	Forward *string `json:"forward,omitempty"`
	Run     Run     `json:"run,omitzero"` // of an Instruction, or of a Message that a command has queued
	// Again asks for the sender's last message in the journal to be answered anew.
	Again bool `json:"again,omitempty"`
	// Failed marks the Report of a child that has no answer.
	Failed bool `json:"failed,omitempty"`
	// Spent, in a Report, is what the child's turn has cost.
	Spent Spend `json:"spent,omitzero"`
	// Flash asks for an answer without recalled memories.
	Flash bool `json:"flash,omitempty"`
	// Replaces, if set, is the Seq of the input whose place this one takes. If that is gone, it is an ErrConflict.
	Replaces uint64 `json:"-"`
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

// Opening is what a thread starts with: its title and its first message, as far as they are known.
type Opening struct {
	Title string       `json:"title,omitempty"`
	Name  string       `json:"name,omitempty"` // of the first message's author
	Text  string       `json:"text,omitempty"`
	Files []Attachment `json:"files,omitempty"`
}

// Attachment is a file that lies with the platform.
type Attachment struct {
	Name string `json:"name"`
	Size int64  `json:"size,omitempty"` // 0 if the platform does not say
	Ref  string `json:"ref"`            // what the adapter needs to fetch it
	// Voice marks a voice message, and Transcript is the platform's own, if it gives one.
	Voice      bool   `json:"voice,omitempty"`
	Transcript string `json:"transcript,omitempty"`
}
