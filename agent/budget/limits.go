package budget

import (
	"cmp"
	"context"
	"maps"
	"slices"
	"strings"
	"time"

	"magpie/internal/i18n"
	"magpie/store"
)

// The names of the limits, as /budget has them. One person's is named by their id.
const (
	TotalLimit  = "total"
	SharedLimit = "shared"
	MemberLimit = "member"
)

// changes is what owners have set with /budget, by the limit's name. Today overrides Always, which overrides the configuration.
type changes struct {
	Always map[string]Change `json:"always,omitempty"`
	Today  map[string]Change `json:"today,omitempty"`
	Day    string            `json:"day,omitempty"` // of Today
}

// Change replaces the bounds of a limit that are not nil. The zero Change returns the limit to the configuration.
type Change struct {
	Tokens *int64 `json:"tokens,omitempty"`
	Micros *int64 `json:"micros,omitempty"`
}

const changed = store.Kind[changes]("budget")

func (m *Meter) changes(ctx context.Context) (changes, int64, error) {
	set, version, err := changed.Get(ctx, m.Store, "", "limits")
	if today := m.Day(time.Now()); set.Day != today {
		set.Day, set.Today = today, nil
	}
	return set, version, err
}

// apply returns a limit on an account after the changes of those names, of which the last counts most.
func (c changes) apply(limit store.Limit, account store.ID, names ...string) store.Limit {
	limit.Account = account
	for _, name := range names {
		for _, to := range []Change{c.Always[name], c.Today[name]} {
			limit.Tokens, limit.Micros = *cmp.Or(to.Tokens, &limit.Tokens), *cmp.Or(to.Micros, &limit.Micros)
		}
	}
	return limit
}

// IsSet reports whether a limit bounds anything.
func IsSet(limit store.Limit) bool { return limit.Tokens > 0 || limit.Micros > 0 }

// own is a payer's own limit. An owner has one only if it was set for them, and only on their unattended work.
func (m *Meter) own(set changes, payer Payer) store.Limit {
	person, account := payer.Origin.Person, payer.Origin.Account
	switch {
	case payer.Attended:
		return store.Limit{}
	case payer.Owner:
		return set.apply(store.Limit{}, Person+person, string(account), string(person))
	}
	return set.apply(m.Member, Person+person, MemberLimit, string(account), string(person))
}

// Own is today's limit on a payer alone.
func (m *Meter) Own(ctx context.Context, payer Payer) (store.Limit, error) {
	set, _, err := m.changes(ctx)
	return m.own(set, payer), err
}

// Total is today's limit on everyone together.
func (m *Meter) Total(ctx context.Context) (store.Limit, error) {
	set, _, err := m.changes(ctx)
	return m.named(set, TotalLimit), err
}

// limits lists those that are set and apply to a payer, their own first.
func (m *Meter) limits(set changes, payer Payer) []store.Limit {
	total := m.named(set, TotalLimit)
	limits := []store.Limit{total}
	if !payer.Attended {
		total.Tokens -= total.Tokens / ownersPart
		total.Micros -= total.Micros / ownersPart
		limits = []store.Limit{m.own(set, payer), m.named(set, SharedLimit), total}
	}
	return slices.DeleteFunc(limits, func(limit store.Limit) bool { return !IsSet(limit) })
}

// ChangeLimit returns the write that changes the limit of a name, for today or always, and what that limit then is today.
func (m *Meter) ChangeLimit(ctx context.Context, name string, to Change, always bool) (store.Record, store.Limit, error) {
	set, version, err := m.changes(ctx)
	set.put(name, to, always)
	return changed.Put("", "limits", set).If(version), m.named(set, name), err
}

// NamedLimit is a limit as it is today, and as it is on other days.
type NamedLimit struct {
	Name         string
	Today, Usual store.Limit
}

// Limits lists the three common limits, and then those that were set for single people.
func (m *Meter) Limits(ctx context.Context) (limits []NamedLimit, err error) {
	set, _, err := m.changes(ctx)
	names := slices.Concat([]string{SharedLimit, TotalLimit, MemberLimit}, slices.Sorted(maps.Keys(set.Always)), slices.Sorted(maps.Keys(set.Today)))
	for i, name := range names {
		if !slices.Contains(names[:i], name) {
			limits = append(limits, NamedLimit{name, m.named(set, name), m.named(changes{Always: set.Always}, name)})
		}
	}
	return limits, err
}

// put records a change. The zero Change undoes all others of that name.
func (c *changes) put(name string, to Change, always bool) {
	if to == (Change{}) {
		delete(c.Always, name)
		delete(c.Today, name)
		return
	}
	merge := func(into map[string]Change) map[string]Change {
		if into == nil {
			into = map[string]Change{}
		}
		into[name] = Change{cmp.Or(to.Tokens, into[name].Tokens), cmp.Or(to.Micros, into[name].Micros)}
		return into
	}
	c.Today = merge(c.Today) // also if always, or an earlier change for today would hide this one
	if always {
		c.Always = merge(c.Always)
	}
}

// named is today's limit of that name. That of all members has no account.
func (m *Meter) named(set changes, name string) store.Limit {
	switch name {
	case TotalLimit:
		return set.apply(m.Daemon, All, name)
	case SharedLimit:
		return set.apply(m.Shared, Shared, name)
	case MemberLimit:
		return set.apply(m.Member, "", name)
	}
	return set.apply(m.Member, Person+store.ID(name), MemberLimit, name)
}

// DescribeLimit gives a limit in words.
func DescribeLimit(lang i18n.Lang, limit store.Limit) string {
	var parts []string
	if limit.Tokens > 0 {
		parts = append(parts, lang.F("%d tokens", limit.Tokens))
	}
	if limit.Micros > 0 {
		parts = append(parts, dollars(limit.Micros))
	}
	return cmp.Or(strings.Join(parts, ", "), lang.F("no limit"))
}
