package main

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
	"sync/atomic"
	"time"

	"magpie/agent/tools"
	"magpie/channels"
	"magpie/internal/audit"
	"magpie/internal/events"
	"magpie/internal/redact"
	"magpie/internal/sandbox"
	"magpie/internal/workspace"
	"magpie/store"
)

// daemon is what lasts as long as the process. All that the configuration decides is in its current wiring.
type daemon struct {
	log      *slog.Logger
	secrets  *redact.Secrets
	events   *events.Bus
	store    store.Store
	seat     seat
	hub      *channels.Hub
	audit    *slog.Logger
	started  time.Time
	listener net.Listener // nil if the socket could not be made
	code     string       // makes its sender the owner, while there is none
	// only, if set, is the one channel whose work is done. That of the others must wait for a daemon that has their credentials.
	only string

	current atomic.Pointer[wiring]
}

// openDaemon takes the data folder and builds the stages. The caller must call run or close.
func openDaemon(cfg *config, logTo io.Writer, level slog.Level) (*daemon, error) {
	d := &daemon{secrets: new(redact.Secrets), events: new(events.Bus), started: time.Now(), code: rand.Text()[:12]}
	d.hide(cfg)
	d.log = slog.New(slog.NewTextHandler(d.secrets.Writer(io.MultiWriter(d.events, logTo)), &slog.HandlerOptions{Level: level}))
	slog.SetDefault(d.log) // what libraries print is redacted too

	if err := sandbox.Shield(); err != nil {
		d.log.Warn("approved host commands can read the daemon's environment", "error", err)
	}
	if err := os.MkdirAll(cfg.DataDir, 0o700); err != nil {
		return nil, fmt.Errorf("data_dir must be a folder that this user can write: %w", err)
	}
	db, err := openStore(context.Background(), cfg, d.log)
	if err != nil {
		return nil, err
	}
	if d.seat, err = takeSeat(cfg); err != nil {
		return nil, errors.Join(fmt.Errorf("data_dir must be a folder in which this user can write and lock files: %w", err), db.Close())
	}
	d.store = db
	d.audit = audit.New(filepath.Join(cfg.DataDir, "audit", d.seat.name("audit.jsonl")))
	d.hub = &channels.Hub{Store: db, Spool: workspace.Spool(filepath.Join(cfg.DataDir, "outbox")), Secrets: d.secrets, Events: d.events, Log: d.log}
	first, err := d.wire(cfg, nil)
	if err != nil {
		return nil, errors.Join(err, d.close())
	}
	d.current.Store(first)
	if d.listener, err = listenControl(cfg.DataDir, d.seat.name(controlSocket)); err != nil {
		d.log.Warn("commands such as `magpie chat` cannot reach this daemon", "error", err)
	}
	return d, nil
}

// hide keeps a configuration's secrets out of logs, chats and prompts from now on.
func (d *daemon) hide(cfg *config) {
	for _, secret := range cfg.secrets() {
		d.secrets.Add(secret)
	}
}

// offerClaim prints the code that makes its sender the owner, if there is none.
func (d *daemon) offerClaim(ctx context.Context) {
	w := d.current.Load()
	if len(w.cfg.channelsOn()) == 0 {
		return
	}
	if owners, err := d.Owners(ctx); err != nil || len(owners) > 0 {
		return
	}
	if err := w.router.ShareCode(ctx, d.seat.number); err != nil {
		d.log.Warn("other daemons on this store will not take the code below", "error", err)
	}
	d.log.Warn("the bot has no owner yet; to become it, send it this in a private chat: /claim " + d.code)
}

// run works until ctx ends, and then frees the data folder.
func (d *daemon) run(ctx context.Context) error {
	if d.listener != nil {
		d.serveControl(ctx)
	}
	d.current.Load().start(ctx)
	d.follow(ctx)
	d.current.Load().stop(nil)
	return d.close()
}

func (d *daemon) close() error { return errors.Join(d.store.Close(), d.seat.leave()) }

// The methods below pass to the current wiring, for the parts that outlive the one that built them.

// ServeHTTP serves the control socket.
func (d *daemon) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	d.current.Load().control.ServeHTTP(w, r)
}

// Route implements channels.Host.
func (d *daemon) Route(ctx context.Context, message channels.Message) (store.Effects, error) {
	return d.current.Load().router.Route(ctx, message)
}

// Owners implements channels.Host.
func (d *daemon) Owners(ctx context.Context) ([]store.Origin, error) {
	return d.current.Load().router.Owners(ctx)
}

// Accounts implements channels.Host.
func (d *daemon) Accounts(ctx context.Context, person store.ID) ([]store.Origin, error) {
	return d.current.Load().router.Accounts(ctx, person)
}

func (d *daemon) allowed(group tools.Group) func(context.Context, store.Origin) (store.Origin, bool, error) {
	return func(ctx context.Context, origin store.Origin) (store.Origin, bool, error) {
		return d.current.Load().router.MayUse(ctx, origin, group)
	}
}
