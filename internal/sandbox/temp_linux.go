//go:build amd64 || arm64

package sandbox

import (
	"os"
	"path/filepath"
	"time"

	"golang.org/x/sys/unix"
)

// lockTemp marks a temporary folder of this user as in use until the descriptor is closed.
func lockTemp(temp string) (fd int, ok bool) {
	fd, err := unix.Open(temp, unix.O_DIRECTORY|unix.O_NOFOLLOW|unix.O_CLOEXEC, 0)
	if err != nil {
		return 0, false
	}
	var stat unix.Stat_t
	if unix.Fstat(fd, &stat) != nil || int(stat.Uid) != os.Geteuid() || unix.Flock(fd, unix.LOCK_EX|unix.LOCK_NB) != nil {
		_ = unix.Close(fd)
		return 0, false
	}
	return fd, true
}

// sweepTemps removes the temporary folders whose supervisors died with the daemon, as in a power cut.
// It spares new ones, which may not be locked yet.
func sweepTemps(parent string) {
	temps, _ := filepath.Glob(filepath.Join(parent, tempPrefix+"*"))
	for _, temp := range temps {
		if info, err := os.Lstat(temp); err != nil || time.Since(info.ModTime()) < time.Minute {
			continue
		}
		if fd, ok := lockTemp(temp); ok {
			removeTemp(temp)
			_ = unix.Close(fd)
		}
	}
}
