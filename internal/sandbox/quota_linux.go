//go:build amd64 || arm64

package sandbox

import (
	"errors"
	"fmt"
	"math"
	"os"
	"path/filepath"
	"slices"
	"time"

	"golang.org/x/sys/unix"
)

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

// largestFile is the size at which the kernel itself stops a file: one that is enough to pass the ceiling.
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

// atExit names the limit if the program has passed it, or may have failed because it could not write.
func (q quota) atExit(status int) string {
	switch {
	case q.overfull() && status != 0:
		return q.String() + "; until files are deleted, none can be written"
	case q.limit > 0 && q.measure(nil)+q.measurePeers() > q.ceiling:
		return q.String()
	}
	return ""
}

// watch names the limit when the folders pass it. It spends at most a twentieth of its time measuring.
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
		if own > last && own+q.measurePeers() > q.ceiling { // a program that only waits need not walk its peers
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

// free is the room on the disk that has least, of those that hold the folders.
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

// measure adds up the folders, and the nameless files that a tree holds open.
func (q quota) measure(tree []proc) int64 {
	t := tally{seen: map[[2]uint64]bool{}}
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
	t := tally{seen: map[[2]uint64]bool{}}
	links, _ := os.ReadDir(q.peers) // there may be none
	for _, link := range links {
		if dirs := resolve(filepath.Join(q.peers, link.Name())); len(dirs) > 0 && !slices.Contains(q.dirs, dirs[0]) {
			t.addFolder(unix.AT_FDCWD, dirs[0])
		}
	}
	return t.bytes
}

type tally struct {
	bytes int64
	seen  map[[2]uint64]bool // files that can be met twice
}

func (t *tally) add(stat *unix.Stat_t) {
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
func (t *tally) addFolder(parent int, name string) {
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
