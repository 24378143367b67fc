package router

import (
	"context"
	"errors"
	"fmt"
	"runtime/debug"
	"time"

	"magpie/channels"
	"magpie/store"
)

// maxConflicts is how often a queued command starts over because what it read has changed.
const maxConflicts = 3

// queue leaves a command to a worker. The input is stored with the message's key, so a repeat queues nothing.
func (r *request) queue(c command, unsafe bool) {
	r.Inbox = append(r.Inbox, store.Input{
		Session: r.origin.Address.Commands(), Kind: store.Task, Origin: r.origin, At: time.Now(),
		Text: r.args, Run: store.Run{Mode: store.Command, Command: c.name, Admin: r.message.Admin, Unsafe: unsafe},
	})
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
	if session.Turn != nil || session.Crashes >= maxCrashes {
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
			err = commit(store.Step{Consume: input, Discard: true, Effects: effects})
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
	asked := &request{Router: r, args: turn.Task, message: channels.Message{Chat: turn.Origin.Address, Addressed: true, Admin: turn.Run.Admin}}
	if asked.origin, asked.role, err = r.identify(ctx, turn.Origin); err != nil {
		return effects, err
	}
	if c, known := r.findCommand(turn.Run.Command); known && (asked.role != stranger || c.forStrangers) {
		err = asked.obey(ctx, c)
	}
	return asked.Effects, err
}
