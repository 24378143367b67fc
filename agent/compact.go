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

// isCompaction reports whether /compact has started the turn.
func (t *turn) isCompaction() bool { return t.Kind.Name == feature.CompactKind }

// retract takes deleted records out of the history. It runs before anything reads the history, so no request or summary has them.
func (t *turn) retract(ctx context.Context) {
	for hooks := range t.Features.Hooks() {
		if hooks.Retract != nil {
			t.history = hooks.Retract(ctx, t.Turn.Origin, t.history)
		}
	}
}

// refreshProfile records the profile when a conversation begins, and again after someone has edited it.
func (t *turn) refreshProfile(ctx context.Context) {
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

// affordableWindow is the window to which a conversation is compacted as a turn begins. Once a fifth of the person's daily
// budget is spent, it is small enough for a dozen more requests. Cached tokens count for less, so a cached chat may stay longer.
func (t *turn) affordableWindow(fixed, window int) int {
	const requests, leastHistory = 12, 8000
	if t.dailyTokens == 0 || t.Turn.Steps > 0 || t.tokensLeft > t.dailyTokens*4/5 {
		return window
	}
	counted := 1.0
	for _, entry := range slices.Backward(t.history) {
		if used := entry.Usage; used.Input > 0 {
			counted = max(0.1, 1-float64(budget.Uncounted(used, t.preferred(t.Model).Price()))/float64(used.Input))
			break
		}
	}
	// The turn's own message gets room on top, so that a long one does not push out the whole history.
	least := 2*fixed + leastHistory + model.Tokens(history.Last(t.history)...)
	return min(window, max(least, int(float64(t.tokensLeft)/requests/counted)))
}

// compact shrinks the history in stages, cheapest first, as far as it needs to be.
// What it changes is committed with the next reply. fixed is the size of the base request.
func (t *turn) compact(ctx context.Context, fixed, window int) error {
	if fresh, pruned, due := history.Prune(t.history, fixed, window); due {
		preface := t.withProfile(ctx, history.Preface(t.history), true)
		preface.Fresh = &fresh
		t.record(store.Entry{Role: store.System, Preface: &preface})
		t.archive(ctx, pruned, nil)
	}
	if count := history.ToSummarise(t.history, fixed, window); count > 0 {
		return t.summarise(ctx, count, window)
	}
	return nil
}

// summarise replaces the history's first count entries by a summary.
func (t *turn) summarise(ctx context.Context, count, window int) error {
	t.Chat.Status("⏳ " + t.Turn.Origin.Lang.F("Summarising the conversation"))
	preface := history.Preface(t.history)
	room := history.SummaryRoom(window)
	// Credentials are removed first: the summary's items become memories, and a password that the model has reworded could not be recognised there.
	summary, err := t.housekeep(ctx, history.SummaryPrompt(room), redact.Credentials(history.Transcript(preface.Summary, t.history[:count])))
	if _, spent := errors.AsType[*budget.Exceeded](err); spent || ctx.Err() != nil {
		return err
	}
	// A reply with no line in the requested form is not a summary, but a refusal or an answer to the transcript.
	items := history.ParseSummary(summary)
	if items == nil {
		t.log.Info("no model gave a summary, so one is extracted", "error", err)
		summary = history.ExtractSummary(preface.Summary, t.history[:count], room)
	}
	preface.Summary = history.Truncate(summary, room)
	t.archive(ctx, history.ToArchive(t.history, count), items)
	t.record(store.Entry{Role: store.System, Preface: new(t.withProfile(ctx, preface, true))})
	t.history = t.history[count:]
	t.Step.Trim += count
	return nil
}

// archive gives the features the entries that leave a chat's window. The history of unattended work is not kept.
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
func (t *turn) compactNow(ctx context.Context) (*store.Outgoing, error) {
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
	if len(history.Visible(t.history)) == 0 {
		return new(t.Turn.Origin.Say("There is nothing to summarise yet.")), nil
	}
	t.retract(ctx)
	before, scale := requestSize(t.baseRequest(ctx), t.history), history.Scale(t.history) // the reply that gave the scale is about to go
	if err := t.summarise(ctx, len(t.history), t.window()); err != nil {
		return nil, err
	}
	after := int(float64(requestSize(t.baseRequest(ctx), t.history)) * scale)
	return new(t.Turn.Origin.Say("The conversation is summarised, from about %d tokens to %d.", before, after)), nil
}
