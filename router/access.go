package router

import (
	"context"
	"crypto/subtle"
	"slices"
	"strings"
	"time"

	"magpie/channels"
	"magpie/store"
)

type role int

const (
	stranger role = iota
	member
	owner
)

func (r role) String() string { return [...]string{"stranger", "member", "owner"}[r] }

const (
	// claimed holds the owner who sent /claim. The configuration's owners, once there are any, replace them.
	claimed = store.Kind[store.ID]("owner")
	// turnedAway marks the strangers who have been told their id today.
	turnedAway = store.Kind[bool]("stranger")
)

// Access says what people may do.
type Access struct {
	Store    store.Store
	Channels *channels.Hub
	// Owners are those of the configuration.
	Owners []store.ID
	// Operator is whoever sits at the terminal. Having the data, they are always an owner.
	Operator store.ID
	// Allow lists, by channel, the platform ids of the people and groups that are members, or "*".
	Allow map[string][]string
	// Code makes its sender the owner while there is none. If it is empty, nobody can claim the bot.
	Code string
}

func (a *Access) owners(ctx context.Context) ([]store.ID, error) {
	if len(a.Owners) > 0 {
		return a.Owners, nil
	}
	return claimed.List(ctx, a.Store, "")
}

// Owned reports whether the bot has an owner in a chat.
func (a *Access) Owned(ctx context.Context) (bool, error) {
	owners, err := a.owners(ctx)
	return len(owners) > 0, err
}

// Allowed reports whether a person may use the bot in a chat.
func (a *Access) Allowed(ctx context.Context, origin store.Origin) (bool, error) {
	role, err := a.role(ctx, origin)
	return role != stranger, err
}

func (a *Access) role(ctx context.Context, origin store.Origin) (role, error) {
	owners, err := a.owners(ctx)
	if err != nil {
		return stranger, err
	}
	if origin.Person == a.Operator || slices.Contains(owners, origin.Person) {
		return owner, nil
	}
	// A group that has moved may be listed under either id.
	today, err := a.Channels.PlatformAddress(ctx, origin.Address)
	if err != nil {
		return stranger, err
	}
	ids := append([]store.ID{origin.Person, origin.Address.ID(), today.ID()}, origin.Within...)
	for _, entry := range a.Allow[origin.Address.Channel] {
		if entry == "*" || slices.Contains(ids, store.NewID(origin.Address.Channel, entry)) {
			return member, nil
		}
	}
	return stranger, nil
}

// turnAway tells a stranger their id, and the log how to admit them, once a day.
func (r *request) turnAway(ctx context.Context) error {
	person := r.origin.Person
	told, _, err := turnedAway.Get(ctx, r.Store, "", string(person))
	if told || err != nil {
		return err
	}
	channel, id := person.Split()
	r.Log.Info("a stranger was turned away; to admit them, add their id to channels."+channel+".allow",
		"id", id, "name", r.origin.Name, "chat", r.origin.Address.Chat)
	r.Records = append(r.Records, turnedAway.Put("", string(person), true).For(24*time.Hour))
	r.say("This bot is private. Its owner can let you in by your id: %s", person)
	return nil
}

func (r *request) claim(ctx context.Context) error {
	owned, err := r.Access.Owned(ctx)
	switch {
	case err != nil:
		return err
	case owned && r.role == stranger:
		return r.turnAway(ctx)
	case owned:
		r.say("This bot has an owner already.")
	case r.origin.Address.Group && r.origin.Person == r.origin.Address.ID() || r.origin.Person == r.Access.Operator:
		r.say("Send that from your own account, in a private chat with the bot.")
	case r.Access.Code == "" || subtle.ConstantTimeCompare([]byte(strings.ToUpper(r.args)), []byte(r.Access.Code)) != 1:
		r.say("That is not the code. The daemon's log shows it, and it changes with each start.")
	default:
		r.Records = append(r.Records, claimed.Put("", "claimed", r.origin.Person).If(0))
		r.say("You are the owner now. Say something, or send /help.")
	}
	return nil
}
