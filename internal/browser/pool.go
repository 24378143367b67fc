// Package browser drives Chromium, with one process and one persistent profile for each workspace.
// Chromium is controlled over a pipe, and reaches the network only through the pool's web.Dial.
// Start at Pool.run, and then read actions.go for what a Browser can do.
package browser

import (
	"cmp"
	"context"
	"crypto/sha256"
	"encoding/hex"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"sync"
	"time"

	"github.com/gofrs/flock"

	"magpie/internal/share"
	"magpie/internal/web"
)

const (
	maxRunning = 3
	// idleTimeout gives a person time to scan a QR code and answer.
	idleTimeout   = 10 * time.Minute
	actionTimeout = time.Minute
	// An idle browser checks this often for the file by which another daemon asks for its profile.
	checkEvery   = 2 * time.Second
	wantedSuffix = ".wanted"
)

var (
	errShutDown = errors.New("the browser is shutting down")
	errNoPage   = errors.New("no page is open, since the browser closes when idle or stuck; use the action open")
	errCrashed  = errors.New("the browser crashed; open the page again")
)

// Pool starts browsers on first use, and closes them when they are idle or another needs the slot.
type Pool struct {
	profiles                   string
	dial                       web.Dial
	maxRunning                 int
	idleTimeout, actionTimeout time.Duration
	lifetime                   context.Context
	end                        context.CancelCauseFunc

	actions *share.Pool // the same size as the pool, so an admitted action always finds a slot that is not busy

	mu      sync.Mutex
	slots   map[string]*slot
	closing int       // slots whose browsers are closing
	changed sync.Cond // signalled when a slot is released or removed
}

// slot holds one scope's browser. Whoever sets busy owns browser.
type slot struct {
	scope   string
	person  string // who used it last
	busy    bool
	browser *Browser
	used    time.Time
	idle    *time.Timer
	lock    *flock.Flock // of the profile; nil until a browser is started
}

// NewPool returns a pool with no browser running yet. The folder of profiles holds logins, so no sandbox may see it.
// While a browser runs, any local process with a network can use dial through the proxy,
// so dial must allow no more than such a process may have.
func NewPool(profiles string, dial web.Dial) *Pool {
	p := &Pool{profiles: profiles, dial: dial, maxRunning: maxRunning, idleTimeout: idleTimeout, actionTimeout: actionTimeout,
		actions: share.NewPool(maxRunning, 1), slots: map[string]*slot{}}
	p.lifetime, p.end = context.WithCancelCause(context.Background())
	p.changed.L = &p.mu
	return p
}

// Action uses a browser, which it has to itself until it returns.
type Action func(ctx context.Context, b *Browser) error

// Start runs an action in a scope's browser, which it starts or replaces if need be.
func (p *Pool) Start(ctx context.Context, scope string, action Action) error {
	return p.run(ctx, scope, true, action)
}

// Use runs an action in a scope's browser, and fails if there is none.
func (p *Pool) Use(ctx context.Context, scope string, action Action) error {
	return p.run(ctx, scope, false, action)
}

func (p *Pool) run(ctx context.Context, scope string, start bool, action Action) error {
	ctx, cancel := context.WithCancelCause(ctx)
	defer cancel(nil)
	defer context.AfterFunc(p.lifetime, func() { cancel(errShutDown) })()

	release, err := p.actions.Acquire(ctx)
	if err != nil {
		return err
	}
	defer release()
	s, err := p.acquire(ctx, scope, start)
	if err != nil {
		return err
	}
	defer p.release(s)
	if s.browser != nil && s.browser.alive.Err() != nil {
		s.browser.close()
		s.browser = nil
		if !start {
			return errCrashed
		}
	}
	if s.browser == nil {
		if err := p.lock(ctx, s); err != nil {
			return err
		}
		if s.browser, err = launch(ctx, p.profile(scope), p.dial); err != nil {
			return err
		}
	}
	defer context.AfterFunc(s.browser.alive, func() { cancel(errCrashed) })()
	ctx, stop := context.WithTimeoutCause(ctx, p.actionTimeout,
		fmt.Errorf("the page did not answer within %v, so the browser was closed; open a page again", p.actionTimeout))
	defer stop()

	err = action(ctx, s.browser)
	switch {
	case err == nil:
		return nil
	case ctx.Err() != nil:
		// A page whose action was interrupted may be in an endless loop, so its browser is replaced.
		s.browser.markBroken()
		return context.Cause(ctx)
	case errors.Is(err, context.Canceled): // how chromedp reports a lost pipe
		s.browser.markBroken()
		return errCrashed
	}
	return err
}

func (p *Pool) profile(scope string) string {
	sum := sha256.Sum256([]byte(scope))
	return filepath.Join(p.profiles, hex.EncodeToString(sum[:16]))
}

