// Package share hands out what is scarce. Each person has a share of a Pool, work beyond it
// waits its turn, and an owner's own message always finds room. memory.go bounds what the work then uses.
//
// Whose work it is travels in the context; see For.
package share

import (
	"cmp"
	"context"
	"io/fs"
	"math"
	"os"
	"path"
	"slices"
	"strconv"
	"strings"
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

// programs leaves a quarter of the memory to the daemon and the system.
var programs = ledger{limit: machineMemory(os.DirFS("/")) / 4 * 3}

// ledger adds up what programs really use. Setting each one's limit aside instead
// would let a few idle interpreters and watchers keep every command waiting.
type ledger struct {
	limit int64

	mu      sync.Mutex
	running []*program
}

type program struct {
	Who
	bytes int64
	end   func()
}

// Memory counts a program's memory, which uses reports, until done. When all programs together have too much, the
// largest of the person who has most is ended. An owner's own message is spared while it has no more than half.
func Memory(ctx context.Context, end func()) (uses func(bytes int64), done func()) {
	return programs.add(Of(ctx), end)
}

func (l *ledger) add(who Who, end func()) (uses func(bytes int64), done func()) {
	mine := &program{Who: who, end: end}
	l.mu.Lock()
	defer l.mu.Unlock()
	l.running = append(l.running, mine)
	uses = func(bytes int64) {
		l.mu.Lock()
		defer l.mu.Unlock()
		mine.bytes = bytes
		for victim := l.victim(); victim != nil; victim = l.victim() {
			l.remove(victim)
			victim.end()
		}
	}
	return uses, func() {
		l.mu.Lock()
		defer l.mu.Unlock()
		l.remove(mine)
	}
}

func (l *ledger) remove(gone *program) {
	l.running = slices.DeleteFunc(l.running, func(p *program) bool { return p == gone })
}

// victim is nil while the sum is within the limit.
func (l *ledger) victim() *program {
	var sum int64
	has := map[Who]int64{}
	for _, p := range l.running {
		sum += p.bytes
		has[p.Who] += p.bytes
	}
	if sum <= l.limit {
		return nil
	}
	for who, bytes := range has {
		if who.First && bytes <= l.limit/2 {
			has[who] = min(bytes, 1)
		}
	}
	return slices.MaxFunc(l.running, func(a, b *program) int {
		return cmp.Or(cmp.Compare(has[a.Who], has[b.Who]), cmp.Compare(a.bytes, b.bytes))
	})
}

// machineMemory is the least of the machine's memory and the limits of the cgroups that hold this process.
// Only Linux tells, and only there are programs measured.
func machineMemory(root fs.FS) int64 {
	read := func(name string) string {
		text, _ := fs.ReadFile(root, name)
		return strings.TrimSpace(string(text))
	}
	least := int64(math.MaxInt64)
	lower := func(number string, unit int64) {
		if n, err := strconv.ParseInt(strings.TrimSpace(number), 10, 64); err == nil && n > 0 {
			least = min(least, n*unit)
		}
	}
	total, _, _ := strings.Cut(strings.TrimPrefix(read("proc/meminfo"), "MemTotal:"), "kB")
	lower(total, 1<<10)
	for line := range strings.Lines(read("proc/self/cgroup")) {
		_, rest, _ := strings.Cut(strings.TrimSpace(line), ":")
		controllers, group, _ := strings.Cut(rest, ":")
		file := map[string]string{"": "memory.max", "memory": "memory.limit_in_bytes"}[controllers]
		for above := path.Join("/", group, "x"); file != "" && above != "/"; {
			above = path.Dir(above)
			lower(read(path.Join("sys/fs/cgroup", controllers, above, file)), 1)
		}
	}
	return least
}
