//go:build unix

package backup

import (
	"errors"
	"io/fs"
	"math"
	"os"
	"syscall"
)

func ownerOf(info fs.FileInfo) owner {
	stat := info.Sys().(*syscall.Stat_t)
	return owner{int(stat.Uid), int(stat.Gid)}
}

// FreeSpace is how many bytes this user may yet write in a folder, if its file system tells.
func FreeSpace(dir string) (free int64, known bool) {
	var stat syscall.Statfs_t
	if syscall.Statfs(dir, &stat) != nil || stat.Blocks == 0 {
		return 0, false
	}
	return int64(min(uint64(stat.Bsize)*stat.Bavail, math.MaxInt64)), true
}

// lockFolder keeps other restores out until its result is closed, on file systems that have locks.
func lockFolder(root *os.Root) (*os.File, error) {
	folder, err := root.Open(".")
	if err == nil && errors.Is(syscall.Flock(int(folder.Fd()), syscall.LOCK_EX|syscall.LOCK_NB), syscall.EWOULDBLOCK) {
		return nil, errors.Join(errors.New("another restore into this data_dir is running"), folder.Close())
	}
	return folder, err
}

// syncFolder makes the names in a folder durable, on file systems that can. It takes the results of opening it.
func syncFolder(folder *os.File, err error) error {
	if err != nil {
		return err
	}
	defer folder.Close()
	if err := folder.Sync(); !errors.Is(err, syscall.EINVAL) && !errors.Is(err, errors.ErrUnsupported) {
		return err
	}
	return nil
}
