package budget

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"magpie/internal/i18n"
	"magpie/store"
)

// CostliestFirst orders tallies by their cost, and then by their tokens.
func CostliestFirst(a, b Tally) int {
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
			slices.SortStableFunc(tallies, CostliestFirst)
			return tallies, nil
		}
	}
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
