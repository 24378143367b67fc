//go:build amd64 || arm64

package sandbox

import (
	"bytes"
	"fmt"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"time"

	"golang.org/x/sys/unix"
)

const pollEvery = 50 * time.Millisecond

// proc is what /proc says of a process.
type proc struct {
	pid, parent, group, threads int
	liveThread                  int   // a thread that has not exited
	resident                    int64 // bytes, shared pages included
}

func readProc(pid int) (proc, bool) {
	stat, err := os.ReadFile(fmt.Sprintf("/proc/%d/stat", pid))
	// The process chooses the name before these fields, which may itself contain brackets.
	fields := strings.Fields(string(stat[bytes.LastIndexByte(stat, ')')+1:]))
	if err != nil || len(fields) < 22 {
		return proc{}, false
	}
	number := func(i int) int {
		n, _ := strconv.Atoi(fields[i])
		return n
	}
	p := proc{pid, number(1), number(2), number(17), pid, int64(number(21) * os.Getpagesize())}
	if fields[0] == "Z" && p.threads > 1 {
		p.useLiveThread()
	}
	return p, true
}

// useLiveThread reads the memory from another thread, since a process whose first thread has exited shows none.
func (p *proc) useLiveThread() {
	threads, _ := os.ReadDir(fmt.Sprintf("/proc/%d/task", p.pid))
	for _, thread := range threads {
		var all, resident int
		statm, _ := os.ReadFile(fmt.Sprintf("/proc/%s/statm", thread.Name()))
		if _, err := fmt.Sscan(string(statm), &all, &resident); err == nil && resident > 0 {
			p.liveThread, _ = strconv.Atoi(thread.Name())
			p.resident = int64(resident * os.Getpagesize())
			return
		}
	}
}

// inTree reports whether a process or thread descends from this one.
func inTree(pid int) bool {
	p, ok := readProc(pid)
	if !ok || p.parent == os.Getpid() || inTree(p.parent) {
		return ok
	}
	// If its parent has just exited, the process now has another.
	now, ok := readProc(pid)
	return ok && now.parent != p.parent && inTree(pid)
}

// scanner lists this process's descendants. It remembers all other processes, so as to read each only once.
type scanner struct{ outsiders map[int]bool }

func (c *scanner) descendants() []proc {
	dir, err := os.Open("/proc")
	if err != nil {
		return nil
	}
	defer dir.Close()
	names, _ := dir.Readdirnames(0)
	outsiders := map[int]bool{}
	children := map[int][]proc{}
	for _, name := range names {
		pid, err := strconv.Atoi(name)
		if err != nil {
			continue
		}
		if c.outsiders[pid] {
			outsiders[pid] = true
		} else if p, ok := readProc(pid); ok {
			children[p.parent] = append(children[p.parent], p)
			// Remember only the children of init or of an outsider: an orphan of ours may be changing parents right now.
			if pid != os.Getpid() && (p.parent <= 1 || outsiders[p.parent]) {
				outsiders[pid] = true
			}
		}
	}
	c.outsiders = outsiders
	tree := children[os.Getpid()]
	for i := 0; i < len(tree); i++ {
		tree = append(tree, children[tree[i].pid]...)
		delete(children, tree[i].pid)
	}
	return tree
}

// killTree kills every descendant. It kills their process groups too, which catches children forked meanwhile.
func killTree() {
	for _, p := range new(scanner).descendants() {
		// The program has a session of its own, so its groups hold no outsider.
		if p.group > 1 && p.group != os.Getpid() {
			_ = unix.Kill(-p.group, unix.SIGKILL)
		}
		_ = unix.Kill(p.pid, unix.SIGKILL)
	}
	// Where the kernel keeps these lists, they name even the children that hidepid leaves out of /proc.
	lists, _ := filepath.Glob("/proc/self/task/*/children")
	for _, list := range lists {
		text, _ := os.ReadFile(list)
		for field := range strings.FieldsSeq(string(text)) {
			if pid, err := strconv.Atoi(field); err == nil {
				_ = unix.Kill(pid, unix.SIGKILL)
			}
		}
	}
}

// threadLimit is how many threads a tree with a limit on its processes may have.
func threadLimit(processes int) int { return 512 + 4*processes }

// memoryStep is the change in a tree's memory that is worth a report.
const memoryStep = 8 << 20

// watchTree polls the tree and reports its memory until it exceeds a limit on memory or processes. It returns that limit's name.
func watchTree(limits Limits, send func(report)) string {
	var c scanner
	var reported int64 // the resident size at the last report
	var last time.Time
	for tick := time.Tick(pollEvery); ; {
		now := <-tick
		tree := c.descendants()
		var threads int
		var resident int64
		for _, p := range tree {
			threads += p.threads
			resident += p.resident
		}
		switch {
		case limits.Processes > 0 && len(tree) > limits.Processes:
			return fmt.Sprintf("the limit of %d processes", limits.Processes)
		case limits.Processes > 0 && threads > threadLimit(limits.Processes):
			return fmt.Sprintf("the limit of %d threads", threadLimit(limits.Processes))
		case limits.Memory > 0 && resident > limits.Memory && ownMemory(tree) > limits.Memory:
			return "the memory limit of " + formatBytes(limits.Memory)
		}
		// Copying pages after a fork changes no resident size, so a large tree is also measured once a second.
		if max(resident-reported, reported-resident) > memoryStep || resident > 4*memoryStep && now.Sub(last) > time.Second {
			reported, last = resident, now
			send(report{Memory: new(ownMemory(tree))})
		}
	}
}

// ownMemory counts shared pages once and mapped files not at all. It is exact but slow.
func ownMemory(tree []proc) (total int64) {
	for _, p := range tree {
		rollup, err := os.ReadFile(fmt.Sprintf("/proc/%d/smaps_rollup", p.liveThread))
		if os.IsPermission(err) {
			total += p.resident
		}
		for line := range strings.Lines(string(rollup)) {
			if f := strings.Fields(line); len(f) == 3 && (f[0] == "Pss_Anon:" || f[0] == "Pss_Shmem:" || f[0] == "SwapPss:") {
				kb, _ := strconv.ParseInt(f[1], 10, 64)
				total += kb << 10
			}
		}
	}
	return total
}
