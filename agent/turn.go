package agent

import (
	"cmp"
	"context"
	"errors"
	"log/slog"
	"time"

	"magpie/agent/control"
	"magpie/agent/handoff"
	"magpie/agent/tools"
	"magpie/internal/events"
	"magpie/internal/i18n"
	"magpie/internal/workspace"
	"magpie/store"
)

// turn is one run of the loop.
type turn struct {
	*Agent
	handoff.Work
	files *workspace.Workspace
	log   *slog.Logger

	own     []tools.Tool // those that are bound to this turn
	persona string
	history []store.Entry // the journal, and step's entries after it
	step    store.Step    // what the next commit will write
}

func (t *turn) run(ctx context.Context) error {
	t.Turn.Waits = time.Time{}
	working, cancel := context.WithTimeoutCause(ctx, t.Deadline, errDeadline)
	defer cancel()
	began := time.Now()
	answer, err := t.loop(working)
	if errors.Is(err, errParked) {
		return nil
	}
	t.publish(t.Turn.Origin, events.Event{Kind: events.Turn, Name: cmp.Or(string(t.Turn.Run.Mode), "chat"), Outcome: events.Outcome(ctx, err)}, began, err)
	var failure i18n.Phrase
	if err != nil {
		if ctx.Err() != nil || errors.Is(err, store.ErrLeaseLost) {
			return err
		}
		if working.Err() != nil {
			err = errDeadline
		}
		t.log.Warn("a turn ended without an answer", "error", err)
		answer, failure = t.explain(err)
	}
	// A check speaks only through notify, and its failures are reported by what started it.
	if t.Turn.Run.Parent != "" {
		report := t.Turn.Report(t.Lease.Session, answer.Text, !failure.IsZero())
		_, report.Spent = control.Cost(t.history)
		t.step.Inbox = append(t.step.Inbox, report)
	} else if tell := t.endRun(ctx, answer, failure); t.Turn.Run.Mode != store.Check || tell || errors.Is(err, errExpired) {
		t.send(ctx, answer)
	}
	_, stopped := errors.AsType[stuck](err)
	t.after(ctx, failure, stopped || errors.Is(err, errDeadline))
	// The turn ends and its letters are queued: both happen or neither does.
	t.step.Outbox = append(t.step.Outbox, t.Turn.After...)
	t.step.Discard = t.Turn.Task != "" // each run starts afresh
	return t.commit(ctx, nil)
}

// loop returns the answer. A message is journaled only together with the reply to it:
// until then it is safe in the inbox, and a plain turn needs just the one commit.
func (t *turn) loop(ctx context.Context) (store.Letter, error) {
	if t.Turn.Run.Mode == store.Compact {
		return t.compactNow(ctx)
	}
	for resumed := t.Turn.Steps > 0; ; resumed = false {
		question, err := t.runCalls(ctx, resumed)
		if err != nil {
			return store.Letter{}, err
		}
		if question != nil {
			return *question, nil
		}
		reply, ending, err := t.next(ctx)
		if err != nil {
			return store.Letter{}, err
		}
		t.Turn.Steps++
		if t.record(reply.Entry); ending != nil {
			return *ending, nil
		}
		if len(reply.Calls) == 0 {
			if more, err := t.unfinished(ctx, reply.Text); err != nil {
				return store.Letter{}, err
			} else if !more {
				return t.answer(reply)
			}
		}
		// Save, then run: a call that is not on record never starts.
		if err := t.commit(ctx, &t.Turn); err != nil {
			return store.Letter{}, err
		}
	}
}

// record adds an entry to the history and to the next commit.
func (t *turn) record(entry store.Entry) {
	entry.At, entry.Text, entry.Notes = time.Now(), t.Secrets.Hide(entry.Text), t.Secrets.Hide(entry.Notes)
	t.history = append(t.history, entry)
	t.step.Journal = append(t.step.Journal, entry)
}

// queue adds letters to the next commit or, where replies are rationed, to the one that sends the answer.
func (t *turn) queue(letters ...store.Letter) {
	if t.Chat.Rationed() {
		t.Turn.After = append(t.Turn.After, letters...)
	} else {
		t.step.Outbox = append(t.step.Outbox, letters...)
	}
}

// commit writes the step. A nil state ends the turn.
func (t *turn) commit(ctx context.Context, state *store.Turn) error {
	t.step.Turn = state
	err := store.Insist(ctx, t.log, func(ctx context.Context) error { return t.Store.Commit(ctx, t.Lease, t.step) })
	if err == nil {
		t.step = store.Step{}
	}
	return err
}

// endRun tells what started a task how it has ended, and reports whether the chat must hear of a failure.
func (t *turn) endRun(ctx context.Context, answer store.Letter, failure i18n.Phrase) (tell bool) {
	switch run := t.Turn.Run; {
	case run.Job != "":
		if run.HandedOver != "" && failure.IsZero() {
			failure = i18n.Words("%s", run.HandedOver) // or a broken routine would pay for the model at every run, for ever
		}
		t.step.Add(t.Ended(ctx, t.Turn, answer.Text, failure))
	case run.Mode == store.Subtask:
	case t.Turn.Task != "" && t.WatchEnded != nil:
		var effects store.Effects
		effects, tell = t.WatchEnded(ctx, t.Lease.Session, !failure.IsZero())
		t.step.Add(effects)
	}
	return tell && !failure.IsZero()
}

// send adds the turn's answer to the next commit. A task's is also noted in its chat's history.
func (t *turn) send(ctx context.Context, answer store.Letter) {
	if t.Turn.Run.Mode == store.Subtask && answer.Markdown {
		answer.Text = t.Turn.Origin.Lang.F("Background task done: %s", t.Turn.Title()) + "\n\n" + answer.Text
	}
	if t.Turn.Task != "" {
		answer.For = t.Turn.Origin.Person
		t.step.Inbox = append(t.step.Inbox, t.Turn.Origin.Note(answer.Text))
	}
	t.step.Add(t.Chat.Answer(ctx, answer))
}
