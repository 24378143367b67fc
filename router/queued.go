package router

import (
	"context"
	"encoding/json"
	"errors"
	"slices"
	"time"

	"magpie/channels"
	"magpie/internal/access"
	"magpie/internal/feature"
	"magpie/store"
)

// The router's own kinds of work, which run in a chat's Commands session. They check rights themselves, and need no slot.
const (
	commandKind = "command"
	wipeKind    = "wipe"

	queuedCommand = store.Field[queued]("command")
)

// queued is a command that waits for a worker. Its arguments are the input's text.
type queued struct {
	Name   string `json:"name,omitempty"`
	Admin  bool   `json:"admin,omitempty"`  // its sender is an admin of the group
	Unsafe bool   `json:"unsafe,omitempty"` // it must not run again after a crash
	// Postponed says that the text is a whole message, as JSON, to be routed once the commands before it are done.
	Postponed bool `json:"postponed,omitempty"`
	// Answered marks a postponed /stop that was answered when it arrived.
	Answered bool `json:"answered,omitempty"`
}

// queue hands a command to a worker. The input is committed with the message's key, so a repeated message queues nothing.
func (r *request) queue(text string, command queued) {
	command.Admin = r.message.Admin
	run := store.Run{Kind: commandKind}
	queuedCommand.Set(&run.State, command)
	r.Inbox = append(r.Inbox, store.Input{Session: r.Origin.Address.Commands(), Kind: store.Instruction, Origin: r.Origin, At: time.Now(), Text: text, Run: run})
}

// findEarlier sets behind to what the message must wait for: its sender's queued commands, and anyone's wipe of the chat.
func (r *request) findEarlier(ctx context.Context) error {
	if r.postponed {
		return nil
	}
	queue, inboxErr := r.Store.Inbox(ctx, r.Origin.Address.Commands()) // read first, as an unsafe command moves from the inbox to the turn
	session, err := r.Store.Session(ctx, r.Origin.Address.Commands())
	if session.Turn != nil {
		queue = append(queue, store.Input{Origin: session.Turn.Origin, Run: session.Turn.Run})
	}
	for _, input := range queue {
		if input.Origin.Account == r.Origin.Account || input.Run.Kind == wipeKind {
			r.behind = append(r.behind, input)
		}
	}
	return errors.Join(inboxErr, err)
}

// postpone queues the whole message, to be routed after the commands before it.
func (r *request) postpone(addressed, answered bool) error {
	message := r.message
	message.Addressed = addressed
	encoded, err := json.Marshal(message)
	r.queue(string(encoded), queued{Postponed: true, Answered: answered})
	return err
}

// runQueued runs a queued command. For an unsafe one it first commits that it has started, so that a crash
// does not run it twice: a second /files delete could hit a new file of the same name.
func (r *Router) runQueued(ctx context.Context, work *feature.Work) error {
	command, step := queuedCommand.Get(work.Turn.Run.State), &work.Step
	if work.Input.Seq == 0 {
		step.Outbox = append(step.Outbox, work.Turn.Origin.Say("I was restarted during /%s, so it may not have been done. Check, and send it again if need be.", command.Name))
		return nil
	}
	if command.Unsafe {
		if err := work.Commit(ctx); err != nil {
			return err
		}
	}
	effects, err := r.dispatchQueued(context.WithoutCancel(ctx), work.Turn, command) // a shutdown lets it finish
	step.Add(effects)
	// If a postponed message turns out to be a queued command, that takes the message's position in the queue.
	if i := slices.IndexFunc(step.Inbox, func(next store.Input) bool { return next.Session == work.Lease.Session }); i >= 0 && step.Consume != nil {
		step.Consume, step.Inbox[i].Replaces = nil, work.Input.Seq
	}
	return err
}

// dispatchQueued runs a command under the rights that its sender has now.
func (r *Router) dispatchQueued(ctx context.Context, turn store.Turn, command queued) (effects store.Effects, err error) {
	if command.Postponed {
		var message channels.Message
		if err := json.Unmarshal([]byte(turn.Task), &message); err != nil {
			return effects, err
		}
		return r.routeMessage(ctx, message, command)
	}
	asked, err := r.newRequest(ctx, turn.Origin, channels.Message{Chat: turn.Origin.Address, Addressed: true, Admin: command.Admin})
	if c, known := asked.findCommand(command.Name, turn.Task); err == nil && known && (asked.role != access.Stranger || c.Need == feature.Anyone) {
		err = asked.dispatch(ctx, c, true)
	}
	return asked.Effects, err
}
