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
