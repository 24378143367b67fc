package cli

import (
	"context"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"net/http"
	"os"
	"slices"

	"github.com/spf13/cobra"

	"magpie/internal/app/backup"
	"magpie/internal/app/config"
	"magpie/internal/app/daemon"
	"magpie/internal/app/datadir"
	"magpie/internal/charset"
	"magpie/internal/workspace"
	"magpie/store/bolt"
	"magpie/store/postgres"
)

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
		RunE: configured(func(cmd *cobra.Command, cfg *config.Config) error {
			if cfg.Shared() {
				return errors.New("store.url is set, and PostgreSQL frees space by itself; VACUUM FULL gives it back to the disk")
			}
			defer showProgress(cmd, "Compacting").Stop()
			before, after, err := backup.Compact(cfg.DataDir)
			if err == nil {
				fmt.Fprintf(cmd.OutOrStdout(), "The store had %s and now has %s.\n", workspace.FormatSize(before), workspace.FormatSize(after))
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
		RunE: configured(func(cmd *cobra.Command, cfg *config.Config) error {
			if cfg.Shared() {
				return errors.New("store.url is set, and snapshots are only of the store's file; use `magpie restore` or PostgreSQL's own backups")
			}
			if datadir.Listening(cmd.Context(), cfg.DataDir) {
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
	command.RunE = configured(func(cmd *cobra.Command, cfg *config.Config) error {
		_, absent := os.Stat(cfg.StoreFile())
		switch {
		case *to != "postgres" && *to != "file":
			return errors.New("give --to postgres or --to file")
		case !cfg.Shared():
			return errors.New("set store.url in the configuration first")
		case *to == "postgres" && absent != nil:
			return fmt.Errorf("there is no store to copy: %w", absent)
		case *to == "file" && absent == nil:
			return fmt.Errorf("%s exists; move it away first", cfg.StoreFile())
		}
		ctx := cmd.Context()
		db, err := postgres.Open(ctx, cfg.Store.URL, slog.Default())
		if err != nil {
			return err
		}
		defer func() { _ = db.Close() }() // it only leaves the cluster
		if others, err := db.Others(ctx); err != nil {
			return err
		} else if others > 0 {
			return errors.New("daemons are using the database: stop them, and try again")
		}
		work := showProgress(cmd, "Copying")
		defer work.Stop()
		progress := func(copied, verified int) { work.Show(fmt.Sprintf("Copied %d items, verified %d", copied, verified)) }
		if *to == "file" {
			if err := datadir.CopyToFile(ctx, db, cfg.StoreFile(), progress); err != nil {
				return err
			}
			fmt.Fprintf(cmd.OutOrStdout(), "Copied to %s, and verified. Remove store.url from the configuration to use it.\n", cfg.StoreFile())
			return nil
		}
		aside, err := datadir.CopyFromFile(ctx, cfg.StoreFile(), db, progress)
		if err != nil {
			return err
		}
		fmt.Fprintf(cmd.OutOrStdout(), "Copied to the database, and verified. Delete %s once you no longer need it.\n", aside)
		return nil
	})
	return command
}

func backupCommand() *cobra.Command {
	return &cobra.Command{
		Use:   "backup FILE",
		Short: "Save the store and everything under data_dir as one .tar.gz",
		Long: "Save the store and everything under data_dir as one private .tar.gz, whether or not the daemon is running.\n" +
			"FILE appears whole or not at all, and replaces only an earlier backup. The configuration is not in it.",
		Args: oneFile,
		RunE: configured(func(cmd *cobra.Command, cfg *config.Config) error {
			archive := cmd.Flags().Arg(0)
			work := showProgress(cmd, "Copying the store")
			saved, err := backup.Backup{
				Dir:      cfg.DataDir,
				Version:  daemon.Version(),
				Snapshot: func(to io.Writer) error { return snapshotStore(cmd.Context(), cfg, to) },
				Progress: func(done backup.Count) { work.Show(progressText("Saving", done, backup.Count{})) },
				Warn:     func(path, why string) { cmd.PrintErrln("warning:", charset.VisibleLine(path+" "+why)) },
			}.Write(cmd.Context(), archive)
			work.Stop()
			if err != nil {
				return err
			}
			fmt.Fprintf(cmd.OutOrStdout(), "Saved %s to %s. Files: %d (%s)\n", cfg.DataDir, archive, saved.Files, workspace.FormatSize(saved.Bytes))
			return nil
		}),
	}
}

func restoreCommand() *cobra.Command {
	command := &cobra.Command{
		Use:   "restore FILE",
		Short: "Verify a backup and put it into data_dir",
		Long: "Verify a backup and put it into data_dir. Stop the daemon first.\n" +
			"Nothing changes unless the whole of FILE is sound. Run by root, it gives the files to data_dir's owner.",
		Args: oneFile,
	}
	force := command.Flags().Bool("force", false, "replace the data that is there, and keep it in data_dir/before-restore-TIME")
	command.RunE = configured(func(cmd *cobra.Command, cfg *config.Config) error {
		if datadir.Listening(cmd.Context(), cfg.DataDir) || datadir.HasNodes(cfg.DataDir) {
			return backup.ErrRunning
		}
		work := showProgress(cmd, "Checking")
		progress := func(stage string, done, total backup.Count) { work.Show(progressText(stage, done, total)) }
		done, err := backup.Restore{Dir: cfg.DataDir, Config: cfg.Path, Force: *force, Progress: progress}.From(cmd.Context(), cmd.Flags().Arg(0))
		work.Stop()
		if err != nil {
			return err
		}
		fmt.Fprintf(cmd.OutOrStdout(), "Restored the backup of %s into %s. Files: %d (%s)\n",
			done.Created.In(cfg.Zone()).Format("2006-01-02 15:04 MST"), cfg.DataDir, done.Files, workspace.FormatSize(done.Bytes))
		if cfg.Shared() {
			fmt.Fprintln(cmd.OutOrStdout(), "Now point store.url at an empty database, and run `magpie store copy --to postgres`.")
		}
		if done.Aside != "" {
			fmt.Fprintf(cmd.OutOrStdout(), "The earlier data is in %s. Delete it once you no longer need it.\n", done.Aside)
		}
		return nil
	})
	return command
}

// snapshotStore writes the store as one bbolt file. It opens no daemon of its own, which would migrate the store, or leave root's files beside it.
func snapshotStore(ctx context.Context, cfg *config.Config, to io.Writer) error {
	if cfg.Shared() {
		return datadir.SnapshotDatabase(ctx, cfg, to)
	}
	if err := datadir.CheckFileIsStore(cfg); err != nil {
		return err
	}
	return whileLocked(ctx, func() error {
		err := bolt.Snapshot(cfg.StoreFile(), to)
		if errors.Is(err, bolt.ErrLocked) && daemonAnswers(ctx, cfg) {
			return copyAnswer(ctx, clientOf(socket(cfg)), http.MethodGet, daemon.SnapshotRoute, nil, to)
		}
		return err
	})
}

// progressText describes how far a stage has come. total is zero if it is not known.
func progressText(stage string, done, total backup.Count) string {
	text := fmt.Sprintf("%s: %d files, %s", stage, done.Files, workspace.FormatSize(done.Bytes))
	if total.Bytes > 0 {
		text += fmt.Sprintf(" (%d%%)", 100*done.Bytes/total.Bytes)
	}
	return text
}
