package channels

import (
	"context"
	"time"

	"magpie/store"
)

// Undelivered is a chat's record of the parts that were given up.
type Undelivered struct {
	To    store.Address `json:"to"`
	Parts []DeadPart    `json:"parts"` // the last keepDead, oldest first
	Told  time.Time     `json:"told"`  // when the owners last heard of it
}

// DeadPart is a part that was given up.
type DeadPart struct {
	At    time.Time `json:"at"`
	Text  string    `json:"text,omitempty"`
	File  string    `json:"file,omitempty"`
	Cause string    `json:"cause"`
}

// DeadLetters holds an Undelivered by address key, for holdFor after its last failure.
const DeadLetters = store.Kind[Undelivered]("undelivered")

const keepDead = 20

// giveUp records a part's failure, tells the chat if it can be told, and tells the owners once a day.
func (c *channel) giveUp(ctx context.Context, letter store.Letter, failure *Failure) (effects store.Effects) {
	dead := DeadPart{At: time.Now(), Text: letter.Parts[0].Plain, Cause: c.Secrets.Hide(failure.Error())}
	if letter.File != nil && letter.Done == 0 {
		dead.File = letter.File.Name
	}
	c.log.Error("a message could not be delivered", "to", letter.To.Key(), "error", failure)
	if letter.Notice {
		return effects
	}
	tell := func(notice store.Letter) {
		notice.Notice = true
		effects.Outbox = append(effects.Outbox, notice)
	}
	chat := store.Origin{Address: letter.To, Message: letter.ReplyTo, Lang: letter.Lang}
	switch {
	case dead.File != "" && letter.File.Instead != "" && failure.Kind != Refused:
		instead := chat.Reply(letter.File.Instead)
		instead.Markdown = true
		return store.Effects{Outbox: []store.Letter{instead}}
	case failure.Kind == TooLarge:
		tell(chat.Say("%s is too large to send here. Ask for a smaller or split version.", dead.File))
	case failure.Kind != Refused && failure.Kind != Held:
		tell(chat.Say("A message of mine could not be delivered: %s", dead.Cause))
	}

	// Without the old record or the owners the failure is still logged and recorded, so their errors can pass.
	record, _, _ := DeadLetters.Get(ctx, c.Store, "", letter.To.Key())
	record.To = letter.To
	record.Parts = append(record.Parts, dead)
	record.Parts = record.Parts[max(0, len(record.Parts)-keepDead):]
	if owners, err := c.host.Owners(ctx); err == nil && time.Since(record.Told) >= 24*time.Hour {
		record.Told = dead.At
		for _, owner := range owners {
			if owner.Address.ID() != letter.To.ID() {
				tell(owner.Say("A message to %s could not be delivered: %s", letter.To.Key(), dead.Cause))
			}
		}
	}
	effects.Records = []store.Record{DeadLetters.Put("", letter.To.Key(), record).For(holdFor)}
	return effects
}
