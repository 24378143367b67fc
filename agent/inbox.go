package agent

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strings"
	"time"

	"magpie/agent/history"
	"magpie/agent/marks"
	"magpie/agent/model"
	"magpie/internal/charset"
	"magpie/internal/feature"
	"magpie/internal/zones"
	"magpie/store"
)

const (
	// maxMessages is how many waiting messages one step takes. The rest are for the next.
	maxMessages = 20
	maxTitle    = 60 // bytes
	// staleAfter is the age from which the model is told when something was sent.
	staleAfter = 2 * time.Minute
	// maxTalkAge is the age from which overheard messages are left out.
	maxTalkAge = 24 * time.Hour
)

// readInbox takes what has come for this turn from the inbox and records it as one user entry.
// The clock goes into that entry rather than the system prompt, so that a request's prefix never changes.
func (t *turn) readInbox(ctx context.Context) error {
	t.retract(ctx)
	inbox, err := t.Store.Inbox(ctx, t.Lease.Session)
	if err != nil {
		return err
	}
	inputs := t.chooseInputs(inbox)
	if len(inputs) == 0 {
		return nil
	}
	files := t.newAttachments(inputs)
	if err := files.download(ctx); err != nil {
		return err
	}
	defer clear(t.saved)
	if slices.ContainsFunc(inputs, func(in store.Input) bool { return t.Turn.SteeredBy(in) && !in.Run.Unprompted }) {
		t.Turn.Run.Unprompted = false
	}
	if t.Turn.Steps == 0 {
		t.refreshProfile(ctx)
	}
	entry := store.Entry{Role: store.User, Account: t.Turn.Origin.Account, Opens: t.Turn.Steps == 0}
	lines := []string{marks.Clock(t.local(time.Now()))}
	var notes []string
	for _, input := range t.limitPassive(inputs) {
		switch {
		case input.Kind == store.Note:
			notes = append(notes, t.describeNote(input))
		case input.Again:
			earlier := t.turnToRetry()
			at := len(lines)
			if slices.ContainsFunc(inputs, func(input store.Input) bool { return input.Kind == store.Edit }) {
				at = 1 // otherwise the old text would seem newer than the edit
			}
			lines = slices.Insert(lines, at, "[The person asks for a new answer to this:]", marks.WithoutClock(earlier.Text))
			entry.Pictures = append(entry.Pictures, earlier.Pictures...)
			entry.Notes, entry.Citations = earlier.Notes, slices.Clone(earlier.Citations)
			entry.Said = strings.TrimSpace(earlier.Said + "\n" + entry.Said)
			entry.Opening = cmp.Or(entry.Opening, earlier.Opening)
		case input.Kind.Wakes() && input.Run.Kind != "":
			lines = append(lines, t.Kind.Brief(input))
			if t.Kind.Reply == nil { // otherwise no model reads the notes
				t.annotate(ctx, input, &entry)
			}
		default:
			if opening := t.newOpening(input, entry); opening != "" {
				entry.Opening = opening
				lines = append(lines, opening)
				lines = append(lines, files.takeOpening(ctx, input.Opening, &entry)...)
			}
			lines = append(lines, t.describe(input))
			lines = append(lines, files.take(ctx, &input, &entry)...)
			attribute(input, &entry)
			t.annotate(ctx, input, &entry)
		}
	}
	t.consume(inputs)
	if notes != nil {
		// As a turn of their own, notes stay in the history if this turn is withdrawn.
		t.record(store.Entry{Role: store.User, Text: strings.Join(notes, "\n"), Opens: true})
	}
	entry.Text = strings.Join(lines, "\n")
	t.record(entry)
	return nil
}

// newOpening describes the start of an input's thread, or returns "" if that is the last one described in the history or in entry.
func (t *turn) newOpening(input store.Input, entry store.Entry) string {
	opening := t.Secrets.Hide(marks.Opening(input.Opening))
	if opening == "" {
		return ""
	}
	var last string
	for _, earlier := range append(history.Visible(t.history), entry) {
		last = cmp.Or(earlier.Opening, last)
	}
	if opening == last {
		return ""
	}
	return opening
}

// attribute adds an input's text to what the entry's account has said, if that person wrote it.
func attribute(input store.Input, entry *store.Entry) {
	switch {
	case input.Origin.Account != entry.Account || input.Forward != nil || input.Run.Unprompted:
	case input.Kind == store.Stopped:
		entry.Stopped, _, _ = strings.Cut(input.Text, "\n")
	case input.Kind == store.Message || input.Kind == store.Edit:
		entry.Said = strings.TrimSpace(entry.Said + "\n" + input.Text)
	}
}

