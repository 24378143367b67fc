package router

import (
	"context"
	"time"

	"magpie/store"
)

const (
	// An account that has answered our answers loopLength times without a break may be another bot.
	// A break is shorter in private, where long talks with people are usual.
	loopLength   = 40
	groupBreak   = 10 * time.Minute
	privateBreak = time.Minute
	loopPause    = 2 * time.Minute
)

const streaks = store.Kind[int]("streak")

// breakLoop leaves an endless exchange unanswered for a while, where bots cannot be told from people.
// Another bot then has nothing to reply to. A person only has to wait, and what they say is read later.
func (r *request) breakLoop(ctx context.Context) (looping bool, err error) {
	if r.role == stranger || !r.Channels.Limits(r.origin.Address.Channel).UnmarkedBots {
		return false, nil
	}
	if session, err := r.Store.Session(ctx, r.session()); err != nil || session.Busy {
		return false, err // part of a burst, and no answer to ours
	}
	streak, _, err := streaks.Get(ctx, r.Store, r.origin.Account, r.origin.Address.Key())
	if err != nil {
		return false, err
	}
	next := streaks.Put(r.origin.Account, r.origin.Address.Key(), streak+1)
	switch {
	case streak == loopLength:
		r.Records = append(r.Records, next.For(loopPause))
		r.say("That was a long exchange. In case you are a bot too, I will not answer you for two minutes.")
		fallthrough
	case streak > loopLength:
		r.Inbox = append(r.Inbox, r.input(store.Talk))
		return true, nil
	case r.origin.Address.Group:
		r.Records = append(r.Records, next.For(groupBreak))
	default:
		r.Records = append(r.Records, next.For(privateBreak))
	}
	return false, nil
}
