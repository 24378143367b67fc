package budget

import (
	"cmp"
	"context"
	"maps"
	"math"
	"slices"
	"strconv"
	"strings"
	"time"

	"magpie/internal/feature"
	"magpie/internal/i18n"
	"magpie/store"
)

// The names of the limits, as /budget has them. One person's is named by their id.
const (
	totalLimit  = "total"
	sharedLimit = "shared"
	memberLimit = "member"
)

// changes is what owners have set with /budget, by the limit's name. Today overrides Always, which overrides the configuration.
type changes struct {
	Always map[string]change `json:"always,omitempty"`
	Today  map[string]change `json:"today,omitempty"`
	Day    string            `json:"day,omitempty"` // of Today
}

// change replaces the bounds that are not nil.
type change struct {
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
		for _, to := range []change{c.Always[name], c.Today[name]} {
			limit.Tokens, limit.Micros = *cmp.Or(to.Tokens, &limit.Tokens), *cmp.Or(to.Micros, &limit.Micros)
		}
	}
	return limit
}

func isSet(limit store.Limit) bool { return limit.Tokens > 0 || limit.Micros > 0 }

// own is a payer's own limit. An owner has one only if it was set for them, and only on their unattended work.
func (m *Meter) own(set changes, payer Payer) store.Limit {
	person, account := payer.Origin.Person, payer.Origin.Account
	switch {
	case payer.Attended:
		return store.Limit{}
	case payer.Owner:
		return set.apply(store.Limit{}, Person+person, string(account), string(person))
	}
	return set.apply(m.Member, Person+person, memberLimit, string(account), string(person))
}

// Own is today's limit on a payer alone.
func (m *Meter) Own(ctx context.Context, payer Payer) (store.Limit, error) {
	set, _, err := m.changes(ctx)
	return m.own(set, payer), err
}

// Total is today's limit on everyone together.
func (m *Meter) Total(ctx context.Context) (store.Limit, error) {
	set, _, err := m.changes(ctx)
	return m.named(set, totalLimit), err
}

// limits lists those that are set and apply to a payer, their own first.
func (m *Meter) limits(set changes, payer Payer) []store.Limit {
	total := m.named(set, totalLimit)
	limits := []store.Limit{total}
	if !payer.Attended {
		total.Tokens -= total.Tokens / ownersPart
		total.Micros -= total.Micros / ownersPart
		limits = []store.Limit{m.own(set, payer), m.named(set, sharedLimit), total}
	}
	return slices.DeleteFunc(limits, func(limit store.Limit) bool { return !isSet(limit) })
}

// Feature brings /usage and /budget.
func (m *Meter) Feature() feature.Feature {
	return feature.Feature{Name: "budget", Ops: []feature.Op{
		{Command: "usage all", Need: feature.Owner, Run: m.usageOfAll},
		{Command: "usage", Run: m.usage, Help: i18n.Text("Show tokens, cost and your daily limit")},
		{Command: "budget NAME AMOUNT [today|always]", Need: feature.Owner, Run: m.setLimit, Help: i18n.Text("Show or change the daily limits")},
		{Command: "budget", Run: m.showLimits},
	}}
}

var errNotPrivate = i18n.Errorf("Everyone's usage is shown only to an owner, in a private chat.")

func (m *Meter) setLimit(ctx context.Context, call *feature.Call, args string) error {
	set, version, err := m.changes(ctx)
	if err != nil {
		return err
	}
	name, to, always, ok := parseChange(strings.Fields(args))
	switch {
	case !ok:
		call.Reply(howToChange(call.Origin.Lang))
		return nil
	case to.Micros != nil && *to.Micros > 0 && m.Unpriced != "":
		return i18n.Errorf("A limit in money needs a price for %s. Set that in the configuration, or give a number of tokens.", m.Unpriced)
	}
	set.put(name, to, always)
	call.Records = append(call.Records, changed.Put("", "limits", set).If(version))
	if now := describeLimit(call.Origin.Lang, m.named(set, name)); always || to == (change{}) {
		call.Say("The daily limit for %s is now: %s.", name, now)
	} else {
		call.Say("For today, the limit for %s is: %s. To keep it, add the word always.", name, now)
	}
	if !strings.Contains(name, ":") || to == (change{}) {
		return nil
	}
	// The limit is set all the same, as it may be for someone who has yet to write.
	days, err := m.Days(ctx, Person+store.ID(name), 30)
	if !slices.ContainsFunc(days, func(day Tally) bool { return day.Requests > 0 }) {
		call.Outbox[len(call.Outbox)-1].Text += "\n" + call.Origin.Lang.F(
			"But %s has no usage in the last 30 days, so the id may be wrong. If it is, send /budget %s reset, and take the id from /usage all or from their /whoami.", name, name)
	}
	return err
}