// lock locks a profile against other daemons that share the folder. If another has it, lock creates
// a file that asks that daemon to close its browser once it is idle, and waits.
func (p *Pool) lock(ctx context.Context, s *slot) error {
	if err := os.MkdirAll(p.profiles, 0o700); err != nil {
		return err
	}
	if s.lock == nil {
		s.lock = flock.New(p.profile(s.scope) + ".lock")
	}
	if locked, err := s.lock.TryLock(); locked || err != nil {
		return err
	}
	wanted := p.profile(s.scope) + wantedSuffix
	defer func() { _ = os.Remove(wanted) }()
	ctx, cancel := context.WithTimeout(ctx, p.actionTimeout)
	defer cancel()
	if err := os.WriteFile(wanted, nil, 0o600); err != nil {
		return err
	}
	if _, err := s.lock.TryLockContext(ctx, 100*time.Millisecond); err != nil {
		return errors.New("this chat's browser is busy on another node; try again later")
	}
	return nil
}

// Forget closes a scope's browser, and deletes its profile with its logins.
func (p *Pool) Forget(ctx context.Context, scope string) error {
	if _, err := os.Stat(p.profile(scope)); errors.Is(err, fs.ErrNotExist) {
		return nil
	}
	s, err := p.acquire(ctx, scope, true)
	if err != nil {
		return err
	}
	defer p.release(s)
	if s.browser != nil {
		s.browser.close()
		s.browser = nil
	}
	if err := p.lock(ctx, s); err != nil {
		return err
	}
	return os.RemoveAll(p.profile(scope))
}

// acquire waits for a scope's slot. If it has none and the pool is full, it evicts an idle browser.
func (p *Pool) acquire(ctx context.Context, scope string, create bool) (*slot, error) {
	ctx, cancel := context.WithTimeoutCause(ctx, 2*actionTimeout, errors.New("every browser is busy; try again later"))
	defer cancel()
	context.AfterFunc(ctx, func() {
		p.mu.Lock()
		defer p.mu.Unlock()
		p.changed.Broadcast()
	})
	person := share.Of(ctx).Person
	p.mu.Lock()
	defer p.mu.Unlock()
	for {
		s := p.slots[scope]
		switch {
		case p.lifetime.Err() != nil:
			return nil, errShutDown
		case ctx.Err() != nil:
			return nil, context.Cause(ctx)
		case s != nil && !s.busy:
			s.busy, s.person = true, person
			s.idle.Stop()
			return s, nil
		case s == nil && !create:
			return nil, errNoPage
		case s == nil && len(p.slots) < p.maxRunning:
			s = &slot{scope: scope, person: person, busy: true}
			p.slots[scope] = s
			return s, nil
		case s == nil && p.closing == 0:
			if oldest := p.longestIdle(person); oldest != nil {
				p.evict(oldest)
			}
		}
		p.changed.Wait()
	}
}

// longestIdle returns the slot to evict. It prefers the person's own, so that one person cannot close everybody's pages.
func (p *Pool) longestIdle(person string) *slot {
	var oldest, own *slot
	for _, s := range p.slots {
		if !s.busy && (oldest == nil || s.used.Before(oldest.used)) {
			oldest = s
		}
		if !s.busy && s.person == person && (own == nil || s.used.Before(own.used)) {
			own = s
		}
	}
	return cmp.Or(own, oldest)
}

// release marks a slot idle, and starts the timer that evicts it.
func (p *Pool) release(s *slot) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if s.browser == nil || s.browser.alive.Err() != nil {
		p.evict(s)
		return
	}
	s.busy, s.used = false, time.Now()
	s.idle = time.AfterFunc(min(p.idleTimeout, checkEvery), func() {
		_, err := os.Stat(p.profile(s.scope) + wantedSuffix)
		p.mu.Lock()
		defer p.mu.Unlock()
		switch {
		case s.busy:
		case err == nil || time.Since(s.used) >= p.idleTimeout:
			p.evict(s)
		default:
			s.idle.Reset(min(p.idleTimeout, checkEvery))
		}
	})
	p.changed.Broadcast()
}

// evict closes a slot's browser. The slot stays busy until then, so that two browsers never share a profile.
// The caller holds p.mu.
func (p *Pool) evict(s *slot) {
	s.busy = true
	p.closing++
	go func() {
		if s.browser != nil {
			s.browser.close()
		}
		if s.lock != nil {
			_ = s.lock.Close()
		}
		p.mu.Lock()
		defer p.mu.Unlock()
		p.closing--
		delete(p.slots, s.scope)
		p.changed.Broadcast()
	}()
}

// Close ends all actions, and returns once every browser has saved its profile and is gone.
func (p *Pool) Close() {
	p.end(errShutDown)
	p.mu.Lock()
	defer p.mu.Unlock()
	for len(p.slots) > 0 {
		if s := p.longestIdle(""); s != nil {
			p.evict(s)
		} else {
			p.changed.Wait()
		}
	}
}
