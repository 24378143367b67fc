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
func (c *channel) release(ctx context.Context, letter store.Letter) (store.Outcome, error) {
	queue, err := c.Store.Outbox(ctx, letter.To)
	if err != nil {
		return store.Outcome{}, err
	}
	session, err := c.Store.Session(ctx, letter.To.Session())
	if err != nil {
		return store.Outcome{}, err
	}
	isAnswer := func(l store.Letter) bool { return c.limits.Rationed && l.ReplyTo != "" && !l.Held }
	outcome := store.Outcome{Letter: letter}
	for _, next := range queue[1:] {
		if !mergeable(letter) || !mergeable(next) || isAnswer(next) {
			break
		}
		outcome.Letter.Parts = c.merge(outcome.Letter.Parts, c.parts(next))
		outcome.Absorbed = append(outcome.Absorbed, next.Seq)
		outcome.Outbox = append(outcome.Outbox, c.forward(ctx, next)...)
	}
	switch {
	case slices.ContainsFunc(queue, isAnswer):
		outcome.Requeue = true
	case c.limits.Rationed && session.Busy:
		outcome.Letter.NotBefore = time.Now().Add(answerPoll)
	default:
		outcome.Letter.Held = false
	}
	return outcome, nil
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

// forward copies a held letter to the private chats that its person has on other channels.
func (c *channel) forward(ctx context.Context, letter store.Letter) (copies []store.Letter) {
	if letter.For == "" {
		return nil
	}
	accounts, err := c.host.Accounts(ctx, letter.For)
	if err != nil {
		c.log.Warn("a held message cannot be copied to the person's other accounts", "error", err)
	}
	for _, account := range accounts {
		if account.Address.Channel != c.name {
			copied := account.Reply(letter.Text)
			copied.Markdown = letter.Markdown
			copies = append(copies, copied)
		}
	}
	return copies
}

// blocksTexts reports whether a text waits behind a letter.
func (c *channel) blocksTexts(ctx context.Context, letter store.Letter) bool {
	queue, _ := c.Store.Outbox(ctx, letter.To)
	return slices.ContainsFunc(queue, func(l store.Letter) bool { return l.File == nil })
}
