package bolt

import (
	"bytes"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"magpie/store"
	"magpie/store/storetest"
)

func open(t testing.TB, path string) *DB {
	t.Helper()
	db, err := Open(path)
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

func newPath(t testing.TB) string { return filepath.Join(t.TempDir(), "magpie.db") }

func TestContract(t *testing.T) {
	storetest.Run(t, func(t *testing.T) func() store.Store {
		path := newPath(t)
		return func() store.Store { return open(t, path) }
	})
}

func TestSecondOpenIsRefused(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		path := newPath(t)
		open(t, path)
		if _, err := Open(path); !errors.Is(err, ErrLocked) || !strings.Contains(err.Error(), "data_dir") {
			t.Errorf("got %v", err)
		}
	})
}

func TestNewerFormatIsRefusedUntouched(t *testing.T) {
	path := newPath(t)
	db := open(t, path)
	must(t, db.update(t.Context(), func(t *tx) { t.set(metaBucket, key(formatKey), fmt.Append(nil, format+1)) }))
	must(t, db.Close())
	before, err := os.ReadFile(path)
	must(t, err)
	if _, err := Open(path); err == nil || !strings.Contains(err.Error(), "newer Magpie") {
		t.Errorf("got %v", err)
	}
	if after, _ := os.ReadFile(path); !bytes.Equal(before, after) {
		t.Error("the file was changed")
	}
}

func TestWaitingWritersShareACommit(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		db := open(t, newPath(t))
		slow := make(chan struct{})
		go func() { _ = db.update(t.Context(), func(*tx) { <-slow }) }()
		synctest.Wait()
		commits := map[int]int{}
		for range 20 {
			go func() { _ = db.update(t.Context(), func(t *tx) { commits[t.ID()]++ }) }()
		}
		synctest.Wait()
		started := time.Now()
		close(slow)
		synctest.Wait()
		if len(commits) != 1 || time.Since(started) != 0 {
			t.Errorf("writes by commit: %v, after %v", commits, time.Since(started))
		}
	})
}

func TestBookkeepingStaysBoundedForAMonth(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		db := open(t, newPath(t))
		const perDay = 100
		for day := range 30 {
			arrivals := make([]store.Arrival, perDay)
			for i := range arrivals {
				arrivals[i] = store.Arrival{Channel: "x", Key: fmt.Sprint(day, "/", i)}
			}
			must(t, db.Accept(t.Context(), arrivals, nil))
			time.Sleep(24 * time.Hour)
		}
		must(t, db.view(func(tx *tx) {
			for _, b := range []bucket{recordsBucket, expiryIndex} {
				if n := tx.in(b).Stats().KeyN; n != 7*perDay {
					t.Errorf("%s has %d rows, want a week's", b, n)
				}
			}
		}))
	})
}

func BenchmarkCommit(b *testing.B) {
	db := open(b, newPath(b))
	effects := store.Effects{Records: []store.Record{store.Kind[int]("count").Put("", "n", 1)}}
	for b.Loop() {
		must(b, db.Apply(b.Context(), effects))
	}
}
