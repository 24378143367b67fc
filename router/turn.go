package router

import (
	"context"
	"errors"
	"fmt"
	"runtime/debug"
	"time"

	"magpie/internal/access"
	"magpie/internal/backoff"
	"magpie/internal/feature"
	"magpie/internal/i18n"
	"magpie/internal/share"
	"magpie/store"
)

const (
	// maxCrashes is how often the daemon may die during one step of a turn before that turn is given up.
	maxCrashes = 3
	// maxConflicts is how often a Kind.Work is tried when its commit keeps conflicting.
	maxConflicts = 3
)

var errCrashed = errors.New("the daemon died three times during one step")

// work runs the next turn of a claimed session, and gives up the lease however the turn ends.
func (r *Router) work(ctx context.Context, session store.Session, monitor *rightsMonitor, turns *share.Pool) {
	work, allowed, err := r.nextWork(ctx, session)
	if err != nil {
		r.Log.Error("a session cannot be read and will be tried again", "session", session.Session, "error", err)
		backoff.Sleep(ctx, time.Minute)
		r.release(ctx, session.Lease)
		return
	}
	chat := r.openChat(ctx, work.Turn.Origin, allowed && !work.Kind.Unattended)
	defer chat.Wait()
	work.Chat = chat
	switch {
	case session.Crashes >= maxCrashes && allowed:
		err = errCrashed
	case isCommand(work):
		err = r.run(share.For(ctx, share.Who{Person: string(work.Turn.Origin.Person), Priority: work.Owner}), work)
	case allowed:
		err = r.runInSlot(ctx, work, monitor, turns)
	}
	switch cause := context.Cause(ctx); {
	case allowed && err == nil:
	case errors.Is(err, store.ErrLeaseLost) || errors.Is(cause, store.ErrLeaseLost):
		chat.Abort(ctx)
	case !allowed || errors.Is(cause, errRevoked):
		chat.Abort(ctx)
		r.Log.Warn("work is dropped, as the person who asked is no longer allowed", "person", work.Turn.Origin.Account)
		r.giveUp(ctx, work, feature.Ending{Failure: i18n.Words("It is no longer allowed."), Revoked: true})
	case ctx.Err() != nil:
		r.release(ctx, session.Lease)
	default:
		r.Log.Error("a turn is given up", "session", session.Session, "error", err)
		reason := i18n.Words("Something went wrong on my side, and the log has the details. Please ask again.")
		if errors.Is(err, errCrashed) {
			reason = i18n.Words("I was restarted three times while working on that, so I have given it up. Please ask again, perhaps in smaller steps.")
		}
		r.giveUp(ctx, work, feature.Ending{Failure: reason})
	}
}

// nextWork returns the session's unfinished turn, or else a new turn for the oldest input that starts one.
func (r *Router) nextWork(ctx context.Context, session store.Session) (work *feature.Work, allowed bool, err error) {
	var input store.Input
	turn := session.Turn
	if turn == nil {
		inbox, err := r.Store.Inbox(ctx, session.Session)
		if err != nil {
			return nil, false, err
		}
		if i := firstWaking(inbox); i >= 0 {
			input = inbox[i]
		}
		turn = &store.Turn{Origin: input.Origin, Run: input.Run}
		if input.Run.Kind != "" {
			turn.Task = input.Text
		}
	}
	work, allowed, err = r.authorize(ctx, *turn, r.kindOf(session.Session, *turn))
	work.Services = feature.Services{Store: r.Store, Features: r.Features, Secrets: r.Channels.Secrets, Log: r.Log}
	work.Lease, work.Input = session.Lease, input
	work.Ask = func(ctx context.Context, instructions, text string) (string, error) {
		return r.Agent.Ask(ctx, work, instructions, text)
	}
	return work, allowed || isCommand(work), err
}

func isCommand(work *feature.Work) bool {
	return work.Kind.Name == commandKind || work.Kind.Name == wipeKind
}

// kindOf returns a turn's kind. If no feature has that kind, it returns one that drops the work.
func (r *Router) kindOf(session store.SessionID, turn store.Turn) feature.Kind {
	switch name := turn.Run.Kind; name {
	case "":
		return feature.Kind{}
	case commandKind:
		return feature.Kind{Name: name, Unattended: true, Work: r.runQueued}
	case wipeKind:
		return feature.Kind{Name: name, Unattended: true, Work: r.wipe}
	}
	if kind, known := r.Features.Kind(turn.Run.Kind); known {
		return kind
	}
	drop := func(context.Context, *feature.Work) error {
		r.Log.Warn("work is dropped, as no feature has its kind", "session", session, "kind", turn.Run.Kind)
		return nil
	}
	return feature.Kind{Unattended: session != turn.Origin.Address.Session(), Work: drop}
}

