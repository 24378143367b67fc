package agent

import (
	"cmp"
	"context"
	"errors"
	"iter"
	"log/slog"
	"slices"
	"strings"
	"time"

	"magpie/agent/history"
	"magpie/agent/marks"
	"magpie/agent/model"
	"magpie/internal/backoff"
	"magpie/internal/events"
	"magpie/internal/feature"
	"magpie/internal/workspace"
	"magpie/store"
)

// turn is one run of the loop.
type turn struct {
	*Agent
	*feature.Work
	files *workspace.Workspace           // nil until openWorkspace
	saved map[store.Attachment]savedFile // the attachments of the inputs that readInbox is taking
	log   *slog.Logger

	prompt string // the system prompt, without the profile
	// dailyTokens is the person's own limit, or 0 for none, and tokensLeft what was left of it when this run began.
	dailyTokens, tokensLeft int64

	history []store.Entry // the journal, and the Step's entries after it
}

// hooks yields the hooks of the features that are on for this turn.
func (t *turn) hooks() iter.Seq[*feature.Hooks] { return t.Features.Hooks(t.Off...) }

// run takes the turn to its end, or leaves it parked in the store. While the disk
// has no room for its files, their message stays in the inbox and no deadline runs.
func (t *turn) run(ctx context.Context) error {
	retry := backoff.Policy{First: time.Second, Max: 30 * time.Second}
	for tries := 1; ; tries++ {
		err := t.runOnce(ctx)
		if !errors.Is(err, errDiskFull) {
			return err
		}
		if tries == 1 {
			t.log.Error("a turn waits until data_dir's disk has room", "error", err)
		}
		if !backoff.Sleep(ctx, retry.Delay(tries)) {
			return ctx.Err()
		}
	}
}

// runOnce is one attempt at the turn, with its own deadline.
func (t *turn) runOnce(ctx context.Context) error {
	t.Turn.Waits = time.Time{}
	working, cancel := context.WithTimeoutCause(ctx, t.Deadline, errDeadline)
	defer cancel()
	began := time.Now()
	answer, err := t.loop(working)
	if errors.Is(err, feature.ErrParked) {
		return nil
	}
	if errors.Is(err, errDiskFull) {
		return err
	}
	name := cmp.Or(t.Kind.Name, "chat")
	t.publish(t.Turn.Origin, events.Event{Kind: events.Turn, Name: name, Outcome: events.Outcome(ctx, err)}, began, err)
	switch {
	case err == nil:
		return t.finish(ctx, feature.Ending{Answer: *answer})
	case ctx.Err() != nil || errors.Is(err, store.ErrLeaseLost):
		return err
	case working.Err() != nil:
		return t.fail(ctx, errDeadline)
	}
	return t.fail(ctx, err)
}

// loop returns the answer. A message is journaled only together with the reply to it:
// until then it is safe in the inbox, and a turn without calls needs only one commit.
func (t *turn) loop(ctx context.Context) (*store.Outgoing, error) {
	if t.isCompaction() {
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
		if err := t.Commit(ctx); err != nil {
			return nil, err
		}
	}
}