func howToChange(lang i18n.Lang) string {
	return lang.F("To change a limit for today, send /budget shared 8m or /budget total $10. Add always to keep it. The limits are shared (all but owners' own messages), total, member (each member), or a person's id from /usage all. In place of an amount, off lifts the limit and reset returns to the configuration.")
}

// put records a change. The zero change undoes all others of that name.
func (c *changes) put(name string, to change, always bool) {
	if to == (change{}) {
		delete(c.Always, name)
		delete(c.Today, name)
		return
	}
	merge := func(into map[string]change) map[string]change {
		if into == nil {
			into = map[string]change{}
		}
		into[name] = change{cmp.Or(to.Tokens, into[name].Tokens), cmp.Or(to.Micros, into[name].Micros)}
		return into
	}
	c.Today = merge(c.Today) // also if always, or an earlier change for today would hide this one
	if always {
		c.Always = merge(c.Always)
	}
}

// parseChange reads NAME AMOUNT, and perhaps today or always.
func parseChange(words []string) (name string, to change, always, ok bool) {
	name, term := words[0], "today"
	if len(words) == 3 {
		term, words = strings.ToLower(words[2]), words[:2]
	}
	channel, id, _ := strings.Cut(name, ":")
	if channel == "" || id == "" {
		if name = strings.ToLower(name); name != totalLimit && name != sharedLimit && name != memberLimit {
			return "", to, false, false
		}
	}
	if len(words) != 2 || term != "today" && term != "always" {
		return "", to, false, false
	}
	to, ok = parseAmount(strings.ToLower(words[1]))
	return name, to, term == "always", ok
}

// parseAmount reads tokens as 500000, 500k or 0.5m, dollars as $5, off, or reset.
func parseAmount(text string) (to change, ok bool) {
	const most = 1e15
	field, unit := &to.Tokens, 1.0
	switch text = strings.NewReplacer(",", "", "_", "").Replace(text); {
	case text == "reset":
		return to, true
	case text == "off":
		return change{new(int64), new(int64)}, true
	case strings.HasPrefix(text, "$"):
		field, unit, text = &to.Micros, 1e6, text[1:]
	case strings.HasSuffix(text, "k"):
		unit, text = 1e3, text[:len(text)-1]
	case strings.HasSuffix(text, "m"):
		unit, text = 1e6, text[:len(text)-1]
	}
	number, err := strconv.ParseFloat(text, 64)
	// Zero is refused, as it could mean nothing at all as well as no limit.
	if number = math.Round(number * unit); err == nil && 1 <= number && number <= most {
		*field = new(int64(number))
		return to, true
	}
	return to, false
}

// named is today's limit of that name. That of all members has no account.
func (m *Meter) named(set changes, name string) store.Limit {
	switch name {
	case totalLimit:
		return set.apply(m.Daemon, All, name)
	case sharedLimit:
		return set.apply(m.Shared, Shared, name)
	case memberLimit:
		return set.apply(m.Member, "", name)
	}
	return set.apply(m.Member, Person+store.ID(name), memberLimit, name)
}

// showLimits lists the limits for an owner. A member is shown their own usage instead.
func (m *Meter) showLimits(ctx context.Context, call *feature.Call, args string) error {
	switch {
	case !call.Owner:
		return m.usage(ctx, call, "")
	case args != "":
		call.Reply(howToChange(call.Origin.Lang))
		return nil
	case call.Origin.Address.Group:
		return errNotPrivate
	}
	set, _, err := m.changes(ctx)
	if err != nil {
		return err
	}
	lang, names := call.Origin.Lang, []string{sharedLimit, totalLimit, memberLimit}
	for _, name := range slices.Concat(slices.Sorted(maps.Keys(set.Always)), slices.Sorted(maps.Keys(set.Today))) {
		if !slices.Contains(names, name) {
			names = append(names, name)
		}
	}
	var lines []string
	for _, name := range names {
		limit := m.named(set, name)
		line := name + ": " + describeLimit(lang, limit)
		if usual := m.named(changes{Always: set.Always}, name); usual != limit {
			line = lang.F("%s today, then %s", line, describeLimit(lang, usual))
		}
		if limit.Account != "" {
			b, err := m.balance(ctx, set.Day, limit)
			if err != nil {
				return err
			}
			line = lang.F("%s; used: %s", line, b.used(lang))
		}
		lines = append(lines, line)
	}
	call.Reply(append(lines, "", howToChange(lang))...)
	return nil
}

// describeLimit gives a limit in words.
func describeLimit(lang i18n.Lang, limit store.Limit) string {
	var parts []string
	if limit.Tokens > 0 {
		parts = append(parts, lang.F("%d tokens", limit.Tokens))
	}
	if limit.Micros > 0 {
		parts = append(parts, dollars(limit.Micros))
	}
	return cmp.Or(strings.Join(parts, ", "), lang.F("no limit"))
}
