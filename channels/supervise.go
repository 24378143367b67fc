package channels

import (
	"context"
	"sync/atomic"
	"time"

	"magpie/internal/backoff"
	"magpie/store"
)

const (
	// pauseFor is how long an account rests after its credentials were refused. Trying
	// now and then notices a fix made at the platform, and stays far below any ban.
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
	c.report(Connecting, "")
	defer c.health.Store(nil)
	for {
		began, link := time.Now(), &connection{channel: c}
		err := guard(func() error { return c.adapter.Receive(ctx, link) })
		if ctx.Err() != nil {
			return
		}
		if link.up.Load() && time.Since(began) >= steadyAfter {
			failures = 0
		}
		if err == nil {
			err = Fail(Transient, "the connection ended")
		}
		failures++
		c.report(Down, c.Secrets.Hide(err.Error()))
		failure := Classify(err)
		wait := max(retryBackoff.Delay(failures), failure.After)
		if failure.Kind == Unauthorized {
			wait = max(wait, pauseFor)
		}
		// A failure that persists is logged hourly. Its words do not tell, as they may hold a port or a trace id.
		if link.up.Load() || failure.Kind != kind || time.Since(logged) >= time.Hour {
			kind, logged = failure.Kind, time.Now()
			c.log.Warn("channel is down", "error", err, "retry_in", wait.Round(time.Millisecond))
		}
		if !store.Sleep(ctx, wait) {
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
		c.report(Up, "")
		c.log.Info("channel is up")
	}
}

func (c *connection) Disconnected(cause error) {
	c.up.Store(false)
	c.report(Down, c.Secrets.Hide(cause.Error()))
}

// WithGrace returns a context that ends some time after ctx, for work that should not be cut short at shutdown.
func WithGrace(ctx context.Context, grace time.Duration) (context.Context, context.CancelFunc) {
	lasting, cancel := context.WithCancel(context.WithoutCancel(ctx))
	stop := context.AfterFunc(ctx, func() { time.AfterFunc(grace, cancel) })
	return lasting, func() {
		stop()
		cancel()
	}
}
