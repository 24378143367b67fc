//go:build amd64 || arm64

package sandbox

import (
	"bytes"
	"errors"
	"fmt"
	"math"
	"os"
	"path/filepath"
	"slices"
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

// headroom is what a program may add to a folder that was over its limit, so that a shell can work in it.
const headroom = 64 << 10

// lowDisk is the free space below which a disk counts as nearly full.
const lowDisk = 500 << 20

// quota bounds the size of a program's own folders.
type quota struct {
	dirs  []string
	peers string
	limit int64
	// ceiling is the limit, or a little above the size at the start if that was over it.
	ceiling int64
}

func newQuota(prog program) quota {
	q := quota{dirs: slices.Compact(resolve(prog.Dir, prog.Temp, prog.State)), peers: prog.Peers, limit: prog.Limits.Disk, ceiling: prog.Limits.Disk}
	if q.limit > 0 {
		if used := q.measure(nil) + q.measurePeers(); used > q.limit {
			q.ceiling = used + headroom
		}
	}
	return q
}

// overfull reports whether the folders are so far over the limit that nothing may be written there.
// Otherwise one program after another could add its headroom, and what it writes between two checks.
func (q quota) overfull() bool { return q.ceiling > q.limit+q.limit/8+headroom }

// largestFile is the value for RLIMIT_FSIZE: just large enough that a file of this size exceeds the ceiling.
func (q quota) largestFile() uint64 {
	switch {
	case q.limit == 0:
		return unix.RLIM_INFINITY
	case q.ceiling > q.limit:
		return headroom + 1
	}
	return uint64(q.limit) + 1
}

func (q quota) String() string { return "the disk limit of " + formatBytes(q.limit) }

// atExit returns the limit's name if the program has exceeded it, or may have failed because it could not write.
func (q quota) atExit(status int) string {
	switch {
	case q.overfull() && status != 0:
		return q.String() + "; until files are deleted, none can be written"
	case q.limit > 0 && q.measure(nil)+q.measurePeers() > q.ceiling:
		return q.String()
	}
	return ""
}

// watch sends the limit's name when the folders exceed it. It spends at most a twentieth of its time measuring.
func (q quota) watch(exceeded chan<- string) {
	if q.limit == 0 {
		return
	}
	var c scanner
	var last int64
	freeAtStart := q.free()
	for took := time.Duration(0); ; {
		time.Sleep(max(2*pollEvery, 20*took))
		began := time.Now()
		own := q.measure(c.descendants())
		if own > last && own+q.measurePeers() > q.ceiling { // the peers are measured only if the program's own folders grew
			exceeded <- q.String()
			return
		}
		if q.fillsDisk(freeAtStart, q.free()) {
			exceeded <- "the room on the disk, which is nearly full"
			return
		}
		last, took = own, time.Since(began)
	}
}

// fillsDisk reports whether the disk is nearly full, and has lost more than the limit while the program ran.
// That catches what measure cannot see, such as a deleted file that is still mapped.
func (q quota) fillsDisk(freeAtStart, free int64) bool {
	return free < lowDisk && freeAtStart-free > q.ceiling
}

// free returns the least free space among the disks that hold the folders.
func (q quota) free() int64 {
	least := int64(math.MaxInt64)
	for _, dir := range q.dirs {
		var disk unix.Statfs_t
		if unix.Statfs(dir, &disk) == nil && disk.Blocks > 0 {
			least = min(least, int64(disk.Bavail)*disk.Bsize)
		}
	}
	return least
}

// measure adds up the folders, and the deleted files that a tree holds open.
func (q quota) measure(tree []proc) int64 {
	t := diskUsage{seen: map[[2]uint64]bool{}}
	for _, dir := range q.dirs {
		t.addFolder(unix.AT_FDCWD, dir)
	}
	for _, p := range tree {
		open, _ := filepath.Glob(fmt.Sprintf("/proc/%d/fd/*", p.liveThread))
		for _, link := range open {
			var stat unix.Stat_t
			if unix.Stat(link, &stat) == nil && stat.Nlink == 0 && stat.Mode&unix.S_IFMT == unix.S_IFREG {
				t.add(&stat)
			}
		}
	}
	return t.bytes
}

// measurePeers adds up the other folders that share the limit.
func (q quota) measurePeers() int64 {
	t := diskUsage{seen: map[[2]uint64]bool{}}
	links, _ := os.ReadDir(q.peers) // there may be none
	for _, link := range links {
		if dirs := resolve(filepath.Join(q.peers, link.Name())); len(dirs) > 0 && !slices.Contains(q.dirs, dirs[0]) {
			t.addFolder(unix.AT_FDCWD, dirs[0])
		}
	}
	return t.bytes
}

type diskUsage struct {
	bytes int64
	seen  map[[2]uint64]bool // by device and inode, for files that could be counted twice
}

func (t *diskUsage) add(stat *unix.Stat_t) {
	if stat.Nlink != 1 {
		id := [2]uint64{stat.Dev, stat.Ino}
		if t.seen[id] {
			return
		}
		t.seen[id] = true
	}
	t.bytes += max(stat.Blocks, 1) * 512 // an empty file costs an inode
}

// addFolder works by descriptor, so that no link leads it out and no path is too long.
func (t *diskUsage) addFolder(parent int, name string) {
	handle, err := unix.Openat(parent, name, unix.O_PATH|unix.O_DIRECTORY|unix.O_NOFOLLOW|unix.O_CLOEXEC, 0)
	if err != nil {
		return
	}
	const listing = unix.O_DIRECTORY | unix.O_CLOEXEC
	fd, err := unix.Openat(handle, ".", listing, 0)
	// A folder that its owner cannot read would hide its size.
	if errors.Is(err, unix.EACCES) && unix.Chmod(descriptorPath(handle), 0o700) == nil {
		fd, err = unix.Openat(handle, ".", listing, 0)
	}
	_ = unix.Close(handle)
	if err != nil {
		return
	}
	dir := os.NewFile(uintptr(fd), name)
	defer dir.Close()
	for {
		names, err := dir.Readdirnames(256)
		if err != nil {
			return
		}
		for _, name := range names {
			var stat unix.Stat_t
			if unix.Fstatat(fd, name, &stat, unix.AT_SYMLINK_NOFOLLOW) != nil {
				continue
			}
			t.add(&stat)
			if stat.Mode&unix.S_IFMT == unix.S_IFDIR {
				t.addFolder(fd, name)
			}
		}
	}
}
