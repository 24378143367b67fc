// Package daemon builds the stages from a configuration, and runs them.
//
// Start at Open and Daemon.Serve. wire.go builds the stages, features.go lists what attaches to them, reload.go builds all
// anew when the file changes, and control.go answers the commands that reach a daemon through its socket.
package daemon

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"net"
	"net/http"
	"os"
	"path/filepath"
	"runtime/debug"
	"sync/atomic"
	"time"

	systemd "github.com/coreos/go-systemd/v22/daemon"

	"magpie/channels"
	"magpie/channels/terminal"
	"magpie/internal/app/config"
	"magpie/internal/app/datadir"
	"magpie/internal/audit"
	"magpie/internal/backoff"
	"magpie/internal/events"
	"magpie/internal/feature"
	"magpie/internal/redact"
	"magpie/internal/sandbox"
	"magpie/internal/workspace"
	"magpie/store"
)

// Daemon is what lasts as long as the process. All that the configuration decides is in its current wiring.
type Daemon struct {
	features func(*wiring) feature.Set
	log      *slog.Logger
	secrets  *redact.Secrets
	events   *events.Bus
	store    store.Store
	node     datadir.Node
	hub      *channels.Hub
	audit    *slog.Logger
	started  time.Time
	listener net.Listener // nil if the socket could not be made
	code     string       // makes its sender the owner, while there is none
	// only, if set, is the one channel whose work is done. That of the others must wait for a daemon that has their credentials.
	only string

	current atomic.Pointer[wiring]
}

// Open takes the data folder and builds the stages. The caller must call Serve, HostChat or Close.
func Open(cfg *config.Config, logTo io.Writer, level slog.Level) (*Daemon, error) {
	return open(cfg, logTo, level, allFeatures)
}

func open(cfg *config.Config, logTo io.Writer, level slog.Level, features func(*wiring) feature.Set) (*Daemon, error) {
	d := &Daemon{features: features, secrets: new(redact.Secrets), events: new(events.Bus), started: time.Now(), code: rand.Text()[:12]}
	d.hide(cfg)
	d.log = slog.New(slog.NewTextHandler(d.secrets.Writer(io.MultiWriter(d.events, logTo)), &slog.HandlerOptions{Level: level}))
	slog.SetDefault(d.log) // what libraries print is redacted too

	if err := sandbox.HideProcess(); err != nil {
		d.log.Warn("approved host commands can read the daemon's environment", "error", err)
	}
	if err := os.MkdirAll(cfg.DataDir, 0o700); err != nil {
		return nil, fmt.Errorf("data_dir must be a folder that this user can write: %w", err)
	}
	// Upgrading a large store's format can take longer than systemd waits for a start.
	patience := time.AfterFunc(time.Minute, func() { _, _ = systemd.SdNotify(false, fmt.Sprint("EXTEND_TIMEOUT_USEC=", time.Hour.Microseconds())) })
	db, err := datadir.OpenStore(context.Background(), cfg, d.log)
	patience.Stop()
	if err != nil {
		return nil, err
	}
	if d.node, err = datadir.Join(cfg); err != nil {
		return nil, errors.Join(fmt.Errorf("data_dir must be a folder in which this user can write and lock files: %w", err), db.Close())
	}
	d.store = db
	d.audit = audit.New(filepath.Join(cfg.DataDir, "audit", d.node.FileName("audit.jsonl")))
	d.hub = &channels.Hub{Store: db, Spool: workspace.Spool(filepath.Join(cfg.DataDir, "outbox")), Secrets: d.secrets, Events: d.events, Log: d.log}
	first, err := d.wire(cfg, nil)
	if err != nil {
		return nil, errors.Join(err, d.Close())
	}
	d.current.Store(first)
	if d.listener, err = d.node.Listen(); err != nil {
		d.log.Warn("commands such as `magpie chat` cannot reach this daemon", "error", err)
	}
	return d, nil
}

// hide keeps a configuration's secrets out of logs, chats and prompts from now on.
func (d *Daemon) hide(cfg *config.Config) {
	for _, secret := range cfg.Secrets() {
		d.secrets.Add(secret)
	}
}

// run works until ctx ends, and then frees the data folder.
func (d *Daemon) run(ctx context.Context) error {
	if d.listener != nil {
		d.ServeControl(ctx)
	}
	d.current.Load().start(ctx)
	d.follow(ctx)
	d.current.Load().stop(nil)
	return d.Close()
}

// Close frees the data folder of a daemon that has not run.
func (d *Daemon) Close() error { return errors.Join(d.store.Close(), d.node.Leave()) }

// The methods below pass to the current wiring, for the parts that outlive the one that built them.

// ServeHTTP serves the control socket.
func (d *Daemon) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	d.current.Load().control.ServeHTTP(w, r)
}

// Route implements channels.Host.
func (d *Daemon) Route(ctx context.Context, message channels.Message) (store.Effects, error) {
	return d.current.Load().router.Route(ctx, message)
}

// Owners implements channels.Host.
func (d *Daemon) Owners(ctx context.Context) ([]store.Origin, error) {
	return d.current.Load().router.Owners(ctx)
}

// Accounts implements channels.Host.
func (d *Daemon) Accounts(ctx context.Context, person store.ID) ([]store.Origin, error) {
	return d.current.Load().router.Accounts(ctx, person)
}

func (d *Daemon) allowed(group feature.Group) func(context.Context, store.Origin) (store.Origin, bool, error) {
	return func(ctx context.Context, origin store.Origin) (store.Origin, bool, error) {
		return d.current.Load().router.MayUse(ctx, origin, group)
	}
}

// Serve is "magpie run": it works until ctx ends, and then frees the data folder.
func (d *Daemon) Serve(ctx context.Context) error {
	cfg := d.current.Load().cfg
	d.log.Info("magpie is starting", "version", Version(), "data", cfg.DataDir, "timezone", cfg.Zone().String())
	if len(cfg.Models) == 0 {
		d.log.Warn("no model is configured, so only chat commands work")
	}
	if cfg.TerminalOnly() {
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
func (d *Daemon) reportToSystemd(ctx context.Context) {
	_, _ = systemd.SdNotify(false, systemd.SdNotifyReady)
	context.AfterFunc(ctx, func() { _, _ = systemd.SdNotify(false, systemd.SdNotifyStopping) })
	limit, _ := systemd.SdWatchdogEnabled(false)
	for limit > 0 && backoff.Sleep(ctx, max(limit/3, 10*time.Millisecond)) {
		// A commit without a lease queues with all other writes, and is refused without touching the disk.
		// Any answer will do: a restart brings back no database that is away.
		_ = d.store.Commit(ctx, store.Lease{Session: "watchdog"}, store.Step{})
		_, _ = systemd.SdNotify(false, systemd.SdNotifyWatchdog)
	}
}

// HostChat does the terminal chat's work until stop is called. It outlasts an interrupt, so that a question's turn can be stopped.
func (d *Daemon) HostChat(ctx context.Context) (stop func() error) {
	d.only = terminal.Name
	ctx, cancel := context.WithCancel(context.WithoutCancel(ctx))
	stopped := make(chan error)
	go func() { stopped <- d.run(ctx) }()
	return func() error {
		cancel()
		return <-stopped
	}
}

// release is set by deploy/release, through the linker.
var release string

// Version is the release, or else the tag or commit that the Go toolchain stamped into the binary.
func Version() string {
	if release != "" {
		return release
	}
	if info, ok := debug.ReadBuildInfo(); ok && info.Main.Version != "" {
		return info.Main.Version
	}
	return "(devel)"
}
