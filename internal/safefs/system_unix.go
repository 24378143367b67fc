//go:build unix

package safefs

import (
	"errors"
	"io/fs"
	"math"
	"os"
	"syscall"
)

// Owner returns the ids of a file's user and group.
func Owner(info fs.FileInfo) (user, group int) {
	stat := info.Sys().(*syscall.Stat_t)
	return int(stat.Uid), int(stat.Gid)
}

// FreeSpace returns how many more bytes this user may write in a folder, if its file system tells.
func FreeSpace(dir string) (free int64, known bool) {
	var stat syscall.Statfs_t
	if syscall.Statfs(dir, &stat) != nil || stat.Blocks == 0 {
		return 0, false
	}
	return int64(min(uint64(stat.Bsize)*stat.Bavail, math.MaxInt64)), true
}

// TryLock locks a file or a folder until it is closed, and reports false if someone else has it locked.
// On a file system without locks it reports true.
func TryLock(file *os.File) bool {
	return !errors.Is(syscall.Flock(int(file.Fd()), syscall.LOCK_EX|syscall.LOCK_NB), syscall.EWOULDBLOCK)
}

// SyncDir makes the names in a folder survive a power cut, on the file systems that can.
func SyncDir(root *os.Root, name string) error {
	dir, _, err := Open(root, name)
	if err != nil {
		return err
	}
	defer dir.Close()
	err = dir.Sync()
	if errors.Is(err, syscall.EINVAL) || errors.Is(err, syscall.EBADF) || errors.Is(err, errors.ErrUnsupported) {
		return nil
	}
	return err
}
