package router

import (
	"cmp"
	"context"
	"errors"
	"maps"
	"math"
	"slices"
	"strings"

	"magpie/agent/background"
	"magpie/agent/tools"
	"magpie/channels"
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
		return "", effects, errors.New("the command " + name + " cannot be run")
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
func (r *Router) IsOff(ctx context.Context, origin store.Origin, group tools.Group) bool {
	origin, role, _ := r.identify(ctx, origin) // after an error it is a stranger's
	return slices.Contains(r.toolsOff(origin, role, origin.Address.ID()), group)
}

// EraseThread forgets what memory has archived of an origin's thread. It returns the writes that stop all work there, and delete its history.
func (r *Router) EraseThread(ctx context.Context, origin store.Origin) (store.Effects, error) {
	asked := &request{Router: r, origin: origin, role: member}
	_, stopErr := asked.stopOthers(ctx, true)
	tasks, tasksErr := r.Store.Sessions(ctx, background.Prefix(origin.Address.Key()), "", math.MaxInt32)
	conversations, err := r.Store.Conversations(ctx, asked.session())
	for _, conversation := range conversations {
		if r.Memory != nil && err == nil {
			var forgotten store.Effects
			if forgotten, err = r.Memory.Deleted(ctx, origin, asked.session(), conversation.Number); err == nil {
				err = r.Store.Apply(ctx, forgotten) // each builds on the last
			}
		}
	}
	for _, session := range append(tasks, asked.session()) {
		asked.Interrupts = append(asked.Interrupts, store.Interrupt{Session: session, Discard: true})
	}
	asked.Outbox, asked.Records = nil, append(asked.Records, channels.DeadLetters.Delete("", origin.Address.Key()))
	return asked.Effects, errors.Join(stopErr, tasksErr, err)
}

// InChat returns the origin of a message in the chat that has an address's key, and reports whether
// its sender is allowed there. That is the account in a group, or if it is empty the private chat's own.
func (a *Access) InChat(ctx context.Context, key string, inGroup store.ID) (origin store.Origin, allowed bool, err error) {
	chat, thread, _ := strings.Cut(key, "/")
	origin = store.Origin{Account: cmp.Or(inGroup, a.accountOf(store.ID(chat))), Address: store.PrivateChat(store.ID(chat))}
	if origin.Address.Thread, origin.Address.Group = thread, inGroup != ""; inGroup == "" {
		if origin.Address.Route, _, err = routes.Get(ctx, a.Store, "", chat); err != nil {
			return origin, false, err
		}
	}
	return a.Allowed(ctx, origin)
}

// accountOf names the account whose private chat has an id. For a group's id it returns that.
func (a *Access) accountOf(chat store.ID) store.ID {
	if channel, account := chat.Split(); channel == a.Web {
		return store.ID(account)
	}
	return chat
}

// PrivateChats lists the ids of a person's private chats, those on the web included.
func (a *Access) PrivateChats(ctx context.Context, id store.ID) (chats []store.ID, err error) {
	known, _, err := people.Get(ctx, a.Store, "", string(id))
	for _, account := range append(known.Linked, id) {
		chats = append(chats, account, store.NewID(a.Web, string(account)))
	}
	slices.Sort(chats)
	return chats, err
}

// Known is a person or a group.
type Known struct {
	ID      store.ID   `json:"id"`
	Role    string     `json:"role"`
	Revoked bool       `json:"revoked,omitempty"`
	Linked  []store.ID `json:"linked,omitempty"`
}

// People lists, by id, those whom the configuration names or the store has a trace of.
func (a *Access) People(ctx context.Context) ([]Known, error) {
	ids, err := a.traces(ctx)
	if err != nil {
		return nil, err
	}
	all := map[store.ID]Known{}
	for _, id := range ids {
		origin, role, roleErr := a.identify(ctx, store.Origin{Account: id, Address: store.PrivateChat(id)})
		known, _, personErr := people.Get(ctx, a.Store, "", string(origin.Person))
		_, revoked, err := a.verdict(ctx, []store.ID{id})
		if err := errors.Join(roleErr, personErr, err); err != nil {
			return nil, err
		}
		all[origin.Person] = Known{origin.Person, string(role.name()), revoked && role != owner, known.Linked}
	}
	return slices.SortedFunc(maps.Values(all), func(a, b Known) int { return cmp.Compare(a.ID, b.ID) }), nil
}

func (a *Access) traces(ctx context.Context) ([]store.ID, error) {
	owners, ownersErr := a.owners(ctx)
	sessions, err := a.Store.Sessions(ctx, "", "", math.MaxInt32)
	ids := append([]store.ID{a.Operator}, owners...)
	for _, session := range sessions {
		if chat, _, _ := strings.Cut(string(session), "/"); strings.Contains(chat, ":") {
			ids = append(ids, a.accountOf(store.ID(chat)))
		}
	}
	for channel, allowed := range a.Allow {
		for _, id := range allowed {
			if id != "*" {
				ids = append(ids, store.NewID(channel, id))
			}
		}
	}
	for _, kind := range []string{string(people), string(admissions), string(announced)} {
		records, readErr := a.Store.Records(ctx, kind, "")
		for _, record := range records {
			ids = append(ids, store.ID(record.Name))
		}
		err = errors.Join(err, readErr)
	}
	slices.Sort(ids)
	return slices.Compact(ids), errors.Join(ownersErr, err)
}
