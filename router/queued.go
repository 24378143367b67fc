package router

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"runtime/debug"
	"slices"
	"time"

	"magpie/channels"
	"magpie/store"
)

// maxConflicts is how often a queued command starts over because what it read has changed.
const maxConflicts = 3

// queue leaves a command to a worker. The input is stored with the message's key, so a repeat queues nothing.
func (r *request) queue(text string, run store.Run) {
	run.Mode, run.Admin = store.Command, r.message.Admin
	r.Inbox = append(r.Inbox, store.Input{Session: r.origin.Address.Commands(), Kind: store.Task, Origin: r.origin, At: time.Now(), Text: text, Run: run})
}

// findEarlier looks for what a message must not overtake: its sender's queued commands, and anyone's wipe of the chat.
func (r *request) findEarlier(ctx context.Context) error {
	if r.postponed {
		return nil
	}
	queue, inboxErr := r.Store.Inbox(ctx, r.origin.Address.Commands()) // first, as an unsafe one moves from there to the turn
	session, err := r.Store.Session(ctx, r.origin.Address.Commands())
	if session.Turn != nil {
		queue = append(queue, store.Input{Origin: session.Turn.Origin, Run: session.Turn.Run})
	}
	for _, input := range queue {
		if input.Origin.Account == r.origin.Account || input.Run.Mode == store.Chore {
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
	r.queue(string(encoded), store.Run{Postponed: true})
	return err
}

// runQueued runs a command that queue has left, and commits its answer. That an unsafe one has begun is
// committed first, so that it is not run again after a kill: by then its name may mean another file.
func (r *Router) runQueued(ctx context.Context, session store.Session, turn store.Turn, input []uint64) {
	commit := func(step store.Step) error {
		return store.Insist(ctx, r.Log, func(ctx context.Context) error { return r.Store.Commit(ctx, session.Lease, step) })
	}
	giveUp := func(answer store.Letter) {
		r.commit(ctx, session.Lease, store.Step{Consume: input, Discard: true, Effects: store.Effects{Outbox: []store.Letter{answer}}})
	}
	if session.Crashes >= maxCrashes {
		giveUp(turn.Origin.Say("I was restarted three times while working on that, so I have given it up. Please ask again, perhaps in smaller steps."))
		return
	}
	if session.Turn != nil {
		giveUp(turn.Origin.Say("I was restarted during /%s, so it may not have been done. Check, and send it again if need be.", turn.Run.Command))
		return
	}
	if turn.Run.Unsafe {
		if commit(store.Step{Consume: input, Turn: &turn}) != nil {
			return
		}
		input = nil
	}
	err := store.ErrConflict
	for tries := 0; tries < maxConflicts && errors.Is(err, store.ErrConflict); tries++ {
		var effects store.Effects
		if effects, err = r.obeyQueued(context.WithoutCancel(ctx), turn); err == nil { // a shutdown lets it finish
			step := store.Step{Consume: input, Discard: true, Effects: effects}
			// What a postponed message queues keeps that message's place.
			if i := slices.IndexFunc(step.Inbox, func(next store.Input) bool { return next.Session == session.Session }); i >= 0 && input != nil {
				step.Consume, step.Inbox[i].Replaces = nil, input[0]
			}
			err = commit(step)
		}
	}
	if err != nil && !errors.Is(err, store.ErrLeaseLost) {
		r.Log.Error("a command has failed", "command", turn.Run.Command, "error", err)
		giveUp(turn.Origin.Say("Something went wrong on my side, and the log has the details. Please ask again."))
	}
}

// obeyQueued runs a command under the rights that its sender has now.
func (r *Router) obeyQueued(ctx context.Context, turn store.Turn) (effects store.Effects, err error) {
	defer func() {
		if cause := recover(); cause != nil {
			err = fmt.Errorf("panic: %v\n%s", cause, debug.Stack())
		}
	}()
	if turn.Run.Postponed {
		var message channels.Message
		if err := json.Unmarshal([]byte(turn.Task), &message); err != nil {
			return effects, err
		}
		return r.routeMessage(ctx, message, true)
	}
	asked := &request{Router: r, args: turn.Task, message: channels.Message{Chat: turn.Origin.Address, Addressed: true, Admin: turn.Run.Admin}}
	if asked.origin, asked.role, err = r.identify(ctx, turn.Origin); err != nil {
		return effects, err
	}
	if c, known := r.findCommand(turn.Run.Command); known && (asked.role != stranger || c.forStrangers) {
		err = asked.obey(ctx, c)
	}
	return asked.Effects, err
}
