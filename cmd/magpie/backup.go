package main

import (
	"context"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"net/http"
	"os"
	"path/filepath"
	"time"

	"github.com/spf13/cobra"

	"magpie/internal/backup"
	"magpie/internal/charset"
	"magpie/internal/workspace"
	"magpie/store/bolt"
	"magpie/store/postgres"
)

const (
	snapshotRoute = "/store/snapshot"
	// snapshotStall is how long a reader may hold up a snapshot, and so the writes that wait for it.
	snapshotStall = 15 * time.Second
)

func backupCommand() *cobra.Command {
	return &cobra.Command{
		Use:   "backup FILE",
		Short: "Save the store and everything under data_dir as one .tar.gz",
		Long: "Save the store and everything under data_dir as one private .tar.gz, whether or not the daemon is running.\n" +
			"FILE appears whole or not at all, and replaces only an earlier backup. The configuration is not in it.",
		Args: oneFile,
		RunE: configured(func(cmd *cobra.Command, cfg *config) error {
			archive := cmd.Flags().Arg(0)
			work := showWork(cmd, "Copying the store")
			saved, err := backup.Backup{
				Dir:      cfg.DataDir,
				Version:  version(),
				Snapshot: func(to io.Writer) error { return snapshotStore(cmd.Context(), cfg, to) },
				Progress: func(done backup.Count) { work.Show(counted("Saving", done, backup.Count{})) },
				Warn:     func(path, why string) { cmd.PrintErrln("warning:", charset.VisibleLine(path+" "+why)) },
			}.Write(cmd.Context(), archive)
			work.Stop()
			if err != nil {
				return err
			}
			fmt.Fprintf(cmd.OutOrStdout(), "Saved %s to %s. Files: %d (%s)\n", cfg.DataDir, archive, saved.Files, workspace.Size(saved.Bytes))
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
	command.RunE = configured(func(cmd *cobra.Command, cfg *config) error {
		if listening(cmd.Context(), cfg.DataDir) || seated(cfg.DataDir) {
			return backup.ErrRunning
		}
		work := showWork(cmd, "Checking")
		progress := func(stage string, done, total backup.Count) { work.Show(counted(stage, done, total)) }
		done, err := backup.Restore{Dir: cfg.DataDir, Config: cfg.path, Force: *force, Progress: progress}.From(cmd.Context(), cmd.Flags().Arg(0))
		work.Stop()
		if err != nil {
			return err
		}
		fmt.Fprintf(cmd.OutOrStdout(), "Restored the backup of %s into %s. Files: %d (%s)\n",
			done.Created.In(cfg.zone()).Format("2006-01-02 15:04 MST"), cfg.DataDir, done.Files, workspace.Size(done.Bytes))
		if cfg.shared() {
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
func snapshotStore(ctx context.Context, cfg *config, to io.Writer) error {
	if cfg.shared() {
		return snapshotDatabase(ctx, cfg, to)
	}
	if err := cfg.lostDatabase(); err != nil {
		return err
	}
	return whileLocked(ctx, func() error {
		err := bolt.Snapshot(cfg.storeFile(), to)
		if errors.Is(err, bolt.ErrLocked) && answers(ctx, cfg) {
			return copyAnswer(ctx, cfg.socket().client(), http.MethodGet, snapshotRoute, nil, to)
		}
		return err
	})
}

// snapshotDatabase writes a shared store as one bbolt file, so that a cluster's backup is like any other.
func snapshotDatabase(ctx context.Context, cfg *config, to io.Writer) error {
	db, err := postgres.Open(ctx, cfg.Store.URL, slog.Default())
	if err != nil {
		return err
	}
	defer func() { _ = db.Close() }() // it only leaves the cluster
	folder, err := os.MkdirTemp("", "magpie")
	if err != nil {
		return err
	}
	defer func() { _ = os.RemoveAll(folder) }()
	path := filepath.Join(folder, "snapshot")
	if err := copyToFile(ctx, db, path, func(int, int) {}); err != nil {
		return err
	}
	return bolt.Snapshot(path, to)
}

func (d *daemon) serveSnapshot(out http.ResponseWriter, _ *http.Request) {
	db, ok := d.store.(*bolt.DB)
	if !ok {
		http.Error(out, "the running daemon uses PostgreSQL; set store.url for this command too", http.StatusConflict)
		return
	}
	if err := db.Snapshot(impatient{out}); err != nil {
		d.log.Warn("the store was not copied for a backup", "error", err)
		panic(http.ErrAbortHandler) // the reader must not take a part for the whole
	}
}

// impatient is a response whose writes fail once its reader stalls.
type impatient struct{ out http.ResponseWriter }

func (i impatient) Write(p []byte) (int, error) {
	if err := http.NewResponseController(i.out).SetWriteDeadline(time.Now().Add(snapshotStall)); err != nil {
		return 0, err
	}
	return i.out.Write(p)
}

func counted(stage string, done, total backup.Count) string {
	text := fmt.Sprintf("%s: %d files, %s", stage, done.Files, workspace.Size(done.Bytes))
	if total.Bytes > 0 {
		text += fmt.Sprintf(" (%d%%)", 100*done.Bytes/total.Bytes)
	}
	return text
}
