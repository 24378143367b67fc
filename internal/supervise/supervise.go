// Package supervise runs programs in the background: shell processes, Python interpreters, watchers and MCP servers.
//
// A Group tracks what is running, While stops what is no longer allowed, and Start says how a program ended.
// log.go keeps a program's output within bounds. The wait before a restart comes from package backoff.
package supervise

import (
	"context"
	"maps"
	"slices"
	"strings"
	"sync"
	"time"

	"magpie/internal/backoff"
	"magpie/internal/i18n"
	"magpie/internal/sandbox"
)

// Group is a set of running goroutines that can be stopped by key. The zero value is ready.
type Group[K comparable] struct {
	mu      sync.Mutex
	running map[K]member
}

type member struct {
	cancel context.CancelCauseFunc
	done   chan struct{}
}

// Go calls run in a new goroutine, unless ctx has ended or the key is in use, and reports whether it did.
func (g *Group[K]) Go(ctx context.Context, key K, run func(context.Context)) bool {
	g.mu.Lock()
	defer g.mu.Unlock()
	if _, used := g.running[key]; used || ctx.Err() != nil {
		return false
	}
	if g.running == nil {
		g.running = map[K]member{}
	}
	ctx, cancel := context.WithCancelCause(ctx)
	done := make(chan struct{})
	g.running[key] = member{cancel, done}
	go func() {
		defer close(done)
		defer cancel(nil)
		run(ctx)
		g.mu.Lock()
		defer g.mu.Unlock()
		delete(g.running, key)
	}()
	return true
}

// Keys lists what is running.
func (g *Group[K]) Keys() []K {
	g.mu.Lock()
	defer g.mu.Unlock()
	return slices.Collect(maps.Keys(g.running))
}

// Stop cancels a goroutine's context with a cause. If it was running, done is closed once it has returned.
func (g *Group[K]) Stop(key K, cause error) (done <-chan struct{}, running bool) {
	g.mu.Lock()
	defer g.mu.Unlock()
	m, running := g.running[key]
	if running {
		m.cancel(cause)
	}
	return m.done, running
}

// Wait waits for the goroutines that are running now. End their contexts first, so that no more can start.
func (g *Group[K]) Wait() {
	g.mu.Lock()
	running := maps.Clone(g.running)
	g.mu.Unlock()
	for _, m := range running {
		<-m.done
	}
}

// While calls check at an interval. It returns a context that is cancelled, with that error as its cause, when check fails.
// stop ends the context, and waits for a check that is under way.
func While(ctx context.Context, interval time.Duration, check func(context.Context) error) (_ context.Context, stop func()) {
	ctx, cancel := context.WithCancelCause(ctx)
	var checking sync.WaitGroup
	checking.Go(func() {
		for backoff.Sleep(ctx, interval) {
			if err := check(ctx); err != nil {
				cancel(err)
			}
		}
	})
	return ctx, func() {
		cancel(nil)
		checking.Wait()
	}
}

// Start starts a program, which may run for timeout, or without limit if that is zero. wait must be called.
// It returns once all the program's processes are gone, and says why it failed in words for a person or a model.
func Start(ctx context.Context, spec sandbox.Spec, timeout time.Duration) (wait func() error, err error) {
	ctx, cancel := WithTimeout(ctx, timeout)
	process, err := sandbox.Start(ctx, spec)
	if err != nil {
		cancel()
		return nil, err
	}
	return func() error {
		defer cancel()
		switch result, err := process.Wait(); {
		case err != nil:
			return err
		case result.Exceeded != "":
			return i18n.Errorf("ended for exceeding %s", result.Exceeded)
		case result.Status != 0:
			return i18n.Errorf("exit status %d", result.Status)
		}
		return nil
	}, nil
}

// Run starts a program and waits for it.
func Run(ctx context.Context, spec sandbox.Spec, timeout time.Duration) error {
	wait, err := Start(ctx, spec, timeout)
	if err != nil {
		return err
	}
	return wait()
}

// TimeoutError says that a program ran out of time.
type TimeoutError struct {
	i18n.Phrase
	After time.Duration
}

func (e *TimeoutError) Error() string { return e.String() }

// WithTimeout returns a context that ends with a *TimeoutError as its cause. Zero is no timeout.
func WithTimeout(ctx context.Context, timeout time.Duration) (context.Context, context.CancelFunc) {
	if timeout == 0 {
		return context.WithCancel(ctx)
	}
	return context.WithTimeoutCause(ctx, timeout, &TimeoutError{i18n.Words("timed out after %s", FormatDuration(timeout)), timeout})
}

// FormatDuration leaves out trailing zeros: 2m, not 2m0s.
func FormatDuration(d time.Duration) string {
	return strings.NewReplacer("h0m0s", "h", "m0s", "m").Replace(d.String())
}
