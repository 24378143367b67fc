//go:build amd64 || arm64

package sandbox

import (
	"bytes"
	"cmp"
	"encoding/binary"
	"errors"
	"fmt"
	"maps"
	"os"
	"runtime"
	"slices"
	"strconv"
	"strings"
	"unsafe"

	"golang.org/x/sys/unix"
)

// request is the kernel's struct seccomp_notif: a system call that waits for the supervisor.
type request struct {
	id        uint64
	thread, _ uint32
	number, _ uint32
	_         uint64
	args      [6]uint64
}

// response is the kernel's struct seccomp_notif_resp.
type response struct {
	id    uint64
	value int64
	errno int32 // negated
	flags uint32
}

// handleNotifications answers the calls that the filter cannot decide. Once it returns, those calls fail.
func handleNotifications(listener, temp int, files filePolicy) {
	defer func() { _ = unix.Close(listener) }()
	// The thread acts for the program, so it has no more rights than the program's user.
	runtime.LockOSThread()
	if dropCapabilities() != nil {
		return
	}
	// From Linux 6.6, the program and this thread can take turns on one CPU, which is several times faster.
	_ = unix.IoctlSetInt(listener, unix.SECCOMP_IOCTL_NOTIF_SET_FLAGS, unix.SECCOMP_USER_NOTIF_FD_SYNC_WAKE_UP)
	known := changes()
	for {
		var r request
		_, err := ioctl(listener, unix.SECCOMP_IOCTL_NOTIF_RECV, unsafe.Pointer(&r))
		if errors.Is(err, unix.EINTR) || errors.Is(err, unix.ENOENT) && !hungUp(listener) {
			continue
		} else if err != nil {
			return
		}
		answer := response{id: r.id}
		r.normalize()
		switch c, isChange := known[r.number]; {
		case isChange:
			err = c.perform(&r, listener, files)
		case r.number == unix.SYS_OPENAT, r.number == unix.SYS_LINKAT, r.number == unix.SYS_UNLINKAT:
			answer.value, err = files.handleFileCall(&r, listener, temp)
		case r.targetInTree():
			err = errContinue
		default:
			err = r.denial()
		}
		if errors.Is(err, errContinue) {
			answer.flags = unix.SECCOMP_USER_NOTIF_FLAG_CONTINUE
		} else if err != nil {
			errno := unix.EPERM
			errors.As(err, &errno)
			answer.errno = -int32(errno)
		}
		_, _ = ioctl(listener, unix.SECCOMP_IOCTL_NOTIF_SEND, unsafe.Pointer(&answer)) // the caller may have died
	}
}

// hungUp reports whether every process under the filter is gone.
func hungUp(listener int) bool {
	fds := []unix.PollFd{{Fd: int32(listener)}}
	_, _ = unix.Poll(fds, 0)
	return fds[0].Revents&unix.POLLHUP != 0
}

func ioctl(fd int, op uintptr, arg unsafe.Pointer) (int64, error) {
	result, _, errno := unix.Syscall(unix.SYS_IOCTL, uintptr(fd), op, uintptr(arg))
	if errno != 0 {
		return 0, errno
	}
	return int64(result), nil
}

// read returns up to n bytes of the caller's memory, fewer if the mapping ends.
func (r *request) read(address uint64, n int) ([]byte, error) {
	fd, err := unix.Open(fmt.Sprintf("/proc/%d/mem", r.thread), unix.O_CLOEXEC, 0)
	if err != nil {
		return nil, err
	}
	defer func() { _ = unix.Close(fd) }()
	data := make([]byte, n)
	if n, _ = unix.Pread(fd, data, int64(address)); n <= 0 {
		return nil, unix.EFAULT
	}
	return data[:n], nil
}

func (r *request) text(address uint64) (string, error) {
	data, err := r.read(address, unix.PathMax)
	if err != nil {
		return "", err
	}
	text, _, ended := bytes.Cut(data, []byte{0})
	if !ended {
		return "", unix.ENAMETOOLONG
	}
	return string(text), nil
}

const pathOnly = unix.O_PATH | unix.O_CLOEXEC

func descriptorPath(fd int) string { return fmt.Sprintf("/proc/self/fd/%d", fd) }

// base returns the path in /proc of one of the caller's descriptors, or of its working folder.
func (r *request) base(dir int32) string {
	if dir == unix.AT_FDCWD {
		return fmt.Sprintf("/proc/%d/cwd", r.thread)
	}
	return fmt.Sprintf("/proc/%d/fd/%d", r.thread, dir)
}

