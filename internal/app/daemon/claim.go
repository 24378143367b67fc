package daemon

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"strings"
	"sync"
	"time"

	"magpie/channels"
	"magpie/internal/app/config"
	"magpie/internal/backoff"
	"magpie/store"
)

const (
	// early holds the messages that came while the wizard waited for the owner, until the daemon routes them.
	early = store.Kind[channels.Message]("setup.message")
	// claimWait is how long the wizard waits for the code, and replyWait for the bot's answer to it to be sent.
	claimWait, replyWait = 10 * time.Minute, 5 * time.Second
)

// claimHost is the host of the channels while the wizard waits. It answers /claim, and keeps all else for the daemon.
type claimHost struct{ *Daemon }

// Route implements channels.Host.
func (d claimHost) Route(ctx context.Context, message channels.Message) (store.Effects, error) {
	if words := strings.Fields(message.Text); len(words) > 0 && strings.EqualFold(words[0], "/claim") && !message.Forwarded {
		return d.Daemon.Route(ctx, message)
	}
	name := fmt.Sprint(time.Now().UnixNano(), " ", message.Key) // in the order of arrival
	return store.Effects{Records: []store.Record{early.Put("", name, message).For(store.KeepArrivals)}}, nil
}

// routeEarly deals with what a claimHost has kept, as if it came now.
func (d *Daemon) routeEarly(ctx context.Context) error {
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

// AwaitOwner returns the data's owner. If there is none, it shows a code and connects the channels until someone sends that.
func AwaitOwner(ctx context.Context, cfg *config.Config, logTo io.Writer, show func(code string)) (_ store.ID, err error) {
	d, err := Open(cfg, logTo, slog.LevelWarn)
	if err != nil {
		return "", err
	}
	defer func() { err = errors.Join(err, d.Close()) }()
	d.unlisten()
	ctx, cancel := context.WithTimeoutCause(ctx, claimWait, errors.New("the code did not come"))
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

	connected.Go(func() { d.hub.Run(ctx, claimHost{d}, cfg.ChannelsOn()...) })
	show(d.code)
	for len(owners) == 0 {
		backoff.Sleep(ctx, 100*time.Millisecond)
		owners, err = d.Owners(ctx)
		if err := cmp.Or(context.Cause(ctx), err); err != nil {
			return "", err
		}
	}
	for began := time.Now(); time.Since(began) < replyWait && backoff.Sleep(ctx, 20*time.Millisecond); {
		if unsent, _ := d.store.Outbox(ctx, owners[0].Address); len(unsent) == 0 { // or else the daemon sends it
			break
		}
	}
	return owners[0].Account, nil
}

// offerClaim prints the code that makes its sender the owner, if there is none.
func (d *Daemon) offerClaim(ctx context.Context) {
	w := d.current.Load()
	if len(w.cfg.ChannelsOn()) == 0 {
		return
	}
	if owners, err := d.Owners(ctx); err != nil || len(owners) > 0 {
		return
	}
	if err := w.router.ShareCode(ctx, d.node.Number); err != nil {
		d.log.Warn("other daemons on this store will not take the code below", "error", err)
	}
	d.log.Warn("the bot has no owner yet; to become it, send it this in a private chat: /claim " + d.code)
}
