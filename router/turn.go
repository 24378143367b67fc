package router

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"runtime/debug"
	"slices"
	"time"

	"magpie/agent/handoff"
	"magpie/agent/tools"
	"magpie/internal/i18n"
	"magpie/internal/share"
	"magpie/store"
)

// maxCrashes is how often the daemon may die during one step of a turn before that turn is given up.
const maxCrashes = 3

// work runs a claimed session's next turn, and leaves the session free however that ends.
func (r *Router) work(ctx context.Context, session store.Session, held *rights, turns *share.Pool) {
	turn, giveUp, err := r.nextTurn(ctx, session)
	if err == nil && turn.Run.Mode == store.Command {
		r.runQueued(ctx, session, turn, giveUp.Consume)
		return
	}
	var work handoff.Work
	var allowed bool
	if err == nil {
		work, allowed, err = r.authorize(ctx, turn)
	}
	switch {
	case err != nil:
		r.Log.Error("a session cannot be read and will be tried again", "session", session.Session, "error", err)
		store.Sleep(ctx, time.Minute)
		r.commit(ctx, session.Lease, store.Step{Release: true})
	case !allowed:
		r.drop(ctx, session, turn, giveUp)
	default:
		held.begin(work)
		work.Lease, work.Permit = session.Lease, held.permit
		who := share.Who{Person: string(work.Turn.Origin.Person), First: work.Owner && turn.Task == ""}
		r.runTurn(share.For(ctx, who), session, work, giveUp, turns)
	}
}

// drop gives up a turn that is no longer allowed. A parent that waits for it is woken.
func (r *Router) drop(ctx context.Context, session store.Session, turn store.Turn, giveUp store.Step) {
	r.Log.Warn("work is dropped, as the person who asked is no longer allowed", "person", turn.Origin.Account)
	if turn.Run.Parent != "" {
		giveUp.Inbox = append(giveUp.Inbox, turn.Report(session.Session, "It is no longer allowed.", true))
	}
	r.commit(ctx, session.Lease, giveUp)
}

// authorize gives a turn the rights and the settings that its person and its chat have now.
func (r *Router) authorize(ctx context.Context, turn store.Turn) (work handoff.Work, allowed bool, err error) {
	origin, role, roleErr := r.identify(ctx, turn.Origin)
	today, addressErr := r.Channels.PlatformAddress(ctx, origin.Address)
	chat, settingsErr := r.settingsOf(ctx, origin.Address)
	groupsRoutine := turn.Run.Mode == store.Replay && origin.Address.Group // which every member can write
	if groupsRoutine || turn.Run.Member {
		role = min(role, member)
	}
	turn.Origin = origin
	work = handoff.Work{
		Turn:        turn,
		Owner:       role == owner,
		Model:       r.modelFor(role == owner, chat, turn.Run.Model),
		ReviewPlans: chat.Plans,
		Off:         r.toolsOff(origin, role, today.ID()),
		Folders:     r.folders(origin, today.ID()),
	}
	switchedOff := turn.Run.Mode == store.Subtask && slices.Contains(work.Off, tools.Subagents) ||
		turn.Run.Watcher && slices.Contains(work.Off, tools.Components) ||
		cmp.Or(turn.Run.Job, turn.Run.PaidBy) != "" && slices.Contains(work.Off, tools.Schedules)
	return work, role != stranger && !switchedOff, errors.Join(roleErr, addressErr, settingsErr)
}

func (r *Router) runTurn(ctx context.Context, session store.Session, work handoff.Work, giveUp store.Step, turns *share.Pool) {
	chat := r.openChat(ctx, work.Turn)
	defer chat.Wait()
	work.Chat = chat
	var err error
	var reason i18n.Phrase // what the chat is told of err
	if session.Crashes < maxCrashes {
		err = r.runAgent(ctx, work, turns)
		reason = i18n.Words("Something went wrong on my side, and the log has the details. Please ask again.")
	} else {
		err = errors.New("the daemon died three times during one step")
		reason = i18n.Words("I was restarted three times while working on that, so I have given it up. Please ask again, perhaps in smaller steps.")
	}
	switch {
	case err == nil:
	case errors.Is(err, store.ErrLeaseLost) || errors.Is(context.Cause(ctx), store.ErrLeaseLost):
		chat.Abort(ctx)
	case errors.Is(context.Cause(ctx), errRevoked):
		chat.Abort(ctx)
		r.drop(ctx, session, work.Turn, giveUp)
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

// runAgent waits for a place, and runs a turn in it.
func (r *Router) runAgent(ctx context.Context, work handoff.Work, turns *share.Pool) (err error) {
	who := share.Of(ctx)
	if work.Turn.Task != "" {
		who.Person += " tasks" // a share of their own, so that a person whose tasks are busy is still answered
	}
	if work.Lease.Session != work.Turn.Origin.Address.Commands() { // like any command, the wipe of /forget all waits for no turn
		release, err := turns.Take(share.For(ctx, who))
		if err != nil {
			return err
		}
		defer release()
	}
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
