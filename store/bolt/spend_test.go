package bolt

import (
	"errors"
	"os"
	"path/filepath"
	"strconv"
	"testing"

	"magpie/store"
)

func TestAHoldOutlivesManyOthersAndACommitThatWasCutShort(t *testing.T) {
	check := func(err error) {
		t.Helper()
		if err != nil {
			t.Fatal(err)
		}
	}
	path := filepath.Join(t.TempDir(), "magpie.db")
	db, err := Open(path)
	check(err)
	var charges []store.Charge
	for i := range 1500 {
		charge := store.Charge{ID: strconv.Itoa(i), Day: "monday", Accounts: []store.ID{"all"}}
		_, err := db.Reserve(t.Context(), store.Hold{Charge: charge, Lost: store.Spend{Requests: 1}})
		check(err)
		charges = append(charges, charge)
	}
	check(db.Apply(t.Context(), store.Effects{Charges: charges[1:]}))
	if info, err := os.Stat(path + HoldsSuffix); err != nil || info.Size() > 1000 {
		t.Errorf("the notes of one hold are %+v: %v", info, err)
	}
	check(db.view(func(last *tx) error {
		db.note(holdNote{Ended: []string{"0"}, Tx: last.ID() + 1})
		return nil
	}))
	check(db.Close())

	db, err = Open(path)
	check(err)
	spent, _, err := store.Tallies.Get(t.Context(), db, "monday", "all")
	check(errors.Join(err, db.Close()))
	if _, err := os.Stat(path + HoldsSuffix); spent.Requests != 1 || err == nil {
		t.Errorf("%d requests are charged, and of the notes: %v", spent.Requests, err)
	}
}