// next records the turn's next reply. If that is the last one, it returns the answer.
// The reply is the model's, unless the turn's kind makes it.
func (t *turn) next(ctx context.Context) (*store.Outgoing, error) {
	begins := t.Turn.Steps == 0
	if begins {
		if err := t.readInbox(ctx); err != nil {
			return nil, err
		}
	}
	if answer, replied, err := t.replyWithoutModel(); replied || err != nil {
		return answer, err
	}
	if !begins {
		if err := t.readInbox(ctx); err != nil {
			return nil, err
		}
		if err := t.review(ctx); err != nil {
			return nil, err
		}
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

// replyWithoutModel records the reply that the turn's kind makes, if it makes one. One without calls is the answer.
func (t *turn) replyWithoutModel() (answer *store.Outgoing, replied bool, err error) {
	if t.Kind.Reply == nil {
		return nil, false, nil
	}
	if err := t.openWorkspace(); err != nil {
		return nil, false, err
	}
	entry, err := t.Kind.Reply(t.NewCall())
	switch {
	case err != nil:
		return nil, false, showError(err)
	case entry.Role == store.User:
		t.record(entry)
	case entry.Role == store.Assistant:
		t.recordReply(entry)
		if len(entry.Calls) == 0 {
			answer = new(t.Turn.Origin.Reply(entry.Text))
		}
	}
	return answer, entry.Role == store.Assistant, nil
}

// review lets the features steer the turn between a step's results and the next request.
func (t *turn) review(ctx context.Context) error {
	base := t.baseRequest(ctx)
	used := requestSize(base, t.history)
	for hooks := range t.hooks() {
		if hooks.Review == nil {
			continue
		}
		step := feature.Step{Session: t.Lease.Session, Turn: t.Turn, Entries: history.Last(t.history), Fill: float64(used) / float64(max(1, t.window()))}
		verdict := hooks.Review(ctx, step)
		if verdict == nil {
			continue
		}
		t.record(verdict.Entry())
		if !verdict.Stop.IsZero() {
			return &turnError{cause: "the guard stopped the turn", reason: verdict.Stop, stuck: true}
		}
		if verdict.Compress { // as if the window were nearly full
			if err := t.compact(ctx, base.Tokens(), min(t.window(), used*4/3)); err != nil {
				return err
			}
		}
	}
	return nil
}

// unfinished reports whether a turn that has given an answer must go on: it has mail, or its kind rejects the answer.
func (t *turn) unfinished(ctx context.Context, answer string) (bool, error) {
	if t.Kind.Subagent {
		inbox, err := t.Store.Inbox(ctx, t.Lease.Session)
		if err != nil || slices.ContainsFunc(inbox, func(input store.Input) bool { return input.Kind == store.Mail }) {
			return true, err
		}
	}
	if t.Kind.Verify == nil {
		return false, nil
	}
	notes, err := t.Kind.Verify(t.Work, answer)
	if err != nil {
		return false, showError(err)
	}
	if notes != "" {
		t.record(store.Entry{Role: store.User, Notes: notes})
	}
	return notes != "", nil
}

// recordReply records the entry that begins a step.
func (t *turn) recordReply(entry store.Entry) {
	t.Turn.Steps++
	t.record(entry)
}

// record adds an entry to the history and to the next commit.
func (t *turn) record(entry store.Entry) {
	entry.At = time.Now()
	for _, text := range [...]*string{&entry.Text, &entry.Notes, &entry.Said, &entry.Stopped, &entry.Opening} {
		*text = t.Secrets.Hide(*text)
	}
	t.history = append(t.history, entry)
	t.Step.Journal = append(t.Step.Journal, entry)
}

// queue adds outgoing messages to the next commit or, where replies are rationed, to the commit that sends the answer.
func (t *turn) queue(messages ...store.Outgoing) {
	if t.Chat.LimitedReplies() {
		t.Turn.After = append(t.Turn.After, messages...)
	} else {
		t.Step.Outbox = append(t.Step.Outbox, messages...)
	}
}

// answer returns the outgoing message for a reply that calls no tool. A model that wrote its answer
// together with its last calls often ends with an empty reply, and then that earlier text is the answer.
func (t *turn) answer(reply model.Reply) (*store.Outgoing, error) {
	if t.Kind.Quiet {
		return new(t.Turn.Origin.Reply(reply.Text)), nil // it is not sent, so it may be empty
	}
	text := marks.WithoutClock(lastText(t.history))
	switch {
	case text == "" && reply.Truncated:
		return nil, errTooLong
	case text == "":
		return nil, errNoAnswer
	}
	if reply.Truncated && t.Turn.Run.Parent == "" {
		t.Turn.After = append(t.Turn.After, t.Turn.Origin.Say("The answer was cut off at the model's length limit. Ask me to go on."))
	}
	message := t.Turn.Origin.Reply(text)
	message.Markdown = true
	return &message, nil
}

// lastText returns the model's latest text, unless a message or a failed call has come since: then it may no longer be true.
func lastText(entries []store.Entry) string {
	for _, entry := range slices.Backward(entries) {
		switch {
		case entry.Role == store.Assistant && strings.TrimSpace(entry.Text) != "":
			return entry.Text
		case entry.Role == store.User, entry.Role == store.Tool && entry.Failed:
			return ""
		}
	}
	return ""
}

// finish adds the turn's entries to the ending, and commits it.
func (t *turn) finish(ctx context.Context, ending feature.Ending) error {
	if !t.isCompaction() {
		ending.Entries = history.Last(t.history)
		ending.Earlier = t.history[:len(t.history)-len(ending.Entries)]
	}
	return t.End(context.WithValue(ctx, unpaidKey{}, &t.Step.Charges), ending) // End may turn the answer into speech, which is charged
}
