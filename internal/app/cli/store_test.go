package cli

import (
	"bytes"
	"errors"
	"io"
	"log/slog"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"magpie/internal/app/config"
	"magpie/internal/app/datadir"
	"magpie/store/bolt"
)

func TestBackupWaitsForAnotherCommandAndOpensNoDaemon(t *testing.T) {
	cfg := &config.Config{DataDir: t.TempDir()}
	synctest.Test(t, func(t *testing.T) {
		held, err := bolt.Open(cfg.StoreFile())
		if err != nil {
			t.Fatal(err)
		}
		time.AfterFunc(time.Second, func() { _ = held.Close() })
		var copied bytes.Buffer
		if err := snapshotStore(t.Context(), cfg, &copied); err != nil || copied.Len() == 0 {
			t.Errorf("got %d bytes, %v", copied.Len(), err)
		}
		if exists(filepath.Join(cfg.DataDir, "run")) {
			t.Error("it has left a daemon's files")
		}
	})
}

func TestACommandThatLacksTheDatabasesURLMakesNoStoreOfItsOwn(t *testing.T) {
	cfg := &config.Config{DataDir: t.TempDir()}
	daemons := *cfg
	daemons.Store.URL = "postgres://database/magpie"
	node, err := datadir.Join(&daemons)
	if err := errors.Join(err, node.Leave()); err != nil {
		t.Fatal(err)
	}
	_, openErr := datadir.OpenStore(t.Context(), cfg, slog.New(slog.DiscardHandler))
	for _, err := range []error{openErr, snapshotStore(t.Context(), cfg, io.Discard)} {
		if err == nil || !strings.Contains(err.Error(), "has been used with PostgreSQL") || exists(cfg.StoreFile()) {
			t.Errorf("got %v, or a store was made", err)
		}
	}
	if err := os.Remove(filepath.Join(cfg.DataDir, "run", "node.lock")); err != nil {
		t.Fatal(err)
	}
	if err := datadir.CheckFileIsStore(cfg); err != nil {
		t.Errorf("after its advice was followed: %v", err)
	}
}

func exists(path string) bool {
	_, err := os.Lstat(path)
	return err == nil
}
