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
	"slices"
	"sync"
	"time"

	"magpie/channels/terminal"
	"magpie/internal/redact"
	"magpie/internal/sandbox"
	"magpie/router"
	"magpie/store"
	"magpie/store/bolt"
)

// daemon is all the stages, wired together around one store.
type daemon struct {
	log      *slog.Logger
	store    store.Store
	router   *router.Router
	channels []string // those that have credentials
	// services run until ctx ends, on the work of one channel or, if that is empty, of all.
	services []func(ctx context.Context, channel string)
	control  *http.ServeMux
	listener net.Listener // nil if the socket could not be made
}

// openDaemon takes the data folder and builds the stages. The caller must call run.
func openDaemon(cfg *config, logTo io.Writer, level slog.Level) (*daemon, error) {
	secrets := new(redact.Secrets)
	for _, secret := range cfg.secrets() {
		secrets.Add(secret)
	}
	log := slog.New(slog.NewTextHandler(secrets.Writer(logTo), &slog.HandlerOptions{Level: level}))
	slog.SetDefault(log) // what libraries print is redacted too

	if err := sandbox.Shield(); err != nil {
		log.Warn("approved host commands can read the daemon's environment", "error", err)
	}
	if err := os.MkdirAll(cfg.DataDir, 0o700); err != nil {
		return nil, fmt.Errorf("data_dir must be a folder that this user can write: %w", err)
	}
	db, err := bolt.Open(filepath.Join(cfg.DataDir, "magpie.db"))
	if err != nil {
		return nil, err
	}
	d := &daemon{log: log, store: db, channels: cfg.channelsOn(), control: http.NewServeMux()}
	if err := d.wire(cfg, secrets); err != nil {
		return nil, errors.Join(err, db.Close())
	}
	if d.listener, err = listenControl(cfg.DataDir); err != nil {
		log.Warn("commands such as `magpie chat` cannot reach this daemon", "error", err)
	}
	return d, nil
}

// offerClaim prints the code that makes its sender the owner, if there is none.
func (d *daemon) offerClaim(ctx context.Context) {
	if owners, err := d.router.Owners(ctx); err == nil && len(owners) == 0 {
		d.router.Code = rand.Text()[:12]
		d.log.Warn("the bot has no owner yet; to become it, send it this in a private chat: /claim " + d.router.Code)
	}
}

// run works until ctx ends, and then frees the data folder. With terminalOnly it leaves every other
// channel's work as it is: that must wait for a daemon that has the credentials and the allow lists.
func (d *daemon) run(ctx context.Context, terminalOnly bool) error {
	only, online := "", slices.Concat(d.channels, []string{terminal.Name})
	if terminalOnly {
		only, online = terminal.Name, []string{terminal.Name}
	}
	var wg sync.WaitGroup
	wg.Go(func() { d.router.Channels.Run(ctx, d.router, online...) })
	for _, service := range d.services {
		wg.Go(func() { service(ctx, only) })
	}
	if d.listener != nil {
		server := &http.Server{Handler: d.control, ReadHeaderTimeout: 10 * time.Second, BaseContext: func(net.Listener) context.Context { return ctx }}
		context.AfterFunc(ctx, func() { _ = server.Close() })
		wg.Go(func() { _ = server.Serve(d.listener) })
	}
	wg.Wait()
	return d.store.Close()
}
