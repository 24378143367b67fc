package router

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strings"

	"magpie/internal/feature"
	"magpie/store"
)

// Obey runs a chat command for someone who is not in a chat. It returns the writes, without the answer.
func (r *Router) Obey(ctx context.Context, origin store.Origin, name, args string) (answer string, effects store.Effects, err error) {
	asked := &request{Router: r, args: args}
	if asked.origin, asked.role, err = r.identify(ctx, origin); err != nil {
		return "", effects, err
	}
	command, known := r.findCommand(name)
	if !known || asked.role == stranger {
		return "", effects, fmt.Errorf("the command %s cannot be run", name)
	}
	err = asked.obey(ctx, command)
	answer, effects = Answer(origin, asked.Effects)
	return answer, effects, err
}

// Answer parts a command's letters to its sender from its other effects.
func Answer(sender store.Origin, effects store.Effects) (string, store.Effects) {
	var texts []string
	effects.Outbox = slices.DeleteFunc(effects.Outbox, func(letter store.Letter) bool {
		if letter.To == sender.Address {
			texts = append(texts, letter.Text)
		}
		return letter.To == sender.Address
	})
	return strings.Join(texts, "\n"), effects
}

// IsOff reports whether a group of tools is switched off in someone's private chat.
func (r *Router) IsOff(ctx context.Context, origin store.Origin, group feature.Group) bool {
	origin, role, _ := r.identify(ctx, origin) // after an error it is a stranger's
	return slices.Contains(r.toolsOff(origin, role, origin.Address.ID()), group)
}

// InChat returns the origin of a message in the chat that has an address's key, and reports whether
// its sender is allowed there. That is the account in a group, or if it is empty the private chat's own.
func (a *Access) InChat(ctx context.Context, key string, inGroup store.ID) (origin store.Origin, allowed bool, err error) {
	chat, thread, _ := strings.Cut(key, "/")
	origin = store.Origin{Account: cmp.Or(inGroup, a.chatsAccount(store.ID(chat))), Address: store.PrivateChat(store.ID(chat))}
	origin.Address.Thread, origin.Address.Group = thread, inGroup != ""
	if !origin.Address.Group {
		if origin.Address.Route, _, err = routes.Get(ctx, a.Store, "", chat); err != nil {
			return origin, false, err
		}
	}
	return a.Allowed(ctx, origin)
}

// chatsAccount names the account whose private chat has an id. For a group's id it returns that.
func (a *Access) chatsAccount(chat store.ID) store.ID {
	if channel, account := chat.Split(); channel == a.Web {
		return store.ID(account)
	}
	return chat
}

// PrivateChats lists the ids of a person's private chats, those on the web included.
func (a *Access) PrivateChats(ctx context.Context, id store.ID) (chats []store.ID, err error) {
	accounts, err := a.accountsOf(ctx, id)
	for _, account := range accounts {
		chats = append(chats, account, store.NewID(a.Web, string(account)))
	}
	slices.Sort(chats)
	return chats, err
}
