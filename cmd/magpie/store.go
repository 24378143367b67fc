package main

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"os"
	"path/filepath"
	"slices"
	"time"

	"github.com/spf13/cobra"

	"magpie/internal/backup"
	"magpie/internal/setup"
	"magpie/internal/workspace"
	"magpie/store"
	"magpie/store/bolt"
	"magpie/store/postgres"
)

func (c *config) storeFile() string { return filepath.Join(c.DataDir, backup.StoreFile) }

// openStore opens the back end that the configuration names.
func openStore(ctx context.Context, cfg *config, log *slog.Logger) (store.Store, error) {
	if !cfg.shared() {
		if err := cfg.lostDatabase(); err != nil {
			return nil, err
		}
		// An empty file would pass for a new store. The control folder is made only once there is one.
		info, err := os.Stat(cfg.storeFile())
		if err == nil && info.Size() == 0 && setup.Exists(filepath.Join(cfg.DataDir, controlFolder)) {
			return nil, fmt.Errorf("the store %s is empty, so %w", cfg.storeFile(), bolt.ErrDamaged)
		}
		return bolt.Open(cfg.storeFile())
	}
	db, err := postgres.Open(ctx, cfg.Store.URL, log)
	if err != nil {
		return nil, err
	}
	// A database that has been started on can no longer take a copy, and the people would find their history gone.
	if setup.Exists(cfg.storeFile()) {
		if sessions, err := db.Sessions(ctx, "", "", 1); len(sessions) == 0 && err == nil {
			const fix = "run `magpie store copy --to postgres`, or move that file away to start afresh"
			return nil, errors.Join(fmt.Errorf("the database is empty while %s holds a store: %s", cfg.storeFile(), fix), db.Close())
		}
	}
	return db, nil
}

// lostDatabase fails if data_dir belongs to a database that the configuration does not name, as when sudo or cron lacks
// STORE_URL. A new file would take messages that no daemon reads, and every later backup would save it as the store.
func (c *config) lostDatabase() error {
	lock := filepath.Join(c.DataDir, controlFolder, seatLock)
	if setup.Exists(c.storeFile()) || !setup.Exists(lock) {
		return nil
	}
	return fmt.Errorf("store.url is empty, but %s has been used with PostgreSQL: set it or the variable that it reads, or delete %s to start afresh", c.DataDir, lock)
}

func storeCommand() *cobra.Command {
	root := commandGroup("store", "Look after the store")
	root.AddCommand(storeCompactCommand(), storeCopyCommand(), storeRollbackCommand())
	return root
}

func storeCompactCommand() *cobra.Command {
	return &cobra.Command{
		Use:   "compact",
		Short: "Rewrite the store's file without its free space",
		Long: "Rewrite the store's file without its free space, which still holds deleted data. Stop the daemon first.\n" +
			"It needs room for a second copy, and leaves the store as it was if it fails or is killed.",
		Args: cobra.NoArgs,
		RunE: configured(func(cmd *cobra.Command, cfg *config) error {
			if cfg.shared() {
				return errors.New("store.url is set, and PostgreSQL frees space by itself; VACUUM FULL gives it back to the disk")
			}
			defer showWork(cmd, "Compacting").Stop()
			before, after, err := backup.Compact(cfg.DataDir)
			if err == nil {
				fmt.Fprintf(cmd.OutOrStdout(), "The store had %s and now has %s.\n", workspace.Size(before), workspace.Size(after))
			}
			return err
		}),
	}
}

