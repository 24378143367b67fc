package router

import (
	"context"
	"errors"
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

// streak counts an account's messages in a chat, but a burst only once: Turn is the lease that ran during the last.
type streak struct {
	Count int    `json:"count"`
	Turn  uint64 `json:"turn,omitempty"`
}

const streaks = store.Kind[streak]("streak")

// breakLoop leaves an endless exchange unanswered for a while, where bots cannot be told from people.
// Another bot then has nothing to reply to. A person only has to wait, and what they say is read later.
func (r *request) breakLoop(ctx context.Context) (looping bool, err error) {
	if r.role == stranger || !r.Channels.Limits(r.origin.Address.Channel).UnmarkedBots {
		return false, nil
	}
	session, sessionErr := r.Store.Session(ctx, r.session())
	run, _, err := streaks.Get(ctx, r.Store, r.origin.Account, r.origin.Address.Key())
	if err := errors.Join(sessionErr, err); err != nil {
		return false, err
	}
	next := streaks.Put(r.origin.Account, r.origin.Address.Key(), streak{run.Count + 1, session.Token})
	sameBurst := session.Busy && session.Token == run.Turn
	if sameBurst && run.Count <= loopLength {
		return false, nil
	}
	if run.Count < loopLength {
		pause := privateBreak
		if r.origin.Address.Group {
			pause = groupBreak
		}
		r.Records = append(r.Records, next.For(pause))
		return false, nil
	}
	if run.Count == loopLength {
		r.Records = append(r.Records, next.For(loopPause))
		r.say("That was a long exchange. In case you are a bot too, I will not answer you for two minutes.")
	}
	r.Inbox = append(r.Inbox, r.input(store.Talk))
	return true, nil
}
