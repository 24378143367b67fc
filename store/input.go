package store

import (
	"slices"
	"time"
)

// InputKind says what an input is.
type InputKind string

// The kinds of input. Only Message and Task start a turn; the others wait to be read with the next.
const (
	Message InputKind = "message" // a person addresses the bot
	Task    InputKind = "task"    // a job's run
	Talk    InputKind = "talk"    // people in a group speak among themselves
	Edit    InputKind = "edit"    // the new version of a message that has been read
	Note    InputKind = "note"    // what a job sent to the chat
	Stopped InputKind = "stopped" // a message whose turn was interrupted
	Report  InputKind = "report"  // a child's answer, whose Key is the child's session
	Mail    InputKind = "mail"    // a message for a background task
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
	// Cards is what the platform shows with the message and its sender did not write, such as a link's preview.
	Cards   string  `json:"cards,omitempty"`
	Opening Opening `json:"opening,omitzero"` // of the thread that the message is in
	// Edited marks the new version of a message whose old one may have been read.
	Edited bool `json:"edited,omitempty"`
	// Forward is set, to its author's name if known, for words that the sender passed on.
	Forward *string `json:"forward,omitempty"`
	Run     Run     `json:"run,omitzero"` // of a Task; a Message may have the mode Replay or Compact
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
		stops := (input.Kind == Message || input.Kind == Edit) && input.Origin.Account == order.Account && order.Account != ""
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
