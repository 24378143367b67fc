package agent

import (
	"context"
	"errors"
	"slices"

	"magpie/agent/budget"
	"magpie/agent/history"
	"magpie/agent/model"
	"magpie/internal/feature"
	"magpie/internal/redact"
	"magpie/store"
)

// compacts reports whether the turn is that of /compact.
func (t *turn) compacts() bool { return t.Kind.Name == feature.CompactKind }

// retract takes deleted records out of the history. It comes before all that reads that, so no request or summary has them.
func (t *turn) retract(ctx context.Context) {
	for hooks := range t.Features.Hooks() {
		if hooks.Retract != nil {
			t.history = hooks.Retract(ctx, t.Turn.Origin, t.history)
		}
	}
}

// introduce gives a conversation its profile as it begins, and again when someone has changed that by hand.
func (t *turn) introduce(ctx context.Context) {
	before := history.Preface(t.history)
	if preface := t.withProfile(ctx, before, len(t.history) == 0); preface != before {
		t.record(store.Entry{Role: store.System, Preface: &preface})
	}
}

func (t *turn) withProfile(ctx context.Context, preface store.Preface, force bool) store.Preface {
	for hooks := range t.hooks() {
		if hooks.Profile != nil {
			preface = hooks.Profile(ctx, t.Turn.Origin, preface, force)
		}
	}
	return preface
}

// affordable is the window to which a conversation is compacted as a turn begins. Once a fifth of the person's day is spent,
// it leaves them a dozen more requests like the last, so a chat that the provider caches may stay longer.
func (t *turn) affordable(fixed, window int) int {
	const requests, leastHistory = 12, 8000
	if t.dailyTokens == 0 || t.Turn.Steps > 0 || t.tokensLeft > t.dailyTokens*4/5 {
		return window
	}
	counted := 1.0
	for _, entry := range slices.Backward(t.history) {
		if used := entry.Usage; used.Input > 0 {
			counted = max(0.1, 1-float64(budget.Uncounted(used, t.usual(t.Model).Price()))/float64(used.Input))
			break
		}
	}
	// The turn's own message is not what makes a day dear, and must not push all else out.
	least := 2*fixed + leastHistory + model.Tokens(history.Last(t.history)...)
	return min(window, max(least, int(float64(t.tokensLeft)/requests/counted)))
}

// compact shrinks the history in stages, cheapest first, as far as it needs to be.
// What it changes is committed with the next reply. fixed is the size of the frame.
func (t *turn) compact(ctx context.Context, fixed, window int) error {
	if fresh, losing, due := history.Thin(t.history, fixed, window); due {
		preface := t.withProfile(ctx, history.Preface(t.history), true)
		preface.Fresh = &fresh
		t.record(store.Entry{Role: store.System, Preface: &preface})
		t.archive(ctx, losing, nil)
	}
	if count := history.Oldest(t.history, fixed, window); count > 0 {
		return t.summarise(ctx, count, window)
	}
	return nil
}

// summarise puts a summary in the place of the history's first entries.
func (t *turn) summarise(ctx context.Context, count, window int) error {
	t.Chat.Status("⏳ " + t.Turn.Origin.Lang.F("Summarising the conversation"))
	preface := history.Preface(t.history)
	room := history.SummaryRoom(window)
	// The summary's items become memories, where a password that the model has reworded would not be recognised.
	summary, err := t.housekeep(ctx, history.Instructions(room), redact.Credentials(history.Transcript(preface.Summary, t.history[:count])))
	if _, spent := errors.AsType[*budget.Exceeded](err); spent || ctx.Err() != nil {
		return err
	}
	// A reply without one line of the form that was asked for is a refusal or an answer, and no summary.
	items := history.Items(summary)
	if items == nil {
		t.log.Info("no model gave a summary, so one is extracted", "error", err)
		summary = history.Extract(preface.Summary, t.history[:count], room)
	}
	preface.Summary = history.Cap(summary, room)
	t.archive(ctx, history.Leaving(t.history, count), items)
	t.record(store.Entry{Role: store.System, Preface: new(t.withProfile(ctx, preface, true))})
	t.history = t.history[count:]
	t.Step.Trim += count
	return nil
}

// archive hands the features what leaves a chat's window. The history of unattended work ends with it.
func (t *turn) archive(ctx context.Context, entries []store.Entry, items []feature.Item) {
	if t.Kind.Unattended {
		return
	}
	part := feature.Compaction{Origin: t.Turn.Origin, Session: t.Lease.Session, Entries: entries, Items: items}
	conversations, err := t.Store.Conversations(ctx, t.Lease.Session)
	if err != nil {
		t.log.Warn("a conversation's number cannot be read", "error", err)
	}
	for _, conversation := range conversations {
		if conversation.Current {
			part.Conversation = conversation.Number
		}
	}
	for hooks := range t.hooks() {
		if hooks.Archive != nil {
			t.Step.Add(hooks.Archive(ctx, part))
		}
	}
}

// compactNow is the turn of /compact.
func (t *turn) compactNow(ctx context.Context) (*store.Letter, error) {
	inbox, err := t.Store.Inbox(ctx, t.Lease.Session)
	if err != nil {
		return nil, err
	}
	for _, input := range inbox {
		if input.Kind.Wakes() && input.Run.Kind == feature.CompactKind {
			t.Step.Consume = append(t.Step.Consume, input.Seq)
		}
	}
	if len(t.Models) == 0 {
		return nil, errNoModel
	}
	if len(history.Spoken(t.history)) == 0 {
		return new(t.Turn.Origin.Say("There is nothing to summarise yet.")), nil
	}
	t.retract(ctx)
	before, scale := size(t.frame(ctx), t.history), history.Scale(t.history) // the reply that gave the scale is about to go
	if err := t.summarise(ctx, len(t.history), t.window()); err != nil {
		return nil, err
	}
	after := int(float64(size(t.frame(ctx), t.history)) * scale)
	return new(t.Turn.Origin.Say("The conversation is summarised, from about %d tokens to %d.", before, after)), nil
}
