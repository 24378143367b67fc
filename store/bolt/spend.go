package bolt

import (
	"context"

	"magpie/store"
)

// Reserve implements store.Store. With one process, holds need no commit.
func (db *DB) Reserve(_ context.Context, hold store.Hold) (passed *store.Limit, err error) {
	// A hold is dropped under this lock, after its charge has been committed, so one of the two is always seen.
	db.holding.Lock()
	defer db.holding.Unlock()
	err = db.view(func(t *tx) error {
		for _, limit := range hold.Limits {
			var sofar tally
			if err := t.get(recordsBucket, tallyKey(limit.Account, hold.Day), &sofar); err != nil {
				return err
			}
			spent := sofar.Data
			for id := range db.heldOn[limit.Account] {
				if other := db.holds[id]; other.Day == hold.Day {
					spent = spent.Plus(other.Spend)
				}
			}
			if limit.Passed(spent.Plus(hold.Spend)) {
				passed = &limit
				return nil
			}
		}
		db.holds[hold.ID] = hold.Charge
		for _, account := range hold.Accounts {
			if db.heldOn[account] == nil {
				db.heldOn[account] = map[string]bool{}
			}
			db.heldOn[account][hold.ID] = true
		}
		return nil
	})
	return passed, err
}

func (db *DB) dropHolds(ids []string) {
	db.holding.Lock()
	defer db.holding.Unlock()
	for _, id := range ids {
		for _, account := range db.holds[id].Accounts {
			delete(db.heldOn[account], id)
			if len(db.heldOn[account]) == 0 {
				delete(db.heldOn, account)
			}
		}
		delete(db.holds, id)
	}
}

// tally is a record of store.Tallies, which is read and written in one pass.
type tally struct {
	store.Record
	Data store.Spend `json:"data"`
}

func tallyKey(account store.ID, day string) key {
	return scopeKey(string(store.Tallies), store.ID(day)).tail(string(account))
}

func (t *tx) charge(charge store.Charge) error {
	t.charged = append(t.charged, charge.ID)
	return each(charge.Accounts, func(account store.ID) error {
		var sofar tally
		k := tallyKey(account, charge.Day)
		if err := t.get(recordsBucket, k, &sofar); err != nil {
			return err
		}
		if sofar.Version == 0 {
			return t.putRecord(store.Tallies.Put(store.ID(charge.Day), string(account), charge.Spend).For(store.KeepTallies))
		}
		// It keeps the expiry of the day's first charge, so the index is left alone.
		sofar.Version, sofar.Data = sofar.Version+1, sofar.Data.Plus(charge.Spend)
		return t.put(recordsBucket, k, sofar)
	})
}
