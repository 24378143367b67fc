package main

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/signal"
	"strings"
	"syscall"
	"time"

	"magpie/store"
)

const (
	// lookEvery is how often the configuration is read. Unlike a watch, that survives any way of saving a file.
	lookEvery = time.Second
	// settleTime is how long a changed file must stay as it is, so that none is read half written.
	settleTime = 250 * time.Millisecond
)

// follow reloads the configuration when its file changes or on SIGHUP, until ctx ends.
func (d *daemon) follow(ctx context.Context) {
	hangups := make(chan os.Signal, 1)
	if d.only == "" && !onTerminal() { // on a terminal it means that the person has left
		signal.Notify(hangups, syscall.SIGHUP)
		defer signal.Stop(hangups)
	}
	cfg := d.current.Load().cfg
	read := func() string {
		text, _ := readText(cfg.path) // a reload says what is wrong
		return string(text)
	}
	settled := func(text string) bool { return store.Sleep(ctx, settleTime) && read() == text }
	seen := cfg.text
	for {
		select {
		case <-ctx.Done():
			return
		case <-hangups:
		case <-time.After(lookEvery):
			if text := read(); text == seen || !settled(text) {
				continue
			}
		}
		seen = read()
		if err := d.reload(ctx); err != nil {
			d.log.Error("the configuration is not reloaded, and the last good one stays", "error", err)
			d.tellOwners(ctx, err)
		}
	}
}

// reload wires the daemon anew. Turns that are running go on as they began, but for their rights.
func (d *daemon) reload(ctx context.Context) error {
	last := d.current.Load()
	cfg, err := loadConfig(last.cfg.path)
	if err != nil {
		return err
	}
	if strings.TrimSpace(cfg.text) == "" && !last.cfg.blank() { // as a failed save leaves it; it is valid, and would turn everything off
		return fmt.Errorf("%s is empty; put its settings back", cfg.path)
	}
	d.hide(cfg)
	if cfg.DataDir != last.cfg.DataDir || cfg.Store != last.cfg.Store {
		return errors.New("data_dir and store.url change only with a restart")
	}
	next, err := d.wire(cfg, last.parts)
	if err != nil {
		return err
	}
	d.current.Store(next)
	last.stop(next.parts)
	for _, name := range last.cfg.channelsOn() {
		consoleHasIt := next.console.Web != nil && name == cfg.webChannel()
		if !cfg.Channels[name].on() && !consoleHasIt {
			d.hub.Remove(name)
		}
	}
	next.start(ctx)
	d.log.Info("the configuration is reloaded")
	if d.only == "" {
		d.offerClaim(ctx)
	}
	return nil
}

func (d *daemon) tellOwners(ctx context.Context, mistake error) {
	owners, err := d.Owners(ctx)
	var told store.Effects
	for _, owner := range owners {
		told.Outbox = append(told.Outbox, owner.Say("The configuration was changed, but I keep using the last good one:\n%s", d.secrets.Hide(mistake.Error())))
	}
	if err := errors.Join(err, d.store.Apply(ctx, told)); err != nil {
		d.log.Warn("the owners cannot be told of that", "error", err)
	}
}
