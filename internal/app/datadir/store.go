// Package datadir is what daemons and commands share through data_dir: opening and copying the store (store.go),
// and each daemon's node number and control socket (node.go).
package datadir

import (
	"context"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"os"
	"path/filepath"
	"time"

	"magpie/internal/app/config"
	"magpie/store"
	"magpie/store/bolt"
	"magpie/store/postgres"
)

// OpenStore opens the back end that the configuration names.
func OpenStore(ctx context.Context, cfg *config.Config, log *slog.Logger) (store.Store, error) {
	if !cfg.Shared() {
		if err := CheckFileIsStore(cfg); err != nil {
			return nil, err
		}
		// bbolt would take an empty file for a new store. The control folder shows that there was a store before.
		info, err := os.Stat(cfg.StoreFile())
		if err == nil && info.Size() == 0 && exists(filepath.Join(cfg.DataDir, controlFolder)) {
			return nil, fmt.Errorf("the store %s is empty, so %w", cfg.StoreFile(), bolt.ErrDamaged)
		}
		return bolt.Open(cfg.StoreFile())
	}
	db, err := postgres.Open(ctx, cfg.Store.URL, log)
	if err != nil {
		return nil, err
	}
	// Once a daemon has written to the database, the file can no longer be copied into it, and its history would seem lost.
	if exists(cfg.StoreFile()) {
		if sessions, err := db.Sessions(ctx, "", "", 1); len(sessions) == 0 && err == nil {
			const fix = "run `magpie store copy --to postgres`, or move that file away to start afresh"
			return nil, errors.Join(fmt.Errorf("the database is empty while %s holds a store: %s", cfg.StoreFile(), fix), db.Close())
		}
	}
	return db, nil
}

// CheckFileIsStore fails if data_dir belongs to a database that the configuration does not name, as when sudo or cron lacks
// STORE_URL. A new file would take messages that no daemon reads, and every later backup would save it as the store.
func CheckFileIsStore(c *config.Config) error {
	lock := filepath.Join(c.DataDir, controlFolder, nodeLock)
	if exists(c.StoreFile()) || !exists(lock) {
		return nil
	}
	return fmt.Errorf("store.url is empty, but %s has been used with PostgreSQL: set it or the variable that it reads, or delete %s to start afresh", c.DataDir, lock)
}

// CopyFromFile copies a store file into another store. It then renames the file, and returns its new path.
func CopyFromFile(ctx context.Context, path string, to store.Store, progress func(copied, verified int)) (aside string, err error) {
	if err := bolt.Check(path); errors.Is(err, bolt.ErrDamaged) {
		return "", err
	}
	file, err := bolt.Open(path)
	if err != nil {
		return "", err
	}
	if err := errors.Join(store.Copy(ctx, file, to, progress), file.Close()); err != nil {
		return "", err
	}
	aside = path + time.Now().Format(".copied-20060102-150405")
	return aside, os.Rename(path, aside)
}

// CopyToFile makes a store file that appears whole or not at all.
func CopyToFile(ctx context.Context, from store.Store, path string, progress func(copied, verified int)) error {
	folder := filepath.Join(filepath.Dir(path), controlFolder)
	if err := os.MkdirAll(folder, 0o700); err != nil {
		return err
	}
	return withCopy(ctx, from, folder, progress, func(draft string) error { return os.Rename(draft, path) })
}

// SnapshotDatabase writes a shared store as one bbolt file, so that a cluster's backup is like any other.
func SnapshotDatabase(ctx context.Context, cfg *config.Config, to io.Writer) error {
	db, err := postgres.Open(ctx, cfg.Store.URL, slog.Default())
	if err != nil {
		return err
	}
	defer func() { _ = db.Close() }() // it only leaves the cluster
	return withCopy(ctx, db, os.TempDir(), func(int, int) {}, func(draft string) error { return bolt.Snapshot(draft, to) })
}

// withCopy copies a store to a temporary file below parent, and calls use with its path.
func withCopy(ctx context.Context, from store.Store, parent string, progress func(copied, verified int), use func(draft string) error) error {
	folder, err := os.MkdirTemp(parent, "magpie-copy")
	if err != nil {
		return err
	}
	defer func() { _ = os.RemoveAll(folder) }()
	draft := filepath.Join(folder, "store")
	file, err := bolt.Open(draft)
	if err != nil {
		return err
	}
	if err := errors.Join(store.Copy(ctx, from, file, progress), file.Close()); err != nil {
		return err
	}
	return use(draft)
}

func exists(path string) bool {
	_, err := os.Lstat(path)
	return err == nil
}
