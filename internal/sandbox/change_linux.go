//go:build amd64 || arm64

package sandbox

import (
	"encoding/binary"
	"errors"
	"maps"
	"os"
	"unsafe"

	"golang.org/x/sys/unix"
)

// change describes a system call that alters a file in a way that Landlock does not always cover.
// The supervisor opens the file, judges it and makes the change itself, since a program that was
// merely told to go on could swap the path first.
type change struct {
	// The places of these arguments, counted from 1, or 0 if the call has none.
	fd, path, flags int
	noFollow        bool
	// apply gets the arguments that follow the path or descriptor.
	apply func(file string, args []uint64, r *request) error
}

func changes() map[uint32]change {
	all := map[uint32]change{
		unix.SYS_FCHMOD:    {fd: 1, apply: chmod},
		unix.SYS_FCHMODAT:  {fd: 1, path: 2, apply: chmod},
		unix.SYS_FCHMODAT2: {fd: 1, path: 2, flags: 4, apply: chmod},
		unix.SYS_FCHOWN:    {fd: 1, apply: chown},
		unix.SYS_FCHOWNAT:  {fd: 1, path: 2, flags: 5, apply: chown},
		unix.SYS_UTIMENSAT: {fd: 1, path: 2, flags: 4, apply: setTimes(1)},
		unix.SYS_TRUNCATE:  {path: 1, apply: truncate},
	}
	maps.Copy(all, legacyChanges())
	return all
}

func (c change) perform(r *request, listener int, files view) error {
	fd, err := c.open(r)
	if err != nil {
		return err
	}
	defer func() { _ = unix.Close(fd) }()
	// If the request still stands, the thread's number has not passed to another process.
	if _, err := ioctl(listener, unix.SECCOMP_IOCTL_NOTIF_ID_VALID, unsafe.Pointer(&r.id)); err != nil {
		return err
	}
	file := descriptorPath(fd)
	if path, err := os.Readlink(file); err != nil || !files.mayChange(path) {
		return unix.EPERM
	}
	return c.apply(file, r.args[max(c.fd, c.path):], r)
}

// open finds the file that a call names.
func (c change) open(r *request) (int, error) {
	dir := int32(unix.AT_FDCWD)
	if c.fd > 0 {
		dir = int32(r.args[c.fd-1])
	}
	if c.path == 0 || c.fd > 0 && r.args[c.path-1] == 0 {
		return unix.Open(r.base(dir), pathOnly, 0)
	}
	path, err := r.text(r.args[c.path-1])
	if err != nil {
		return 0, err
	}
	var flags uint64
	if c.flags > 0 {
		flags = r.args[c.flags-1]
	}
	if path == "" && flags&unix.AT_EMPTY_PATH != 0 {
		return unix.Open(r.base(dir), pathOnly, 0)
	}
	if c.noFollow || flags&unix.AT_SYMLINK_NOFOLLOW != 0 {
		return r.find(dir, path, unix.O_NOFOLLOW)
	}
	return r.find(dir, path, 0)
}

// chmod makes no set-id program, with which another user could become the daemon's.
// A file that is created with those bits loses them once it is written to.
func chmod(file string, args []uint64, _ *request) error {
	mode := uint32(args[0])
	if !isDir(file) {
		mode &^= unix.S_ISUID | unix.S_ISGID
	}
	return unix.Chmod(file, mode)
}

func chown(file string, args []uint64, _ *request) error {
	err := unix.Chown(file, int(int32(args[0])), int(int32(args[1])))
	if errors.Is(err, unix.EPERM) && os.Geteuid() == 0 {
		return nil // tar and cp take it that root can give files away, and fail if it cannot
	}
	return err
}

func truncate(file string, args []uint64, _ *request) error {
	return unix.Truncate(file, int64(args[0]))
}

// setTimes serves a call whose two times each have seconds and a fraction, in units of so many
// nanoseconds. With a unit of zero they have no fraction.
func setTimes(unit int64) func(string, []uint64, *request) error {
	return func(file string, args []uint64, r *request) error {
		if args[0] == 0 {
			return unix.UtimesNanoAt(unix.AT_FDCWD, file, nil, 0)
		}
		words := 4
		if unit == 0 {
			words = 2
		}
		data, err := r.read(args[0], 8*words)
		if err != nil {
			return err
		}
		t := make([]int64, words)
		if _, err := binary.Decode(data, binary.NativeEndian, t); err != nil {
			return unix.EFAULT
		}
		if unit == 0 {
			t = []int64{t[0], 0, t[1], 0}
		}
		times := []unix.Timespec{{Sec: t[0], Nsec: t[1] * unit}, {Sec: t[2], Nsec: t[3] * unit}}
		return unix.UtimesNanoAt(unix.AT_FDCWD, file, times, 0)
	}
}
