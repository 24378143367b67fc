package main

import (
	"context"
	"log/slog"
	"runtime/debug"
	"time"

	systemd "github.com/coreos/go-systemd/v22/daemon"
	"github.com/spf13/cobra"

	"magpie/internal/sandbox"
	"magpie/store"
)

func runCommand() *cobra.Command {
	return &cobra.Command{
		Use:   "run",
		Short: "Run the daemon; with no chat token, on a terminal, chat there",
		Long:  "Run the daemon. On a terminal, with no chat token and no console it opens a chat there, and with nothing configured it offers the wizard of \"magpie init\".",
		Args:  cobra.NoArgs,
		RunE: fullyConfigured(func(cmd *cobra.Command, cfg *config) error {
			if cfg.blank() && onTerminal() {
				var err error
				if cfg, err = newWizard(cmd).offer(cfg); cfg == nil || err != nil {
					return err
				}
			}
			return runDaemon(cmd, cfg)
		}),
	}
}

func runDaemon(cmd *cobra.Command, cfg *config) error {
	if cfg.terminalOnly() && onTerminal() {
		cmd.Println("No chat token is set, so this is a terminal chat.")
		return converse(cmd, cfg, nil)
	}
	d, err := openDaemon(cfg, cmd.ErrOrStderr(), slog.LevelInfo)
	if err != nil {
		return err
	}
	ctx := cmd.Context()
	d.log.Info("magpie is starting", "version", version(), "data", cfg.DataDir, "timezone", cfg.zone().String())
	if len(cfg.Models) == 0 {
		d.log.Warn("no model is configured, so only chat commands work")
	}
	if cfg.terminalOnly() {
		d.log.Warn("no channel has credentials, so only `magpie chat` reaches this daemon")
	}
	d.offerClaim(ctx)
	if err := d.routeEarly(ctx); err != nil {
		d.log.Warn("messages that came during set-up wait for the next start", "error", err)
	}
	go func() {
		if err := sandbox.Check(); err != nil {
			d.log.Warn("there is no sandbox, so commands and documents will be refused", "error", err)
		}
	}()
	go d.reportToSystemd(ctx)
	time.AfterFunc(time.Second, debug.FreeOSMemory) // an idle daemon would keep the garbage of its start
	defer d.log.Info("magpie has stopped")
	return d.run(ctx)
}

// reportToSystemd says that the daemon is ready, and feeds the watchdog while the store answers.
// Without systemd there is nobody to tell, so its errors pass.
func (d *daemon) reportToSystemd(ctx context.Context) {
	_, _ = systemd.SdNotify(false, systemd.SdNotifyReady)
	context.AfterFunc(ctx, func() { _, _ = systemd.SdNotify(false, systemd.SdNotifyStopping) })
	limit, _ := systemd.SdWatchdogEnabled(false)
	for limit > 0 && store.Sleep(ctx, max(limit/3, 10*time.Millisecond)) {
		// A commit without a lease queues with all other writes, and is refused without touching the disk.
		// Any answer will do: a restart brings back no database that is away.
		_ = d.store.Commit(ctx, store.Lease{Session: "watchdog"}, store.Step{})
		_, _ = systemd.SdNotify(false, systemd.SdNotifyWatchdog)
	}
}
