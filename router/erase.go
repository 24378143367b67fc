package router

import (
	"context"
	"errors"
	"math"
	"slices"
	"time"

	"magpie/agent/background"
	"magpie/agent/handoff"
	"magpie/channels"
	"magpie/channels/web"
	"magpie/store"
)

// Erase lists the scopes whose data is a chat's: the group, or each account of the person and its web chats. The
// effects delete the sessions of all their chats and threads, with what could not be delivered there, and keep paused jobs paused.
func (r *Router) Erase(ctx context.Context, origin store.Origin) (scopes []store.ID, effects store.Effects, err error) {
	scopes = []store.ID{origin.Scope()}
	if !origin.Address.Group {
		known, err := r.person(ctx, origin.Person)
		if err != nil {
			return nil, effects, err
		}
		scopes = append(scopes, known.Linked...)
		if r.Web != "" {
			for _, account := range slices.Clone(scopes) {
				chats := store.NewID(r.Web, string(account))
				scopes = append(scopes, chats)
				effects.Purges = append(effects.Purges, web.Purges(chats)...)
			}
		}
	}
	for _, chat := range scopes {
		effects.Add(channels.Erase(chat))
		effects.Records = append(effects.Records, handoff.Erased.Put("", string(chat), time.Now()).For(time.Hour))
		threads, err := r.Store.Sessions(ctx, string(chat)+"/", "", math.MaxInt32)
		tasks, tasksErr := r.Store.Sessions(ctx, background.Prefix(string(chat)), "", math.MaxInt32)
		if err := errors.Join(err, tasksErr); err != nil {
			return nil, effects, err
		}
		for _, session := range slices.Concat(threads, tasks, []store.SessionID{store.SessionID(chat)}) {
			effects.Interrupts = append(effects.Interrupts, store.Interrupt{Session: session, Discard: true})
			effects.Records = append(effects.Records, channels.DeadLetters.Delete("", string(session)))
		}
	}
	halted, err := r.Scheduler.KeepHalted(ctx, scopes)
	effects.Add(halted)
	effects.Records = append(effects.Records, store.MarkRevocation())
	return scopes, effects, err
}

// EraseThread forgets what memory has archived of an origin's thread. It returns the writes that stop all work there, and delete its history.
func (r *Router) EraseThread(ctx context.Context, origin store.Origin) (store.Effects, error) {
	asked := &request{Router: r, origin: origin, role: member}
	_, stopErr := asked.stopOthers(ctx, true)
	tasks, tasksErr := r.Store.Sessions(ctx, background.Prefix(origin.Address.Key()), "", math.MaxInt32)
	for _, session := range append(tasks, asked.session()) {
		asked.Interrupts = append(asked.Interrupts, store.Interrupt{Session: session, Discard: true})
	}
	asked.Records = append(asked.Records, channels.DeadLetters.Delete("", origin.Address.Key()))
	asked.Outbox = nil // a letter would begin the thread again
	return asked.Effects, errors.Join(stopErr, tasksErr, r.forgetArchive(ctx, origin))
}

func (r *Router) forgetArchive(ctx context.Context, origin store.Origin) error {
	session := origin.Address.Session()
	conversations, err := r.Store.Conversations(ctx, session)
	if err != nil || r.Memory == nil {
		return err
	}
	for _, conversation := range conversations {
		forgotten, err := r.Memory.Deleted(ctx, origin, session, conversation.Number)
		if err != nil {
			return err
		}
		if err := r.Store.Apply(ctx, forgotten); err != nil { // at once, as each builds on the last
			return err
		}
	}
	return nil
}
