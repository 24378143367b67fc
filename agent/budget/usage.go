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

// report is the answer to /usage in the making.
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
	r.ranking(ctx, r.lang.F("Tasks today"), Job)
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
	r.jobs(ctx, origin)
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

// limit adds a limit, if it is set, and takes the error of reading it.
func (r *report) limit(ctx context.Context, origin store.Origin, limit store.Limit, err error) {
	if r.err = errors.Join(r.err, err); !isSet(limit) {
		return
	}
	r.lines = append(r.lines, r.lang.F("Daily limit: %s. It resets at %s.", bounds(r.lang, limit), zones.Local(r.resets(time.Now()), origin.Location(r.Zone))))
	used, err := r.standing(ctx, r.Day(time.Now()), limit)
	if r.err = errors.Join(r.err, err); used.saved > 0 {
		r.lines = append(r.lines, r.lang.F("Cached tokens count for less, so %d tokens of it are used.", used.counted()))
	}
}

// jobs adds the tasks of this chat that have cost something today.
func (r *report) jobs(ctx context.Context, origin store.Origin) {
	jobs, err := r.Store.Jobs(ctx, origin.Scope())
	unpriced, priceErr := r.unpricedOn(ctx, r.Day(time.Now()))
	r.err = errors.Join(r.err, err, priceErr)
	var tallies []Tally
	for _, job := range jobs {
		spent, err := r.tally(ctx, r.Day(time.Now()), Job+store.ID(job.ID))
		r.err = errors.Join(r.err, err)
		if spent.Requests > 0 {
			tallies = append(tallies, Tally{job.ID + " " + charset.Brief(job.Text, 40), spent, unpriced})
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
	slices.SortStableFunc(tallies, dearestFirst)
	for _, tally := range tallies[:min(len(tallies), maxRanked)] {
		r.lines = append(r.lines, tally.Name+": "+r.lang.F("%s", tally.describe()))
	}
}

func dearestFirst(a, b Tally) int {
	return cmp.Or(cmp.Compare(b.Micros, a.Micros), cmp.Compare(b.Tokens(), a.Tokens()))
}

// Accounts lists what the accounts with a prefix have spent on a day, dearest first.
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
			slices.SortStableFunc(tallies, dearestFirst)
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

// Describe words a spend.
func Describe(s store.Spend) i18n.Phrase {
	counts := i18n.Words("%d tokens (%d in, %d of them cached; %d out), requests: %d", s.Tokens(), s.Input, s.Cached, s.Output, s.Requests)
	if s.Micros == 0 {
		return counts // the model is free, or has no known price
	}
	return i18n.Words("%s · %s", Dollars(s.Micros), counts)
}

// Dollars shows millionths of a dollar, with more digits for small sums.
func Dollars(micros int64) string {
	if micros < 100_000 {
		return fmt.Sprintf("$%.4f", float64(micros)/1e6)
	}
	return fmt.Sprintf("$%.2f", float64(micros)/1e6)
}
