package router

import (
	"context"
	"errors"
	"math"
	"slices"
	"time"

	"magpie/channels"
	"magpie/internal/feature"
	"magpie/store"
)

const (
	// warned holds, by scope and account, who has been told what /forget all does.
	warned      = store.Kind[bool]("memory.warned")
	confirmTime = 5 * time.Minute
	confirm     = "/forget all yes"
)

// warnOfErasure is /forget all.
func (r *request) warnOfErasure(context.Context) error {
	r.Say("This erases all memories, conversations, files and browser logins, and components' subscriptions, state and logs. In private that covers all your private chats: this one, those of linked accounts, and every web chat. In a group it covers the group with all its topics. My snapshots hold the data for up to an hour more, and the owner's backups until those are deleted. To go on, send this within five minutes:\n%s", confirm)
	r.Records = append(r.Records, warned.Put(r.Origin.Scope(), string(r.Origin.Account), true).For(confirmTime))
	return nil
}

// forgetAll deletes, in one commit, all that the store holds of a group or of a person's private chats.
// Files cannot be part of a commit, so it queues the features' Wipe for those.
func (r *request) forgetAll(ctx context.Context) error {
	wasWarned, _, err := warned.Get(ctx, r.Store, r.Origin.Scope(), string(r.Origin.Account))
	if !wasWarned {
		return errors.Join(err, r.warnOfErasure(ctx))
	}
	scopes := []store.ID{r.Origin.Scope()}
	if !r.Origin.Address.Group {
		scopes, err = r.PrivateChats(ctx, r.Origin.Person)
	}
	for _, scope := range scopes {
		effects, failed := r.erase(ctx, scope, r.Origin.Address)
		r.Add(effects)
		err = errors.Join(err, failed)
	}
	wipe := feature.Queue(wipeKind, r.Origin, scopes)
	wipe.Session = r.Origin.Address.Commands() // so the chat's later messages wait for the wipe
	r.Inbox = append(r.Inbox, wipe)
	r.Records = append(r.Records, store.MarkRevocation())
	return err
}

// erase returns the writes that delete a chat: its threads, its work, its undelivered messages and each feature's data.
// asking is the chat in which /forget all was sent.
func (r *Router) erase(ctx context.Context, chat store.ID, asking store.Address) (store.Effects, error) {
	effects := channels.Erase(chat)
	effects.Purges = append(effects.Purges, warned.Purge(chat))
	effects.Records = append(effects.Records, feature.Erased.Put("", string(chat), time.Now()).For(time.Hour))
	threads, threadsErr := r.Store.Sessions(ctx, string(chat)+"/", "", math.MaxInt32)
	work, err := r.workOf(ctx, store.PrivateChat(chat).Channel, asking, func(at store.Address) bool { return at.ID() == chat })
	if err := errors.Join(threadsErr, err); err != nil {
		return effects, err
	}
	// The chores' session is discarded even if it does not exist yet, as a turn that ends meanwhile may create it.
	effects.Add(discard(slices.Concat(threads, work, []store.SessionID{store.SessionID(chat), feature.Chores(chat)})))
	for _, f := range r.Features {
		if f.Erase == nil {
			continue
		}
		erased, err := f.Erase(ctx, chat)
		if err != nil {
			return effects, err
		}
		effects.Add(erased)
	}
	return effects, nil
}

// workOf lists a channel's work sessions whose work is all for matching addresses. It skips the commands of the
// asking chat, which may have been sent later, and any session with a wipe, which must finish.
func (r *Router) workOf(ctx context.Context, channel string, asking store.Address, match func(store.Address) bool) (found []store.SessionID, err error) {
	all, err := r.Store.Sessions(ctx, store.WorkPrefix(channel), "", math.MaxInt32)
	for _, id := range all {
		inbox, inboxErr := r.Store.Inbox(ctx, id) // read first, as work moves from the inbox to the turn
		session, err := r.Store.Session(ctx, id)
		if err := errors.Join(inboxErr, err); err != nil {
			return nil, err
		}
		if session.Turn != nil {
			inbox = append(inbox, store.Input{Origin: session.Turn.Origin, Run: session.Turn.Run})
		}
		mustStay := func(input store.Input) bool { return !match(input.Origin.Address) || input.Run.Kind == wipeKind }
		if len(inbox) > 0 && !slices.ContainsFunc(inbox, mustStay) && id != asking.Commands() {
			found = append(found, id)
		}
	}
	return found, err
}

// discard returns the writes that delete sessions and their chats' undelivered messages.
func discard(sessions []store.SessionID) (effects store.Effects) {
	for _, session := range sessions {
		effects.Interrupts = append(effects.Interrupts, store.Interrupt{Session: session, Discard: true})
		effects.Records = append(effects.Records, channels.UndeliveredByChat.Delete("", string(session)))
	}
	return effects
}

// wipe is the work that forgetAll queues.
func (r *Router) wipe(ctx context.Context, work *feature.Work) error {
	scopes, err := feature.Subject[[]store.ID](work.Input)
	for _, scope := range scopes {
		for _, f := range slices.Backward(r.Features) {
			if f.Wipe != nil {
				err = errors.Join(err, f.Wipe(context.WithoutCancel(ctx), scope))
			}
		}
	}
	origin := work.Turn.Origin
	report := origin.Say("The memories, conversations, files and components' data are erased. What stays: reminders and tasks (see /tasks), settings such as your language, usage tallies, the audit log's list of which tools ran (without your words), the owner's backups, and the messages on the chat platform.")
	if err != nil {
		r.Log.Error("some files cannot be erased", "scope", origin.Scope(), "error", err)
		report = origin.Say("The memories and conversations are erased, but some files could not be; the log has the details. Send /forget all to try again.")
	}
	// Wipe deletes records too, so a new revocation mark makes the snapshots taken in the meantime out of date.
	work.Step.Add(store.Effects{Outbox: []store.Outgoing{report}, Records: []store.Record{store.MarkRevocation()}})
	return nil
}

// EraseThread deletes what features have archived of an origin's thread. It returns
// the writes that stop all work there and delete its history.
func (r *Router) EraseThread(ctx context.Context, origin store.Origin) (store.Effects, error) {
	thread := origin.Address
	conversations, err := r.Store.Conversations(ctx, thread.Session())
	for _, conversation := range conversations {
		forgotten, err := r.forgetArchive(ctx, origin, conversation.Number)
		if err == nil {
			err = r.Store.Apply(ctx, forgotten) // applied now, as the next conversation's writes depend on these
		}
		if err != nil {
			return store.Effects{}, err
		}
	}
	asked := &request{Router: r, Call: &feature.Call{Origin: origin, Admin: true}}
	_, stopErr := asked.stopOthers(ctx)
	work, workErr := r.workOf(ctx, thread.Channel, thread, func(at store.Address) bool { return at.Key() == thread.Key() })
	asked.Add(discard(append(work, thread.Session())))
	asked.Outbox = nil // a message would create the thread again
	return asked.Effects, errors.Join(err, stopErr, workErr)
}

// forgetArchive returns the writes that drop what the features have kept of one of a chat's conversations.
func (r *Router) forgetArchive(ctx context.Context, origin store.Origin, conversation int) (effects store.Effects, err error) {
	for hooks := range r.Features.Hooks() {
		if hooks.Deleted != nil {
			forgotten, failed := hooks.Deleted(ctx, origin, origin.Address.Session(), conversation)
			effects.Add(forgotten)
			err = errors.Join(err, failed)
		}
	}
	return effects, err
}
