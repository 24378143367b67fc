// Package access says who people are and what they may do, and has the chat commands that change that.
//
// Start at Access.Identify, which finds a person and their role, and at Access.Rights.
// admit.go lets people in, link.go joins their accounts, and preferences.go keeps their language and zone.
package access

import (
	"cmp"
	"context"
	"errors"
	"log/slog"
	"maps"
	"math"
	"slices"
	"strings"
	"time"

	"magpie/internal/feature"
	"magpie/internal/i18n"
	"magpie/store"
)

// Role is someone's level of access in a chat. A higher role has all the rights of a lower one.
type Role int

// The roles.
const (
	Stranger Role = iota
	Member
	Owner
)

func (r Role) name() i18n.Text { return [...]i18n.Text{"stranger", "member", "owner"}[r] }

// person is the stored record of a person. A person's id is that of their first account.
type person struct {
	Linked   []store.ID `json:"linked,omitempty"`    // their other accounts
	InGroups []store.ID `json:"in_groups,omitempty"` // other ids under which groups see them
	Lang     i18n.Lang  `json:"lang,omitempty"`      // chosen with /lang
	Spoken   i18n.Lang  `json:"spoken,omitempty"`    // detected from their messages
	Zone     string     `json:"zone,omitempty"`
}

// link says which person an additional account belongs to.
type link struct {
	Person store.ID `json:"person"`
	// InGroups marks an id that identifies the person only in groups, and has no private chat.
	InGroups bool `json:"in_groups,omitempty"`
}

// These records are named by an id, and have no scope.
const (
	people = store.Kind[person]("person")
	links  = store.Kind[link]("link")
	// routes holds the Address.Route of an account's private chat, on platforms that need one.
	routes = store.Kind[string]("route")
	// admissions holds true after /allow and false after /revoke. Either overrides the configuration.
	admissions = store.Kind[bool]("admission")
)

// Platforms is what Access needs of channels.Hub.
type Platforms interface {
	// PlatformAddress returns the address with the chat's current id on its platform, which differs once a group has moved.
	PlatformAddress(context.Context, store.Address) (store.Address, error)
	// Lang is the usual language of a channel's users, or "".
	Lang(channel string) i18n.Lang
}

// Access identifies people and decides their rights, under one configuration.
type Access struct {
	Store     store.Store
	Platforms Platforms
	Features  feature.Set
	// Configured lists the owners that the configuration names.
	Configured []store.ID
	// Operator is the account of whoever uses the terminal. They can read all the data anyway, so they are always an owner.
	Operator store.ID
	// Web names the console's channel. It has no accounts of its own: its chats and senders use the full id of an account on another channel.
	Web string
	// Allow lists, by channel, the platform ids of the people and groups that are members, or "*".
	Allow     map[string][]string
	ToolRules []ToolRule
	Folders   []FolderGrant
	Models    []string // the names of the configured models, in order
	Offered   []string // the models that members may choose besides the first
	// Code is this daemon's code for /claim, which makes its sender the owner if there is none yet. See ShareCode.
	Code string
	Zone *time.Location // the default time zone
	Log  *slog.Logger
}

// Feature returns the chat commands and routes that manage people.
func (a *Access) Feature() feature.Feature {
	return feature.Feature{Name: "access", Ops: []feature.Op{
		{Command: "timezone [ZONE]", Run: a.timezone, Help: i18n.Text("Show or set your time zone")},
		{Command: "lang [en|zh|ja|auto]", Run: a.lang, Help: i18n.Text("Choose the language of my own words")},
		{Command: "link CODE|ID", Need: feature.Anyone, Queue: feature.Queued, Check: a.checkLink, Run: a.join},
		{Command: "link", Need: feature.Anyone, Run: a.offerLink, Help: i18n.Text("Join your accounts on two platforms")},
		{Command: "unlink [ID]", Run: a.unlink, Help: i18n.Text("Undo /link")},
		{Command: "whoami", Run: a.whoami, Help: i18n.Text("Show your id and role")},
		{Command: "allow ID|here", Route: "POST /people/{id}/allow", Need: feature.Owner, Run: a.admit(true),
			Help: i18n.Text("Let a person in by id, or this group with /allow here")},
		{Command: "allow", Need: feature.Owner, Run: a.admit(true)}, // which asks for the id
		{Command: "revoke ID|here", Route: "POST /people/{id}/revoke", Need: feature.Owner, Run: a.admit(false),
			Help: i18n.Text("Shut a person or a group out")},
		{Command: "revoke", Need: feature.Owner, Run: a.admit(false)},
		{Command: "claim [CODE]", Need: feature.Anyone, Run: a.claim},
		{Route: "GET /people", Need: feature.Owner, Serve: func(ctx context.Context, r *feature.Request) (any, error) {
			all, err := a.People(ctx)
			return feature.Paginate(r, all, err)
		}},
	}}
}

// Identify fills in an origin's person, language and zone from its account, and returns their role in its chat.
func (a *Access) Identify(ctx context.Context, origin store.Origin) (store.Origin, Role, error) {
	today, err := a.Platforms.PlatformAddress(ctx, origin.Address)
	if err != nil {
		return origin, Stranger, err
	}
	return a.identify(ctx, origin, today.ID())
}