// authorize returns a turn's Work, with the current rights of its person and the current settings of its chat.
func (r *Router) authorize(ctx context.Context, turn store.Turn, kind feature.Kind) (work *feature.Work, allowed bool, err error) {
	atMost := access.Owner
	if turn.Run.Member {
		atMost = access.Member
	}
	rights, rightsErr := r.Rights(ctx, turn.Origin, atMost)
	chat, err := r.settingsOf(ctx, turn.Origin.Address)
	turn.Origin = rights.Origin
	work = &feature.Work{Kind: kind, Turn: turn, Owner: rights.Role == access.Owner, ReviewPlans: chat.Plans, Off: rights.Off, Folders: rights.Folders}
	work.Model = r.modelFor(work.Owner, chat, turn.Run.Model)
	return work, rights.MayUse(kind.Group) && rights.MayUse(feature.Group(turn.Run.Needs)), errors.Join(rightsErr, err)
}

// runInSlot waits for a slot within the person's share of turns, and then runs the work while monitor checks their rights.
func (r *Router) runInSlot(ctx context.Context, work *feature.Work, monitor *rightsMonitor, turns *share.Pool) error {
	monitor.begin(*work)
	work.Permit = monitor.permit
	who := share.Who{Person: string(work.Turn.Origin.Person), Priority: work.Owner && !work.Kind.Unattended && !work.Turn.Run.Unprompted}
	ctx = share.For(ctx, who)
	if work.Kind.Unattended {
		who.Person += " tasks" // a share of their own, so that a person whose tasks are busy is still answered
	}
	release, err := r.acquireSlot(share.For(ctx, who), work.Lease, turns)
	if err != nil {
		return err
	}
	defer release()
	return r.run(ctx, work)
}

// acquireSlot takes a slot. If it has to wait, it tells the store, so that a kill meanwhile does not count as the turn's crash.
func (r *Router) acquireSlot(ctx context.Context, lease store.Lease, turns *share.Pool) (release func(), err error) {
	if release, free := turns.TryAcquire(ctx); free {
		return release, nil
	}
	if err := r.commit(ctx, lease, store.Step{Waiting: new(true)}); err != nil {
		return nil, err
	}
	if release, err = turns.Acquire(ctx); err != nil {
		return nil, err
	}
	if err := r.commit(ctx, lease, store.Step{Waiting: new(false)}); err != nil {
		release()
		return nil, err
	}
	return release, nil
}

// run runs work to its end, with Kind.Work if it has one and otherwise with the agent's loop.
func (r *Router) run(ctx context.Context, work *feature.Work) (err error) {
	defer catch(&err)
	if work.Kind.Work == nil {
		return r.Agent.Run(ctx, work)
	}
	err = store.ErrConflict
	for tries := 0; tries < maxConflicts && errors.Is(err, store.ErrConflict); tries++ {
		startOver(work)
		if err = work.Kind.Work(ctx, work); err == nil {
			err = work.End(ctx, feature.Ending{})
		}
	}
	return err
}

// giveUp ends work that could not finish. If even this commit fails, the lease is already lost or the daemon is stopping.
func (r *Router) giveUp(ctx context.Context, work *feature.Work, ending feature.Ending) {
	end := func() (err error) {
		defer catch(&err)
		startOver(work)
		if !work.Kind.Unattended && !ending.Revoked {
			work.Step.Inbox = r.Features.Stopped(work.Turn)
		}
		return work.End(ctx, ending)
	}
	if err := end(); err != nil && !errors.Is(err, store.ErrLeaseLost) && ctx.Err() == nil {
		r.Log.Error("a turn is ended without its feature, which has failed", "session", work.Lease.Session, "error", err)
		work.Kind.End = nil
		_ = end()
	}
}

// startOver resets the work's step, so that it only consumes the input that started the work.
func startOver(work *feature.Work) {
	work.Step = store.Step{}
	if work.Input.Seq != 0 {
		work.Step.Consume = []uint64{work.Input.Seq}
	}
}

// catch, when deferred, turns a panic into an error.
func catch(err *error) {
	if cause := recover(); cause != nil {
		*err = fmt.Errorf("panic: %v\n%s", cause, debug.Stack())
	}
}

// release gives up a lease, so that the next holder continues the work. If that fails, the lease is already lost or the daemon is stopping.
func (r *Router) release(ctx context.Context, lease store.Lease) {
	_ = r.commit(ctx, lease, store.Step{Release: true})
}

func (r *Router) commit(ctx context.Context, lease store.Lease, step store.Step) error {
	return store.RetryWrite(ctx, r.Log, func(ctx context.Context) error { return r.Store.Commit(ctx, lease, step) })
}