// find resolves a path as the caller would, and returns an O_PATH descriptor of the file.
func (r *request) find(dir int32, path string, flags int) (int, error) {
	if strings.HasPrefix(path, "self/") || strings.HasPrefix(path, "thread-self/") {
		if folder, _ := os.Readlink(r.base(dir)); folder == "/proc" {
			path = "/proc/" + path
		}
	}
	if path != "" && path[0] != '/' {
		path = r.base(dir) + "/" + path
	} else if rest, ok := strings.CutPrefix(path, "/proc/self/"); ok {
		status, _ := os.ReadFile(fmt.Sprintf("/proc/%d/status", r.thread))
		_, group, _ := strings.Cut(string(status), "\nTgid:\t")
		group, _, _ = strings.Cut(group, "\n")
		path = fmt.Sprintf("/proc/%s/%s", cmp.Or(group, "0"), rest)
	} else if rest, ok := strings.CutPrefix(path, "/proc/thread-self/"); ok {
		path = fmt.Sprintf("/proc/%d/task/%[1]d/%s", r.thread, rest)
	} else if rest, ok := strings.CutPrefix(path, "/dev/fd/"); ok {
		path = fmt.Sprintf("/proc/%d/fd/%s", r.thread, rest)
	}
	return unix.Open(path, pathOnly|flags, 0)
}

// target returns the process, or the negated process group, that the call acts on.
// It is in a register, so the program cannot change it after the check.
func (r *request) target() int {
	switch r.number {
	case unix.SYS_SETPRIORITY, unix.SYS_IOPRIO_SET, unix.SYS_TGKILL, unix.SYS_RT_TGSIGQUEUEINFO:
		return int(int32(r.args[1]))
	case unix.SYS_FCNTL:
		return int(int32(r.args[2]))
	}
	return int(int32(r.args[0]))
}

func (r *request) targetInTree() bool {
	target := r.target()
	if target > 0 {
		return inTree(target)
	}
	// The tree has sessions of its own, so a group with one member in it is wholly in it.
	return target < -1 && slices.ContainsFunc(new(scanner).descendants(), func(p proc) bool { return p.group == -target })
}

// denial returns ESRCH for a target that is gone, which programs that wait for a process rely on, and otherwise EPERM.
func (r *request) denial() error {
	if target := r.target(); target != -1 && errors.Is(unix.Kill(target, 0), unix.ESRCH) {
		return unix.ESRCH
	}
	return unix.EPERM
}

// change describes a system call that alters a file in a way that Landlock does not always cover.
// The supervisor opens the file, checks it and makes the change itself. If it let the call
// continue instead, the program could swap the path after the check.
type change struct {
	// The positions of these arguments, counted from 1, or 0 if the call has none.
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
	maps.Copy(all, legacyChanges)
	return all
}

func (c change) perform(r *request, listener int, files filePolicy) error {
	fd, err := c.open(r)
	if err != nil {
		return err
	}
	defer func() { _ = unix.Close(fd) }()
	// If the request is still valid, the thread's id has not been reused by another process.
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

// chmod drops the setuid and setgid bits of a file, which would let another user act as the daemon's.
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
		return nil // tar and cp expect that root can change any owner, and fail otherwise
	}
	return err
}

func truncate(file string, args []uint64, _ *request) error {
	return unix.Truncate(file, int64(args[0]))
}

// setTimes returns the apply function of a call that takes two times, each as seconds and a fraction.
// Unit is the fraction's unit in nanoseconds, or zero if there is no fraction.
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

// All programs share one /proc and one /dev/shm, and Landlock cannot divide them. So Landlock refuses their files,
// and the supervisor opens a program's own files for it. Every other call continues to Landlock,
// so a program gains nothing by changing a path after the supervisor has read it.

// errContinue lets the kernel carry on with a call.
var errContinue = errors.New("the call goes on")

// procHidesOthers reports whether /proc is mounted with hidepid and this user is not exempt.
// It then shows only the processes that the reader may trace, which under Landlock are its own.
func procHidesOthers() bool {
	return errors.Is(unix.Access("/proc/1", unix.F_OK), unix.ENOENT)
}

