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

// The router's own kinds of work, which run in a chat's Commands session. They check rights themselves, and wait for no turn.
const (
	commandKind = "command"
	wipeKind    = "wipe"

	queuedCommand = store.Field[queued]("command")
)

// queued is a command that waits for a worker. Its arguments are the input's text.
type queued struct {
	Name   string `json:"name,omitempty"`
	Admin  bool   `json:"admin,omitempty"`  // its sender is one of the group's
	Unsafe bool   `json:"unsafe,omitempty"` // it does not start over after a kill
	// Postponed says that the text is a whole message, as JSON, to be routed once the commands before it are done.
	Postponed bool `json:"postponed,omitempty"`
}

// queue leaves a command to a worker. The input is stored with the message's key, so a repeat queues nothing.
func (r *request) queue(text string, command queued) {
	command.Admin = r.message.Admin
	run := store.Run{Kind: commandKind}
	queuedCommand.Set(&run.State, command)
	r.Inbox = append(r.Inbox, store.Input{Session: r.Origin.Address.Commands(), Kind: store.Instruction, Origin: r.Origin, At: time.Now(), Text: text, Run: run})
}

// findEarlier looks for what a message must not overtake: its sender's queued commands, and anyone's wipe of the chat.
func (r *request) findEarlier(ctx context.Context) error {
	if r.postponed {
		return nil
	}
	queue, inboxErr := r.Store.Inbox(ctx, r.Origin.Address.Commands()) // first, as an unsafe one moves from there to the turn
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

// postpone queues the whole message, to be routed when its turn comes.
func (r *request) postpone(addressed bool) error {
	message := r.message
	message.Addressed = addressed
	encoded, err := json.Marshal(message)
	r.queue(string(encoded), queued{Postponed: true})
	return err
}

// runQueued runs a command that queue has left. That an unsafe one has begun is committed
// first, so that it is not run again after a kill: by then its name may mean another file.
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
	// What a postponed message queues keeps that message's place.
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
		return r.routeMessage(ctx, message, true)
	}
	asked, err := r.newRequest(ctx, turn.Origin, channels.Message{Chat: turn.Origin.Address, Addressed: true, Admin: command.Admin})
	if c, known := asked.findCommand(command.Name, turn.Task); err == nil && known && (asked.role != access.Stranger || c.Need == feature.Anyone) {
		err = asked.dispatch(ctx, c, true)
	}
	return asked.Effects, err
}
