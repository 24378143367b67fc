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
			letter.NotBefore = now.Add(cmp.Or(failure.After, holdRetry))
			letter.FailingSince = time.Time{}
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
		if outcome, again := c.retry(ctx, letter, part, failure); again {
			return outcome
		}
	}
	outcome := c.advance(letter, part)
	effects, tookFile := c.giveUp(ctx, letter, failure)
	if outcome.Add(effects); tookFile {
		outcome.Letter.File = nil
	}
	return outcome
}

// retry plans the next attempt after a failure that may pass, or reports that there will be none.
func (c *channel) retry(ctx context.Context, letter store.Letter, part Part, failure *Failure) (outcome store.Outcome, again bool) {
	switch failure.Kind {
	case Throttled:
		c.pace.pause(failure.After)
	case Moved:
		_ = c.Moved(ctx, part.To.Chat, failure.MovedTo) // if this fails, the next attempt is told again
	}
	now := time.Now()
	letter.Tries++
	if letter.FailingSince.IsZero() {
		letter.FailingSince = now
		c.log.Warn("a send failed and will be tried again", "to", letter.To.Key(), "error", failure)
	}
	if c.away(letter) {
		letter.FailingSince = now
	}
	sendsFile := letter.File != nil && part.First
	if sendsFile && failure.Kind == Transient && letter.Tries >= fileTries {
		if letter.Passed {
			return outcome, false // texts get through, so the fault is the file's
		}
		if c.blocksTexts(ctx, letter) {
			letter.Passed, letter.Tries = true, 0
			return store.Outcome{Letter: letter, Requeue: true, Effects: spend(letter, part)}, true
		}
	}
	letter.NotBefore = now.Add(max(retryBackoff.Delay(letter.Tries), failure.After))
	// Without the limit on age, a chat that always fails would gain letters faster than it loses them.
	return store.Outcome{Letter: letter}, now.Sub(letter.FailingSince) < retryFor && now.Sub(letter.Created) < holdFor
}

// away reports whether a letter's time of failing says nothing about the letter: the platform is
// not connected, or the attempt is long overdue, as the daemon was off or the clock has jumped.
func (c *channel) away(letter store.Letter) bool {
	if health := c.health.Load(); health != nil && health.State != Up {
		return true
	}
	return !letter.NotBefore.IsZero() && time.Since(letter.NotBefore) > store.FarOff
}

// advance moves a letter past its next part.
func (c *channel) advance(letter store.Letter, part Part) store.Outcome {
	letter.Parts, letter.Done = letter.Parts[1:], letter.Done+1
	letter.Tries = 0
	letter.FailingSince = time.Time{}
	letter.NotBefore = time.Time{}
	letter.Held = false
	return store.Outcome{Letter: letter, Finished: len(letter.Parts) == 0, Effects: spend(letter, part)}
}

// spend uses up a part's serial, if it has one.
func spend(letter store.Letter, part Part) (effects store.Effects) {
	if part.Serial != 0 {
		effects.Records = []store.Record{serials.Put("", letter.To.Key(), part.Serial).For(keepRations)}
	}
	return effects
}
