package budget

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"magpie/internal/charset"
	"magpie/internal/feature"
	"magpie/internal/i18n"
	"magpie/internal/zones"
	"magpie/store"
)

// maxRanked is how many accounts of one kind /usage shows.
const maxRanked = 10

// report collects the lines of the answer to /usage, and the errors of reading them.
type report struct {
	*Meter
	lang  i18n.Lang
	lines []string
	err   error
}

func (m *Meter) usageOfAll(ctx context.Context, call *feature.Call, _ string) error {
	if call.Origin.Address.Group {
		return errNotPrivate
	}
	r := &report{Meter: m, lang: call.Origin.Lang}
	r.account(ctx, r.lang.F("Everyone"), All)
	total, err := m.Total(ctx)
	r.limit(ctx, call.Origin, total, err)
	r.ranking(ctx, r.lang.F("People today"), Person)
	r.ranking(ctx, r.lang.F("Chats today"), Chat)
	r.ranking(ctx, r.lang.F("Tasks today"), Task)
	r.ranking(ctx, r.lang.F("Models today"), Model)
	call.Reply(strings.TrimSpace(strings.Join(r.lines, "\n")))
	return r.err
}

func (m *Meter) usage(ctx context.Context, call *feature.Call, _ string) error {
	r, origin := &report{Meter: m, lang: call.Origin.Lang}, call.Origin
	r.account(ctx, r.lang.F("You"), Person+origin.Person)
	if call.Owner {
		r.lines = append(r.lines, r.lang.F("Send /usage all for everyone's."))
	} else {
		own, err := m.Own(ctx, Payer{Origin: origin})
		r.limit(ctx, origin, own, err)
	}
	if origin.Address.Group {
		r.account(ctx, r.lang.F("This group"), Chat+origin.Address.ID())
	}
	r.tasks(ctx, origin)
	call.Reply(strings.TrimSpace(strings.Join(r.lines, "\n")))
	return r.err
}

func (r *report) account(ctx context.Context, title string, account store.ID) {
	days, err := r.Days(ctx, account, 30)
	r.err = errors.Join(r.err, err)
	if err != nil {
		return
	}
	var month Tally
	for _, day := range days {
		month.Spend, month.Unpriced = month.Plus(day.Spend), month.Unpriced || day.Unpriced
	}
	r.lines = append(r.lines, "", title, r.lang.F("Today: %s", days[len(days)-1].describe()), r.lang.F("Last 30 days: %s", month.describe()))
}

// limit adds a limit, if it is set. err is that of reading it.
func (r *report) limit(ctx context.Context, origin store.Origin, limit store.Limit, err error) {
	if r.err = errors.Join(r.err, err); !isSet(limit) {
		return
	}
	r.lines = append(r.lines, r.lang.F("Daily limit: %s. It resets at %s.", describeLimit(r.lang, limit), zones.Local(r.nextDay(time.Now()), origin.Location(r.Zone))))
	used, err := r.balance(ctx, r.Day(time.Now()), limit)
	if r.err = errors.Join(r.err, err); used.saved > 0 {
		r.lines = append(r.lines, r.lang.F("Cached tokens count for less, so %d tokens of it are used.", used.counted()))
	}
}

// tasks adds the tasks of this chat that have cost something today.
func (r *report) tasks(ctx context.Context, origin store.Origin) {
	tasks, err := r.Store.Tasks(ctx, origin.Scope())
	unpriced, priceErr := r.unpricedOn(ctx, r.Day(time.Now()))
	r.err = errors.Join(r.err, err, priceErr)
	var tallies []Tally
	for _, task := range tasks {
		spent, err := r.tally(ctx, r.Day(time.Now()), Task+store.ID(task.ID))
		r.err = errors.Join(r.err, err)
		if spent.Requests > 0 {
			tallies = append(tallies, Tally{task.ID + " " + charset.Brief(task.Text, 40), spent, unpriced})
		}
	}
	r.list(r.lang.F("Tasks today"), tallies)
}

func (r *report) ranking(ctx context.Context, title string, prefix store.ID) {
	tallies, err := r.Accounts(ctx, r.Day(time.Now()), prefix)
	r.err = errors.Join(r.err, err)
	r.list(title, tallies)
}

