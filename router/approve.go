package router

import (
	"context"
	"errors"
	"slices"
	"strings"
	"time"

	"magpie/channels"
	"magpie/internal/feature"
	"magpie/internal/i18n"
	"magpie/store"
)

func (r *request) approve(ctx context.Context) error { return r.decide(ctx, true) }
func (r *request) deny(ctx context.Context) error    { return r.decide(ctx, false) }

func (r *request) decide(ctx context.Context, granted bool) error {
	waiting, err := r.waiting(ctx)
	if err != nil {
		return err
	}
	switch {
	case len(waiting) == 0 && !r.Owner:
		return feature.ErrNeedsOwner
	case len(waiting) == 0:
		return i18n.Errorf("Nothing like that is waiting for approval here.")
	case len(waiting) > 1:
		return i18n.Errorf("Several requests are waiting. Add the request's id to the command.")
	case granted && r.args == "" && !r.sawRequest(waiting[0]):
		r.Say("That was sent before the newest request had reached this chat. Read it, and then send /approve %s", waiting[0].ID)
		return nil
	case granted:
		r.Say("Approved.")
	default:
		r.Say("Denied.")
	}
	waiting[0].By, waiting[0].Granted = r.Origin.Account, granted
	r.Decisions = []store.Decision{waiting[0].Decision}
	return nil
}

// openRequest is a request for approval that has no decision yet. undelivered is the outbox of the chat that was asked.
type openRequest struct {
	store.Decision
	undelivered []store.Outgoing
}

// sawRequest reports whether the sender can have read a request. Without this check, a repeated or
// delayed /approve could approve a later request than the one it was meant for.
func (r *request) sawRequest(open openRequest) bool {
	asked, undelivered := open.Approval, open.undelivered
	// A message whose first send is in progress may have arrived, and been answered, before it is recorded as sent.
	i := slices.IndexFunc(undelivered, func(message store.Outgoing) bool { return answers(message.Buttons, asked) })
	stuck := i > 0 || i == 0 && (undelivered[0].Tries > 0 || undelivered[0].Held)
	// Platforms give a message's time in whole seconds.
	early := !r.message.At.IsZero() && r.message.At.Before(asked.Asked.Truncate(time.Second))
	return !early && !stuck
}

// answers reports whether the buttons belong to this request for approval.
func answers(buttons []store.Button, asked store.Approval) bool {
	return slices.ContainsFunc(buttons, func(button store.Button) bool { return strings.HasSuffix(button.Text, asked.ID) })
}

// waiting lists the open requests that this chat was shown and the sender may answer. If the command gives an id, it lists only that one.
func (r *request) waiting(ctx context.Context) ([]openRequest, error) {
	open, openErr := r.waitingAt(ctx, r.Origin.Address)
	redirects, err := channels.Redirects.List(ctx, r.Store, store.ID(r.Origin.Address.Key()))
	if err := errors.Join(openErr, err); err != nil {
		return nil, err
	}
	for _, redirect := range redirects {
		there, err := r.waitingAt(ctx, redirect.From)
		if err != nil {
			return nil, err
		}
		open = append(open, slices.DeleteFunc(there, func(o openRequest) bool { return !answers(redirect.Buttons, o.Approval) })...)
	}
	return open, nil
}

func (r *request) waitingAt(ctx context.Context, chat store.Address) (open []openRequest, err error) {
	sessions, sessionsErr := feature.Approvals.List(ctx, r.Store, store.ID(chat.Key()))
	undelivered, err := r.Store.Outbox(ctx, chat)
	if err := errors.Join(sessionsErr, err); err != nil {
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
		mayAnswer := r.Owner || asked.Own && session.Turn.Origin.Account == r.Origin.Account
		meant := r.args == "" || strings.EqualFold(r.args, asked.ID)
		if mayAnswer && meant && time.Now().Before(asked.Expires) {
			open = append(open, openRequest{store.Decision{Session: id, Approval: *asked}, undelivered})
		}
	}
	return open, nil
}
