package channels

import (
	"context"
	"fmt"
	"io"
	"log/slog"
	"sync"
	"time"

	"golang.org/x/time/rate"

	"magpie/internal/redact"
	"magpie/internal/workspace"
	"magpie/store"
)

// Host is the rest of the daemon, as channels need it.
type Host interface {
	// Route says what follows from a message. It writes nothing itself,
	// so that a repeated message can be dropped with all its effects.
	Route(ctx context.Context, message Message) (store.Effects, error)
	// Owners lists the private chats that are told when a letter cannot be delivered.
	Owners(ctx context.Context) ([]store.Origin, error)
	// Accounts lists the private chats of a person's accounts.
	Accounts(ctx context.Context, person store.ID) ([]store.Origin, error)
}

// Hub runs the channels, each by itself.
type Hub struct {
	Store   store.Store
	Spool   workspace.Spool
	Secrets *redact.Secrets
	Log     *slog.Logger

	channels map[string]*channel
}

// channel is an adapter under a name, with the state of its connection and its sends.
type channel struct {
	*Hub
	name    string
	adapter Adapter
	limits  Limits
	pace    *pacer
	log     *slog.Logger
	host    Host
	started time.Time
	hourly  rate.Sometimes // logs that sending is paused
}

// Add registers an account before Run. If paced is false, only the platform's refusals slow its sends.
func (h *Hub) Add(name string, adapter Adapter, paced bool) {
	c := &channel{Hub: h, name: name, adapter: adapter, limits: adapter.Limits(), log: h.Log.With("channel", name)}
	c.pace, c.hourly.Interval = newPacer(Limits{}), time.Hour
	if paced {
		c.pace = newPacer(c.limits)
	}
	if h.channels == nil {
		h.channels = map[string]*channel{}
	}
	h.channels[name] = c
}

// Run receives and delivers on the named channels until ctx ends.
func (h *Hub) Run(ctx context.Context, host Host, names ...string) {
	if err := h.Spool.Sweep(2 * holdFor); err != nil {
		h.Log.Warn("old copies of sent files cannot be removed", "error", err)
	}
	var wg sync.WaitGroup
	for _, name := range names {
		c := h.channels[name]
		c.host, c.started = host, time.Now()
		wg.Go(func() { c.supervise(ctx) })
		wg.Go(func() { c.deliver(ctx) })
	}
	wg.Wait()
}

// Limits describes a channel's platform. One that is off has Magpie's own limits.
func (h *Hub) Limits(channel string) Limits {
	if c := h.channels[channel]; c != nil {
		return c.limits
	}
	return Limits{MaxDownload: MaxFile, MaxUpload: MaxFile}
}

// Fetch hands an attachment's content to save, again if the download breaks.
// A file over the channel's limit gives a *Failure of kind TooLarge.
func (h *Hub) Fetch(ctx context.Context, channel string, file store.Attachment, save func(io.Reader) error) error {
	c := h.channels[channel]
	if c == nil {
		return Fail(Refused, "the channel %s is off", channel)
	}
	if file.Size > c.limits.MaxDownload {
		return errTooLarge
	}
	const tries = 3
	for try := 1; ; try++ {
		err := guard(func() error { return c.fetch(ctx, file, save) })
		failure := Classify(err)
		// Someone is waiting for the answer, so a long wait is as final as a refusal.
		final := failure.Kind == TooLarge || failure.Kind == Refused || failure.After > time.Minute || try == tries
		if err == nil || final || !store.Sleep(ctx, max(backoff(try, time.Minute), failure.After)) {
			return err
		}
	}
}

var errTooLarge = Fail(TooLarge, "the file is too large")

func (c *channel) fetch(ctx context.Context, file store.Attachment, save func(io.Reader) error) error {
	ctx, cancel := context.WithTimeout(ctx, fileTimeout)
	defer cancel()
	content, err := c.adapter.Open(ctx, file)
	if err != nil {
		return err
	}
	defer content.Close()
	return save(&cappedReader{content, c.limits.MaxDownload})
}

// cappedReader fails once more has come than is left, whatever size the platform stated.
type cappedReader struct {
	io.Reader
	left int64
}

func (r *cappedReader) Read(p []byte) (int, error) {
	n, err := r.Reader.Read(p)
	if r.left -= int64(n); r.left < 0 {
		return 0, errTooLarge
	}
	return n, err
}

// guard turns an adapter's panic into an error, so that one platform's surprise leaves the others running.
func guard(do func() error) (err error) {
	defer func() {
		if cause := recover(); cause != nil {
			err = fmt.Errorf("a fault in Magpie, please report it: %v", cause)
		}
	}()
	return do()
}
