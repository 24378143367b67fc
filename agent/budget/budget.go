// Package budget records what requests to models and other paid services cost, and keeps them within daily limits.
//
// Meter.Reserve comes before each try of a request. limits.go says which limits apply, and tallies.go reads the tallies back.
package budget

import (
	"cmp"
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"log/slog"
	"math"
	"time"

	"magpie/agent/model"
	"magpie/internal/backoff"
	"magpie/internal/i18n"
	"magpie/store"
)

// All is the account of the whole daemon, and Shared that of all but the turns that an owner began by writing.
// The others have one of the prefixes, and then an id or a name.
const (
	All    store.ID = "all"
	Shared store.ID = "shared"
	Person store.ID = "person/"
	Chat   store.ID = "chat/"
	Task   store.ID = "job/"
	Model  store.ID = "model/"
	// saved is the prefix of an account's companion, whose Input is the number of cached tokens that no limit counts.
	saved store.ID = "saved/"
)

const (
	// ownersPart is the part of the total limit, a tenth, that only an owner's own messages may use.
	ownersPart = 10
	// usualCacheShare is what a cached token counts as if its price is not known.
	usualCacheShare = 0.1
	// overdraft is the part of a limit, a twentieth, by which a prompt that is larger than its estimate may pass it.
	overdraft = 20
	// lostReply is how many tokens a request is taken to have written when the daemon is killed.
	lostReply = 2048
	// warnAt is the share of a limit at which the owners are told.
	warnAt = 0.8
)

// Meter holds the limits.
type Meter struct {
	Store store.Store
	Zone  *time.Location // in which a day begins, for everyone
	// Member bounds each person who is no owner, Shared that account, and Daemon everyone together,
	// unless /budget has changed them. Their Account is not read.
	Member, Shared, Daemon store.Limit
	// Priced names the models and services whose price is known, and Unpriced one whose price is not.
	Priced   []string
	Unpriced string
	// Owners, if not nil, lists the private chats that hear of a common limit running out.
	Owners func(context.Context) ([]store.Origin, error)
	Log    *slog.Logger
}

// Payer is whoever caused a request.
type Payer struct {
	Origin   store.Origin
	Owner    bool
	Attended bool   // an owner began the turn by writing
	Task     string // if one is running
}

// Exceeded is the refusal of a request.
type Exceeded struct {
	Daemon bool // the limit is a common one, not the person's
	Resets time.Time
	// Smaller says that the prompt's estimate fits, but not its worst case, so a smaller request may.
	Smaller bool
}

func (*Exceeded) Error() string { return "the daily budget is spent" }

// Request is what is about to be asked of a model or a service.
type Request struct {
	Model string
	Price model.Price
	model.Quote
}

// uncached is the usage of a request whose reply has that many tokens, if nothing is found in the cache.
func (r Request) uncached(reply int) store.Usage {
	u := store.Usage{Input: r.Prompt, Output: reply}
	if r.Price.Stored > r.Price.Input {
		u.Stored = r.Prompt
	}
	return u
}

// worst is the request if its prompt is as large as it can be.
func (r Request) worst() Request {
	r.Prompt = max(r.Prompt, r.Worst)
	return r
}

// cost is what one request has spent. It goes by the price, unless the usage has a cost already.
func cost(u store.Usage, price model.Price) store.Spend {
	return store.Spend{Requests: 1, Input: int64(u.Input), Cached: int64(u.Cached), Output: int64(u.Output), Micros: cmp.Or(u.Micros, price.Micros(u))}
}

// TurnCost counts a turn's steps and what they and its subagents spent. A prompt that the provider did not count goes by its estimate.
func TurnCost(entries []store.Entry) (steps int, spend store.Spend) {
	for _, e := range entries {
		spend = spend.Plus(e.Spent)
		if e.Role != store.Assistant {
			continue
		}
		steps++
		if e.ByModel() {
			e.Usage.Input = cmp.Or(e.Usage.Input, e.Usage.Estimate)
			spend = spend.Plus(cost(e.Usage, model.Price{}))
		}
	}
	return steps, spend
}

// Uncounted is how many of a request's tokens no limit counts: a cached one counts as its price's share of one.
func Uncounted(u store.Usage, price model.Price) int {
	share := usualCacheShare
	if price.Input > 0 && price.Cached != 0 {
		share = min(max(price.Cached, 0)/price.Input, 1)
	}
	return int(math.Round(float64(u.Cached) * (1 - share)))
}

// charge is what the accounts of a payer owe for a request.
func (m *Meter) charge(payer Payer, r Request, used store.Usage) store.Charge {
	accounts := []store.ID{All, Person + payer.Origin.Person, Chat + payer.Origin.Address.ID(), Model + store.ID(r.Model)}
	if !payer.Attended {
		accounts = append(accounts, Shared)
	}
	if payer.Task != "" {
		accounts = append(accounts, Task+store.ID(payer.Task))
	}
	return store.Charge{ID: rand.Text(), Day: m.Day(time.Now()), Accounts: accounts, Spend: cost(used, r.Price)}
}

