package daemon

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/signal"
	"reflect"
	"strings"
	"sync"
	"syscall"
	"time"

	"magpie/channels/terminal"
	"magpie/internal/app/config"
	"magpie/internal/backoff"
	"magpie/store"
)

const (
	// lookEvery is how often the configuration is read. Unlike a watch, that survives any way of saving a file.
	lookEvery = time.Second
	// settleTime is how long a changed file must stay as it is, so that none is read half written.
	settleTime = 250 * time.Millisecond
)

// follow reloads the configuration when its file changes or on SIGHUP, until ctx ends.
func (d *Daemon) follow(ctx context.Context) {
	hangups := make(chan os.Signal, 1)
	if d.only == "" && !terminal.Interactive() { // on a terminal it means that the person has left
		signal.Notify(hangups, syscall.SIGHUP)
		defer signal.Stop(hangups)
	}
	cfg := d.current.Load().cfg
	read := func() string {
		text, _ := config.ReadText(cfg.Path) // a reload says what is wrong
		return string(text)
	}
	settled := func(text string) bool { return backoff.Sleep(ctx, settleTime) && read() == text }
	seen := cfg.Text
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
func (d *Daemon) reload(ctx context.Context) error {
	last := d.current.Load()
	cfg, err := last.cfg.Reload()
	if err != nil {
		return err
	}
	if strings.TrimSpace(cfg.Text) == "" && !last.cfg.Blank() { // as a failed save leaves it; it is valid, and would turn everything off
		return fmt.Errorf("%s is empty; put its settings back", cfg.Path)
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
	for _, name := range last.cfg.ChannelsOn() {
		consoleHasIt := next.console.Web != nil && name == cfg.WebChannel()
		if !cfg.Channels[name].On() && !consoleHasIt {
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

func (d *Daemon) tellOwners(ctx context.Context, mistake error) {
	owners, err := d.Owners(ctx)
	var told store.Effects
	for _, owner := range owners {
		told.Outbox = append(told.Outbox, owner.Say("The configuration was changed, but I keep using the last good one:\n%s", d.secrets.Hide(mistake.Error())))
	}
	if err := errors.Join(err, d.store.Apply(ctx, told)); err != nil {
		d.log.Warn("the owners cannot be told of that", "error", err)
	}
}

// part is a piece of the daemon that runs. A reload leaves it running if its settings are as they were.
type part struct {
	settings any // compared with reflect.DeepEqual
	value    any
	run      func(context.Context)
	cancel   context.CancelFunc // nil until it starts
	running  sync.WaitGroup
}

// keep returns the last wiring's part of that name if its settings are the same, and otherwise builds one that will take
// its place. What build returns outlives the wiring, so it must reach the other stages only through the daemon.
func keep[T any](w *wiring, name string, settings any, build func() (T, func(context.Context))) T {
	p := w.earlier[name]
	if p == nil || !reflect.DeepEqual(p.settings, settings) {
		p = &part{settings: settings}
		p.value, p.run = build()
	}
	w.parts[name] = p
	return p.value.(T)
}

// serve is keep for a part that others do not use.
func (w *wiring) serve(name string, settings any, run func(context.Context)) {
	keep(w, name, settings, func() (struct{}, func(context.Context)) { return struct{}{}, run })
}

// start runs the parts that the last wiring has not left running.
func (w *wiring) start(ctx context.Context) {
	for _, p := range w.parts {
		if p.cancel != nil {
			continue
		}
		running, cancel := context.WithCancel(ctx)
		p.cancel = cancel
		p.running.Go(func() { p.run(running) })
	}
}

// stop ends the parts that the next wiring has not kept, and waits for them.
func (w *wiring) stop(kept map[string]*part) {
	for name, p := range w.parts {
		if kept[name] != p {
			p.cancel()
			defer p.running.Wait() // once all have been told
		}
	}
}
