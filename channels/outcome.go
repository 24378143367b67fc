package channels

import (
	"cmp"
	"context"
	"slices"
	"time"

	"magpie/channels/render"
	"magpie/store"
)

const (
	// retryFor is how long a part may keep failing, and holdFor how long a letter may wait for its chat.
	retryFor = 24 * time.Hour
	holdFor  = 30 * 24 * time.Hour
	// A held letter is also tried this often, as some quotas return without a word from the chat.
	holdRetry = time.Hour
	// minSplit is the length below which a text is not split further.
	minSplit = 200
)

// judge decides what follows from an attempt at a letter's next part.
func (c *channel) judge(ctx context.Context, letter store.Letter, part Part, err error) store.Outcome {
	if err == nil {
		return c.advance(letter, part)
	}
	failure, now := Classify(err), time.Now()
	letter.Held = failure.Kind == Held
	switch failure.Kind {
	case Held:
		if now.Sub(letter.Created) < holdFor {
			letter.NotBefore, letter.FailingSince = now.Add(cmp.Or(failure.After, holdRetry)), time.Time{}
			return store.Outcome{Letter: letter, Effects: c.forward(ctx, letter.To)}
		}
	case Unauthorized:
		c.hourly.Do(func() { c.log.Warn("sending is paused", "error", err) })
		c.pace.pause(time.Minute)
		letter.FailingSince = time.Time{}
		return store.Outcome{Letter: letter}
	case TooLong:
		if plain := letter.Parts[0].Plain; render.Length(plain) > minSplit {
			smaller := render.Literal(plain, c.limits.Dialect, render.Length(plain)*2/3)
			letter.Parts = slices.Concat(smaller, letter.Parts[1:])
			return store.Outcome{Letter: letter}
		}
	case Transient, Throttled, Moved:
		if failure.Kind == Throttled {
			c.pace.pause(failure.After)
		}
		if failure.Kind == Moved {
			_ = c.Moved(ctx, part.To.Chat, failure.MovedTo) // if this fails, the next attempt is told again
		}
		if letter.Tries++; letter.FailingSince.IsZero() {
			letter.FailingSince = now
			c.log.Warn("a send failed and will be tried again", "to", letter.To.Key(), "error", err)
		}
		if c.away(letter) {
			letter.FailingSince = now
		}
		if letter.File != nil && part.First && failure.Kind == Transient && letter.Tries >= fileTries {
			if letter.Passed {
				break // texts get through, so the fault is the file's
			}
			if c.blocksTexts(ctx, letter) {
				letter.Passed, letter.Tries = true, 0
				return store.Outcome{Letter: letter, Requeue: true, Effects: spend(letter, part)}
			}
		}
		// Without the limit on age, a chat that always fails would gain letters faster than it loses them.
		if now.Sub(letter.FailingSince) < retryFor && now.Sub(letter.Created) < holdFor {
			letter.NotBefore = now.Add(max(backoff(letter.Tries, time.Minute), failure.After))
			return store.Outcome{Letter: letter}
		}
	}
	outcome := c.advance(letter, part)
	outcome.Add(c.giveUp(ctx, letter, failure))
	return outcome
}

// away reports whether a letter's time of failing says nothing about the letter: the whole
// platform is down, or the attempt is long overdue, as the daemon was off or the clock has jumped.
func (c *channel) away(letter store.Letter) bool {
	health := c.health.Load()
	return health != nil && health.State == "down" || !letter.NotBefore.IsZero() && time.Since(letter.NotBefore) > store.FarOff
}

// advance moves a letter past its next part.
func (c *channel) advance(letter store.Letter, part Part) store.Outcome {
	letter.Parts, letter.Done = letter.Parts[1:], letter.Done+1
	letter.Tries, letter.FailingSince, letter.NotBefore, letter.Held = 0, time.Time{}, time.Time{}, false
	return store.Outcome{Letter: letter, Finished: len(letter.Parts) == 0, Effects: spend(letter, part)}
}

// spend uses up a part's serial, if it has one.
func spend(letter store.Letter, part Part) (effects store.Effects) {
	if part.Serial != 0 {
		effects.Records = []store.Record{serials.Put("", letter.To.Key(), part.Serial).For(keepRations)}
	}
	return effects
}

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
	switch chat := (store.Origin{Address: letter.To, Message: letter.ReplyTo, Lang: letter.Lang}); {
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
	record.To, record.Parts = letter.To, append(record.Parts[max(0, len(record.Parts)-keepDead+1):], dead)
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
