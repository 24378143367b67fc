package store

import (
	"time"

	"magpie/internal/i18n"
)

// Outgoing is a message in the outbox: a text or a file, and how far its delivery has come.
type Outgoing struct {
	Seq      uint64    `json:"-"`       // set by the store
	Created  time.Time `json:"created"` // set by the store
	To       Address   `json:"to"`
	ReplyTo  string    `json:"reply_to,omitempty"` // the platform's id of the message that it answers
	Text     string    `json:"text,omitempty"`     // with File, a caption
	Markdown bool      `json:"markdown,omitempty"` // otherwise Text shows exactly as it is
	File     *File     `json:"file,omitempty"`
	Buttons  []Button  `json:"buttons,omitempty"` // under the last part, where the platform has them
	Preview  *Preview  `json:"preview,omitempty"` // the first part replaces it
	Lang     i18n.Lang `json:"lang,omitempty"`    // for what delivery has to say about it
	// For is the person whose other accounts get a copy if the message is held.
	For ID `json:"for,omitempty"`
	// Asker is the account whose message this one answers, if it is an answer.
	Asker ID `json:"asker,omitempty"`
	// Requester is the account on whose behalf any other message goes to a group, such as a reminder's creator.
	Requester ID `json:"requester,omitempty"`
	// Notice marks a report of another message's failure. Its own failure is not reported, or there would be no end.
	Notice bool `json:"notice,omitempty"`

	// Parts is what remains of Text, once a long one has begun to go out.
	Parts []Part `json:"parts,omitempty"`
	// Done counts the parts that were sent or given up.
	Done int `json:"done,omitempty"`

	Tries        int       `json:"tries,omitempty"` // failed attempts at the next part
	FailingSince time.Time `json:"failing_since,omitzero"`
	NotBefore    time.Time `json:"not_before,omitzero"`
	// Passed is true once later messages were allowed to overtake this one.
	Passed bool `json:"passed,omitempty"`
	// Held makes the message due before NotBefore if its address becomes reachable, or gets another message.
	Held bool `json:"held,omitempty"`
	// Reached counts how often that has happened. If it changes during an
	// attempt to send, the store does not hold the message afterwards.
	Reached int `json:"reached,omitempty"`
}

// Part is as much of a text as fits one platform message.
type Part struct {
	Markup string `json:"markup"` // in the platform's dialect
	Plain  string `json:"plain"`  // sent instead if the markup is refused
}

// File is a copy of a file, made when it was handed over for sending.
type File struct {
	Name string `json:"name"`
	Size int64  `json:"size"`
	Copy string `json:"copy"` // the copy's name in the spool
	// Voice marks speech, which goes as a voice message where the platform has them.
	Voice bool `json:"voice,omitempty"`
	// Instead is Markdown to send if the chat does not take the file.
	Instead string `json:"instead,omitempty"`
}

// Button sends Text, when pressed, as a message from whoever pressed it.
type Button struct {
	Label string `json:"label"`
	Text  string `json:"text"` // at most MaxButtonText bytes
}

// MaxButtonText is the least that any platform lets a button carry.
const MaxButtonText = 64

// Preview is a message that shows an answer in the making.
type Preview struct {
	Handle string    `json:"handle"` // the adapter's
	Since  time.Time `json:"since"`
}

// Outcome is what became of an attempt to send a message.
type Outcome struct {
	// Message replaces the stored one, unless Finished removes it.
	Message  Outgoing
	Finished bool
	// Requeue moves the message to the back of its address's queue, due at once.
	Requeue bool
	// Absorbed are later messages to the same address, by Seq, that Message now holds. They are removed.
	Absorbed []uint64
	Effects
}

// FarOff is beyond any backoff. A message whose NotBefore is further away was timed by a clock
// that has since been set back, and is made due as a held one is, or it would silence its chat.
const FarOff = 2 * time.Hour
