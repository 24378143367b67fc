// Package budget records what requests to models cost, and refuses those that would pass a daily limit.
package budget

import (
	"context"
	"crypto/rand"
	"time"

	"magpie/store"
)

// All is the account of the whole daemon. The others have one of the prefixes, and then an id or a name.
const (
	All    store.ID = "all"
	Person store.ID = "person/"
	Chat   store.ID = "chat/"
	Job    store.ID = "job/"
	Model  store.ID = "model/"
)

// Meter holds the limits.
type Meter struct {
	Store store.Store
	Zone  *time.Location // in which a day begins, for everyone
	// Member bounds each person who is no owner, and Daemon everyone together. Their Account is not read.
	Member, Daemon store.Limit
}

// Payer is whoever caused a request.
type Payer struct {
	Origin store.Origin
	Owner  bool
	Job    string // if one is running
}

// Exceeded is the refusal of a request.
type Exceeded struct {
	Daemon bool // the limit is everyone's, not the person's
	Resets time.Time
}

func (*Exceeded) Error() string { return "the daily budget is spent" }

// Reserve sets the expected cost of a request aside, or fails with an *Exceeded. The caller must commit the
// charge that it returns, with the real cost as its Spend: until then the expected cost counts.
func (m *Meter) Reserve(ctx context.Context, payer Payer, model string, expected store.Spend) (store.Charge, error) {
	now, person := time.Now().In(m.Zone), Person+payer.Origin.Person
	hold := store.Hold{Charge: store.Charge{ID: rand.Text(), Day: m.Day(now), Spend: expected,
		Accounts: []store.ID{All, person, Chat + payer.Origin.Address.ID(), Model + store.ID(model)}}}
	if payer.Job != "" {
		hold.Accounts = append(hold.Accounts, Job+store.ID(payer.Job))
	}
	bound := func(account store.ID, limit store.Limit) {
		if limit.Account = account; limit.Tokens > 0 || limit.Micros > 0 {
			hold.Limits = append(hold.Limits, limit)
		}
	}
	if bound(All, m.Daemon); !payer.Owner {
		bound(person, m.Member)
	}
	if len(hold.Limits) == 0 {
		return hold.Charge, nil
	}
	passed, err := m.Store.Reserve(ctx, hold)
	if passed != nil {
		err = &Exceeded{Daemon: passed.Account == All, Resets: m.resets(now)}
	}
	return hold.Charge, err
}

// Day names the day in which an instant lies.
func (m *Meter) Day(at time.Time) string { return at.In(m.Zone).Format(time.DateOnly) }

// resets is the start of the next day. Where the clocks change at midnight, that is not at 00:00.
func (m *Meter) resets(now time.Time) time.Time {
	year, month, day := now.In(m.Zone).Date()
	next := time.Date(year, month, day+1, 0, 0, 0, 0, m.Zone)
	for m.Day(next) == m.Day(now) {
		next = next.Add(30 * time.Minute)
	}
	return next
}

// Days returns what an account has spent on each of the last days, oldest first and ending with today.
func (m *Meter) Days(ctx context.Context, account store.ID, count int) (days []Tally, err error) {
	year, month, today := time.Now().In(m.Zone).Date()
	for back := count - 1; back >= 0; back-- {
		day := m.Day(time.Date(year, month, today-back, 12, 0, 0, 0, m.Zone))
		spent, _, err := store.Tallies.Get(ctx, m.Store, store.ID(day), string(account))
		if err != nil {
			return nil, err
		}
		days = append(days, Tally{day, spent})
	}
	return days, nil
}

// Tally is what was spent on a day, or by an account.
type Tally struct {
	Name string `json:"name"`
	store.Spend
}
