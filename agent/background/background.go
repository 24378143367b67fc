// Package background keeps the subagents that outlive the turn that started them. A chat has a few numbered
// sessions for them, which only its own turns fill, so their state in the store is the whole register.
package background

import (
	"cmp"
	"context"
	"fmt"
	"strconv"
	"strings"
	"time"

	"magpie/agent/hook"
	"magpie/agent/tools"
	"magpie/internal/charset"
	"magpie/internal/i18n"
	"magpie/store"
)

const (
	slots   = 3
	maxMail = 4000 // bytes
)

// Tasks are the background tasks of all chats.
type Tasks struct{ Store store.Store }

// Session is that of a chat's task with a number from 1.
func Session(chat store.Address, number int) store.SessionID {
	return store.SessionID(Prefix(chat.Key()) + strconv.Itoa(number))
}

// Prefix starts the sessions of the tasks of the chat with that key, and of its threads.
func Prefix(key string) string { return strings.Replace(key, ":", "/task/", 1) + "/" }

// find returns a task's turn, begun or not, or nil.
func (t Tasks) find(ctx context.Context, chat store.Address, number int) (*store.Turn, error) {
	id := Session(chat, number)
	inbox, err := t.Store.Inbox(ctx, id) // first, as a task moves from there to the session
	if err != nil {
		return nil, err
	}
	for _, input := range inbox {
		if input.Kind == store.Task {
			return &store.Turn{Origin: input.Origin, Task: input.Text, Run: input.Run}, nil
		}
	}
	session, err := t.Store.Session(ctx, id)
	return session.Turn, err
}

// Start adds to a call the writes that start tasks.
func (t Tasks) Start(ctx context.Context, call *tools.Call, inputs []store.Input) (string, error) {
	var free []int
	for number := 1; number <= slots; number++ {
		turn, err := t.find(ctx, call.Origin.Address, number)
		if err != nil {
			return "", err
		}
		if turn == nil {
			free = append(free, number)
		}
	}
	if len(inputs) > len(free) {
		return "", fmt.Errorf("a chat can have %d background tasks, and has room for %d more", slots, len(free))
	}
	for i, input := range inputs {
		input.Session = Session(call.Origin.Address, free[i])
		call.Interrupts = append(call.Interrupts, store.Interrupt{Session: input.Session, Discard: true}) // mail may have come too late for the last one
		call.Inbox = append(call.Inbox, input)
	}
	return fmt.Sprintf("Started, with the numbers %v. Each reports to the chat when it is done; /agents lists them.", free[:len(inputs)]), nil
}

// List describes a chat's tasks.
func (t Tasks) List(ctx context.Context, origin store.Origin) (string, error) {
	var lines []string
	for number := 1; number <= slots; number++ {
		turn, err := t.find(ctx, origin.Address, number)
		if err != nil {
			return "", err
		}
		if turn != nil {
			lines = append(lines, origin.Lang.F("%d · step %d · %s", number, turn.Steps+1, turn.Title()))
		}
	}
	return cmp.Or(strings.Join(lines, "\n"), origin.Lang.F("No task is running in the background here.")), nil
}

// reach checks that a task is there, and that the caller may direct it. A task acts with its starter's rights, so unless
// anyones is set, it must be the caller's own and have only a member's: an owner's routine in a group has no more than that.
func (t Tasks) reach(ctx context.Context, call *tools.Call, number int, anyones bool) error {
	turn, err := t.find(ctx, call.Origin.Address, number)
	switch {
	case err != nil:
		return err
	case turn == nil:
		return hook.Refuse(i18n.Words("no background task has the number %d", number))
	case !anyones && (turn.Origin.Person != call.Origin.Person || !turn.Run.Member):
		return hook.Refuse(i18n.Words("task %d is someone else's", number))
	}
	return nil
}

// Send adds to a call the write that gives a task a message, which it reads before its next step.
func (t Tasks) Send(ctx context.Context, call *tools.Call, number int, text string) error {
	if strings.TrimSpace(text) == "" || len(text) > maxMail {
		return hook.Refuse(i18n.Words("a message needs 1 to %d bytes of text", maxMail))
	}
	err := t.reach(ctx, call, number, call.Owner)
	if err == nil {
		call.Inbox = append(call.Inbox, store.Input{Session: Session(call.Origin.Address, number), Kind: store.Mail, Origin: call.Origin, At: time.Now(), Text: text})
	}
	return err
}

// Stop adds to a call the write that ends a task.
func (t Tasks) Stop(ctx context.Context, call *tools.Call, number int) error {
	if call.Scheduled {
		return hook.Refuse(i18n.Words("only the chat can stop a background task"))
	}
	err := t.reach(ctx, call, number, call.Owner || call.Admin)
	if err == nil {
		call.Interrupts = append(call.Interrupts, store.Interrupt{Session: Session(call.Origin.Address, number), Discard: true})
	}
	return err
}

// Command is /agents.
func (t Tasks) Command() tools.Command {
	return tools.Command{Name: "agents", Help: i18n.Text("List, message or stop background tasks"), Run: hook.Explained(t.command)}
}

func (t Tasks) command(ctx context.Context, call *tools.Call, args string) error {
	action, rest, _ := strings.Cut(args, " ")
	word, text, _ := strings.Cut(strings.TrimSpace(rest), " ")
	number, _ := strconv.Atoi(charset.Head(word, 9))
	switch strings.ToLower(action) {
	case "stop":
		call.Say("Stopped.")
		return t.Stop(ctx, call, number)
	case "send":
		call.Say("It will read that before its next step.")
		return t.Send(ctx, call, number, text)
	}
	list, err := t.List(ctx, call.Origin)
	call.Say("%s\n\nSend /agents stop NUMBER or /agents send NUMBER TEXT.", list)
	return err
}
