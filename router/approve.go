package router

import (
	"context"
	"strings"
	"time"

	"magpie/agent"
	"magpie/store"
)

func (r *request) approve(ctx context.Context) error { return r.decide(ctx, true) }
func (r *request) deny(ctx context.Context) error    { return r.decide(ctx, false) }

func (r *request) decide(ctx context.Context, granted bool) error {
	if !r.needsOwner() {
		return nil
	}
	waiting, err := r.waiting(ctx)
	switch {
	case err != nil:
		return err
	case len(waiting) == 0:
		r.say("Nothing like that is waiting for approval here.")
		return nil
	case len(waiting) > 1:
		r.say("Several requests are waiting. Add the request's id to the command.")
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

// waiting lists the chat's open requests, or the one whose id the command gives.
func (r *request) waiting(ctx context.Context) (open []store.Decision, err error) {
	sessions, err := agent.Approvals.List(ctx, r.Store, store.ID(r.origin.Address.Key()))
	if err != nil {
		return nil, err
	}
	for _, id := range sessions {
		session, err := r.Store.Session(ctx, id)
		if err != nil {
			return nil, err
		}
		if !session.Turn.Parked() {
			continue
		}
		if asked := session.Turn.Approval; time.Now().Before(asked.Expires) && (r.args == "" || strings.EqualFold(r.args, asked.ID)) {
			open = append(open, store.Decision{Session: id, Approval: *asked})
		}
	}
	return open, nil
}
