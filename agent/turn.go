package agent

import (
	"cmp"
	"context"
	"errors"
	"log/slog"
	"time"

	"magpie/agent/handoff"
	"magpie/agent/history"
	"magpie/agent/tools"
	"magpie/internal/events"
	"magpie/internal/workspace"
	"magpie/store"
)

// turn is one run of the loop.
type turn struct {
	*Agent
	handoff.Work
	files *workspace.Workspace           // nil until openWorkspace
	saved map[store.Attachment]savedFile // of the inputs that listen is taking
	log   *slog.Logger

	own     []tools.Tool // those that are bound to this turn
	persona string
	// dailyTokens is the person's own limit, or 0 for none, and tokensLeft what was left of it when the turn was taken up.
	dailyTokens, tokensLeft int64

	history []store.Entry // the journal, and step's entries after it
	step    store.Step    // what the next commit will write
}

// runOnce is one attempt of run's, with a deadline of its own.
func (t *turn) runOnce(ctx context.Context) error {
	t.Turn.Waits = time.Time{}
	working, cancel := context.WithTimeoutCause(ctx, t.Deadline, errDeadline)
	defer cancel()
	began := time.Now()
	answer, err := t.loop(working)
	if errors.Is(err, errParked) {
		return nil
	}
	if errors.Is(err, errDiskFull) {
		return err
	}
	name := cmp.Or(string(t.Turn.Run.Mode), "chat")
	t.publish(t.Turn.Origin, events.Event{Kind: events.Turn, Name: name, Outcome: events.Outcome(ctx, err)}, began, err)
	switch {
	case err == nil:
		return t.finish(ctx, *answer, failure{})
	case ctx.Err() != nil || errors.Is(err, store.ErrLeaseLost):
		return err
	case working.Err() != nil:
		return t.fail(ctx, errDeadline)
	}
	return t.fail(ctx, err)
}

// loop returns the answer. A message is journaled only together with the reply to it:
// until then it is safe in the inbox, and a plain turn needs just the one commit.
func (t *turn) loop(ctx context.Context) (*store.Letter, error) {
	if t.Turn.Run.Mode == store.Compact {
		return t.compactNow(ctx)
	}
	for resumed := t.Turn.Steps > 0; ; resumed = false {
		if question, err := t.runCalls(ctx, resumed); question != nil || err != nil {
			return question, err
		}
		if answer, err := t.next(ctx); answer != nil || err != nil {
			return answer, err
		}
		// Save, then run: a call that is not on record never starts.
		if err := t.commit(ctx, &t.Turn); err != nil {
			return nil, err
		}
	}
}

// next records the turn's next reply, and returns the answer if that is its last.
// The reply is a routine's while one goes well, and otherwise the model's.
func (t *turn) next(ctx context.Context) (*store.Letter, error) {
	if t.Turn.Script == nil {
		t.retract(ctx)
		if err := t.listen(ctx); err != nil { // which may load one
			return nil, err
		}
	}
	if t.Turn.Script != nil {
		answer, err := t.replay()
		if err == nil {
			return answer, nil
		}
		t.handOver(err)
		if t.Turn.Steps > 0 {
			return t.next(ctx) // to hear what has come meanwhile
		}
	}
	if err := t.review(ctx); err != nil {
		return nil, err
	}
	reply, err := t.ask(ctx)
	if err != nil {
		return nil, err
	}
	t.recordReply(reply.Entry)
	if len(reply.Calls) > 0 {
		return nil, nil
	}
	if more, err := t.unfinished(ctx, reply.Text); more || err != nil {
		return nil, err
	}
	return t.answer(reply)
}

// recordReply records the entry that begins a step.
func (t *turn) recordReply(entry store.Entry) {
	t.Turn.Steps++
	t.record(entry)
}

// record adds an entry to the history and to the next commit.
func (t *turn) record(entry store.Entry) {
	entry.At = time.Now()
	entry.Text = t.Secrets.Hide(entry.Text)
	entry.Notes = t.Secrets.Hide(entry.Notes)
	t.history = append(t.history, entry)
	t.step.Journal = append(t.step.Journal, entry)
}

// count is how many of the turn's own entries match.
func (t *turn) count(matches func(store.Entry) bool) (n int) {
	for _, entry := range history.Last(t.history) {
		if matches(entry) {
			n++
		}
	}
	return n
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
