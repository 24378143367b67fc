package router

import (
	"cmp"
	"context"
	"errors"
	"maps"
	"math"
	"slices"
	"strings"

	"magpie/store"
)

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
		known, personErr := a.person(ctx, origin.Person)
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
			ids = append(ids, a.chatsAccount(store.ID(chat)))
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
