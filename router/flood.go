package router

import (
	"context"
	"errors"
	"time"

	"magpie/internal/access"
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

// slowed marks, by account and chat, who was told in the last minute that their messages are being skipped.
const slowed = store.Kind[bool]("slowed")

// refuseFlood drops a message if its sender has too many unanswered messages or unsent answers.
// It limits the backlog rather than the rate, so the queues stay bounded however slow the model or the platform is.
func (r *request) refuseFlood(ctx context.Context, command string) (refused bool, err error) {
	account, chat := r.Origin.Account, r.Origin.Address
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
	for _, message := range outbox {
		if message.Asker == account {
			unsent++
		}
	}
	// The outbox may grow to twice the limit, for the answers to /stop and for these refusals.
	room := unsent < 2*most
	within := unanswered < maxUnanswered && text < maxUnansweredText && unsent < most
	if within || command == "stop" && room {
		return false, nil
	}
	told, _, err := slowed.Get(ctx, r.Store, account, chat.Key())
	if !told && room {
		r.Records = append(r.Records, slowed.Put(account, chat.Key(), true).For(time.Minute))
		r.Say("Too many of your messages are waiting, so I am skipping new ones. Send them again once I have caught up, or send /stop.")
	}
	return true, err
}

const (
	// An account that replies loopLength times in a row, without a break, may be another bot.
	// A shorter pause counts as a break in private, where people often talk for long.
	loopLength   = 40
	groupBreak   = 10 * time.Minute
	privateBreak = time.Minute
	loopPause    = 2 * time.Minute
)

// exchange counts an account's consecutive messages in a chat. Those sent during one turn count once; Turn is that turn's lease token.
type exchange struct {
	Count int    `json:"count"`
	Turn  uint64 `json:"turn,omitempty"`
}

const exchanges = store.Kind[exchange]("streak")

// breakLoop stops answering an endless exchange for a while, on platforms that do not mark bots.
// Another bot then has nothing to reply to. A person only has to wait, and their messages are read with the next turn.
func (r *request) breakLoop(ctx context.Context) (looping bool, err error) {
	if r.role == access.Stranger || !r.Channels.Limits(r.Origin.Address.Channel).UnmarkedBots {
		return false, nil
	}
	session, sessionErr := r.Store.Session(ctx, r.session())
	run, _, err := exchanges.Get(ctx, r.Store, r.Origin.Account, r.Origin.Address.Key())
	if err := errors.Join(sessionErr, err); err != nil {
		return false, err
	}
	next := exchanges.Put(r.Origin.Account, r.Origin.Address.Key(), exchange{run.Count + 1, session.Token})
	sameBurst := session.Busy && session.Token == run.Turn
	if sameBurst && run.Count <= loopLength {
		return false, nil
	}
	if run.Count < loopLength {
		pause := privateBreak
		if r.Origin.Address.Group {
			pause = groupBreak
		}
		r.Records = append(r.Records, next.For(pause))
		return false, nil
	}
	if run.Count == loopLength {
		r.Records = append(r.Records, next.For(loopPause))
		r.Say("That was a long exchange. In case you are a bot too, I will not answer you for two minutes.")
	}
	r.Inbox = append(r.Inbox, r.input(store.Talk))
	return true, nil
}