// consume has the next commit take inputs from the inbox. The answer will reply to the last one that asks for an answer.
func (t *turn) consume(inputs []store.Input) {
	for _, input := range inputs {
		t.Step.Consume = append(t.Step.Consume, input.Seq)
		if input.Kind.Wakes() {
			t.Turn.Origin.Message = input.Origin.Message
			t.Turn.MessageIDs = append(t.Turn.MessageIDs, input.Origin.Message)
			t.Step.Title = charset.Brief(t.Step.Title+" "+input.Text, maxTitle)
		}
	}
}

// annotate adds the features' notes on a message to its entry, except those that the model has already been shown.
func (t *turn) annotate(ctx context.Context, input store.Input, entry *store.Entry) {
	if !input.Kind.Wakes() {
		return
	}
	input.Origin = t.Turn.Origin
	for hooks := range t.hooks() {
		if hooks.Notes == nil {
			continue
		}
		notes, cited := hooks.Notes(ctx, feature.Message{Input: input, History: append(slices.Clip(t.history), *entry)})
		has := func(earlier store.Entry) bool { return strings.Contains(earlier.Notes, notes) }
		if !has(*entry) && !slices.ContainsFunc(history.Visible(t.history), has) {
			entry.Notes = strings.TrimSpace(entry.Notes + "\n" + notes)
			entry.Citations = append(entry.Citations, cited...)
		}
	}
}

func (t *turn) local(at time.Time) fmt.Stringer {
	return zones.Local(at, t.Turn.Origin.Location(t.Zone))
}

// chooseInputs picks the principal's messages and, as the turn begins, the passive inputs, which start no turn themselves.
// Other people's messages wait for a turn under their own rights, and a task's next run waits for this one to end.
func (t *turn) chooseInputs(inbox []store.Input) (chosen []store.Input) {
	begins, messages := t.Turn.Steps == 0, 0
	for _, input := range inbox {
		if begins && t.Kind.Reply != nil && input.Kind.Wakes() {
			return []store.Input{input} // no model may ever read this turn, so nothing else may join it
		}
		mine := t.Turn.SteeredBy(input) || begins && input.Kind == store.Instruction
		// An edit steers the turn if its message does.
		steers := input.Kind == store.Edit && input.Origin.Account == t.Turn.Origin.Account &&
			(messages > 0 || slices.Contains(t.Turn.MessageIDs, input.Origin.Message))
		switch {
		case mine && messages < maxMessages:
			chosen = append(chosen, input)
			messages++
		case steers, input.Kind == store.Mail, begins && !input.Kind.Wakes():
			chosen = append(chosen, input)
		}
	}
	return chosen
}

// limitPassive keeps the newest of the passive inputs, up to an eighth of the window,
// so that a week of digests or a busy group cannot crowd out the question and the history.
// Edits of what was said to the bot have as much room again.
func (t *turn) limitPassive(inputs []store.Input) (kept []store.Input) {
	forEdits, forOthers := t.window()/8, t.window()/8
	for _, input := range slices.Backward(inputs) {
		if !input.Kind.Wakes() {
			room := &forOthers
			if input.Kind == store.Edit {
				room = &forEdits
			}
			if *room <= 0 || input.Kind == store.Talk && !input.Edited && time.Since(input.At) > maxTalkAge {
				continue
			}
			const framing = 38 // tokens that say who and when
			input.Text = charset.Head(input.Text, *room*3)
			input.Cards = charset.Head(input.Cards, *room*3)
			*room -= framing + model.TextTokens(input.Text+input.Cards)
		}
		kept = append(kept, input)
	}
	slices.Reverse(kept)
	return kept
}

// turnToRetry returns the entry that opened the principal's last turn. It withdraws that turn if it
// is the newest and made no calls; the model must not forget what tools have done.
func (t *turn) turnToRetry() store.Entry {
	turns := history.Turns(t.history)
	for i, earlier := range slices.Backward(turns) {
		if earlier[0].Account != t.Turn.Origin.Account {
			continue
		}
		if i == len(turns)-1 && !slices.ContainsFunc(earlier, func(entry store.Entry) bool { return len(entry.Calls) > 0 }) {
			t.record(store.Entry{Role: store.Assistant, Withdraws: true})
		}
		return earlier[0]
	}
	return store.Entry{}
}

// describe formats a message for the model.
func (t *turn) describe(input store.Input) string {
	if input.Kind == store.Edit && input.Origin.Account != t.Turn.Origin.Account {
		input.Kind = store.Talk // another person's edit must not act under the principal's rights
	}
	if time.Since(input.At) > staleAfter {
		return marks.Message(input, t.local(input.At))
	}
	return marks.Message(input, nil)
}

func (t *turn) describeNote(note store.Input) string {
	if note.Key == feature.ProgressNote {
		return fmt.Sprintf("[Your plan was stopped. These are the results of its steps:]\n%s\n[End of the results.]", note.Text)
	}
	return fmt.Sprintf("[On %s, a scheduled task of yours sent this to the chat:]\n%s\n[End of what it sent.]", t.local(note.At), note.Text)
}
