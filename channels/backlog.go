package channels

import (
	"context"
	"slices"
	"strings"
	"time"

	"magpie/channels/render"
	"magpie/store"
)

const (
	// answerPoll is how often a held letter looks whether the turn that it waits for has ended without an answer.
	answerPoll = 10 * time.Second
	// fileTries is how often a file may fail before texts pass it, and again before it is given up.
	fileTries = 3
)

// release prepares a held letter for another try. The few replies that a message earns are for
// its own answer first, so held letters let that pass, and then go as few messages as they fit in.
func (c *channel) release(ctx context.Context, letter store.Letter) store.Outcome {
	commands, commandsErr := c.Store.Session(ctx, letter.To.Commands()) // first, as its answer enters the outbox when it ends
	queue, queueErr := c.Store.Outbox(ctx, letter.To)
	session, sessionErr := c.Store.Session(ctx, letter.To.Session())
	if commandsErr != nil || queueErr != nil || sessionErr != nil || len(queue) == 0 { // it goes by itself, then
		letter.Held = false
		return store.Outcome{Letter: letter}
	}
	isAnswer := func(l store.Letter) bool { return c.limits.Rationed && l.ReplyTo != "" && !l.Held }
	outcome := store.Outcome{Letter: letter, Effects: c.forward(ctx, letter.To)}
	for _, next := range queue[1:] {
		if !mergeable(letter) || !mergeable(next) || isAnswer(next) {
			break
		}
		outcome.Letter.Parts = c.merge(outcome.Letter.Parts, c.parts(next))
		outcome.Absorbed = append(outcome.Absorbed, next.Seq)
	}
	switch {
	case slices.ContainsFunc(queue, isAnswer):
		outcome.Requeue = true
	case c.limits.Rationed && (session.Busy || commands.Busy):
		outcome.Letter.NotBefore = time.Now().Add(answerPoll)
	default:
		outcome.Letter.Held = false
	}
	return outcome
}

func mergeable(letter store.Letter) bool {
	return letter.File == nil && len(letter.Buttons) == 0 && letter.Preview == nil
}

// merge packs more parts after those that there are. It drops one that
// is there already, as a repeating reminder has nothing new to say.
func (c *channel) merge(parts, more []store.Part) []store.Part {
	const gap = "\n\n"
	parts = slices.Clone(parts)
	for _, part := range more {
		holds := func(p store.Part) bool { return strings.Contains(gap+p.Markup+gap, gap+part.Markup+gap) }
		if len(more) == 1 && slices.ContainsFunc(parts, holds) {
			continue
		}
		if n := len(parts) - 1; n >= 0 {
			joined := store.Part{Markup: parts[n].Markup + gap + part.Markup, Plain: parts[n].Plain + gap + part.Plain}
			if max(render.Length(joined.Markup), render.Length(joined.Plain)) <= c.limits.MaxText {
				parts[n] = joined
				continue
			}
		}
		parts = append(parts, part)
	}
	return parts
}

// forwarded holds, by address, when the newest letter was created that forward has dealt with.
const forwarded = store.Kind[time.Time]("forwarded")

// forward copies the letters of a held queue that are for a person to their private chats on other
// channels. If the store fails, it copies nothing now and does so at the next attempt.
func (c *channel) forward(ctx context.Context, to store.Address) (effects store.Effects) {
	queue, queueErr := c.Store.Outbox(ctx, to)
	since, _, err := forwarded.Get(ctx, c.Store, "", to.Key())
	if queueErr != nil || err != nil {
		return effects
	}
	newest := since
	for _, letter := range queue {
		if letter.For == "" || !letter.Created.After(since) {
			continue
		}
		accounts, err := c.host.Accounts(ctx, letter.For)
		if err != nil {
			return store.Effects{}
		}
		for _, account := range accounts {
			if account.Address.Channel != c.name {
				copied := account.Reply(letter.Text)
				copied.Markdown = letter.Markdown
				effects.Outbox = append(effects.Outbox, copied)
			}
		}
		if letter.Created.After(newest) {
			newest = letter.Created
			effects.Records = []store.Record{forwarded.Put("", to.Key(), newest).For(holdFor)}
		}
	}
	return effects
}

// blocksTexts reports whether a text waits behind a letter.
func (c *channel) blocksTexts(ctx context.Context, letter store.Letter) bool {
	queue, _ := c.Store.Outbox(ctx, letter.To)
	return slices.ContainsFunc(queue, func(l store.Letter) bool { return l.File == nil })
}
