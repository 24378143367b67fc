package bolt

import (
	"errors"
	"os"
	"strconv"
	"testing"

	"magpie/store"
)

func reserve(t *testing.T, db *DB, id string) store.Charge {
	t.Helper()
	charge := store.Charge{ID: id, Day: "monday", Accounts: []store.ID{"all"}}
	_, err := db.Reserve(t.Context(), store.Hold{Charge: charge, Lost: store.Spend{Requests: 1}})
	must(t, err)
	return charge
}

// requestsAtStart opens the store, and returns how many requests it has charged.
func requestsAtStart(t *testing.T, path string) int64 {
	t.Helper()
	db := open(t, path)
	spent, _, err := store.Tallies.Get(t.Context(), db, "monday", "all")
	must(t, errors.Join(err, db.Close()))
	return spent.Requests
}

func TestAHoldOutlivesManyOthersAndACommitThatFailed(t *testing.T) {
	path := newPath(t)
	db := open(t, path)
	var charges []store.Charge
	for i := range 1500 {
		charges = append(charges, reserve(t, db, strconv.Itoa(i)))
	}
	must(t, db.Apply(t.Context(), store.Effects{Charges: charges[1:]}))
	if info, err := os.Stat(path + HoldsSuffix); err != nil || info.Size() > 1000 {
		t.Errorf("the log of one hold is %+v: %v", info, err)
	}
	if db.Apply(t.Context(), store.Effects{Charges: charges[:1], Tasks: []store.Task{{ID: "stale", Version: 7}}}) == nil {
		t.Error("the stale write was made")
	}
	must(t, db.Close())

	requests := requestsAtStart(t, path)
	if _, err := os.Stat(path + HoldsSuffix); requests != 1 || err == nil {
		t.Errorf("%d requests are charged, and of the log: %v", requests, err)
	}
}

// Putting the log back stands for a kill just after a commit: that of a charge, and then those of two starts.
func TestAKillBetweenACommitAndTheLogChargesNothingTwice(t *testing.T) {
	path := newPath(t)
	db := open(t, path)
	reserve(t, db, "running")
	ended := reserve(t, db, "ended")
	log, err := os.ReadFile(path + HoldsSuffix)
	must(t, err)
	ended.Requests = 10
	must(t, errors.Join(db.Apply(t.Context(), store.Effects{Charges: []store.Charge{ended}}), db.Close()))
	for start := range 3 {
		must(t, os.WriteFile(path+HoldsSuffix, log, 0o600))
		if requests := requestsAtStart(t, path); requests != 11 {
			t.Errorf("start %d: %d requests are charged, want 11", start, requests)
		}
	}
}
