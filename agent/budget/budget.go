// Package budget records what requests to models cost, and refuses those that would pass a daily limit.
//
// Meter.Reserve comes before each request. usage.go reads the tallies back.
package budget

import (
	"cmp"
	"context"
	"crypto/rand"
	"math"
	"time"

	"magpie/agent/model"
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

// A reply's length is not known beforehand. These are in tokens.
const (
	// replyAllowance is set aside for it. All that it could take would crowd out other requests that the day has room for.
	replyAllowance = 2048
	// minReply is what a request whose prompt fits may always write.
	minReply = 512
)

// Request is what is about to be asked of a model.
type Request struct {
	Model  string
	Price  model.Price
	Prompt int // its estimated tokens
}

// Cost is that of one request. The price counts unless the usage has a cost already.
func Cost(u store.Usage, price model.Price) store.Spend {
	return store.Spend{Requests: 1, Input: int64(u.Input), Cached: int64(u.Cached), Output: int64(u.Output), Micros: cmp.Or(u.Micros, price.Micros(u))}
}

// Reserve sets the expected cost of a request aside, or fails with an *Exceeded if its prompt would pass a limit.
// It returns the charge for the prompt, and how many tokens the limits leave for the reply, or 0 if there is no limit.
// The caller must commit the charge, with the real cost as its Spend: until then the expected cost counts.
func (m *Meter) Reserve(ctx context.Context, payer Payer, r Request) (charge store.Charge, maxReply int, err error) {
	now := time.Now()
	charge = store.Charge{ID: rand.Text(), Day: m.Day(now), Accounts: payer.accounts(r.Model), Spend: Cost(store.Usage{Input: r.Prompt}, r.Price)}
	limits := m.limits(payer)
	if len(limits) == 0 {
		return charge, 0, nil
	}
	room, err := m.room(ctx, charge, limits, r.Price)
	if err != nil {
		return charge, 0, err
	}
	allowance := min(room, replyAllowance)
	ample := charge
	ample.Output += allowance
	ample.Micros += int64(float64(allowance) * r.Price.Output)
	passed, err := m.Store.Reserve(ctx, store.Hold{Charge: ample, Limits: limits})
	if passed != nil && allowance > 0 { // running requests hold the room
		room = 0
		passed, err = m.Store.Reserve(ctx, store.Hold{Charge: charge, Limits: limits})
	}
	if passed != nil {
		err = &Exceeded{Daemon: passed.Account == All, Resets: m.resets(now)}
	}
	return charge, int(max(room, minReply)), err
}

func (p Payer) accounts(modelName string) []store.ID {
	accounts := []store.ID{All, Person + p.Origin.Person, Chat + p.Origin.Address.ID(), Model + store.ID(modelName)}
	if p.Job != "" {
		accounts = append(accounts, Job+store.ID(p.Job))
	}
	return accounts
}

// limits lists those that are set and apply to a payer.
func (m *Meter) limits(payer Payer) (limits []store.Limit) {
	add := func(account store.ID, limit store.Limit) {
		if limit.Tokens > 0 || limit.Micros > 0 {
			limit.Account = account
			limits = append(limits, limit)
		}
	}
	add(All, m.Daemon)
	if !payer.Owner {
		add(Person+payer.Origin.Person, m.Member)
	}
	return limits
}

// room is how many tokens can be written after a prompt before the day's tallies pass a limit.
func (m *Meter) room(ctx context.Context, prompt store.Charge, limits []store.Limit, price model.Price) (int64, error) {
	room := float64(math.MaxInt32)
	for _, limit := range limits {
		spent, err := m.tally(ctx, prompt.Day, limit.Account)
		if err != nil {
			return 0, err
		}
		spent = spent.Plus(prompt.Spend)
		if limit.Tokens > 0 {
			room = min(room, float64(limit.Tokens-spent.Tokens()))
		}
		if limit.Micros > 0 && price.Output > 0 {
			room = min(room, float64(limit.Micros-spent.Micros)/price.Output)
		}
	}
	return int64(max(room, 0)), nil
}

func (m *Meter) tally(ctx context.Context, day string, account store.ID) (store.Spend, error) {
	spent, _, err := store.Tallies.Get(ctx, m.Store, store.ID(day), string(account))
	return spent, err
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
		spent, err := m.tally(ctx, day, account)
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
