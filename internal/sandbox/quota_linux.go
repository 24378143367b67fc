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

const (
	// glanceFiles is how many files are measured while a caller waits. Larger folders are left to polling.
	glanceFiles = 2000
	// headroom is what a program may add to a folder that was over its limit, so that a shell can work in it.
	headroom = 64 << 10
)

// quota bounds the size of a program's own folders.
type quota struct {
	dirs  []string
	limit int64
	// ceiling is the limit, or the size at the start if that was over it. It is zero if there was too much to measure.
	ceiling int64
}

func newQuota(j job) quota {
	q := quota{dirs: slices.Compact(resolve(j.Dir, j.Temp)), limit: j.Limits.Disk}
	if q.limit > 0 {
		if used, complete := q.measure(glanceFiles, nil); complete {
			q.startFrom(used)
		}
	}
	return q
}

func (q *quota) startFrom(used int64) {
	q.ceiling = q.limit
	if used > q.limit {
		q.ceiling = used + headroom
	}
}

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

func (q quota) String() string { return "the disk limit of " + size(q.limit) }

// glance names the limit if the folders are quick to measure and have passed it.
func (q quota) glance() string {
	if q.ceiling > 0 {
		if used, _ := q.measure(glanceFiles, nil); used > q.ceiling {
			return q.String()
		}
	}
	return ""
}

// watch names the limit when the folders pass it. It spends at most a twentieth of its time measuring.
func (q quota) watch(exceeded chan<- string) {
	if q.limit == 0 {
		return
	}
	if q.ceiling == 0 {
		used, _ := q.measure(math.MaxInt, nil)
		q.startFrom(used)
	}
	var c census
	for took := time.Duration(0); ; {
		time.Sleep(max(2*pollEvery, 20*took))
		began := time.Now()
		if used, _ := q.measure(math.MaxInt, c.take()); used > q.ceiling {
			exceeded <- q.String()
			return
		}
		took = time.Since(began)
	}
}

// measure adds up at most so many files of the folders, and the nameless files that a tree holds open.
func (q quota) measure(files int, tree []proc) (used int64, complete bool) {
	t := tally{left: files, seen: map[[2]uint64]bool{}}
	for _, dir := range q.dirs {
		t.addFolder(unix.AT_FDCWD, dir)
	}
	for _, p := range tree {
		open, _ := filepath.Glob(fmt.Sprintf("/proc/%d/fd/*", p.living))
		for _, link := range open {
			var stat unix.Stat_t
			if unix.Stat(link, &stat) == nil && stat.Nlink == 0 && stat.Mode&unix.S_IFMT == unix.S_IFREG {
				t.add(&stat)
			}
		}
	}
	return t.bytes, t.left >= 0
}

type tally struct {
	bytes int64
	left  int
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
	if errors.Is(err, unix.EACCES) && unix.Chmod(fmt.Sprintf("/proc/self/fd/%d", handle), 0o700) == nil {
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
		t.left -= len(names)
		if err != nil || t.left < 0 {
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
