package router

import (
	"context"
	"errors"
	"math"
	"slices"

	"magpie/agent/background"
	"magpie/channels"
	"magpie/channels/web"
	"magpie/store"
)

// Erase lists the scopes whose data is a chat's: the group, or each account of the person and its web chats. The
// effects delete the sessions of all their chats and threads, with what could not be delivered there.
func (a *Access) Erase(ctx context.Context, origin store.Origin) (scopes []store.ID, effects store.Effects, err error) {
	scopes = []store.ID{origin.Scope()}
	if !origin.Address.Group {
		known, _, err := people.Get(ctx, a.Store, "", string(origin.Person))
		if err != nil {
			return nil, effects, err
		}
		scopes = append(scopes, known.Linked...)
	}
	if a.Web != "" && !origin.Address.Group {
		for _, account := range scopes {
			chats := store.NewID(a.Web, string(account))
			scopes, effects.Purges = append(scopes, chats), append(effects.Purges, web.Purges(chats)...)
		}
	}
	for _, chat := range scopes {
		threads, err := a.Store.Sessions(ctx, string(chat)+"/", "", math.MaxInt32)
		tasks, tasksErr := a.Store.Sessions(ctx, background.Prefix(string(chat)), "", math.MaxInt32)
		if err := errors.Join(err, tasksErr); err != nil {
			return nil, effects, err
		}
		for _, session := range slices.Concat(threads, tasks, []store.SessionID{store.SessionID(chat)}) {
			effects.Interrupts = append(effects.Interrupts, store.Interrupt{Session: session, Discard: true})
			effects.Records = append(effects.Records, channels.DeadLetters.Delete("", string(session)))
		}
	}
	return scopes, effects, nil
}
