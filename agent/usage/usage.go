// Package usage has the chat commands /usage, which reports what was spent, and /budget, which shows and changes the daily limits.
// Package budget keeps both.
package usage

import (
	"context"
	"errors"
	"slices"
	"strings"
	"time"

	"magpie/agent/budget"
	"magpie/internal/charset"
	"magpie/internal/feature"
	"magpie/internal/i18n"
	"magpie/internal/zones"
	"magpie/store"
)

type commands struct{ *budget.Meter }

// Feature brings /usage and /budget.
func Feature(meter *budget.Meter) feature.Feature {
	m := commands{meter}
	return feature.Feature{Name: "usage", Ops: []feature.Op{
		{Command: "usage all", Need: feature.Owner, Run: m.usageOfAll},
		{Command: "usage", Run: m.usage, Help: i18n.Text("Show tokens, cost and your daily limit")},
		{Command: "budget NAME AMOUNT [today|always]", Need: feature.Owner, Run: m.setLimit, Help: i18n.Text("Show or change the daily limits")},
		{Command: "budget", Run: m.showLimits},
	}}
}

var errNotPrivate = i18n.Errorf("Everyone's usage is shown only to an owner, in a private chat.")

// maxRanked is how many accounts of one kind /usage shows.
const maxRanked = 10

// report collects the lines of the answer to /usage, and the errors of reading them.
type report struct {
	*budget.Meter
	lang  i18n.Lang
	lines []string
	err   error
}

func (m commands) usageOfAll(ctx context.Context, call *feature.Call, _ string) error {
	if call.Origin.Address.Group {
		return errNotPrivate
	}
	r := &report{Meter: m.Meter, lang: call.Origin.Lang}
	r.account(ctx, r.lang.F("Everyone"), budget.All)
	total, err := m.Total(ctx)
	r.limit(ctx, call.Origin, total, err)
	r.ranking(ctx, r.lang.F("People today"), budget.Person)
	r.ranking(ctx, r.lang.F("Chats today"), budget.Chat)
	r.ranking(ctx, r.lang.F("Tasks today"), budget.Task)
	r.ranking(ctx, r.lang.F("Models today"), budget.Model)
	call.Reply(strings.TrimSpace(strings.Join(r.lines, "\n")))
	return r.err
}

func (m commands) usage(ctx context.Context, call *feature.Call, _ string) error {
	r, origin := &report{Meter: m.Meter, lang: call.Origin.Lang}, call.Origin
	r.account(ctx, r.lang.F("You"), budget.Person+origin.Person)
	if call.Owner {
		r.lines = append(r.lines, r.lang.F("Send /usage all for everyone's."))
	} else {
		own, err := m.Own(ctx, budget.Payer{Origin: origin})
		r.limit(ctx, origin, own, err)
	}
	if origin.Address.Group {
		r.account(ctx, r.lang.F("This group"), budget.Chat+origin.Address.ID())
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
	var month budget.Tally
	for _, day := range days {
		month.Spend, month.Unpriced = month.Plus(day.Spend), month.Unpriced || day.Unpriced
	}
	r.lines = append(r.lines, "", title, r.lang.F("Today: %s", describe(days[len(days)-1])), r.lang.F("Last 30 days: %s", describe(month)))
}

// limit adds a limit, if it is set. err is that of reading it.
func (r *report) limit(ctx context.Context, origin store.Origin, limit store.Limit, err error) {
	if r.err = errors.Join(r.err, err); !budget.IsSet(limit) {
		return
	}
	r.lines = append(r.lines, r.lang.F("Daily limit: %s. It resets at %s.", budget.DescribeLimit(r.lang, limit), zones.Local(r.NextDay(time.Now()), origin.Location(r.Zone))))
	used, err := r.Balance(ctx, r.Day(time.Now()), limit)
	if r.err = errors.Join(r.err, err); used.Saved > 0 {
		r.lines = append(r.lines, r.lang.F("Cached tokens count for less, so %d tokens of it are used.", used.Counted()))
	}
}

// tasks adds the tasks of this chat that have cost something today.
func (r *report) tasks(ctx context.Context, origin store.Origin) {
	tasks, err := r.Store.Tasks(ctx, origin.Scope())
	r.err = errors.Join(r.err, err)
	var tallies []budget.Tally
	for _, task := range tasks {
		today, err := r.Days(ctx, budget.Task+store.ID(task.ID), 1)
		if r.err = errors.Join(r.err, err); err == nil && today[0].Requests > 0 {
			today[0].Name = task.ID + " " + charset.Brief(task.Text, 40)
			tallies = append(tallies, today[0])
		}
	}
	r.list(r.lang.F("Tasks today"), tallies)
}

func (r *report) ranking(ctx context.Context, title string, prefix store.ID) {
	tallies, err := r.Accounts(ctx, r.Day(time.Now()), prefix)
	r.err = errors.Join(r.err, err)
	r.list(title, tallies)
}

func (r *report) list(title string, tallies []budget.Tally) {
	if len(tallies) > 0 {
		r.lines = append(r.lines, "", title)
	}
	slices.SortStableFunc(tallies, budget.CostliestFirst)
	for _, tally := range tallies[:min(len(tallies), maxRanked)] {
		r.lines = append(r.lines, tally.Name+": "+r.lang.F("%s", describe(tally)))
	}
}

func describe(t budget.Tally) i18n.Phrase {
	switch {
	case !t.Unpriced:
		return budget.Describe(t.Spend)
	case t.Micros == 0:
		return i18n.Words("cost unknown · %s", budget.Describe(t.Spend))
	}
	return i18n.Words("at least %s", budget.Describe(t.Spend))
}
