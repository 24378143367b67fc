package budget

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"magpie/agent/tools"
	"magpie/internal/charset"
	"magpie/internal/i18n"
	"magpie/scheduler"
	"magpie/store"
)

// maxRanked is how many accounts of one kind /usage shows.
const maxRanked = 10

// Command is /usage.
func (m *Meter) Command() tools.Command {
	return tools.Command{Name: "usage", Help: i18n.Text("Show tokens, cost and your daily limit"), Run: m.usage}
}

// report is the answer to /usage in the making.
type report struct {
	*Meter
	lang  i18n.Lang
	lines []string
	err   error
}

func (m *Meter) usage(ctx context.Context, call *tools.Call, args string) error {
	r, origin := &report{Meter: m, lang: call.Origin.Lang}, call.Origin
	switch all := strings.EqualFold(args, "all"); {
	case all && (!call.Owner || origin.Address.Group):
		call.Say("Everyone's usage is shown only to an owner, in a private chat.")
		return nil
	case all:
		r.account(ctx, r.lang.F("Everyone"), All)
		r.limit(m.Daemon, origin)
		r.ranking(ctx, r.lang.F("People today"), Person)
		r.ranking(ctx, r.lang.F("Chats today"), Chat)
		r.ranking(ctx, r.lang.F("Tasks today"), Job)
		r.ranking(ctx, r.lang.F("Models today"), Model)
	default:
		r.account(ctx, r.lang.F("You"), Person+origin.Person)
		if call.Owner {
			r.lines = append(r.lines, r.lang.F("Send /usage all for everyone's."))
		} else {
			r.limit(m.Member, origin)
		}
		if origin.Address.Group {
			r.account(ctx, r.lang.F("This group"), Chat+origin.Address.ID())
		}
		r.jobs(ctx, origin)
	}
	call.Outbox = append(call.Outbox, origin.Reply(strings.TrimSpace(strings.Join(r.lines, "\n"))))
	return r.err
}

func (r *report) account(ctx context.Context, title string, account store.ID) {
	days, err := r.Days(ctx, account, 30)
	r.err = errors.Join(r.err, err)
	if err != nil {
		return
	}
	var month store.Spend
	for _, day := range days {
		month = month.Plus(day.Spend)
	}
	r.lines = append(r.lines, "", title, r.lang.F("Today: %s", Describe(days[len(days)-1].Spend)), r.lang.F("Last 30 days: %s", Describe(month)))
}

func (r *report) limit(limit store.Limit, origin store.Origin) {
	var bounds []string
	if limit.Tokens > 0 {
		bounds = append(bounds, r.lang.F("%d tokens", limit.Tokens))
	}
	if limit.Micros > 0 {
		bounds = append(bounds, Dollars(limit.Micros))
	}
	if bounds != nil {
		r.lines = append(r.lines, r.lang.F("Daily limit: %s. It resets at %s.", strings.Join(bounds, ", "), scheduler.Local(r.resets(time.Now()), origin.Location(r.Zone))))
	}
}

// jobs adds the tasks of this chat that have cost something today.
func (r *report) jobs(ctx context.Context, origin store.Origin) {
	jobs, err := r.Store.Jobs(ctx, origin.Scope())
	r.err = errors.Join(r.err, err)
	var tallies []Tally
	for _, job := range jobs {
		spent, err := r.tally(ctx, r.Day(time.Now()), Job+store.ID(job.ID))
		r.err = errors.Join(r.err, err)
		if spent.Requests > 0 {
			tallies = append(tallies, Tally{job.ID + " " + charset.Brief(job.Text, 40), spent})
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
		r.lines = append(r.lines, tally.Name+": "+r.lang.F("%s", Describe(tally.Spend)))
	}
}

func dearestFirst(a, b Tally) int {
	return cmp.Or(cmp.Compare(b.Micros, a.Micros), cmp.Compare(b.Tokens(), a.Tokens()))
}

// Accounts lists what the accounts with a prefix have spent on a day, dearest first.
func (m *Meter) Accounts(ctx context.Context, day string, prefix store.ID) (tallies []Tally, err error) {
	const pageSize = 500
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
			tallies = append(tallies, Tally{record.Name[len(prefix):], spent})
			after = record.Name
		}
		if len(page) < pageSize {
			slices.SortStableFunc(tallies, dearestFirst)
			return tallies, nil
		}
	}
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
