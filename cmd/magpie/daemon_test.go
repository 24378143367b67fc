package main

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"math"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"magpie/internal/setup"
	"magpie/store"
	"magpie/store/bolt"
)

func TestSweepKeepsHistoryAsLongAsConfigured(t *testing.T) {
	for text, wantKept := range map[string]bool{
		"":                               true,
		"retention: {history_days: 365}": false,
		"retention: {history_days: 0}":   true,
		"retention: {history_days: 400}": true,
		fmt.Sprintf("retention: {history_days: %d}", math.MaxInt32): true,
	} {
		cfg := validConfig(t, configAt(t, text))
		synctest.Test(t, func(t *testing.T) {
			must := func(err error) {
				t.Helper()
				if err != nil {
					t.Fatal(err)
				}
			}
			defer slog.SetDefault(slog.Default())
			d, err := openDaemon(cfg, io.Discard, slog.LevelWarn)
			must(err)
			defer func() { _, _ = d.listener.Close(), d.store.Close() }()
			ids := []store.SessionID{"telegram:1", "telegram:2"}
			for _, id := range ids {
				for _, open := range []int{0, store.NewConversation} {
					must(d.store.Apply(t.Context(), store.Effects{Interrupts: []store.Interrupt{{Session: id, Open: open}}, Inbox: []store.Input{{Session: id, Kind: store.Message}}}))
					claimed, _, err := d.store.Claim(t.Context(), "", 1)
					must(err)
					inbox, err := d.store.Inbox(t.Context(), id)
					must(err)
					must(d.store.Commit(t.Context(), claimed[0].Lease, store.Step{Consume: []uint64{inbox[0].Seq}, Journal: []store.Entry{{At: time.Now()}}}))
				}
			}
			orphan := filepath.Join(cfg.DataDir, "outbox", "orphan")
			must(os.MkdirAll(filepath.Dir(orphan), 0o700))
			must(os.WriteFile(orphan, nil, 0o600))
			must(os.Chtimes(orphan, time.Now(), time.Now()))

			go d.sweep(t.Context())
			time.Sleep(367 * 24 * time.Hour)
			for _, id := range ids {
				conversations, err := d.store.Conversations(t.Context(), id)
				if must(err); len(conversations) == 0 || (len(conversations) == 2) != wantKept {
					t.Errorf("with %q, %s has the conversations %v", text, id, conversations)
				}
			}
			if _, err := os.Stat(orphan); err == nil {
				t.Error("a file that no letter needs is still in the spool")
			}
		})
	}
}

func TestBackupWaitsForAnotherCommandAndOpensNoDaemon(t *testing.T) {
	cfg := validConfig(t, configAt(t, "data_dir: ."))
	synctest.Test(t, func(t *testing.T) {
		held, err := bolt.Open(cfg.storeFile())
		if err != nil {
			t.Fatal(err)
		}
		time.AfterFunc(time.Second, func() { _ = held.Close() })
		var copied bytes.Buffer
		if err := snapshotStore(t.Context(), cfg, &copied); err != nil || copied.Len() == 0 {
			t.Errorf("got %d bytes, %v", copied.Len(), err)
		}
		if setup.Exists(filepath.Join(cfg.DataDir, controlFolder)) {
			t.Error("it has left a daemon's files")
		}
	})
}

func TestACommandThatLacksTheDatabasesURLMakesNoStoreOfItsOwn(t *testing.T) {
	cfg := validConfig(t, configAt(t, "data_dir: .\nstore: {url: '${MAGPIE_UNSET}'}"))
	daemons := *cfg
	daemons.Store.URL = "postgres://database/magpie"
	seat, err := takeSeat(&daemons)
	if err := errors.Join(err, seat.leave()); err != nil {
		t.Fatal(err)
	}
	_, openErr := openStore(t.Context(), cfg, slog.New(slog.DiscardHandler))
	for _, err := range []error{openErr, snapshotStore(t.Context(), cfg, io.Discard)} {
		if err == nil || !strings.Contains(err.Error(), "has been used with PostgreSQL") || setup.Exists(cfg.storeFile()) {
			t.Errorf("got %v, or a store was made", err)
		}
	}
	if err := os.Remove(seat.lock.Path()); err != nil {
		t.Fatal(err)
	}
	if err := cfg.lostDatabase(); err != nil {
		t.Errorf("after its advice was followed: %v", err)
	}
}
