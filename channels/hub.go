package channels

import (
	"cmp"
	"context"
	"log/slog"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"golang.org/x/time/rate"

	"magpie/internal/backoff"
	"magpie/internal/events"
	"magpie/internal/i18n"
	"magpie/internal/redact"
	"magpie/internal/workspace"
	"magpie/store"
)

// Host is the rest of the daemon, as channels need it.
type Host interface {
	// Route returns the effects of a message. It writes nothing itself,
	// so that a duplicate can be dropped with all its effects.
	Route(ctx context.Context, message Message) (store.Effects, error)
	// Owners lists the private chats that are told when a message cannot be delivered.
	Owners(ctx context.Context) ([]store.Origin, error)
	// Accounts lists the private chats of a person's accounts.
	Accounts(ctx context.Context, person store.ID) ([]store.Origin, error)
}

// Hub runs the channels, each independently of the others.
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

// Add registers an account, replacing any of that name. If paced is false, sends slow down only when the platform refuses one.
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

// Remove turns a channel off, once its Run has returned. Its outgoing messages wait.
func (h *Hub) Remove(name string) { h.channels.Delete(name) }

// channel returns nil if the channel is off.
func (h *Hub) channel(name string) *channel {
	found, _ := h.channels.Load(name)
	c, _ := found.(*channel)
	return c
}

// Run receives and delivers on the named channels until ctx ends. In a cluster, one daemon at a time leads each channel.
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

// lead runs on the channel's leader. It delivers, and keeps the connection unless every daemon receives.
func (c *channel) lead(ctx context.Context) {
	var wg sync.WaitGroup
	defer wg.Wait()
	c.started = time.Now()
	if !c.limits.Inbound {
		wg.Go(func() { c.supervise(ctx) })
	}
	c.deliver(ctx)
}

// Limits describes a channel's platform. For a channel that is off it returns Magpie's own limits.
func (h *Hub) Limits(channel string) Limits {
	if c := h.channel(channel); c != nil {
		return c.limits
	}
	return Limits{MaxDownload: MaxFile, MaxUpload: MaxFile}
}

// Lang is the usual language of a channel's users, or "".
func (h *Hub) Lang(channel string) i18n.Lang { return h.Limits(channel).Lang }

// Sweep removes the spooled files that are too old for any outgoing message to need.
func (h *Hub) Sweep() error { return h.Spool.Sweep(2 * holdFor) }

const (
	// pauseFor is how long an account waits after its credentials were refused. Retrying this
	// rarely risks no ban, and still notices a fix made at the platform.
	pauseFor = 15 * time.Minute
	// steadyAfter is how long a connection must last to reset the backoff.
	steadyAfter = 30 * time.Second
)

// retryBackoff spaces the tries to connect, send and download.
var retryBackoff = backoff.Policy{First: time.Second / 2, Max: time.Minute, Jitter: 0.25}

// supervise keeps the channel connected until ctx ends.
func (c *channel) supervise(ctx context.Context) {
	var (
		failures int
		logged   time.Time
		kind     FailureKind
	)
	c.setHealth(Connecting, "")
	defer c.health.Store(nil)
	for {
		began, conn := time.Now(), &connection{channel: c}
		err := catchPanic(func() error { return c.adapter.Receive(ctx, conn) })
		if ctx.Err() != nil {
			return
		}
		if conn.up.Load() && time.Since(began) >= steadyAfter {
			failures = 0
		}
		if err == nil {
			err = Fail(Transient, "the connection ended")
		}
		failures++
		c.setHealth(Down, c.Secrets.Hide(err.Error()))
		failure := Classify(err)
		wait := max(retryBackoff.Delay(failures), failure.After)
		if failure.Kind == Unauthorized {
			wait = max(wait, pauseFor)
		}
		// A failure that persists is logged hourly. Failures are compared by kind, since their text may hold a port or a trace id.
		if conn.up.Load() || failure.Kind != kind || time.Since(logged) >= time.Hour {
			kind, logged = failure.Kind, time.Now()
			c.log.Warn("channel is down", "error", err, "retry_in", wait.Round(time.Millisecond))
		}
		if !backoff.Sleep(ctx, wait) {
			return
		}
	}
}

