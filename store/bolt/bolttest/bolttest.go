// Package bolttest gives the tests of other packages a real store.
package bolttest

import (
	"path/filepath"
	"testing"

	"magpie/store"
	"magpie/store/bolt"
)

// Open opens an empty store, which is closed when the test ends.
func Open(t testing.TB) store.Store {
	t.Helper()
	db, err := bolt.Open(filepath.Join(t.TempDir(), "magpie.db"))
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() {
		if err := db.Close(); err != nil {
			t.Error(err)
		}
	})
	return db
}
