package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"strings"
	"sync"
	"time"

	"magpie/channels"
	"magpie/internal/doctor"
	"magpie/internal/setup"
	"magpie/store"
)

const (
	// early holds the messages that came while the wizard waited for the owner, until the daemon routes them.
	early = store.Kind[channels.Message]("setup.message")
	// claimWait is how long the wizard waits for the code, and replyWait for the bot's answer to it to be sent.
	claimWait, replyWait = 10 * time.Minute, 5 * time.Second
)

// doorman is the host of the channels while the wizard waits. It answers /claim, and keeps all else for the daemon.
type doorman struct{ *daemon }

// Route implements channels.Host.
func (d doorman) Route(ctx context.Context, message channels.Message) (store.Effects, error) {
	if words := strings.Fields(message.Text); len(words) > 0 && strings.EqualFold(words[0], "/claim") && !message.Forwarded {
		return d.daemon.Route(ctx, message)
	}
	name := fmt.Sprint(time.Now().UnixNano(), " ", message.Key) // in the order of arrival
	return store.Effects{Records: []store.Record{early.Put("", name, message).For(store.KeepArrivals)}}, nil
}

// routeEarly deals with what a doorman has kept, as if it came now.
func (d *daemon) routeEarly(ctx context.Context) error {
	records, err := d.store.Records(ctx, string(early), "")
	if err != nil {
		return err
	}
	for _, record := range records {
		message, err := early.Decode(record)
		if err != nil {
			return err
		}
		effects, err := d.Route(ctx, message)
		if err != nil {
			return err
		}
		effects.Records = append(effects.Records, early.Delete("", record.Name).If(record.Version))
		if err := d.store.Apply(ctx, effects); err != nil {
			return err
		}
	}
	return nil
}

// findOwner has the owner send a code to the bot, and returns the configuration with them in it.
func (w *wizard) findOwner(cfg *config) (*config, error) {
	if len(cfg.Owners) > 0 || len(cfg.channelsOn()) == 0 {
		return cfg, nil
	}
	if w.asking && !w.claim {
		const now = "Now, by sending the bot a code"
		var choice string
		if err := w.choose("When will you become the bot's owner?", "It serves only its owner and those whom they let in.", &choice, now, "Later"); err != nil {
			return nil, err
		}
		w.claim = choice == now
	}
	if !w.claim {
		w.say("The bot has no owner yet. When it starts, its log shows the code that makes you that.")
		return cfg, nil
	}
	d, err := openDaemon(cfg, w.cmd.ErrOrStderr(), slog.LevelWarn)
	if err != nil {
		return nil, err
	}
	if d.listener != nil {
		d.listener.Close() // this is no daemon for commands to reach
	}
	owner, err := w.awaitOwner(d, cfg.channelsOn())
	if err := errors.Join(err, d.close()); err != nil {
		return nil, err
	}
	if channel, _ := owner.Split(); !cfg.Channels[channel].on() {
		w.say("The data in %s has an owner already, %s. To have another, list them under owners.", cfg.DataDir, owner)
		return cfg, nil
	}
	w.say("The owner is %s.", owner)
	w.owners = []string{string(owner)}
	if err := setup.Save(w.path, w.file().Text(), true); err != nil {
		return nil, err
	}
	return loadConfig(w.path)
}

// awaitOwner returns the data's owner. If there is none, it connects the channels until someone sends the code.
func (w *wizard) awaitOwner(d *daemon, names []string) (store.ID, error) {
	ctx, cancel := context.WithTimeoutCause(w.cmd.Context(), claimWait, errors.New("the code did not come"))
	var connected sync.WaitGroup
	defer connected.Wait()
	defer cancel()
	owners, err := d.Owners(ctx)
	if err != nil {
		return "", err
	}
	if len(owners) > 0 {
		return owners[0].Account, nil
	}

	connected.Go(func() { d.hub.Run(ctx, doorman{d}, names...) })
	w.say("\nSend the bot this in a private chat:\n\n    /claim %s\n", d.code)
	for _, p := range w.platforms {
		if p.checkup.Reach != "" && p.given() {
			w.say("%s: %s", p.title, doctor.Plain(p.checkup.Reach))
		}
	}
	w.say("Waiting for it ...")
	for len(owners) == 0 {
		store.Sleep(ctx, 100*time.Millisecond)
		owners, err = d.Owners(ctx)
		if w.cmd.Context().Err() != nil {
			return "", errCancelled
		}
		if err := cmp.Or(context.Cause(ctx), err); err != nil {
			return "", err
		}
	}
	for began := time.Now(); time.Since(began) < replyWait && store.Sleep(ctx, 20*time.Millisecond); {
		if unsent, _ := d.store.Outbox(ctx, owners[0].Address); len(unsent) == 0 { // or else the daemon sends it
			break
		}
	}
	return owners[0].Account, nil
}
