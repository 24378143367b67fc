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
	// turnShare is how many of those may answer one person's messages. As many again may do the person's other work.
	turnShare = 16
)

// workers is the set of claimed sessions. All that are due are claimed and then wait
// for a place in turns, because the store's queue does not know whose work each is.
type workers struct {
	router  func() *Router
	channel string
	turns   *share.Pool
	wg      sync.WaitGroup

	mu      sync.Mutex // held across a claim, so that no lease is lost unseen between being taken and being listed
	running map[store.Lease]*watch
	// latest holds, for each session, a channel that closes when its newest worker has returned.
	latest map[store.SessionID]chan struct{}
}

// Work hands the sessions of one channel, or of all if that is empty, to the agent until ctx ends. Each turn
// runs under the router that is current as it begins. Unfinished turns go on at the next start.
func Work(ctx context.Context, current func() *Router, channel string) {
	newWorkers(current, channel, maxTurns).run(ctx)
}

func newWorkers(current func() *Router, channel string, limit int) *workers {
	return &workers{
		router: current, channel: channel, turns: share.NewPool(limit, turnShare),
		running: map[store.Lease]*watch{}, latest: map[store.SessionID]chan struct{}{},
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
		held := &watch{router: w.router, end: cancel}
		w.running[session.Lease] = held
		earlier, done := w.latest[session.Session], make(chan struct{})
		w.latest[session.Session] = done
		w.wg.Go(func() {
			defer cancel(nil)
			defer close(done)
			if earlier != nil {
				<-earlier // an interrupted turn may still be taking back its preview, or ending its processes
			}
			w.router().work(turn, session, held, w.turns)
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

// renew ends the turns whose sessions were interrupted.
func (w *workers) renew(ctx context.Context) (time.Time, error) {
	w.mu.Lock()
	defer w.mu.Unlock()
	lost, err := w.router().Store.Renew(ctx, slices.Collect(maps.Keys(w.running)))
	for _, lease := range lost {
		w.running[lease].end(store.ErrLeaseLost)
	}
	return time.Time{}, err
}

// recheck holds the running turns to their rights, if those may have changed on this daemon or another.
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
	now := rules{r, revocation}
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
	// errFewerRights ends a turn as a shutdown would, so that it goes on with the rights that are left.
	errFewerRights = errors.New("the person who asked has lost a right")
)

// watch holds a running turn to what its person may do now.
type watch struct {
	router func() *Router
	end    context.CancelCauseFunc // of the turn

	mu    sync.Mutex
	began *feature.Work // nil until the turn is authorized
	calls []*permitted

	checked rules // used only by workers.recheck
}

// permitted is a call that is running.
type permitted struct {
	group feature.Group
	end   context.CancelCauseFunc
}

// rules tells one state of everybody's rights from the next: a reload makes a new router.
type rules struct {
	router     *Router
	revocation string
}

func (w *watch) begin(work feature.Work) {
	w.mu.Lock()
	defer w.mu.Unlock()
	w.began = &work
}

// permit is feature.Work.Permit.
func (w *watch) permit(ctx context.Context, group feature.Group) (context.Context, context.CancelFunc) {
	ctx, end := context.WithCancelCause(ctx)
	call := &permitted{group, end}
	w.mu.Lock()
	w.calls = append(w.calls, call)
	w.mu.Unlock()
	w.check(ctx)
	return ctx, func() {
		end(nil)
		w.mu.Lock()
		defer w.mu.Unlock()
		w.calls = slices.DeleteFunc(w.calls, func(other *permitted) bool { return other == call })
	}
}

// check ends the turn, or those of its calls that are no longer allowed. It reports false if it could not tell.
func (w *watch) check(ctx context.Context) bool {
	w.mu.Lock()
	began, calls := w.began, slices.Clone(w.calls)
	w.mu.Unlock()
	if began == nil {
		return false
	}
	work, allowed, err := w.router().authorize(ctx, began.Turn, began.Kind)
	if err != nil {
		return false // a failing store revokes nobody
	}
	lost := func(folder workspace.Folder) bool { return !slices.Contains(work.Folders, folder) }
	switch {
	case !allowed:
		w.end(errRevoked)
	case began.Owner && !work.Owner || slices.ContainsFunc(began.Folders, lost):
		w.end(errFewerRights)
	}
	for _, call := range calls {
		if slices.Contains(work.Off, call.group) {
			call.end(errSwitchedOff)
		}
	}
	return true
}
