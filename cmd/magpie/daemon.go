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
	"sync"
	"time"

	"magpie/agent"
	"magpie/agent/model"
	"magpie/agent/tools"
	"magpie/channels"
	"magpie/channels/terminal"
	"magpie/internal/redact"
	"magpie/internal/workspace"
	"magpie/router"
	"magpie/scheduler"
	"magpie/store"
	"magpie/store/bolt"
)

// daemon is all the stages, wired together around one store.
type daemon struct {
	log      *slog.Logger
	store    store.Store
	router   *router.Router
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

	if err := os.MkdirAll(cfg.DataDir, 0o700); err != nil {
		return nil, fmt.Errorf("data_dir must be a folder that this user can write: %w", err)
	}
	db, err := bolt.Open(filepath.Join(cfg.DataDir, "magpie.db"))
	if err != nil {
		return nil, err
	}
	d := &daemon{log: log, store: db, control: http.NewServeMux()}
	if err := d.wire(cfg, secrets); err != nil {
		return nil, errors.Join(err, db.Close())
	}
	if d.listener, err = listenControl(cfg.DataDir); err != nil {
		log.Warn("commands such as `magpie chat` cannot reach this daemon", "error", err)
	}
	return d, nil
}

func (d *daemon) wire(cfg *config, secrets *redact.Secrets) error {
	workspaces := workspace.Folders(filepath.Join(cfg.DataDir, "workspaces"))
	spool := workspace.Spool(filepath.Join(cfg.DataDir, "outbox"))

	hub := &channels.Hub{Store: d.store, Spool: spool, Secrets: secrets, Log: d.log}
	console := terminal.New(d.store, workspaces)
	hub.Add(terminal.Name, console, false)
	d.control.Handle("GET "+chatRoute, console)
	for _, name := range cfg.channelsOn() {
		env := channels.Env{HTTP: newHTTPClient(), Proxy: http.ProxyFromEnvironment, Log: d.log.With("channel", name), Secret: secrets.Add}
		adapter, err := newAdapter(cfg.Channels[name], env)
		if err != nil {
			return fmt.Errorf("channels.%s: %w", name, err)
		}
		hub.Add(name, adapter, cfg.Channels[name].Pace)
	}

	access := &router.Access{Store: d.store, Channels: hub, Operator: terminal.Operator, Allow: map[string][]string{}}
	for _, owner := range cfg.Owners {
		access.Owners = append(access.Owners, store.ID(owner))
	}
	for name, channel := range cfg.Channels {
		access.Allow[name] = channel.Allow
	}
	jobs := &scheduler.Scheduler{Store: d.store, Zone: cfg.zone(), MinInterval: cfg.Scheduler.MinInterval, Allowed: access.Allowed, Log: d.log}

	assistant := &agent.Agent{
		Store:      d.store,
		Tools:      []tools.Tool{tools.ReadFile(), tools.WriteFile(), tools.SendFile(spool), tools.Schedule(jobs)},
		Workspaces: workspaces,
		MaxSteps:   cfg.Agent.MaxSteps,
		Deadline:   cfg.Agent.Deadline,
		Zone:       cfg.zone(),
		Secrets:    secrets,
		Log:        d.log,
	}
	for _, m := range cfg.Models {
		assistant.Models = append(assistant.Models, model.New(model.Config{Name: m.Name, BaseURL: m.BaseURL, APIKey: m.APIKey,
			Model: m.Model, Window: m.ContextWindow, MaxTokens: m.MaxTokens, HTTP: newHTTPClient()}))
	}
	d.router = &router.Router{Store: d.store, Access: access, Channels: hub, Scheduler: jobs, Agent: assistant.Run, Log: d.log}
	return nil
}

// newHTTPClient has no timeout, as each call sets its own, and keeps enough connections for chats that run side by side.
func newHTTPClient() *http.Client {
	transport := http.DefaultTransport.(*http.Transport).Clone()
	transport.MaxIdleConnsPerHost = 32
	// Without pings, every call would wait on an HTTP/2 connection that has silently died.
	transport.HTTP2 = &http.HTTP2Config{SendPingTimeout: 30 * time.Second}
	return &http.Client{Transport: transport}
}

// offerClaim prints the code that makes its sender the owner, if there is none.
func (d *daemon) offerClaim(ctx context.Context) {
	access := d.router.Access
	if owned, err := access.Owned(ctx); err == nil && !owned {
		access.Code = rand.Text()[:12]
		d.log.Warn("the bot has no owner yet; to become it, send it this in a private chat: /claim " + access.Code)
	}
}

// run works until ctx ends, connected to the terminal and the named channels, and then frees the data folder.
func (d *daemon) run(ctx context.Context, online []string) error {
	var wg sync.WaitGroup
	wg.Go(func() { d.router.Channels.Run(ctx, d.router, append(online, terminal.Name)...) })
	wg.Go(func() { d.router.Run(ctx) })
	wg.Go(func() { d.router.Scheduler.Run(ctx) })
	if d.listener != nil {
		server := &http.Server{Handler: d.control, ReadHeaderTimeout: 10 * time.Second, BaseContext: func(net.Listener) context.Context { return ctx }}
		context.AfterFunc(ctx, func() { _ = server.Close() })
		wg.Go(func() { _ = server.Serve(d.listener) })
	}
	wg.Wait()
	return d.store.Close()
}
