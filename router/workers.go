package router

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"runtime/debug"
	"slices"
	"sync"
	"time"

	"magpie/agent/handoff"
	"magpie/internal/i18n"
	"magpie/store"
)

const (
	// maxTurns bounds the turns that run at once. Most of them only wait for a model.
	maxTurns = 2048
	// maxCrashes is how often the daemon may die during one step of a turn before that turn is given up.
	maxCrashes = 3
)

// workers is the set of running turns.
type workers struct {
	router  func() *Router
	channel string
	wg      sync.WaitGroup
	freed   chan struct{}

	mu      sync.Mutex // held across a claim, so that no lease is lost unseen between being taken and being listed
	running map[store.Lease]context.CancelCauseFunc
	// latest holds, for each session, a channel that closes when its newest worker has returned.
	latest map[store.SessionID]chan struct{}
}

// Work hands the sessions of one channel, or of all if that is empty, to the agent until ctx ends. Each turn
// runs under the router that is current as it begins. Unfinished turns go on at the next start.
func Work(ctx context.Context, current func() *Router, channel string) {
	r := current()
	w := &workers{router: current, channel: channel, freed: make(chan struct{}, 1), running: map[store.Lease]context.CancelCauseFunc{}, latest: map[store.SessionID]chan struct{}{}}
	defer w.wg.Wait()
	w.wg.Go(func() {
		store.Stage{Name: "the keeper of leases", Topic: store.LeaseLost, Pass: w.renew}.Run(ctx, r.Store, r.Log)
	})
	store.Stage{Name: "the router", Topic: store.SessionReady, Pass: w.claim, Nudge: w.freed}.Run(ctx, r.Store, r.Log)
}

func (w *workers) claim(ctx context.Context) (time.Time, error) {
	w.mu.Lock()
	defer w.mu.Unlock()
	if len(w.running) == maxTurns {
		return time.Time{}, nil
	}
	sessions, next, err := w.router().Store.Claim(ctx, w.channel, maxTurns-len(w.running))
	for _, session := range sessions {
		turn, cancel := context.WithCancelCause(ctx)
		w.running[session.Lease] = cancel
		earlier, done := w.latest[session.Session], make(chan struct{})
		w.latest[session.Session] = done
		w.wg.Go(func() {
			defer cancel(nil)
			defer close(done)
			if earlier != nil {
				<-earlier // an interrupted turn may still be taking back its preview, or ending its processes
			}
			w.router().work(turn, session)
			w.mu.Lock()
			delete(w.running, session.Lease)
			if w.latest[session.Session] == done {
				delete(w.latest, session.Session)
			}
			w.mu.Unlock()
			store.Nudge(w.freed)
		})
	}
	return next, err
}

// renew ends the turns whose sessions were interrupted.
func (w *workers) renew(ctx context.Context) (time.Time, error) {
	w.mu.Lock()
	defer w.mu.Unlock()
	lost, err := w.router().Store.Renew(ctx, slices.Collect(maps.Keys(w.running)))
	for _, lease := range lost {
		w.running[lease](store.ErrLeaseLost)
	}
	return time.Time{}, err
}

// work runs a claimed session's next turn, and leaves the session free however that ends.
func (r *Router) work(ctx context.Context, session store.Session) {
	turn, giveUp, err := r.nextTurn(ctx, session)
	var (
		role  role
		today store.Address // the configuration may know a group that has moved by either id
		chat  chatSettings
	)
	if err == nil {
		turn.Origin, role, err = r.identify(ctx, turn.Origin)
	}
	if turn.Run.Mode == store.Replay && turn.Origin.Address.Group || turn.Run.Member {
		role = min(role, member) // every member can write a group's routines
	}
	if err == nil {
		today, err = r.Channels.PlatformAddress(ctx, turn.Origin.Address)
	}
	if err == nil {
		chat, _, err = settings.Get(ctx, r.Store, "", string(turn.Origin.Address.ID()))
	}
	switch {
	case err != nil:
		r.Log.Error("a session cannot be read and will be tried again", "session", session.Session, "error", err)
		store.Sleep(ctx, time.Minute)
		r.commit(ctx, session.Lease, store.Step{Release: true})
	case role == stranger:
		r.Log.Warn("work is dropped, as the person who asked is no longer allowed", "person", turn.Origin.Account)
		r.commit(ctx, session.Lease, giveUp)
	default:
		r.runTurn(ctx, session, handoff.Work{Lease: session.Lease, Turn: turn, Owner: role == owner, Model: cmp.Or(turn.Run.Model, chat.Model), ReviewPlans: chat.Plans,
			Off: r.toolsOff(turn.Origin, role, today.ID()), Folders: r.folders(turn.Origin, today.ID())}, giveUp)
	}
}

