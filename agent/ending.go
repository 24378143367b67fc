package agent

import (
	"context"
	"errors"
	"slices"
	"strings"

	"magpie/agent/control"
	"magpie/agent/history"
	"magpie/agent/hook"
	"magpie/agent/marks"
	"magpie/agent/model"
	"magpie/agent/script"
	"magpie/internal/i18n"
	"magpie/store"
)

// failure is why a turn has no answer.
type failure struct {
	err    error
	reason i18n.Phrase // for the person
}

// answer is the letter for a reply that calls no tool. A model that said it all
// beside its last calls often adds nothing, and then those words are the answer.
func (t *turn) answer(reply model.Reply) (*store.Letter, error) {
	if t.Turn.Run.Mode == store.Check {
		return new(t.Turn.Origin.Reply(reply.Text)), nil // it is not sent, so it may be empty
	}
	text := marks.WithoutClock(lastWords(t.history))
	switch {
	case text == "" && reply.Truncated:
		return nil, errTooLong
	case text == "":
		return nil, errNoAnswer
	}
	if t.Turn.Run.Shape != "" {
		text = unfenced(text)
	}
	if reply.Truncated && t.Turn.Run.Parent == "" {
		t.Turn.After = append(t.Turn.After, t.Turn.Origin.Say("The answer was cut off at the model's length limit. Ask me to go on."))
	}
	letter := t.Turn.Origin.Reply(text)
	letter.Markdown = true
	return &letter, nil
}

// lastWords returns the model's latest text, unless a message or a failed call has come since: then it may no longer be true.
func lastWords(entries []store.Entry) string {
	for _, entry := range slices.Backward(entries) {
		switch {
		case entry.Role == store.Assistant && strings.TrimSpace(entry.Text) != "":
			return entry.Text
		case entry.Role == store.User, entry.Role == store.Tool && marks.Failed(entry):
			return ""
		}
	}
	return ""
}

// fail records why the turn has no answer, and ends it with the letter that says so.
func (t *turn) fail(ctx context.Context, err error) error {
	t.log.Warn("a turn ended without an answer", "error", err)
	reason, poisoned := t.reason(err)
	entry := store.Entry{Role: store.Assistant, Text: "[" + reason.String() + "]", Withdraws: poisoned}
	if t.Turn.Plan != nil {
		entry.Notes, _ = script.Report(t.Turn.Plan)
	}
	if t.Turn.Run.Mode != store.Compact { // that turn has no entries
		t.record(entry)
	}
	letter := t.Turn.Explain(reason)
	letter.Text = t.Secrets.Hide(letter.Text)
	return t.finish(ctx, letter, failure{err, reason})
}

// finish ends the turn and queues its letters: both happen or neither does. failed is zero if there is an answer.
func (t *turn) finish(ctx context.Context, answer store.Letter, failed failure) error {
	if t.Turn.Run.Parent != "" {
		report := t.Turn.Report(t.Lease.Session, answer.Text, failed.err != nil)
		_, report.Spent = control.Cost(t.history)
		t.step.Inbox = append(t.step.Inbox, report)
	} else {
		// A check speaks only through notify, and its failures are reported by what started it.
		mustTell := t.endRun(ctx, answer, failed.reason)
		if t.Turn.Run.Mode != store.Check || mustTell || errors.Is(failed.err, errExpired) {
			t.send(ctx, answer)
		}
	}
	t.after(ctx, failed)
	t.step.Outbox = append(t.step.Outbox, t.Turn.After...)
	t.step.Discard = t.Turn.Task != "" // each run starts afresh
	return t.commit(ctx, nil)
}

// endRun tells the job or the watcher that started a task how it has ended, and reports whether the chat must hear of a failure.
func (t *turn) endRun(ctx context.Context, answer store.Letter, reason i18n.Phrase) bool {
	run := t.Turn.Run
	if run.Job != "" {
		if run.HandedOver != "" && reason.IsZero() {
			reason = i18n.Words("%s", run.HandedOver) // or a broken routine would pay for the model at every run, for ever
		}
		t.step.Add(t.Ended(ctx, t.Turn, answer.Text, reason))
		return false
	}
	if t.Turn.Task == "" || run.Mode == store.Subtask || t.WatchEnded == nil {
		return false
	}
	effects, news := t.WatchEnded(ctx, t.Lease.Session, !reason.IsZero())
	t.step.Add(effects)
	return news && !reason.IsZero()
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
	t.step.Add(t.Chat.Answer(context.WithValue(ctx, unpaidKey{}, &t.step.Charges), answer)) // which may speak it
}

// after lets the hooks see the turn that has ended.
func (t *turn) after(ctx context.Context, failed failure) {
	own := history.Last(t.history)
	if len(own) == 0 || t.Turn.Run.Mode == store.Compact {
		return
	}
	_, stopped := errors.AsType[stuck](failed.err)
	ending := hook.Ending{
		Session: t.Lease.Session, Turn: t.Turn,
		Entries: own, Earlier: t.history[:len(t.history)-len(own)],
		Failure: failed.reason.String(), Stuck: stopped || errors.Is(failed.err, errDeadline),
	}
	for _, hooks := range t.hooks() {
		if hooks.After != nil {
			t.step.Add(hooks.After(ctx, ending))
		}
	}
}
