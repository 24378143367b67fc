package channels

import "context"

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
