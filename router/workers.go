package router

import (
	"context"
	"errors"
	"maps"
	"slices"
	"sync"
	"time"

	"magpie/internal/backoff"
	"magpie/internal/feature"
	"magpie/internal/share"
	"magpie/internal/workspace"
	"magpie/store"
)

const (
	// maxTurns bounds the turns that run at once. Most of them only wait for a model.
	maxTurns = 2048
	// turnShare is how many of those may answer one person's messages. Their unattended work gets a second share of the same size.
	turnShare = 16
)

// workers runs the claimed sessions. Every session that is due is claimed and then waits for a slot in
// turns, because the store's queue cannot share slots fairly between people.
type workers struct {
	router  func() *Router
	channel string
	turns   *share.Pool
	wg      sync.WaitGroup

	mu      sync.Mutex // held during a claim, so that renew cannot miss a lease that is claimed but not yet in running
	running map[store.Lease]*rightsMonitor
	// latest holds, for each session, a channel that closes when its newest worker has returned.
	latest map[store.SessionID]chan struct{}
}

// Work runs the turns of one channel, or of all if channel is empty, until ctx ends. Each turn uses the router
// that is current when it starts. Unfinished turns resume when the daemon next starts.
func Work(ctx context.Context, current func() *Router, channel string) {
	newWorkers(current, channel, maxTurns).run(ctx)
}

func newWorkers(current func() *Router, channel string, limit int) *workers {
	return &workers{
		router: current, channel: channel, turns: share.NewPool(limit, turnShare),
		running: map[store.Lease]*rightsMonitor{}, latest: map[store.SessionID]chan struct{}{},
	}
}

func (w *workers) run(ctx context.Context) {
	r := w.router()
	defer w.wg.Wait()
	w.wg.Go(func() {
		store.Stage{Name: "the renewal of leases", Topic: store.LeaseLost, Pass: w.renew}.Run(ctx, r.Store, r.Log)
	})
	w.wg.Go(func() {
		for backoff.Sleep(ctx, recheckEvery) {
			w.recheck(ctx)
		}
	})
	store.Stage{Name: "the router", Topic: store.SessionReady, Pass: w.claim}.Run(ctx, r.Store, r.Log)
}

func (w *workers) claim(ctx context.Context) (time.Time, error) {
	w.mu.Lock()
	defer w.mu.Unlock()
	sessions, next, err := w.router().Store.Claim(ctx, w.channel, maxTurns)
	for _, session := range sessions {
		turn, cancel := context.WithCancelCause(ctx)
		monitor := &rightsMonitor{router: w.router, end: cancel}
		w.running[session.Lease] = monitor
		earlier, done := w.latest[session.Session], make(chan struct{})
		w.latest[session.Session] = done
		w.wg.Go(func() {
			defer cancel(nil)
			defer close(done)
			if earlier != nil {
				<-earlier // an interrupted turn may still be deleting its preview or ending its processes
			}
			w.router().work(turn, session, monitor, w.turns)
			w.mu.Lock()
			delete(w.running, session.Lease)
			if w.latest[session.Session] == done {
				delete(w.latest, session.Session)
			}
			w.mu.Unlock()
		})
	}
	return next, err
}

// renew extends the leases of the running turns, and ends the turns that have lost theirs.
func (w *workers) renew(ctx context.Context) (time.Time, error) {
	w.mu.Lock()
	defer w.mu.Unlock()
	lost, err := w.router().Store.Renew(ctx, slices.Collect(maps.Keys(w.running)))
	for _, lease := range lost {
		w.running[lease].end(store.ErrLeaseLost)
	}
	return time.Time{}, err
}

// recheck checks the rights of the running turns again after a reload, or after a revocation on any daemon.
func (w *workers) recheck(ctx context.Context) {
	w.mu.Lock()
	turns := slices.Collect(maps.Values(w.running))
	w.mu.Unlock()
	if len(turns) == 0 {
		return
	}
	r := w.router()
	revocation, _, err := store.Revocations.Get(ctx, r.Store, "", store.LastRevocation)
	if err != nil {
		return
	}
	now := rightsVersion{r, revocation}
	for _, turn := range turns {
		if turn.checked != now && turn.check(ctx) {
			turn.checked = now
		}
	}
}

const recheckEvery = time.Second

var (
	errRevoked     = errors.New("the person who asked is no longer allowed")
	errSwitchedOff = errors.New("the bot's owner has switched this tool off here")
	// errFewerRights stops a turn as a shutdown would, so that it resumes with the remaining rights.
	errFewerRights = errors.New("the person who asked has lost a right")
)

// rightsMonitor ends a running turn, or some of its tool calls, when its person loses the right to them.
type rightsMonitor struct {
	router func() *Router
	end    context.CancelCauseFunc // cancels the turn

	mu    sync.Mutex
	began *feature.Work // nil until the turn is authorized
	calls []*permitted

	checked rightsVersion // used only by workers.recheck
}

// permitted is a running tool call.
type permitted struct {
	group feature.Group
	end   context.CancelCauseFunc
}

// rightsVersion changes whenever anyone's rights may have changed: a reload makes a new router, and a revocation a new mark.
type rightsVersion struct {
	router     *Router
	revocation string
}

func (m *rightsMonitor) begin(work feature.Work) {
	m.mu.Lock()
	defer m.mu.Unlock()
	m.began = &work
}

// permit implements feature.Work.Permit.
func (m *rightsMonitor) permit(ctx context.Context, group feature.Group) (context.Context, context.CancelFunc) {
	ctx, end := context.WithCancelCause(ctx)
	call := &permitted{group, end}
	m.mu.Lock()
	m.calls = append(m.calls, call)
	m.mu.Unlock()
	m.check(ctx)
	return ctx, func() {
		end(nil)
		m.mu.Lock()
		defer m.mu.Unlock()
		m.calls = slices.DeleteFunc(m.calls, func(other *permitted) bool { return other == call })
	}
}

// check ends the turn, or some of its calls, if they are no longer allowed. It returns false if it could not find out.
func (m *rightsMonitor) check(ctx context.Context) bool {
	m.mu.Lock()
	began, calls := m.began, slices.Clone(m.calls)
	m.mu.Unlock()
	if began == nil {
		return false
	}
	work, allowed, err := m.router().authorize(ctx, began.Turn, began.Kind)
	if err != nil {
		return false // a store error must not end the turn
	}
	lost := func(folder workspace.Folder) bool { return !slices.Contains(work.Folders, folder) }
	switch {
	case !allowed:
		m.end(errRevoked)
	case began.Owner && !work.Owner || slices.ContainsFunc(began.Folders, lost):
		m.end(errFewerRights)
	}
	for _, call := range calls {
		if slices.Contains(work.Off, call.group) {
			call.end(errSwitchedOff)
		}
	}
	return true
}
