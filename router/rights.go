package router

import (
	"context"
	"errors"
	"slices"
	"sync"
	"time"

	"magpie/internal/feature"
	"magpie/internal/workspace"
)

const recheckEvery = time.Second

var (
	errRevoked     = errors.New("the person who asked is no longer allowed")
	errSwitchedOff = errors.New("the bot's owner has switched this tool off here")
	// errFewerRights ends a turn as a shutdown would, so that it goes on with the rights that are left.
	errFewerRights = errors.New("the person who asked has lost a right")
)

// rights holds a running turn to what its person may do now.
type rights struct {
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

func (r *rights) begin(work feature.Work) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.began = &work
}

// permit is feature.Work.Permit.
func (r *rights) permit(ctx context.Context, group feature.Group) (context.Context, context.CancelFunc) {
	ctx, end := context.WithCancelCause(ctx)
	call := &permitted{group, end}
	r.mu.Lock()
	r.calls = append(r.calls, call)
	r.mu.Unlock()
	r.check(ctx)
	return ctx, func() {
		end(nil)
		r.mu.Lock()
		defer r.mu.Unlock()
		r.calls = slices.DeleteFunc(r.calls, func(other *permitted) bool { return other == call })
	}
}

// check ends the turn, or those of its calls that are no longer allowed. It reports false if it could not tell.
func (r *rights) check(ctx context.Context) bool {
	r.mu.Lock()
	began, calls := r.began, slices.Clone(r.calls)
	r.mu.Unlock()
	if began == nil {
		return false
	}
	work, allowed, err := r.router().authorize(ctx, began.Turn, began.Kind)
	if err != nil {
		return false // a failing store revokes nobody
	}
	lost := func(folder workspace.Folder) bool { return !slices.Contains(work.Folders, folder) }
	switch {
	case !allowed:
		r.end(errRevoked)
	case began.Owner && !work.Owner || slices.ContainsFunc(began.Folders, lost):
		r.end(errFewerRights)
	}
	for _, call := range calls {
		if slices.Contains(work.Off, call.group) {
			call.end(errSwitchedOff)
		}
	}
	return true
}