// openRules send the supervisor the calls that may read a file in /proc, or may come from sem_open, shm_open and the like.
func openRules(procGranted bool) code {
	const kind = unix.O_ACCMODE | unix.O_DIRECTORY | unix.O_PATH
	var shared uint32
	if procGranted {
		shared = unix.O_NOFOLLOW // which shm_open always sets
	}
	opening := func(flags uint32) code {
		return slices.Concat(ifBits(flags, kind, unix.O_RDWR, always(notify)), ifBits(flags, kind|shared, unix.O_RDONLY|shared, always(notify)))
	}
	return slices.Concat(ifCall(opening(2), unix.SYS_OPENAT), ifCall(opening(1), legacyOpen...),
		ifCall(ifArg(0, always(notify), atCwd), unix.SYS_LINKAT, unix.SYS_UNLINKAT), ifCall(always(notify), legacyLinks...))
}

// atCwd is AT_FDCWD as a register holds it.
const atCwd = 1<<32 + unix.AT_FDCWD

// handleFileCall answers openat, linkat and unlinkat. The files of /dev/shm are kept in the folder temp.
func (files filePolicy) handleFileCall(r *request, listener, temp int) (result int64, err error) {
	path, err := r.text(r.args[1])
	if err != nil {
		return 0, errContinue
	}
	name, shared := files.shmName(path)
	flags := int(r.args[2])
	var fd int
	switch {
	case r.number == unix.SYS_UNLINKAT && shared:
		return 0, unix.Unlinkat(temp, name, flags)
	case r.number == unix.SYS_LINKAT && shared:
		path, _ = r.text(r.args[3])
		if second, ok := files.shmName(path); ok {
			return 0, unix.Linkat(temp, name, temp, second, 0)
		}
		return 0, unix.EXDEV
	case r.number != unix.SYS_OPENAT:
		return 0, errContinue
	case shared:
		// The program can put a link or a named pipe there, which must neither lead the supervisor out nor block it.
		const kept = unix.O_ACCMODE | unix.O_CREAT | unix.O_EXCL | unix.O_TRUNC | unix.O_APPEND
		fd, err = unix.Openat(temp, name, flags&kept|unix.O_NOFOLLOW|unix.O_NONBLOCK|unix.O_CLOEXEC, 0o600)
	default:
		fd, err = files.openInProc(r, path, flags)
	}
	if err != nil {
		return 0, err
	}
	defer func() { _ = unix.Close(fd) }()
	// The kernel's struct seccomp_notif_addfd.
	addFD := struct {
		id              uint64
		_, fd, _, flags uint32
	}{id: r.id, fd: uint32(fd), flags: uint32(flags & unix.O_CLOEXEC)}
	return ioctl(listener, unix.SECCOMP_IOCTL_NOTIF_ADDFD, unsafe.Pointer(&addFD))
}

// shmName returns the name in the temporary folder that stands for a file in /dev/shm.
// It reports false for any other path, and for a file of the real /dev/shm that the program was granted.
func (files filePolicy) shmName(path string) (string, bool) {
	name, ok := strings.CutPrefix(path, "/dev/shm/")
	if !ok || name == "" || strings.Contains(name, "/") {
		return "", false
	}
	granted := withinAny(path, files.writable) || withinAny(path, files.readOnly) && unix.Access(path, unix.F_OK) == nil
	return ".shm-" + name, !granted
}

// openInProc opens a file of /proc for reading, unless it belongs to a process outside the tree.
func (files filePolicy) openInProc(r *request, path string, flags int) (int, error) {
	if flags&(unix.O_ACCMODE|unix.O_CREAT|unix.O_TRUNC) != unix.O_RDONLY {
		return 0, errContinue
	}
	found, err := r.find(int32(r.args[0]), path, flags&unix.O_NOFOLLOW)
	if err != nil {
		return 0, errContinue
	}
	path, _ = os.Readlink(descriptorPath(found))
	_ = unix.Close(found)
	entry, ok := strings.CutPrefix(path, "/proc/")
	if !ok || files.grants(path) || isDir(path) {
		return 0, errContinue
	}
	// Open first and check after: if the pid is reused in between, the descriptor refers to a dead process.
	fd, err := unix.Open(path, flags&unix.O_NONBLOCK|unix.O_NOFOLLOW|unix.O_CLOEXEC, 0)
	if err != nil {
		return 0, errContinue
	}
	first, rest, _ := strings.Cut(entry, "/")
	pid, err := strconv.Atoi(first)
	// The links /proc/mounts and /proc/net lead the supervisor to its own entries, which say the same as the program's.
	if err != nil || pid == os.Getpid() && (rest == "mounts" || within(rest, "net")) || inTree(pid) {
		return fd, nil
	}
	_ = unix.Close(fd)
	return 0, unix.ESRCH // ps and the like skip a process that has just ended
}
