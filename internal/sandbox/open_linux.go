//go:build amd64 || arm64

package sandbox

import (
	"errors"
	"os"
	"slices"
	"strconv"
	"strings"
	"unsafe"

	"golang.org/x/sys/unix"
)

// All commands have the same /proc and /dev/shm, and Landlock cannot give each a part. So it refuses their files,
// and the supervisor opens for a program those that are its own. Every other call goes on to Landlock,
// so a program gains nothing by changing a path after the supervisor has read it.

// errGoOn leaves a call to the kernel.
var errGoOn = errors.New("the call goes on")

// procHidesOthers reports whether /proc is mounted with hidepid and this user is not exempt.
// It then shows only the processes that the reader may trace, which under Landlock are its own.
func procHidesOthers() bool {
	return errors.Is(unix.Access("/proc/1", unix.F_OK), unix.ENOENT)
}

// openRules ask about the calls that may read a file in /proc, or come from sem_open, shm_open and their kin.
func openRules(procGranted bool) code {
	const kind = unix.O_ACCMODE | unix.O_DIRECTORY | unix.O_PATH
	var shared uint32
	if procGranted {
		shared = unix.O_NOFOLLOW // which shm_open always sets
	}
	opening := func(flags uint32) code {
		return slices.Concat(ifBits(flags, kind, unix.O_RDWR, always(ask)), ifBits(flags, kind|shared, unix.O_RDONLY|shared, always(ask)))
	}
	return slices.Concat(ifCall(opening(2), unix.SYS_OPENAT), ifCall(opening(1), legacyOpen()...),
		ifCall(ifArg(0, always(ask), atCwd), unix.SYS_LINKAT, unix.SYS_UNLINKAT), ifCall(always(ask), legacyLinks()...))
}

// atCwd is AT_FDCWD as a register holds it.
const atCwd = 1<<32 + unix.AT_FDCWD

// serve answers openat, linkat and unlinkat. The files of /dev/shm are kept in the folder temp.
func (v view) serve(r *request, listener, temp int) (result int64, err error) {
	path, err := r.text(r.args[1])
	if err != nil {
		return 0, errGoOn
	}
	name, shared := v.sharedName(path)
	flags := int(r.args[2])
	var fd int
	switch {
	case r.number == unix.SYS_UNLINKAT && shared:
		return 0, unix.Unlinkat(temp, name, flags)
	case r.number == unix.SYS_LINKAT && shared:
		path, _ = r.text(r.args[3])
		if second, ok := v.sharedName(path); ok {
			return 0, unix.Linkat(temp, name, temp, second, 0)
		}
		return 0, unix.EXDEV
	case r.number != unix.SYS_OPENAT:
		return 0, errGoOn
	case shared:
		flags := flags&(unix.O_ACCMODE|unix.O_CREAT|unix.O_EXCL|unix.O_TRUNC) | unix.O_NOFOLLOW | unix.O_NONBLOCK | unix.O_CLOEXEC
		fd, err = unix.Openat(temp, name, flags, 0o600)
	default:
		fd, err = v.openInProc(r, path, flags)
	}
	if err != nil {
		return 0, err
	}
	defer func() { _ = unix.Close(fd) }()
	// The kernel's struct seccomp_notif_addfd.
	gift := struct {
		id              uint64
		_, fd, _, flags uint32
	}{id: r.id, fd: uint32(fd), flags: uint32(flags & unix.O_CLOEXEC)}
	return ioctl(listener, unix.SECCOMP_IOCTL_NOTIF_ADDFD, unsafe.Pointer(&gift))
}

// sharedName returns the name in the temporary folder that stands for a file in /dev/shm.
func (v view) sharedName(path string) (string, bool) {
	name, ok := strings.CutPrefix(path, "/dev/shm/")
	return ".shm-" + name, ok && name != "" && !strings.Contains(name, "/") && !v.grants(path)
}

// openInProc opens a file of /proc for reading, unless it tells of a process outside the tree.
func (v view) openInProc(r *request, path string, flags int) (int, error) {
	if flags&(unix.O_ACCMODE|unix.O_CREAT|unix.O_TRUNC) != unix.O_RDONLY {
		return 0, errGoOn
	}
	found, err := r.find(int32(r.args[0]), path, flags&unix.O_NOFOLLOW)
	if err != nil {
		return 0, errGoOn
	}
	path, _ = os.Readlink(descriptorPath(found))
	_ = unix.Close(found)
	entry, ok := strings.CutPrefix(path, "/proc/")
	if !ok || v.grants(path) || isDir(path) {
		return 0, errGoOn
	}
	// The file is opened before it is judged: if the process's number passes to another between the two, it gives nothing.
	fd, err := unix.Open(path, flags&unix.O_NONBLOCK|unix.O_NOFOLLOW|unix.O_CLOEXEC, 0)
	if err != nil {
		return 0, errGoOn
	}
	first, rest, _ := strings.Cut(entry, "/")
	pid, err := strconv.Atoi(first)
	// The links /proc/mounts and /proc/net lead the supervisor to its own entries, which say the same as the program's.
	if err != nil || pid == os.Getpid() && (rest == "mounts" || within(rest, "net")) || inTree(pid) {
		return fd, nil
	}
	_ = unix.Close(fd)
	return 0, unix.ESRCH // programs that list processes pass over one that has just ended
}
