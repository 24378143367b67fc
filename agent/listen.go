package agent

import (
	"context"
	"fmt"
	"io"
	"strings"
	"time"

	"magpie/internal/charset"
	"magpie/scheduler"
	"magpie/store"
)

const (
	// maxMessages is how many waiting messages one step takes. The rest are for the next.
	maxMessages = 20
	maxQuote    = 2000 // bytes
	maxNote     = 8000
	// staleAfter is the age from which the model is told when something was sent.
	staleAfter = 2 * time.Minute
)

// listen takes what has come for this turn from the inbox and records it as one user entry.
// The clock goes into that entry rather than the system prompt, so that a request's prefix never changes.
func (t *turn) listen(ctx context.Context) error {
	inbox, err := t.Store.Inbox(ctx, t.Lease.Session)
	if err != nil {
		return err
	}
	inputs := t.choose(inbox)
	if len(inputs) == 0 {
		return nil
	}
	lines := []string{fmt.Sprintf("[Now: %s]", scheduler.Local(time.Now(), t.Zone))}
	for _, input := range inputs {
		lines = append(lines, t.describe(ctx, input))
		t.step.Consume = append(t.step.Consume, input.Seq)
	}
	t.Turn.Origin.Message = inputs[len(inputs)-1].Origin.Message
	t.record(store.Entry{Role: store.User, Text: strings.Join(lines, "\n"), Opens: t.Turn.Steps == 0})
	return nil
}

// choose picks the principal's messages, and what woke nothing before them. Other people's
// messages wait for a turn under their own rights, and a job's next run waits for this one's end.
func (t *turn) choose(inbox []store.Input) []store.Input {
	var chosen []store.Input
	messages, end := 0, 0
	for _, input := range inbox {
		mine := input.Kind == store.Message && input.Origin.Person == t.Turn.Origin.Person ||
			input.Kind == store.Task && t.Turn.Steps == 0
		if mine || !input.Kind.Wakes() {
			chosen = append(chosen, input)
		}
		if mine {
			if messages, end = messages+1, len(chosen); messages == maxMessages {
				break
			}
		}
	}
	return chosen[:end]
}

// describe words an input for the model, saving its files on the way.
func (t *turn) describe(ctx context.Context, input store.Input) string {
	switch input.Kind {
	case store.Task:
		return "[A scheduled task is due. This is the run itself: do it now, schedule nothing, and your answer goes to the chat.]\n" + input.Text
	case store.Note:
		return fmt.Sprintf("[On %s, a scheduled job of yours sent this to the chat:]\n%s\n[End of what it sent.]",
			scheduler.Local(input.At, t.Zone), charset.Head(input.Text, maxNote))
	}
	var lines []string
	if input.Kind == store.Stopped {
		lines = append(lines, "[The next message was stopped by its sender. Do not act on it unless asked again.]")
	}
	if time.Since(input.At) > staleAfter {
		lines = append(lines, fmt.Sprintf("[Sent %s]", scheduler.Local(input.At, t.Zone)))
	}
	if quote := input.Quote; quote != nil {
		lines = append(lines, fmt.Sprintf("[In reply to %q: %q]", quote.Name, charset.Head(quote.Text, maxQuote)))
	}
	text := input.Text
	if input.Origin.Address.Group {
		// Names are not unique and anyone can take any, so the id goes with it.
		text = fmt.Sprintf("%q (%s): %s", input.Origin.Name, input.Origin.Person, text)
	}
	lines = append(lines, text)
	for _, file := range input.Files {
		lines = append(lines, t.download(ctx, input, file))
	}
	return strings.Join(lines, "\n")
}

func (t *turn) download(ctx context.Context, input store.Input, file store.Attachment) string {
	var path string
	err := t.Chat.Fetch(ctx, file, func(content io.Reader) (err error) {
		path, err = t.files.SaveDownload(file.Name, content)
		return err
	})
	if err != nil {
		t.step.Outbox = append(t.step.Outbox, input.Origin.Reply(fmt.Sprintf("I could not take %s: %v.", file.Name, err)))
		return fmt.Sprintf("[The attached file %q is missing: %v. The sender has been told.]", file.Name, err)
	}
	return fmt.Sprintf("[Attached file, saved as %s]", path)
}
