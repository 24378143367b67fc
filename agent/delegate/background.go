package delegate

import (
	"cmp"
	"context"
	"fmt"
	"strconv"
	"strings"
	"time"

	"magpie/internal/charset"
	"magpie/internal/feature"
	"magpie/internal/i18n"
	"magpie/store"
)

const (
	slots   = 3
	maxMail = 4000 // bytes
)

// pool holds the subagents that outlive the turn that started them. A chat has a few numbered
// sessions for them, which only its own turns fill, so their state in the store is the whole list.
type pool struct{ db store.Store }

// slot is the session of a chat's subagent with a number from 1.
func slot(chat store.Address, number int) store.SessionID {
	return store.WorkSession(chat.Channel, "task", chat.Path()+"/"+strconv.Itoa(number))
}

// title is the start of a turn's task, on one line.
func title(turn store.Turn) string { return charset.Brief(turn.Task, 80) }

// reportToChat heads an answer with the task that it is for.
func reportToChat(_ context.Context, e *feature.Ending) store.Effects {
	if !e.Failed() {
		e.Answer.Text = e.Turn.Origin.Lang.F("Background subagent done: %s", title(e.Turn)) + "\n\n" + finalAnswer(e)
	}
	e.PrefixFailure(i18n.Words("This background subagent could not finish: %s", title(e.Turn)))
	e.Answer.Asker = e.Turn.Origin.Account // it answers them, though it replies to no message
	return store.Effects{}
}

// find returns a subagent's turn, begun or not, or nil.
func (p pool) find(ctx context.Context, chat store.Address, number int) (*store.Turn, error) {
	id := slot(chat, number)
	inbox, err := p.db.Inbox(ctx, id) // first, as work moves from there to the session
	if err != nil {
		return nil, err
	}
	for _, input := range inbox {
		if input.Kind == store.Instruction {
			return &store.Turn{Origin: input.Origin, Task: input.Text, Run: input.Run}, nil
		}
	}
	session, err := p.db.Session(ctx, id)
	return session.Turn, err
}

// start adds to a call the writes that start subagents.
func (p pool) start(ctx context.Context, call *feature.Call, children []child) (string, error) {
	var free []int
	for number := 1; number <= slots; number++ {
		turn, err := p.find(ctx, call.Origin.Address, number)
		if err != nil {
			return "", err
		}
		if turn == nil {
			free = append(free, number)
		}
	}
	if len(children) > len(free) {
		return "", fmt.Errorf("a chat can have %d background subagents, and has room for %d more", slots, len(free))
	}
	for i, c := range children {
		c.Session = slot(call.Origin.Address, free[i])
		call.Interrupts = append(call.Interrupts, store.Interrupt{Session: c.Session, Discard: true}) // mail may have come too late for the last one
		call.Inbox = append(call.Inbox, c.input(call.Origin))
	}
	return fmt.Sprintf("Started, with the numbers %v. Each reports to the chat when it is done; /agents lists them.", free[:len(children)]), nil
}

// list describes a chat's subagents.
func (p pool) list(ctx context.Context, origin store.Origin) (string, error) {
	var lines []string
	for number := 1; number <= slots; number++ {
		turn, err := p.find(ctx, origin.Address, number)
		if err != nil {
			return "", err
		}
		if turn != nil {
			lines = append(lines, origin.Lang.F("%d · step %d · %s", number, turn.Steps+1, title(*turn)))
		}
	}
	return cmp.Or(strings.Join(lines, "\n"), origin.Lang.F("No subagent is running in the background here.")), nil
}

// authorize checks that a subagent exists, and that the caller may direct it. It acts with the rights of whoever started it. So unless
// the caller is privileged, it must be their own and have only a member's rights, which is all that an owner's routine has in a group.
func (p pool) authorize(ctx context.Context, call *feature.Call, number int, privileged bool) error {
	turn, err := p.find(ctx, call.Origin.Address, number)
	switch {
	case err != nil:
		return err
	case turn == nil:
		return i18n.Errorf("no background subagent has the number %d", number)
	case !privileged && (turn.Origin.Person != call.Origin.Person || !turn.Run.Member):
		return i18n.Errorf("subagent %d is someone else's", number)
	}
	return nil
}

// send adds to a call the write that gives a subagent a message, which it reads before its next step.
func (p pool) send(ctx context.Context, call *feature.Call, number int, text string) error {
	if strings.TrimSpace(text) == "" || len(text) > maxMail {
		return i18n.Errorf("a message needs 1 to %d bytes of text", maxMail)
	}
	err := p.authorize(ctx, call, number, call.Owner)
	if err == nil {
		call.Inbox = append(call.Inbox, store.Input{Session: slot(call.Origin.Address, number), Kind: store.Mail, Origin: call.Origin, At: time.Now(), Text: text})
	}
	return err
}

// stop adds to a call the write that ends a subagent.
func (p pool) stop(ctx context.Context, call *feature.Call, number int) error {
	if call.Unattended {
		return i18n.Errorf("only the chat can stop a background subagent")
	}
	err := p.authorize(ctx, call, number, call.Owner || call.Admin)
	if err == nil {
		call.Interrupts = append(call.Interrupts, store.Interrupt{Session: slot(call.Origin.Address, number), Discard: true})
	}
	return err
}

// cutNumber splits off the number that a text starts with. Any other word counts as 0.
func cutNumber(args string) (number int, rest string) {
	word, rest := feature.CutWord(args)
	number, _ = strconv.Atoi(charset.Head(word, 9))
	return number, rest
}

func (p pool) sendCommand(ctx context.Context, call *feature.Call, args string) error {
	number, text := cutNumber(args)
	call.Say("It will read that before its next step.")
	return p.send(ctx, call, number, text)
}

func (p pool) stopCommand(ctx context.Context, call *feature.Call, args string) error {
	number, _ := cutNumber(args)
	call.Say("Stopped.")
	return p.stop(ctx, call, number)
}

func (p pool) listCommand(ctx context.Context, call *feature.Call, _ string) error {
	list, err := p.list(ctx, call.Origin)
	call.Say("%s\n\nSend /agents stop NUMBER or /agents send NUMBER TEXT.", list)
	return err
}
