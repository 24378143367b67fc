package tools

import (
	"context"
	"errors"
	"strings"

	"magpie/internal/charset"
)

// maxReported is how much of what a run has sent is kept for the next, in bytes.
const maxReported = 4000

type notifyArgs struct {
	Text string `json:"text" meant:"*"`
}

// Notify is the tool notify, which only a task's turn has.
func Notify() Tool {
	return New("notify", "Send a message to the chat now.", Keyed, func(_ context.Context, call *Call, args notifyArgs) (string, error) {
		if strings.TrimSpace(args.Text) == "" {
			return "", errors.New("the text is empty")
		}
		letter := call.Origin.Reply(call.Secrets.Hide(args.Text))
		letter.Markdown, letter.For = true, call.Origin.Person
		call.Outbox, call.Inbox = append(call.Outbox, letter), append(call.Inbox, call.Origin.Note(letter.Text))
		call.Run.Reported = charset.Head(strings.TrimSpace(call.Run.Reported+"\n"+letter.Text), maxReported)
		return "Sent.", nil
	})
}