func (r *Router) runTurn(ctx context.Context, session store.Session, work handoff.Work, giveUp store.Step) {
	chat := r.openChat(ctx, work.Turn)
	defer chat.Wait()
	work.Chat = chat
	reason := i18n.Words("I was restarted three times while working on that, so I have given it up. Please ask again, perhaps in smaller steps.")
	err := errors.New("the daemon died three times during one step")
	if session.Crashes < maxCrashes {
		reason, err = i18n.Words("Something went wrong on my side, and the log has the details. Please ask again."), r.runAgent(ctx, work)
	}
	switch {
	case err == nil:
	case errors.Is(err, store.ErrLeaseLost) || errors.Is(context.Cause(ctx), store.ErrLeaseLost):
		chat.Abort(ctx)
	case ctx.Err() != nil:
		r.commit(ctx, session.Lease, store.Step{Release: true})
	default:
		r.Log.Error("a turn is given up", "session", session.Session, "error", err)
		if work.Turn.Run.Parent != "" {
			giveUp.Inbox = append(giveUp.Inbox, work.Turn.Report(session.Session, reason.String(), true))
		} else if work.Turn.Run.Mode != store.Chore {
			giveUp.Add(chat.End(work.Turn.Explain(reason)))
		}
		if work.Turn.Run.Job != "" {
			giveUp.Add(r.Scheduler.Ended(ctx, work.Turn, "", reason))
		}
		giveUp.Outbox = append(giveUp.Outbox, work.Turn.After...)
		giveUp.Inbox = append(giveUp.Inbox, handoff.CutShort(session.Session, work.Turn)...)
		r.commit(ctx, session.Lease, giveUp)
	}
}

// nextTurn returns a session's unfinished turn, or else one for its oldest input that wakes it, and the step that would give that turn up.
func (r *Router) nextTurn(ctx context.Context, session store.Session) (turn store.Turn, giveUp store.Step, err error) {
	if session.Turn != nil {
		return *session.Turn, store.Step{Discard: session.Turn.Task != ""}, nil
	}
	inbox, err := r.Store.Inbox(ctx, session.Session)
	i := firstWaking(inbox)
	if i < 0 {
		return turn, giveUp, err
	}
	turn.Origin, turn.Run = inbox[i].Origin, inbox[i].Run
	if inbox[i].Kind == store.Task {
		turn.Task = cmp.Or(inbox[i].Text, turn.Run.Chore)
	}
	return turn, store.Step{Consume: []uint64{inbox[i].Seq}, Discard: turn.Task != ""}, nil
}

func (r *Router) runAgent(ctx context.Context, work handoff.Work) (err error) {
	defer func() {
		if cause := recover(); cause != nil {
			err = fmt.Errorf("panic: %v\n%s", cause, debug.Stack())
		}
	}()
	return r.Agent.Run(ctx, work)
}

// commit makes a holder's last write. If that fails the lease is lost, or ends with the process.
func (r *Router) commit(ctx context.Context, lease store.Lease, step store.Step) {
	_ = store.Insist(ctx, r.Log, func(ctx context.Context) error { return r.Store.Commit(ctx, lease, step) })
}
