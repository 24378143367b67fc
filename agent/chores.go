package agent

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"strings"
	"time"

	"magpie/agent/model"
	"magpie/internal/charset"
	"magpie/store"
)

const (
	// housekeepingTimeout is how long one model may take over a summary or the like, unless its server is known to be slower.
	housekeepingTimeout = 2 * time.Minute
	// maxConflicts is how often a chore starts over because what it read has changed.
	maxConflicts = 3
)

// housekeep is a hook.Ask. It prefers the cheap model, and leaves out the middle of a text that a model or the budget has no room for.
func (t *turn) housekeep(ctx context.Context, instructions, text string) (string, error) {
	text = t.Secrets.Hide(text)
	reply, err := t.fallBack(ctx, t.usual(cmp.Or(t.Housekeeper, t.Model)), func(m Model) (model.Reply, error) {
		timeout := max(housekeepingTimeout, min(m.Limits(ctx).Silence, t.Deadline/2))
		bounded, cancel := context.WithTimeout(ctx, timeout)
		defer cancel()
		for room := min(t.span(m)/2, model.TextTokens(text)); ; room /= 2 {
			request := model.Request{System: instructions, Entries: []store.Entry{{Role: store.User, Text: within(text, room)}}}
			reply, charges, err := t.complete(bounded, m, request, 1)
			if !smallerMayFit(err) || room < minRoom {
				t.pay(ctx, charges...)
				return reply, err
			}
		}
	})
	if err == nil && reply.Truncated {
		return "", errors.New("the reply was cut off, by the model's limit or by what is left of the day's budget")
	}
	if err == nil && strings.TrimSpace(reply.Text) == "" {
		err = errNoAnswer
	}
	return t.Secrets.Hide(reply.Text), err
}

// within leaves out the middle of a text so that it has about that many tokens at most.
func within(text string, tokens int) string {
	size := model.TextTokens(text)
	if size <= tokens {
		return text
	}
	keep := len(text) * max(0, tokens) / size
	return charset.Head(text, keep/2) + "\n[…]\n" + charset.Tail(text, keep/2)
}

// chore does the session's oldest chore.
func (t *turn) chore(ctx context.Context) error {
	inbox, err := t.Store.Inbox(ctx, t.Lease.Session)
	if err != nil {
		return err
	}
	i := slices.IndexFunc(inbox, func(input store.Input) bool { return input.Kind.Wakes() })
	if i < 0 {
		return t.commit(ctx, nil)
	}
	input := inbox[i]
	input.Origin = t.Turn.Origin
	for tries := 0; ; tries++ {
		t.step = store.Step{Consume: []uint64{input.Seq}, Discard: true}
		if tries < maxConflicts {
			effects := t.doChore(ctx, input)
			if ctx.Err() != nil {
				return ctx.Err()
			}
			t.step.Effects = effects
		}
		if err := t.commit(ctx, nil); !errors.Is(err, store.ErrConflict) {
			return err
		}
	}
}

// doChore returns a chore's effects, or none if it has failed or is unknown.
func (t *turn) doChore(ctx context.Context, input store.Input) store.Effects {
	do, known := t.Chores[input.Run.Chore]
	if !known {
		return store.Effects{}
	}
	working, cancel := context.WithTimeout(ctx, t.Deadline)
	defer cancel()
	effects, err := do(working, t.housekeep, input)
	if err == nil {
		return effects
	}
	if ctx.Err() == nil {
		t.log.Info("a chore is dropped", "chore", input.Run.Chore, "error", err)
	}
	return store.Effects{}
}
