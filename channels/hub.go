package channels

import (
	"context"
	"log/slog"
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
	limits := adapter.Limits()
	var pace Limits
	if paced {
		pace = limits
	}
	c := &channel{
		Hub: h, name: name, adapter: adapter, limits: limits, pace: newPacer(pace),
		log: h.Log.With("channel", name), hourly: rate.Sometimes{Interval: time.Hour},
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

// lead does what only one daemon may: it delivers, and holds the connection if there is one.
func (c *channel) lead(ctx context.Context) {
	var wg sync.WaitGroup
	defer wg.Wait()
	c.started = time.Now()
	if !c.limits.Inbound {
		wg.Go(func() { c.supervise(ctx) })
	}
	c.deliver(ctx)
}

// Limits describes a channel's platform. One that is off has Magpie's own limits.
func (h *Hub) Limits(channel string) Limits {
	if c := h.channel(channel); c != nil {
		return c.limits
	}
	return Limits{MaxDownload: MaxFile, MaxUpload: MaxFile}
}

// Sweep removes the copies of files that no letter can need any more.
func (h *Hub) Sweep() error { return h.Spool.Sweep(2 * holdFor) }
