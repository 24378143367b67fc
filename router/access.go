package router

import (
	"cmp"
	"context"
	"slices"

	"magpie/channels"
	"magpie/internal/i18n"
	"magpie/store"
)

type role int

const (
	stranger role = iota
	member
	owner
)

func (r role) name() i18n.Text { return [...]i18n.Text{"stranger", "member", "owner"}[r] }

// person is what is known of someone beside their first account, whose id is theirs.
type person struct {
	Linked   []store.ID `json:"linked,omitempty"`    // their other accounts
	InGroups []store.ID `json:"in_groups,omitempty"` // the ids that stand for them in groups
	Lang     i18n.Lang  `json:"lang,omitempty"`      // chosen with /lang
	Spoken   i18n.Lang  `json:"spoken,omitempty"`    // as seen in their messages
	Zone     string     `json:"zone,omitempty"`
}

// link makes an account that of a person who was first known by another.
type link struct {
	Person store.ID `json:"person"`
	// InGroups marks an id that stands for the person in groups only, and has no private chat.
	InGroups bool `json:"in_groups,omitempty"`
}

// These records are named by an id, and have no scope.
const (
	people = store.Kind[person]("person")
	links  = store.Kind[link]("link")
	// routes holds the Route of an account's private chat, where it has one.
	routes = store.Kind[string]("route")
	// admissions holds true after /allow and false after /revoke. Either overrides the configuration.
	admissions = store.Kind[bool]("admission")
)

// Access says who people are and what they may do.
type Access struct {
	Store    store.Store
	Channels *channels.Hub
	// Configured are the owners of the configuration.
	Configured []store.ID
	// Operator is whoever sits at the terminal. Having the data, they are always an owner.
	Operator store.ID
	// Web names the console's channel. It has no accounts of its own: its chats and senders bear the whole id of another's.
	Web string
	// Allow lists, by channel, the platform ids of the people and groups that are members, or "*".
	Allow map[string][]string
	// Code makes its sender the owner while there is none. It is this daemon's; see ShareCode.
	Code string
}

func (a *Access) person(ctx context.Context, id store.ID) (person, error) {
	known, _, err := people.Get(ctx, a.Store, "", string(id))
	return known, err
}

// accountsOf lists a person's accounts, the first of them last.
func (a *Access) accountsOf(ctx context.Context, id store.ID) ([]store.ID, error) {
	known, err := a.person(ctx, id)
	return append(known.Linked, id), err
}

func (a *Access) owners(ctx context.Context) ([]store.ID, error) {
	if len(a.Configured) > 0 {
		return a.Configured, nil
	}
	return claimed.List(ctx, a.Store, "")
}

// Owners implements channels.Host.
func (a *Access) Owners(ctx context.Context) ([]store.Origin, error) {
	owners, err := a.owners(ctx)
	if err != nil {
		return nil, err
	}
	return a.privateChats(ctx, owners)
}

// Accounts implements channels.Host.
func (a *Access) Accounts(ctx context.Context, id store.ID) ([]store.Origin, error) {
	accounts, err := a.accountsOf(ctx, id)
	if err != nil {
		return nil, err
	}
	return a.privateChats(ctx, accounts)
}

func (a *Access) privateChats(ctx context.Context, accounts []store.ID) (chats []store.Origin, err error) {
	for _, account := range accounts {
		origin := store.Origin{Account: account, Address: store.PrivateChat(account)}
		if origin.Address.Route, _, err = routes.Get(ctx, a.Store, "", string(account)); err != nil {
			return nil, err
		}
		if origin, _, err = a.identify(ctx, origin); err != nil {
			return nil, err
		}
		chats = append(chats, origin)
	}
	return chats, nil
}

// Allowed brings an origin up to date, and reports whether its person may use the bot in its chat.
func (a *Access) Allowed(ctx context.Context, origin store.Origin) (store.Origin, bool, error) {
	origin, role, err := a.identify(ctx, origin)
	return origin, role != stranger, err
}

// IsOwner reports whether an origin's account is known to be an owner's.
func (a *Access) IsOwner(ctx context.Context, origin store.Origin) bool {
	_, role, _ := a.identify(ctx, origin) // after an error it is a stranger's
	return role == owner
}

// identify fills in an origin's person, language and zone from its account, and returns their role in its chat.
func (a *Access) identify(ctx context.Context, origin store.Origin) (store.Origin, role, error) {
	linked, _, err := links.Get(ctx, a.Store, "", string(origin.Account))
	if err != nil {
		return origin, stranger, err
	}
	origin.Person = origin.Account
	if origin.Address.Group || !linked.InGroups {
		origin.Person = cmp.Or(linked.Person, origin.Account)
	}
	known, err := a.person(ctx, origin.Person)
	if err != nil {
		return origin, stranger, err
	}
	origin.Lang = cmp.Or(known.Lang, known.Spoken, origin.Lang, a.Channels.Limits(origin.Address.Channel).Lang)
	origin.Zone = known.Zone
	role, err := a.role(ctx, origin, append(known.Linked, origin.Person))
	return origin, role, err
}

func (a *Access) role(ctx context.Context, origin store.Origin, accounts []store.ID) (role, error) {
	owners, err := a.owners(ctx)
	if err != nil {
		return stranger, err
	}
	if slices.ContainsFunc(accounts, func(id store.ID) bool { return id == a.Operator || slices.Contains(owners, id) }) {
		return owner, nil
	}
	admitted, revoked, err := a.verdict(ctx, accounts)
	if revoked || err != nil {
		return stranger, err
	}
	if origin.Address.Group {
		today, err := a.Channels.PlatformAddress(ctx, origin.Address) // a group that has moved may be listed under either id
		if err != nil {
			return stranger, err
		}
		open, shut, err := a.verdict(ctx, append([]store.ID{origin.Address.ID(), today.ID()}, origin.Within...))
		if shut || err != nil {
			return stranger, err
		}
		admitted = admitted || open
	}
	if admitted {
		return member, nil
	}
	return stranger, nil
}

// verdict reports whether any of the ids is admitted, and whether any is revoked.
func (a *Access) verdict(ctx context.Context, ids []store.ID) (admitted, revoked bool, err error) {
	for _, id := range ids {
		allowed, version, err := admissions.Get(ctx, a.Store, "", string(id))
		if err != nil {
			return false, false, err
		}
		channel, platformID := id.Split()
		admitted = admitted || allowed || slices.Contains(a.Allow[channel], "*") || slices.Contains(a.Allow[channel], platformID)
		revoked = revoked || version != 0 && !allowed
	}
	return admitted, revoked, nil
}