func storeRollbackCommand() *cobra.Command {
	return &cobra.Command{
		Use:   "rollback [FILE]",
		Short: "Put a daily snapshot in the place of a damaged store",
		Long: "Put FILE, or else the newest sound snapshot of data_dir/store.snapshots, in the place of the store. Stop the daemon first.\n" +
			"Other files stay as they are, and the store that was there is kept in data_dir/before-restore-TIME.",
		Args: cobra.MaximumNArgs(1),
		RunE: configured(func(cmd *cobra.Command, cfg *config) error {
			if cfg.shared() {
				return errors.New("store.url is set, and snapshots are only of the store's file; use `magpie restore` or PostgreSQL's own backups")
			}
			if listening(cmd.Context(), cfg.DataDir) {
				return backup.ErrRunning
			}
			snapshot := cmd.Flags().Arg(0)
			if snapshot == "" {
				all := backup.Snapshots(cfg.DataDir)
				i := slices.IndexFunc(all, func(path string) bool { return bolt.Check(path) == nil })
				if i < 0 {
					return fmt.Errorf("%s has no sound snapshot that this user can read; put a backup there with `magpie restore --force FILE`", cfg.DataDir)
				}
				snapshot = all[i]
			}
			aside, err := backup.Rollback(cfg.DataDir, snapshot)
			if err != nil {
				return err
			}
			fmt.Fprintf(cmd.OutOrStdout(), "The store is now as in %s. What came after that is gone from it, and what was deleted since is back.\n", snapshot)
			if aside != "" {
				fmt.Fprintf(cmd.OutOrStdout(), "The earlier store is in %s. Delete it once you no longer need it.\n", aside)
			}
			return nil
		}),
	}
}

func storeCopyCommand() *cobra.Command {
	command := &cobra.Command{
		Use:   "copy --to postgres|file",
		Short: "Move the store between its file and the database at store.url",
		Long: "Copy everything from data_dir's store file to the database at store.url, or back, and verify the copy. Stop every daemon first.\n" +
			"The target must be empty. The source stays as it was, though the file is renamed so that it is not taken for current.",
		Args: cobra.NoArgs,
	}
	to := command.Flags().String("to", "", "the `TARGET`: postgres or file")
	_ = command.RegisterFlagCompletionFunc("to", cobra.FixedCompletions([]string{"postgres", "file"}, cobra.ShellCompDirectiveNoFileComp)) // the flag exists
	command.RunE = configured(func(cmd *cobra.Command, cfg *config) error {
		_, absent := os.Stat(cfg.storeFile())
		switch {
		case *to != "postgres" && *to != "file":
			return errors.New("give --to postgres or --to file")
		case !cfg.shared():
			return errors.New("set store.url in the configuration first")
		case *to == "postgres" && absent != nil:
			return fmt.Errorf("there is no store to copy: %w", absent)
		case *to == "file" && absent == nil:
			return fmt.Errorf("%s exists; move it away first", cfg.storeFile())
		}
		ctx := cmd.Context()
		db, err := postgres.Open(ctx, cfg.Store.URL, slog.Default())
		if err != nil {
			return err
		}
		defer func() { _ = db.Close() }() // it only leaves the cluster
		others, err := db.Others(ctx)
		if err != nil {
			return err
		}
		if others > 0 {
			return errors.New("daemons are using the database: stop them, and try again")
		}
		work := showWork(cmd, "Copying")
		defer work.Stop()
		progress := func(copied, verified int) { work.Show(fmt.Sprintf("Copied %d items, verified %d", copied, verified)) }
		if *to == "file" {
			if err := copyToFile(ctx, db, cfg.storeFile(), progress); err != nil {
				return err
			}
			fmt.Fprintf(cmd.OutOrStdout(), "Copied to %s, and verified. Remove store.url from the configuration to use it.\n", cfg.storeFile())
			return nil
		}
		aside, err := copyFromFile(ctx, cfg.storeFile(), db, progress)
		if err != nil {
			return err
		}
		fmt.Fprintf(cmd.OutOrStdout(), "Copied to the database, and verified. Delete %s once you no longer need it.\n", aside)
		return nil
	})
	return command
}

// copyFromFile renames the file afterwards, and returns its new path.
func copyFromFile(ctx context.Context, path string, to store.Store, progress func(copied, verified int)) (aside string, err error) {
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

// copyToFile makes a store file that appears whole or not at all.
func copyToFile(ctx context.Context, from store.Store, path string, progress func(copied, verified int)) error {
	folder := filepath.Join(filepath.Dir(path), controlFolder)
	if err := os.MkdirAll(folder, 0o700); err != nil {
		return err
	}
	draft, err := os.MkdirTemp(folder, "copy")
	if err != nil {
		return err
	}
	defer func() { _ = os.RemoveAll(draft) }()
	file, err := bolt.Open(filepath.Join(draft, "store"))
	if err != nil {
		return err
	}
	if err := errors.Join(store.Copy(ctx, from, file, progress), file.Close()); err != nil {
		return err
	}
	return os.Rename(filepath.Join(draft, "store"), path)
}
