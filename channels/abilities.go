package channels

import (
	"context"

	"magpie/internal/i18n"
	"magpie/store"
)

// Typist is an Adapter that can show that the bot is typing.
type Typist interface {
	// Typing shows the mark, for at least Limits.TypingEvery. replyTo is as in Part.
	Typing(ctx context.Context, to store.Address, replyTo string) error
}

// Previewer is an Adapter that can show an answer while it is being written. A preview is best effort:
// an error only makes the next one wait, for a *Failure's After. It ends either in Retract, or
// in a Send whose Part.Replaces is its handle. Calls for one preview never overlap.
type Previewer interface {
	// Preview starts a preview or changes it, and returns its handle. That is all that the adapter
	// needs to go on with it, even after a restart, or "" for one that vanishes by itself.
	// If it has been deleted, a new one is started.
	Preview(ctx context.Context, draft Draft) (handle string, err error)
	// Retract removes a preview. One that is gone is no error.
	Retract(ctx context.Context, to store.Address, handle string) error
}

// Draft is the present state of a preview.
type Draft struct {
	To      store.Address
	ReplyTo string // as in Part
	// Turn is a positive 31-bit number, the same for all drafts of one turn.
	Turn   int
	Handle string // what the last call returned
	// Text is in the platform's dialect and within its limit.
	Text string
	// Status is true if Text says what the agent is doing, and is no part of the answer.
	Status bool
}

// Command is a chat command, for a platform's menu.
type Command struct {
	Name string
	Help i18n.Text // at most 100 characters in each language
	Args bool      // it can take text after its name
}

// Checker is an Adapter that can test its account. It takes no message and starts no session,
// so a daemon that has the account connected is not disturbed.
type Checker interface {
	// Check fails if the bot cannot work.
	Check(ctx context.Context) (Checkup, error)
}

// Checkup describes an account that works.
type Checkup struct {
	Bot   string // what it is, such as its name
	Reach string // how a person gets a private chat with it
	Flaws []Flaw
}

// Flaw is a setting at the platform that limits the bot.
type Flaw struct{ Problem, Fix string }
