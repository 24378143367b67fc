package router

import (
	"context"
	"errors"
	"time"

	"magpie/store"
)

// What one account may have waiting in one chat.
const (
	maxUnanswered     = 100
	maxUnansweredText = 2 << 20
	maxUnsent         = 100
	// maxUnsentInGroup is lower, as everyone's answers there wait in one queue.
	maxUnsentInGroup = 20
)

// slowed marks, by chat, an account that has been told of its flood within the minute.
const slowed = store.Kind[bool]("slowed")

// refuseFlood turns a message away if its sender has too much waiting: messages for an answer, or answers to be sent.
// It goes by what waits rather than by a rate, so the queues stay bounded however slow the model or the platform is.
func (r *request) refuseFlood(ctx context.Context, command string) (refused bool, err error) {
	account, chat := r.origin.Account, r.origin.Address
	inbox, inboxErr := r.Store.Inbox(ctx, r.session())
	outbox, err := r.Store.Outbox(ctx, chat)
	if err := errors.Join(inboxErr, err); err != nil {
		return false, err
	}
	var unanswered, text, unsent int
	most := maxUnsent
	if chat.Group {
		most = maxUnsentInGroup
	}
	for _, input := range append(inbox, r.behind...) {
		if input.Kind.Wakes() && input.Origin.Account == account {
			unanswered++
			text += len(input.Text)
		}
	}
	for _, letter := range outbox {
		if letter.Asker == account {
			unsent++
		}
	}
	// The room beyond the limit is for /stop and for the refusals themselves.
	room := unsent < 2*most
	within := unanswered < maxUnanswered && text < maxUnansweredText && unsent < most
	if within || command == "stop" && room {
		return false, nil
	}
	told, _, err := slowed.Get(ctx, r.Store, account, chat.Key())
	if !told && room {
		r.Records = append(r.Records, slowed.Put(account, chat.Key(), true).For(time.Minute))
		r.say("Too many of your messages are waiting, so I am skipping new ones. Send them again once I have caught up, or send /stop.")
	}
	return true, err
}