// Hold is what has been set aside for a request. It counts until a charge with its ID is committed.
type Hold struct {
	store.Charge
	MaxTokens int // the cap that the request must send

	meter  *Meter
	payer  Payer
	price  model.Price
	limits []Balance
}

// Reserve sets aside the most that a request can cost. It fails with an *Exceeded if what has been spent
// leaves no room for it, and waits while that room is set aside for others.
func (m *Meter) Reserve(ctx context.Context, payer Payer, r Request) (*Hold, error) {
	// It polls, as the holds may be on other nodes. Without jitter, requests that began
	// together would check together, and leave the room idle in between.
	retry := backoff.Policy{First: 30 * time.Millisecond, Max: 1500 * time.Millisecond, Jitter: 2.0 / 3}
	for tries := 1; ; tries++ {
		if held, err := m.tryReserve(ctx, payer, r); held != nil || err != nil {
			return held, err
		}
		if !backoff.Sleep(ctx, retry.Delay(tries)) {
			return nil, ctx.Err()
		}
	}
}

// tryReserve returns neither a hold nor an error if the request must wait.
func (m *Meter) tryReserve(ctx context.Context, payer Payer, r Request) (*Hold, error) {
	set, _, err := m.changes(ctx)
	if err != nil {
		return nil, err
	}
	held := &Hold{MaxTokens: r.Most, meter: m, payer: payer, price: r.Price}
	likely, worst := cost(r.uncached(0), r.Price), cost(r.worst().uncached(0), r.Price)
	var limits []store.Limit
	for _, limit := range m.limits(set, payer) {
		b, err := m.Balance(ctx, set.Day, limit)
		if err != nil {
			return nil, err
		}
		if b.room(r) < r.Least {
			m.warn(ctx, set.Day, payer, b, true)
			return nil, &Exceeded{Daemon: b.common(), Resets: m.NextDay(time.Now())}
		}
		limit.Tokens += min(limit.Tokens/overdraft, worst.Tokens()-likely.Tokens())
		limit.Micros += min(limit.Micros/overdraft, worst.Micros-likely.Micros)
		if held.MaxTokens = min(held.MaxTokens, Balance{limit, b.spent, b.Saved}.room(r.worst())); held.MaxTokens < r.Least {
			return nil, &Exceeded{Daemon: b.common(), Resets: m.NextDay(time.Now()), Smaller: true}
		}
		if limit.Tokens > 0 {
			limit.Tokens += b.Saved // the store counts whole tokens
		}
		held.limits, limits = append(held.limits, b), append(limits, limit)
	}
	caps := []int{held.MaxTokens}
	if payer.Attended && len(limits) > 0 { // rather than wait, an owner takes the part that others cannot set aside
		total := held.limits[0]
		part := Balance{Limit: store.Limit{Tokens: total.Tokens / ownersPart, Micros: total.Micros / ownersPart}}
		if room := part.room(r.worst()); r.Least <= room && room < held.MaxTokens {
			caps = append(caps, room)
		}
	}
	for _, maxTokens := range caps {
		held.Charge, held.MaxTokens = m.charge(payer, r, r.worst().uncached(maxTokens)), maxTokens
		lost := cost(store.Usage{Input: r.Prompt, Output: min(maxTokens, lostReply)}, r.Price)
		passed, err := m.Store.Reserve(ctx, store.Hold{Charge: held.Charge, Limits: limits, Lost: lost})
		if err != nil {
			return nil, err
		} else if passed == nil {
			return held, nil
		}
	}
	return nil, nil
}

// Settle lowers the hold to what the request has used, and returns the charges that the caller must commit together.
// The first has the request's cost.
func (h *Hold) Settle(ctx context.Context, used store.Usage) []store.Charge {
	ctx = context.WithoutCancel(ctx)
	h.Spend = cost(used, h.price)
	charges, uncounted := []store.Charge{h.Charge}, int64(Uncounted(used, h.price))
	if uncounted > 0 {
		accounts := []store.ID{saved + All, saved + Person + h.payer.Origin.Person}
		if !h.payer.Attended {
			accounts = append(accounts, saved+Shared)
		}
		charges = append(charges, store.Charge{ID: rand.Text(), Day: h.Day, Accounts: accounts, Spend: store.Spend{Input: uncounted}})
	}
	_, _ = h.meter.Store.Reserve(ctx, store.Hold{Charge: h.Charge, Lost: h.Spend}) // or else the hold ends with its charge
	for _, b := range h.limits {
		b.spent, b.Saved = b.spent.Plus(h.Spend), b.Saved+uncounted
		if b.Account == All && !h.payer.Attended { // the warning goes by the whole limit
			b.Tokens += b.Tokens / (ownersPart - 1)
			b.Micros += b.Micros / (ownersPart - 1)
		}
		if b.Tokens > 0 && float64(b.Counted()) >= warnAt*float64(b.Tokens) || b.Micros > 0 && float64(b.spent.Micros) >= warnAt*float64(b.Micros) {
			h.meter.warn(ctx, h.Day, h.payer, b, false)
		}
	}
	return charges
}

