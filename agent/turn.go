package agent

import (
	"context"
	"errors"
	"log/slog"
	"time"

	"magpie/internal/workspace"
	"magpie/store"
)

// turn is one run of the loop.
type turn struct {
	*Agent
	Work
	tools toolbox
	files *workspace.Workspace
	log   *slog.Logger

	history []store.Entry // the journal, and step's entries after it
	step    store.Step    // what the next commit will write
}

func (t *turn) run(ctx context.Context) error {
	working, cancel := context.WithTimeoutCause(ctx, t.Deadline, errDeadline)
	defer cancel()
	answer, err := t.loop(working)
	if errors.Is(err, errParked) {
		return nil
	}
	if err != nil {
		if ctx.Err() != nil || errors.Is(err, store.ErrLeaseLost) {
			return err
		}
		if working.Err() != nil {
			err = errDeadline
		}
		t.log.Warn("a turn ended without an answer", "error", err)
		answer = t.explain(err)
	}
	return t.finish(ctx, answer)
}

// loop returns the answer. A message is journaled only together with the reply to it:
// until then it is safe in the inbox, and a plain turn needs just the one commit.
func (t *turn) loop(ctx context.Context) (store.Letter, error) {
	for resumed := t.Turn.Steps > 0; ; resumed = false {
		question, err := t.runCalls(ctx, resumed)
		if err != nil {
			return store.Letter{}, err
		}
		if question != nil {
			return *question, nil
		}
		if t.Turn.Steps >= t.MaxSteps {
			return store.Letter{}, errStepLimit
		}
		if err := t.listen(ctx); err != nil {
			return store.Letter{}, err
		}
		reply, err := t.ask(ctx)
		if err != nil {
			return store.Letter{}, err
		}
		t.Turn.Steps++
		t.record(reply.Entry)
		if len(reply.Calls) == 0 {
			return t.answer(reply)
		}
		// Save, then run: a call that is not on record never starts.
		if err := t.commit(ctx, &t.Turn); err != nil {
			return store.Letter{}, err
		}
	}
}

// record adds an entry to the history and to the next commit.
func (t *turn) record(entry store.Entry) {
	entry.At, entry.Text = time.Now(), t.Secrets.Hide(entry.Text)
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

// finish ends the turn and queues its answer: both happen or neither does.
func (t *turn) finish(ctx context.Context, answer store.Letter) error {
	if t.Turn.Task != "" {
		answer.For = t.Turn.Origin.Person
		t.step.Inbox = append(t.step.Inbox, t.Turn.Origin.Note(answer.Text))
		t.step.Discard = true // each run starts afresh
	}
	t.step.Add(t.Chat.Answer(ctx, answer))
	t.step.Outbox = append(t.step.Outbox, t.Turn.After...)
	return t.commit(ctx, nil)
}
