package bolt

import (
	"context"
	"encoding/json"
	"slices"

	"magpie/store"
)

// Reserve implements store.Store. With one process, holds need no commit.
func (db *DB) Reserve(_ context.Context, hold store.Hold) (passed *store.Limit, err error) {
	// A hold is dropped under this lock, after its charge has been committed, so one of the two is always seen.
	db.holding.Lock()
	defer db.holding.Unlock()
	err = db.view(func(t *tx) error {
		for _, limit := range hold.Limits {
			spent, err := t.tally(limit.Account, hold.Day)
			if err != nil {
				return err
			}
			for _, other := range db.holds {
				if other.Day == hold.Day && slices.Contains(other.Accounts, limit.Account) {
					spent = spent.Plus(other.Spend)
				}
			}
			if limit.Passed(spent.Plus(hold.Spend)) {
				passed = &limit
				return nil
			}
		}
		db.holds[hold.ID] = hold.Charge
		return nil
	})
	return passed, err
}

func (db *DB) dropHolds(ids []string) {
	db.holding.Lock()
	defer db.holding.Unlock()
	for _, id := range ids {
		delete(db.holds, id)
	}
}

func (t *tx) tally(account store.ID, day string) (spent store.Spend, err error) {
	record := store.Record{Data: json.RawMessage("{}")}
	if err := t.get(recordsBucket, scopeKey(string(store.Tallies), store.ID(day)).tail(string(account)), &record); err != nil {
		return spent, err
	}
	return spent, decode(recordsBucket, record.Data, &spent)
}

func (t *tx) charge(charge store.Charge) error {
	t.charged = append(t.charged, charge.ID)
	return each(charge.Accounts, func(account store.ID) error {
		spent, err := t.tally(account, charge.Day)
		if err != nil {
			return err
		}
		return t.putRecord(store.Tallies.Put(store.ID(charge.Day), string(account), spent.Plus(charge.Spend)).For(store.KeepTallies))
	})
}