// identify also takes the id that the platform has for the chat today: a group that has moved may be listed under either id.
func (a *Access) identify(ctx context.Context, origin store.Origin, today store.ID) (store.Origin, Role, error) {
	linked, _, err := links.Get(ctx, a.Store, "", string(origin.Account))
	if err != nil {
		return origin, Stranger, err
	}
	origin.Person = origin.Account
	if origin.Address.Group || !linked.InGroups {
		origin.Person = cmp.Or(linked.Person, origin.Account)
	}
	known, err := a.person(ctx, origin.Person)
	if err != nil {
		return origin, Stranger, err
	}
	origin.Lang = cmp.Or(known.Lang, known.Spoken, origin.Lang, a.Platforms.Lang(origin.Address.Channel))
	origin.Zone = known.Zone
	role, err := a.role(ctx, origin, today, append(known.Linked, origin.Person))
	return origin, role, err
}

// IsOwner reports whether an origin's account is known to be an owner's.
func (a *Access) IsOwner(ctx context.Context, origin store.Origin) bool {
	_, role, _ := a.Identify(ctx, origin) // after an error the role is Stranger
	return role == Owner
}

// InChat builds and identifies an origin for the chat with an address key. For a group, inGroup is the sender's account.
// If inGroup is empty, the chat is private and the sender is its own account.
func (a *Access) InChat(ctx context.Context, key string, inGroup store.ID) (origin store.Origin, _ Role, err error) {
	chat, thread, _ := strings.Cut(key, "/")
	origin = store.Origin{Account: cmp.Or(inGroup, a.accountOf(store.ID(chat))), Address: store.PrivateChat(store.ID(chat))}
	origin.Address.Thread, origin.Address.Group = thread, inGroup != ""
	if !origin.Address.Group {
		if origin.Address.Route, _, err = routes.Get(ctx, a.Store, "", chat); err != nil {
			return origin, Stranger, err
		}
	}
	return a.Identify(ctx, origin)
}

// accountOf returns the account that a private chat belongs to. A group's id is returned unchanged.
func (a *Access) accountOf(chat store.ID) store.ID {
	if channel, account := chat.Split(); channel == a.Web {
		return store.ID(account)
	}
	return chat
}

func (a *Access) role(ctx context.Context, origin store.Origin, today store.ID, accounts []store.ID) (Role, error) {
	owners, err := a.owners(ctx)
	if err != nil {
		return Stranger, err
	}
	if slices.ContainsFunc(accounts, func(id store.ID) bool { return id == a.Operator || slices.Contains(owners, id) }) {
		return Owner, nil
	}
	ids := accounts
	if origin.Address.Group {
		ids = slices.Concat(accounts, []store.ID{origin.Address.ID(), today}, origin.Within)
	}
	if admitted, revoked, err := a.admission(ctx, ids...); !admitted || revoked || err != nil {
		return Stranger, err
	}
	return Member, nil
}

// admission reports whether any of the ids is admitted, and whether any is revoked.
func (a *Access) admission(ctx context.Context, ids ...store.ID) (admitted, revoked bool, err error) {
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

func (a *Access) person(ctx context.Context, id store.ID) (person, error) {
	known, _, err := people.Get(ctx, a.Store, "", string(id))
	return known, err
}

// accountsOf lists a person's linked accounts, and then their first account.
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

// Owners lists the private chats of the bot's owners.
func (a *Access) Owners(ctx context.Context) ([]store.Origin, error) {
	owners, err := a.owners(ctx)
	return a.privateChats(ctx, owners, err)
}

// Accounts lists the private chats of a person's accounts.
func (a *Access) Accounts(ctx context.Context, id store.ID) ([]store.Origin, error) {
	accounts, err := a.accountsOf(ctx, id)
	return a.privateChats(ctx, accounts, err)
}

func (a *Access) privateChats(ctx context.Context, accounts []store.ID, err error) ([]store.Origin, error) {
	chats := make([]store.Origin, len(accounts))
	for i := 0; i < len(accounts) && err == nil; i++ {
		chats[i], _, err = a.InChat(ctx, string(accounts[i]), "")
	}
	if err != nil {
		return nil, err
	}
	return chats, nil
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

// Known is a person or a group, as People lists them.
type Known struct {
	ID      store.ID   `json:"id"`
	Role    string     `json:"role"`
	Revoked bool       `json:"revoked,omitempty"`
	Linked  []store.ID `json:"linked,omitempty"`
}

// People lists, sorted by id, everyone who is named in the configuration or appears in the store.
func (a *Access) People(ctx context.Context) ([]Known, error) {
	ids, err := a.knownIDs(ctx)
	if err != nil {
		return nil, err
	}
	all := map[store.ID]Known{}
	for _, id := range ids {
		origin, role, roleErr := a.Identify(ctx, store.Origin{Account: id, Address: store.PrivateChat(id)})
		known, personErr := a.person(ctx, origin.Person)
		_, revoked, err := a.admission(ctx, id)
		if err := errors.Join(roleErr, personErr, err); err != nil {
			return nil, err
		}
		all[origin.Person] = Known{origin.Person, string(role.name()), revoked && role != Owner, known.Linked}
	}
	return slices.SortedFunc(maps.Values(all), func(a, b Known) int { return cmp.Compare(a.ID, b.ID) }), nil
}

// IDs lists the ids of People.
func (a *Access) IDs(ctx context.Context) (ids []store.ID, err error) {
	all, err := a.People(ctx)
	for _, known := range all {
		ids = append(ids, known.ID)
	}
	return ids, err
}

func (a *Access) knownIDs(ctx context.Context) ([]store.ID, error) {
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
