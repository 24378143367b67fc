package router

import (
	"context"
	"errors"
	"slices"
	"strings"
	"time"

	"magpie/agent/handoff"
	"magpie/store"
)

func (r *request) approve(ctx context.Context) error { return r.decide(ctx, true) }
func (r *request) deny(ctx context.Context) error    { return r.decide(ctx, false) }

func (r *request) decide(ctx context.Context, granted bool) error {
	waiting, waitingErr := r.waiting(ctx)
	undelivered, outboxErr := r.Store.Outbox(ctx, r.origin.Address)
	if err := errors.Join(waitingErr, outboxErr); err != nil {
		return err
	}
	switch {
	case len(waiting) == 0:
		if r.needsOwner() {
			r.say("Nothing like that is waiting for approval here.")
		}
		return nil
	case len(waiting) > 1:
		r.say("Several requests are waiting. Add the request's id to the command.")
		return nil
	case granted && r.args == "" && !r.sawRequest(waiting[0].Approval, undelivered):
		r.say("That was sent before the newest request had reached this chat. Read it, and then send /approve %s", waiting[0].ID)
		return nil
	case granted:
		r.say("Approved.")
	default:
		r.say("Denied.")
	}
	waiting[0].By, waiting[0].Granted = r.origin.Account, granted
	r.Decisions = waiting
	return nil
}

// sawRequest reports whether the sender can have read a request. An answer that
// was repeated or delayed must not approve the one that follows the one it was for.
func (r *request) sawRequest(asked store.Approval, undelivered []store.Letter) bool {
	carries := func(letter store.Letter) bool {
		return slices.ContainsFunc(letter.Buttons, func(button store.Button) bool { return strings.HasSuffix(button.Text, asked.ID) })
	}
	// A first attempt that is under way may have arrived, and been answered, before it is on record.
	i := slices.IndexFunc(undelivered, carries)
	stuck := i > 0 || i == 0 && (undelivered[0].Tries > 0 || undelivered[0].Held)
	// Platforms give a message's time in whole seconds.
	early := !r.message.At.IsZero() && r.message.At.Before(asked.Asked.Truncate(time.Second))
	return !early && !stuck
}

// waiting lists the chat's open requests that the sender may answer, or the one whose id the command gives.
func (r *request) waiting(ctx context.Context) (open []store.Decision, err error) {
	sessions, err := handoff.Approvals.List(ctx, r.Store, store.ID(r.origin.Address.Key()))
	if err != nil {
		return nil, err
	}
	for _, id := range sessions {
		session, err := r.Store.Session(ctx, id)
		if err != nil {
			return nil, err
		}
		if !session.Turn.Asks() {
			continue
		}
		asked := session.Turn.Approval
		mayAnswer := r.role == owner || asked.Own && session.Turn.Origin.Account == r.origin.Account
		meant := r.args == "" || strings.EqualFold(r.args, asked.ID)
		if mayAnswer && meant && time.Now().Before(asked.Expires) {
			open = append(open, store.Decision{Session: id, Approval: *asked})
		}
	}
	return open, nil
}