// connection is the Sink of one call of Receive.
type connection struct {
	*channel
	up atomic.Bool
}

func (c *connection) Connected() {
	if !c.up.Swap(true) {
		c.setHealth(Up, "")
		c.log.Info("channel is up")
	}
}

func (c *connection) Disconnected(cause error) {
	c.up.Store(false)
	c.setHealth(Down, c.Secrets.Hide(cause.Error()))
}

// WithGrace returns a context that ends some time after ctx, for work that should not be cut short at shutdown.
func WithGrace(ctx context.Context, grace time.Duration) (context.Context, context.CancelFunc) {
	extended, cancel := context.WithCancel(context.WithoutCancel(ctx))
	stop := context.AfterFunc(ctx, func() { time.AfterFunc(grace, cancel) })
	return extended, func() {
		stop()
		cancel()
	}
}

// The states of a connection.
const (
	Connecting = "connecting"
	Up         = "up"
	Down       = "down"
	Standby    = "standby" // another daemon has the connection, or none is running
)

// Health is the state of a channel's connection.
type Health struct {
	Name  string    `json:"name"`
	State string    `json:"state"`
	Since time.Time `json:"since,omitzero"`
	Cause string    `json:"cause,omitempty"` // of being down
}

// Health describes the channels that are on, by name.
func (h *Hub) Health() (all []Health) {
	for _, found := range h.channels.Range {
		c := found.(*channel)
		all = append(all, *cmp.Or(c.health.Load(), &Health{Name: c.name, State: Standby}))
	}
	slices.SortFunc(all, func(a, b Health) int { return cmp.Compare(a.Name, b.Name) })
	return all
}

func (c *channel) setHealth(state, cause string) {
	health := &Health{Name: c.name, State: state, Since: time.Now(), Cause: cause}
	if last := c.health.Load(); last != nil && last.State == state {
		health.Since = last.Since
	}
	c.health.Store(health)
}

// A group keeps the id under which it was first seen. If the platform gives it a new one, these records
// translate between the two on receiving and sending, so history, tasks and outgoing messages need no change.
const (
	firstIDs   = store.Kind[string]("chat.first")   // by the platform's id
	currentIDs = store.Kind[string]("chat.current") // by the original id
)

// PlatformAddress is an address as the platform knows it today.
func (h *Hub) PlatformAddress(ctx context.Context, own store.Address) (store.Address, error) {
	return h.translate(ctx, currentIDs, own)
}

func (c *channel) ownAddress(ctx context.Context, chat store.Address) (store.Address, error) {
	chat.Channel = c.name
	return c.translate(ctx, firstIDs, chat)
}

func (h *Hub) translate(ctx context.Context, ids store.Kind[string], chat store.Address) (store.Address, error) {
	if !chat.Group {
		return chat, nil
	}
	id, _, err := ids.Get(ctx, h.Store, store.ID(chat.Channel), chat.Chat)
	chat.Chat = cmp.Or(id, chat.Chat)
	return chat, err
}

// When a group moves, its message ids start over, so an old id would refer to the wrong message.
// ownMessageID prefixes new ids with the group's current id, and platformMessageID drops those without that prefix.
func ownMessageID(id string, own, platform store.Address) string {
	if own.Chat == platform.Chat || id == "" {
		return id
	}
	return platform.Chat + "/" + id
}

func platformMessageID(id string, own, platform store.Address) string {
	if id, marked := strings.CutPrefix(id, platform.Chat+"/"); marked || own.Chat == platform.Chat {
		return id
	}
	return ""
}

func (c *channel) Moved(ctx context.Context, from, to string) error {
	own, err := c.ownAddress(ctx, store.Address{Chat: from, Group: true})
	if err != nil {
		return err
	}
	// An old move that is reported again must not undo a later one.
	if first, _, err := firstIDs.Get(ctx, c.Store, store.ID(c.name), to); err != nil || first == own.Chat {
		return err
	}
	c.log.Info("a group has a new id", "from", from, "to", to)
	return c.Store.Apply(ctx, store.Effects{Records: []store.Record{
		firstIDs.Put(store.ID(c.name), to, own.Chat),
		currentIDs.Put(store.ID(c.name), own.Chat, to),
	}})
}
