// Package share hands out what is scarce. Each person has a share of a Pool, work beyond it
// waits its turn, and an owner's own message always finds room. memory.go bounds what the work then uses.
//
// Whose work it is travels in the context; see For.
package share

import (
	"context"
	"slices"
	"sync"
)

// Who says whose work something is.
type Who struct {
	Person string
	// First marks the turn of an owner's own message.
	First bool
}

type whoKey struct{}

// For marks the work that is done under a context.
func For(ctx context.Context, who Who) context.Context { return context.WithValue(ctx, whoKey{}, who) }

// Of says whose work a context is. If it is not marked, it is the operator's.
func Of(ctx context.Context) Who {
	if who, ok := ctx.Value(whoKey{}).(Who); ok {
		return who
	}
	return Who{First: true}
}

// Commands has a place for each gigabyte that programs may use. It is for those that somebody waits for.
var Commands = NewPool(int(min(max(programs.limit>>30, 6), 32)), 4)

// Pool is a number of places. Whoever holds one must not wait for another of the same pool.
type Pool struct {
	size, share int

	mu      sync.Mutex
	holders map[*place]bool
	held    map[Who]int
	firsts  int // of the holders
	waiting []*place
}

type place struct {
	Who
	granted chan struct{}
}

// NewPool returns size places, of which a person may hold share. Work that is First may hold any, and one is kept for it.
func NewPool(size, share int) *Pool {
	return &Pool{size: size, share: share, holders: map[*place]bool{}, held: map[Who]int{}}
}

// Take waits for a place until ctx ends. People who wait take turns.
func (p *Pool) Take(ctx context.Context) (release func(), err error) {
	mine, release := p.join(Of(ctx))
	select {
	case <-mine.granted:
		return release, nil
	case <-ctx.Done():
		release()
		return nil, context.Cause(ctx)
	}
}

// Try takes a place only if one is free now.
func (p *Pool) Try(ctx context.Context) (release func(), ok bool) {
	mine, release := p.join(Of(ctx))
	select {
	case <-mine.granted:
		return release, true
	default:
		release()
		return nil, false
	}
}

func (p *Pool) join(who Who) (mine *place, leave func()) {
	mine = &place{who, make(chan struct{})}
	p.mu.Lock()
	defer p.mu.Unlock()
	p.waiting = append(p.waiting, mine)
	p.grant()
	return mine, func() {
		p.mu.Lock()
		defer p.mu.Unlock()
		if p.holders[mine] {
			delete(p.holders, mine)
			p.count(who, -1)
		}
		p.waiting = slices.DeleteFunc(p.waiting, func(other *place) bool { return other == mine })
		p.grant()
	}
}

// grant gives the free places to those who wait. Like fits and count, it needs mu held.
func (p *Pool) grant() {
	for len(p.holders) < p.size {
		i := slices.IndexFunc(p.waiting, func(next *place) bool { return next.First })
		if i < 0 {
			i = slices.IndexFunc(p.waiting, p.fits)
		}
		if i < 0 {
			return
		}
		next := p.waiting[i]
		p.holders[next], p.waiting = true, slices.Delete(p.waiting, i, i+1)
		p.count(next.Who, 1)
		close(next.granted)
	}
}

// fits reports whether work that is not First is within its person's share, and leaves the place that is kept.
func (p *Pool) fits(next *place) bool {
	return len(p.holders)-p.firsts < p.size-1 && p.held[next.Who] < p.share
}

// count notes that a place was taken or given back, and moves its person's work to the end of the queue.
func (p *Pool) count(who Who, change int) {
	if p.held[who] += change; p.held[who] == 0 {
		delete(p.held, who)
	}
	if who.First {
		p.firsts += change
	}
	var others, theirs []*place
	for _, next := range p.waiting {
		if next.Person == who.Person {
			theirs = append(theirs, next)
		} else {
			others = append(others, next)
		}
	}
	p.waiting = slices.Concat(others, theirs)
}