func (r *report) list(title string, tallies []Tally) {
	if len(tallies) > 0 {
		r.lines = append(r.lines, "", title)
	}
	slices.SortStableFunc(tallies, costliestFirst)
	for _, tally := range tallies[:min(len(tallies), maxRanked)] {
		r.lines = append(r.lines, tally.Name+": "+r.lang.F("%s", tally.describe()))
	}
}

func costliestFirst(a, b Tally) int {
	return cmp.Or(cmp.Compare(b.Micros, a.Micros), cmp.Compare(b.Tokens(), a.Tokens()))
}

// Days returns what an account has spent on each of the last days, oldest first and ending with today.
func (m *Meter) Days(ctx context.Context, account store.ID, count int) (days []Tally, err error) {
	year, month, today := time.Now().In(m.Zone).Date()
	for back := count - 1; back >= 0; back-- {
		day := m.Day(time.Date(year, month, today-back, 12, 0, 0, 0, m.Zone))
		spent, err := m.tally(ctx, day, account)
		if err != nil {
			return nil, err
		}
		tally := Tally{Name: day, Spend: spent}
		if spent.Requests > 0 {
			if tally.Unpriced, err = m.unpricedOn(ctx, day); err != nil {
				return nil, err
			}
		}
		days = append(days, tally)
	}
	return days, nil
}

// Tally is what was spent on a day, or by an account.
type Tally struct {
	Name string `json:"name"`
	store.Spend
	// Unpriced says that the cost may be more than Micros, as something with no known price was used that day.
	Unpriced bool `json:"unpriced,omitempty"`
}

// Accounts lists what the accounts with a prefix have spent on a day, costliest first.
func (m *Meter) Accounts(ctx context.Context, day string, prefix store.ID) ([]Tally, error) {
	tallies, err := m.accounts(ctx, day, prefix)
	unpriced, priceErr := m.unpricedOn(ctx, day)
	for i, tally := range tallies {
		tallies[i].Unpriced = unpriced && (prefix != Model || m.unpriced(tally))
	}
	return tallies, errors.Join(err, priceErr)
}

// unpriced reports whether a model's tally has no cost for want of a price.
func (m *Meter) unpriced(of Tally) bool { return of.Micros == 0 && !slices.Contains(m.Priced, of.Name) }

// unpricedOn reports whether such a model was used on a day.
func (m *Meter) unpricedOn(ctx context.Context, day string) (bool, error) {
	models, err := m.accounts(ctx, day, Model)
	return slices.ContainsFunc(models, m.unpriced), err
}

func (m *Meter) accounts(ctx context.Context, day string, prefix store.ID) (tallies []Tally, err error) {
	const pageSize = 100
	for after := string(prefix); ; {
		page, err := m.Store.Page(ctx, string(store.Tallies), store.ID(day), after, pageSize)
		if err != nil {
			return nil, err
		}
		page = slices.DeleteFunc(page, func(record store.Record) bool { return !strings.HasPrefix(record.Name, string(prefix)) })
		for _, record := range page {
			spent, err := store.Tallies.Decode(record)
			if err != nil {
				return nil, err
			}
			if spent != (store.Spend{}) { // as after a refund
				tallies = append(tallies, Tally{Name: record.Name[len(prefix):], Spend: spent})
			}
			after = record.Name
		}
		if len(page) < pageSize {
			slices.SortStableFunc(tallies, costliestFirst)
			return tallies, nil
		}
	}
}

func (t Tally) describe() i18n.Phrase {
	switch {
	case !t.Unpriced:
		return Describe(t.Spend)
	case t.Micros == 0:
		return i18n.Words("cost unknown · %s", Describe(t.Spend))
	}
	return i18n.Words("at least %s", Describe(t.Spend))
}

// Describe gives a spend in words.
func Describe(s store.Spend) i18n.Phrase {
	counts := i18n.Words("%d tokens (%d in, %d of them cached; %d out), requests: %d", s.Tokens(), s.Input, s.Cached, s.Output, s.Requests)
	if s.Micros == 0 {
		return counts // the model is free, or has no known price
	}
	return i18n.Words("%s · %s", dollars(s.Micros), counts)
}

// dollars shows millionths of a dollar, with more digits for small sums.
func dollars(micros int64) string {
	if micros < 100_000 {
		return fmt.Sprintf("$%.4f", float64(micros)/1e6)
	}
	return fmt.Sprintf("$%.2f", float64(micros)/1e6)
}
