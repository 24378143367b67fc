package channels

import (
	"cmp"
	"context"
	"fmt"
	"io"
	"log/slog"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"golang.org/x/time/rate"

	"magpie/internal/events"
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
	Events  *events.Bus // may be nil
	Log     *slog.Logger

	channels sync.Map // of *channel, by name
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
	hourly  rate.Sometimes         // logs that sending is paused
	health  atomic.Pointer[Health] // nil unless this daemon connects the channel
}

// Add registers an account, in the place of any of that name. If paced is false, only the platform's refusals slow its sends.
func (h *Hub) Add(name string, adapter Adapter, paced bool) {
	c := &channel{Hub: h, name: name, adapter: adapter, limits: adapter.Limits(), log: h.Log.With("channel", name)}
	c.pace, c.hourly.Interval = newPacer(Limits{}), time.Hour
	if paced {
		c.pace = newPacer(c.limits)
	}
	h.channels.Store(name, c)
}

// Remove turns a channel off, once its Run has returned. Its letters wait.
func (h *Hub) Remove(name string) { h.channels.Delete(name) }

// channel returns nil for one that is off.
func (h *Hub) channel(name string) *channel {
	found, _ := h.channels.Load(name)
	c, _ := found.(*channel)
	return c
}

// Run receives and delivers on the named channels until ctx ends. Of several daemons, one at a time does that for each.
func (h *Hub) Run(ctx context.Context, host Host, names ...string) {
	var wg sync.WaitGroup
	for _, name := range names {
		c := h.channel(name)
		c.host = host
		if c.limits.Inbound {
			wg.Go(func() { c.supervise(ctx) })
		}
		wg.Go(func() { h.Store.Lead(ctx, "channel/"+name, c.lead) })
	}
	wg.Wait()
}

func (c *channel) lead(ctx context.Context) {
	var wg sync.WaitGroup
	defer wg.Wait()
	if c.started = time.Now(); !c.limits.Inbound {
		wg.Go(func() { c.supervise(ctx) })
	}
	c.deliver(ctx)
}

// Health is the state of a channel's connection.
type Health struct {
	Name string `json:"name"`
	// State is connecting, up or down; or standby, if another daemon has the connection or none is running.
	State string    `json:"state"`
	Since time.Time `json:"since,omitzero"`
	Cause string    `json:"cause,omitempty"` // of being down
}

// Health describes the channels that are on, by name.
func (h *Hub) Health() (all []Health) {
	for _, found := range h.channels.Range {
		c := found.(*channel)
		all = append(all, *cmp.Or(c.health.Load(), &Health{Name: c.name, State: "standby"}))
	}
	slices.SortFunc(all, func(a, b Health) int { return cmp.Compare(a.Name, b.Name) })
	return all
}

// Limits describes a channel's platform. One that is off has Magpie's own limits.
func (h *Hub) Limits(channel string) Limits {
	if c := h.channel(channel); c != nil {
		return c.limits
	}
	return Limits{MaxDownload: MaxFile, MaxUpload: MaxFile}
}

// Fetch hands an attachment's content to save, again if the download breaks.
// A file over the channel's limit gives a *Failure of kind TooLarge.
func (h *Hub) Fetch(ctx context.Context, channel string, file store.Attachment, save func(io.Reader) error) error {
	c := h.channel(channel)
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

// Sweep removes the copies of files that no letter can need any more.
func (h *Hub) Sweep() error { return h.Spool.Sweep(2 * holdFor) }
