// Package share divides scarce resources fairly. Each person may hold a share of a Pool's slots, further
// work waits its turn, and an owner's own message always finds a slot. Memory bounds what running programs use.
//
// The context says whose work it is; see For.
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
	// Priority is set for the turn of an owner's own message.
	Priority bool
}

type whoKey struct{}

// For returns a context that attributes work to who.
func For(ctx context.Context, who Who) context.Context { return context.WithValue(ctx, whoKey{}, who) }

// Of returns who a context's work is for. The default is the operator.
func Of(ctx context.Context) Who {
	if who, ok := ctx.Value(whoKey{}).(Who); ok {
		return who
	}
	return Who{Priority: true}
}

// Commands has a slot for each gigabyte that programs may use. It limits the commands that somebody is waiting for.
var Commands = NewPool(int(min(max(programs.limit>>30, 6), 32)), 4)

// Pool is a fixed number of slots. Whoever holds one must not wait for another of the same pool.
type Pool struct {
	size, share int

	mu       sync.Mutex
	holders  map[*ticket]bool
	held     map[Who]int
	priority int // how many of the holders have Priority
	waiting  []*ticket
}

// ticket is a request for a slot.
type ticket struct {
	Who
	granted chan struct{}
}

// NewPool returns size slots, of which a person may hold share. Work with Priority may hold any, and one is reserved for it.
func NewPool(size, share int) *Pool {
	return &Pool{size: size, share: share, holders: map[*ticket]bool{}, held: map[Who]int{}}
}

// Acquire waits for a slot until ctx ends. People who wait take turns.
func (p *Pool) Acquire(ctx context.Context) (release func(), err error) {
	mine, release := p.enqueue(Of(ctx))
	select {
	case <-mine.granted:
		return release, nil
	case <-ctx.Done():
		release()
		return nil, context.Cause(ctx)
	}
}

// TryAcquire takes a slot only if one is free now.
func (p *Pool) TryAcquire(ctx context.Context) (release func(), ok bool) {
	mine, release := p.enqueue(Of(ctx))
	select {
	case <-mine.granted:
		return release, true
	default:
		release()
		return nil, false
	}
}

func (p *Pool) enqueue(who Who) (mine *ticket, leave func()) {
	mine = &ticket{who, make(chan struct{})}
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
		p.waiting = slices.DeleteFunc(p.waiting, func(other *ticket) bool { return other == mine })
		p.grant()
	}
}

// grant gives the free slots to waiting tickets. Like fits and count, it needs mu held.
func (p *Pool) grant() {
	for len(p.holders) < p.size {
		i := slices.IndexFunc(p.waiting, func(next *ticket) bool { return next.Priority })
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

// fits reports whether work without Priority is within its person's share, and leaves the reserved slot free.
func (p *Pool) fits(next *ticket) bool {
	return len(p.holders)-p.priority < p.size-1 && p.held[next.Who] < p.share
}

// count records that a slot was taken or released, and moves its person's tickets to the end of the queue.
func (p *Pool) count(who Who, change int) {
	if p.held[who] += change; p.held[who] == 0 {
		delete(p.held, who)
	}
	if who.Priority {
		p.priority += change
	}
	var others, theirs []*ticket
	for _, next := range p.waiting {
		if next.Person == who.Person {
			theirs = append(theirs, next)
		} else {
			others = append(others, next)
		}
	}
	p.waiting = slices.Concat(others, theirs)
}

// programs tracks all running programs. Its limit leaves a quarter of the memory to the daemon and the system.
var programs = memoryTracker{limit: machineMemory(os.DirFS("/")) / 4 * 3}

// memoryTracker adds up what programs really use. Reserving each one's limit instead
// would let a few idle interpreters and watchers keep every command waiting.
type memoryTracker struct {
	limit int64

	mu      sync.Mutex
	running []*program
}

type program struct {
	Who
	bytes int64
	end   func()
}

// Memory tracks a program's memory, as given to setUsage, until done. When all programs together use too much, it calls
// end on the largest program of the person who uses most. An owner's own message is exempt while it uses at most half.
func Memory(ctx context.Context, end func()) (setUsage func(bytes int64), done func()) {
	return programs.add(Of(ctx), end)
}

func (m *memoryTracker) add(who Who, end func()) (setUsage func(bytes int64), done func()) {
	mine := &program{Who: who, end: end}
	m.mu.Lock()
	defer m.mu.Unlock()
	m.running = append(m.running, mine)
	setUsage = func(bytes int64) {
		m.mu.Lock()
		defer m.mu.Unlock()
		mine.bytes = bytes
		for victim := m.victim(); victim != nil; victim = m.victim() {
			m.remove(victim)
			victim.end()
		}
	}
	return setUsage, func() {
		m.mu.Lock()
		defer m.mu.Unlock()
		m.remove(mine)
	}
}

func (m *memoryTracker) remove(gone *program) {
	m.running = slices.DeleteFunc(m.running, func(p *program) bool { return p == gone })
}

// victim returns the program to end, or nil while the sum is within the limit.
func (m *memoryTracker) victim() *program {
	var sum int64
	byPerson := map[Who]int64{}
	for _, p := range m.running {
		sum += p.bytes
		byPerson[p.Who] += p.bytes
	}
	if sum <= m.limit {
		return nil
	}
	for who, bytes := range byPerson {
		if who.Priority && bytes <= m.limit/2 {
			byPerson[who] = min(bytes, 1)
		}
	}
	return slices.MaxFunc(m.running, func(a, b *program) int {
		return cmp.Or(cmp.Compare(byPerson[a.Who], byPerson[b.Who]), cmp.Compare(a.bytes, b.bytes))
	})
}

// machineMemory is the least of the machine's memory and the limits of this process's cgroups.
// It is known only on Linux, the only system where programs are measured.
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
