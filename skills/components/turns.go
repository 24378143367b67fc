package components

import (
	"context"
	"strings"
	"time"

	"magpie/agent/tools"
	"magpie/store"
)

const (
	// sessionMark stands between the channel and the subscription in the id of a watcher's session.
	sessionMark = "/watch/"
	// maxPause is the longest that events wait after a failed turn.
	maxPause = time.Hour

	// streaks is named by the subscription. It is apart from the progress, which a watcher writes from memory.
	streaks = store.Kind[streak]("component-streak")
)

// streak is a subscription's turns that have failed in a row.
type streak struct {
	Failures int       `json:"failures"`
	Until    time.Time `json:"until"` // events wait until then
}

// session is where the agent works on the subscription's events.
func (s subscription) session() store.SessionID {
	return store.SessionID(s.Origin.Address.Channel + sessionMark + s.ID)
}

// Ended gives the effects of the end of a watcher's turn, which cannot conflict. Each failure in a row
// makes further events wait longer, and tell is true for the first alone.
func (r *Registry) Ended(ctx context.Context, session store.SessionID, failed bool) (effects store.Effects, tell bool) {
	_, id, ours := strings.Cut(string(session), sessionMark)
	if !ours {
		return effects, failed
	}
	if !failed {
		return store.Effects{Records: []store.Record{streaks.Delete("", id)}}, false
	}
	s, _, err := streaks.Get(ctx, r.Store, "", id)
	if err != nil {
		r.Log.Warn("a watcher's failures are counted afresh, as the store cannot be read", "error", err)
	}
	s.Failures++
	first := min(maxPause, max(r.MinInterval, r.pace.backoff))
	s.Until = time.Now().Add(min(maxPause, first<<min(s.Failures, 20)))
	return store.Effects{Records: []store.Record{streaks.Put("", id, s).For(progressLife)}}, s.Failures == 1
}

// paused reports whether events must wait because of failed turns. A clock that was set back does not prolong that.
func (w *watcher) paused(ctx context.Context) bool {
	s, _, err := streaks.Get(ctx, w.Store, "", w.subscription.ID)
	left := time.Until(s.Until)
	return err != nil || 0 < left && left <= maxPause
}

// stopTurns discards the subscriptions' turns, running or queued. The caller's own may finish and say what it did.
func stopTurns(call *tools.Call, ended []subscription) (interrupts []store.Interrupt) {
	for _, s := range ended {
		if s.session() != call.Session {
			interrupts = append(interrupts, s.interrupt())
		}
	}
	return interrupts
}

// recall discards a task that was queued just as its subscription was stopped, and so came after stopTurns.
func (w *watcher) recall(ctx context.Context) {
	_ = store.Insist(ctx, w.Log, func(ctx context.Context) error { // it fails only once ctx has ended
		c, err := w.load(ctx, w.component.Name)
		stopped := c.Removed || c.Disabled || !c.has(w.subscription.ID)
		if err != nil || !stopped {
			return err
		}
		return w.Store.Apply(ctx, store.Effects{Interrupts: []store.Interrupt{w.subscription.interrupt()}})
	})
}

func (s subscription) interrupt() store.Interrupt {
	return store.Interrupt{Session: s.session(), Discard: true}
}