// Balance is a limit, and what its account has spent today.
type Balance struct {
	store.Limit
	spent store.Spend
	Saved int64 // the cached tokens that the limit does not count
}

// Balance reads what a limit's account has spent on a day.
func (m *Meter) Balance(ctx context.Context, day string, limit store.Limit) (Balance, error) {
	spent, err := m.tally(ctx, day, limit.Account)
	if err != nil || spent.Cached == 0 {
		return Balance{Limit: limit, spent: spent}, err
	}
	cached, err := m.tally(ctx, day, saved+limit.Account)
	return Balance{limit, spent, cached.Input}, err
}

func (b Balance) common() bool { return b.Account == All || b.Account == Shared }

// Counted is how many tokens count against the limit.
func (b Balance) Counted() int64 { return b.spent.Tokens() - b.Saved }

// Used says what has been used.
func (b Balance) Used(lang i18n.Lang) string {
	if b.Micros > 0 {
		return lang.F("%d tokens", b.Counted()) + ", " + dollars(b.spent.Micros)
	}
	return lang.F("%d tokens", b.Counted())
}

// room is how many tokens a request can write within the limit. It is negative if not even the prompt fits.
func (b Balance) room(r Request) int {
	room, prompt := float64(math.MaxInt32), cost(r.uncached(0), r.Price)
	if b.Tokens > 0 {
		room = min(room, float64(b.Tokens-b.Counted()-prompt.Tokens()))
	}
	if left := b.Micros - b.spent.Micros - prompt.Micros; b.Micros > 0 && left < 0 {
		return -1
	} else if b.Micros > 0 && r.Price.Output > 0 {
		room = min(room, float64(left-1)/r.Price.Output) // less one, as a cost is rounded up
	}
	return int(room)
}

// Allowance is a payer's own limit in tokens, or 0 if they have none, and how much of it is left today.
func (m *Meter) Allowance(ctx context.Context, payer Payer) (limit, left int64, err error) {
	if payer.Attended {
		return 0, 0, nil
	}
	own, err := m.Own(ctx, payer)
	if err != nil || own.Tokens == 0 {
		return 0, 0, err
	}
	b, err := m.Balance(ctx, m.Day(time.Now()), own)
	return own.Tokens, own.Tokens - b.Counted(), err
}

// warned holds what the owners have been told, by day, limit and level.
const warned = store.Kind[bool]("budget-warning")

// warn tells the owners, once, that a common limit is nearly spent or has refused a request.
func (m *Meter) warn(ctx context.Context, day string, payer Payer, b Balance, refused bool) {
	if m.Owners == nil || !b.common() || payer.Attended && refused { // then the owner hears it as the answer
		return
	}
	if err := m.warnOnce(ctx, day, b, refused); err != nil && !errors.Is(err, store.ErrConflict) {
		m.Log.Warn("the owners cannot be told that a daily limit is running out", "error", err)
	}
}

func (m *Meter) warnOnce(ctx context.Context, day string, b Balance, refused bool) error {
	set, _, err := m.changes(ctx)
	if err != nil {
		return err
	}
	name := SharedLimit
	if b.Account == All {
		name = TotalLimit
	}
	limit := m.named(set, name) // with the owners' part
	key := fmt.Sprintf("%s/%s/%d/%d/%t", day, name, limit.Tokens, limit.Micros, refused)
	if told, _, err := warned.Get(ctx, m.Store, "", key); told || err != nil {
		return err
	}
	owners, err := m.Owners(ctx)
	if err != nil {
		return err
	}
	effects := store.Effects{Records: []store.Record{warned.Put("", key, true).If(0).For(48 * time.Hour)}}
	for _, owner := range owners {
		used, of := b.Used(owner.Lang), DescribeLimit(owner.Lang, limit)
		message := owner.Say("Today's %s budget is running low: %s of %s. /usage all shows who used it, and /budget raises it.", name, used, of)
		if refused {
			message = owner.Say("Today's %s budget has reached its limit: %s of %s. Members and unattended work are refused, but you can still write to me. /budget raises it.", name, used, of)
		}
		effects.Outbox = append(effects.Outbox, message)
	}
	return m.Store.Apply(ctx, effects)
}

func (m *Meter) tally(ctx context.Context, day string, account store.ID) (store.Spend, error) {
	spent, _, err := store.Tallies.Get(ctx, m.Store, store.ID(day), string(account))
	return spent, err
}

// Day names the day in which an instant lies.
func (m *Meter) Day(at time.Time) string { return at.In(m.Zone).Format(time.DateOnly) }

// NextDay is the start of the next day. Where the clocks change at midnight, that is not at 00:00.
func (m *Meter) NextDay(now time.Time) time.Time {
	year, month, day := now.In(m.Zone).Date()
	next := time.Date(year, month, day+1, 0, 0, 0, 0, m.Zone)
	for m.Day(next) == m.Day(now) {
		next = next.Add(30 * time.Minute)
	}
	return next
}
