// Package browser drives Chromium: one process and one lasting profile for each workspace.
// Chromium takes its orders over a pipe, and reaches the network only through the pool's web.Dial.
// Start at Pool.run, and then at what a Browser does, in actions.go and outline.go.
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
	// idleTime leaves a person room to scan a code and answer.
	idleTime   = 10 * time.Minute
	actionTime = time.Minute
	// An idle browser looks this often for the file that says that another daemon wants its profile.
	lookEvery    = 2 * time.Second
	wantedSuffix = ".wanted"
)

var (
	errShutDown = errors.New("the browser is shutting down")
	errNoPage   = errors.New("no page is open, since the browser closes when idle or stuck; use the action open")
	errCrashed  = errors.New("the browser crashed; open the page again")
)

// Pool starts browsers on first use, and closes them when they are idle or their place is needed.
type Pool struct {
	profiles             string
	dial                 web.Dial
	maxRunning           int
	idleTime, actionTime time.Duration
	life                 context.Context
	end                  context.CancelCauseFunc

	actions *share.Pool // as many as there are seats, so an action that has one finds a seat that is not busy

	mu      sync.Mutex
	seats   map[string]*seat
	leaving int       // seats whose browsers are closing
	changed sync.Cond // signalled when a seat is freed or removed
}

// seat is a scope's place in the pool. Whoever sets busy owns browser.
type seat struct {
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
	p := &Pool{profiles: profiles, dial: dial, maxRunning: maxRunning, idleTime: idleTime, actionTime: actionTime,
		actions: share.NewPool(maxRunning, 1), seats: map[string]*seat{}}
	p.life, p.end = context.WithCancelCause(context.Background())
	p.changed.L = &p.mu
	return p
}

// Action is work with a browser, which it has to itself until it returns.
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
	defer context.AfterFunc(p.life, func() { cancel(errShutDown) })()

	release, err := p.actions.Take(ctx)
	if err != nil {
		return err
	}
	defer release()
	s, err := p.take(ctx, scope, start)
	if err != nil {
		return err
	}
	defer p.free(s)
	if s.browser != nil && s.browser.usable.Err() != nil {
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
	defer context.AfterFunc(s.browser.usable, func() { cancel(errCrashed) })()
	ctx, stop := context.WithTimeoutCause(ctx, p.actionTime,
		fmt.Errorf("the page did not answer within %v, so the browser was closed; open a page again", p.actionTime))
	defer stop()

	err = action(ctx, s.browser)
	switch {
	case err == nil:
		return nil
	case ctx.Err() != nil:
		// A page that was left in mid-action may be in an endless loop, which only closing it surely ends.
		s.browser.abandon()
		return context.Cause(ctx)
	case errors.Is(err, context.Canceled): // how chromedp reports a lost pipe
		s.browser.abandon()
		return errCrashed
	}
	return err
}

func (p *Pool) profile(scope string) string {
	sum := sha256.Sum256([]byte(scope))
	return filepath.Join(p.profiles, hex.EncodeToString(sum[:16]))
}

// lock keeps a profile from other daemons that share the folder. One whose browser is idle gives way when it sees that the profile is wanted.
func (p *Pool) lock(ctx context.Context, s *seat) error {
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
	ctx, cancel := context.WithTimeout(ctx, p.actionTime)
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
	s, err := p.take(ctx, scope, true)
	if err != nil {
		return err
	}
	defer p.free(s)
	if s.browser != nil {
		s.browser.close()
		s.browser = nil
	}
	if err := p.lock(ctx, s); err != nil {
		return err
	}
	return os.RemoveAll(p.profile(scope))
}

// take waits for a scope's seat. If it has none and the pool is full, an idle browser makes room.
func (p *Pool) take(ctx context.Context, scope string, create bool) (*seat, error) {
	ctx, cancel := context.WithTimeoutCause(ctx, 2*actionTime, errors.New("every browser is busy; try again later"))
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
		s := p.seats[scope]
		switch {
		case p.life.Err() != nil:
			return nil, errShutDown
		case ctx.Err() != nil:
			return nil, context.Cause(ctx)
		case s != nil && !s.busy:
			s.busy, s.person = true, person
			s.idle.Stop()
			return s, nil
		case s == nil && !create:
			return nil, errNoPage
		case s == nil && len(p.seats) < p.maxRunning:
			s = &seat{scope: scope, person: person, busy: true}
			p.seats[scope] = s
			return s, nil
		case s == nil && p.leaving == 0:
			if oldest := p.longestIdle(person); oldest != nil {
				p.retire(oldest)
			}
		}
		p.changed.Wait()
	}
}

// longestIdle prefers a person's own, so that one person cannot close everybody's pages.
func (p *Pool) longestIdle(person string) *seat {
	var oldest, own *seat
	for _, s := range p.seats {
		if !s.busy && (oldest == nil || s.used.Before(oldest.used)) {
			oldest = s
		}
		if !s.busy && s.person == person && (own == nil || s.used.Before(own.used)) {
			own = s
		}
	}
	return cmp.Or(own, oldest)
}

func (p *Pool) free(s *seat) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if s.browser == nil || s.browser.usable.Err() != nil {
		p.retire(s)
		return
	}
	s.busy, s.used = false, time.Now()
	s.idle = time.AfterFunc(min(p.idleTime, lookEvery), func() {
		_, err := os.Stat(p.profile(s.scope) + wantedSuffix)
		p.mu.Lock()
		defer p.mu.Unlock()
		switch {
		case s.busy:
		case err == nil || time.Since(s.used) >= p.idleTime:
			p.retire(s)
		default:
			s.idle.Reset(min(p.idleTime, lookEvery))
		}
	})
	p.changed.Broadcast()
}

// retire closes a seat's browser. The seat stays taken until then, so that two never share a profile.
// The caller holds p.mu.
func (p *Pool) retire(s *seat) {
	s.busy = true
	p.leaving++
	go func() {
		if s.browser != nil {
			s.browser.close()
		}
		if s.lock != nil {
			_ = s.lock.Close()
		}
		p.mu.Lock()
		defer p.mu.Unlock()
		p.leaving--
		delete(p.seats, s.scope)
		p.changed.Broadcast()
	}()
}

// Close ends all actions, and returns once every browser has saved its profile and is gone.
func (p *Pool) Close() {
	p.end(errShutDown)
	p.mu.Lock()
	defer p.mu.Unlock()
	for len(p.seats) > 0 {
		if s := p.longestIdle(""); s != nil {
			p.retire(s)
		} else {
			p.changed.Wait()
		}
	}
}
