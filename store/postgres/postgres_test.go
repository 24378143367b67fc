package postgres

import (
	"log/slog"
	"testing"

	"magpie/store"
	"magpie/store/postgres/pgtest"
	"magpie/store/storetest"
)

var server pgtest.Server

func TestMain(m *testing.M) {
	defer server.Close()
	m.Run()
}

// Tests that wait for a lease to end give that node a short one. Others' outlast any stall of the machine.
const (
	short = "&lease=1s"
	long  = "&lease=1h"
)

func open(t testing.TB, url string) *DB {
	t.Helper()
	db, err := Open(t.Context(), url, slog.New(slog.DiscardHandler))
	must(t, err)
	t.Cleanup(func() { must(t, db.Close()) })
	return db
}

func must(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func TestContract(t *testing.T) {
	storetest.Run(t, func(t *testing.T) func() store.Store {
		url := server.URL(t) + long
		return func() store.Store { return open(t, url) }
	})
}
