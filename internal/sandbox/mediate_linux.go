//go:build amd64 || arm64

package sandbox

import (
	"bytes"
	"cmp"
	"errors"
	"fmt"
	"os"
	"runtime"
	"slices"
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

// mediate answers the calls that the filter cannot judge. If it stops, they fail.
func mediate(listener, temp int, files view) {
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
		if errors.Is(err, unix.EINTR) || errors.Is(err, unix.ENOENT) && !deserted(listener) {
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
			answer.value, err = files.serve(&r, listener, temp)
		case r.staysInTree():
			err = errGoOn
		default:
			err = r.refusal()
		}
		if errors.Is(err, errGoOn) {
			answer.flags = unix.SECCOMP_USER_NOTIF_FLAG_CONTINUE
		} else if err != nil {
			errno := unix.EPERM
			errors.As(err, &errno)
			answer.errno = -int32(errno)
		}
		_, _ = ioctl(listener, unix.SECCOMP_IOCTL_NOTIF_SEND, unsafe.Pointer(&answer)) // the caller may have died
	}
}

// deserted reports whether every process under the filter is gone.
func deserted(listener int) bool {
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

// base returns the path of one of the caller's descriptors, or of its working folder.
func (r *request) base(dir int32) string {
	if dir == unix.AT_FDCWD {
		return fmt.Sprintf("/proc/%d/cwd", r.thread)
	}
	return fmt.Sprintf("/proc/%d/fd/%d", r.thread, dir)
}

// find returns a handle on the file that a path means to the caller.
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

// target returns the process, or the negated process group, at which the call is aimed.
// It is in a register, so the program cannot change it once it has been judged.
func (r *request) target() int {
	switch r.number {
	case unix.SYS_SETPRIORITY, unix.SYS_IOPRIO_SET, unix.SYS_TGKILL, unix.SYS_RT_TGSIGQUEUEINFO:
		return int(int32(r.args[1]))
	case unix.SYS_FCNTL:
		return int(int32(r.args[2]))
	}
	return int(int32(r.args[0]))
}

func (r *request) staysInTree() bool {
	target := r.target()
	if target > 0 {
		return inTree(target)
	}
	// The tree has sessions of its own, so a group with one member in it is wholly in it.
	return target < -1 && slices.ContainsFunc(new(census).take(), func(p proc) bool { return p.group == -target })
}

// refusal tells a target that is gone from one that is forbidden, as those who wait for a process rely on.
func (r *request) refusal() error {
	if target := r.target(); target != -1 && errors.Is(unix.Kill(target, 0), unix.ESRCH) {
		return unix.ESRCH
	}
	return unix.EPERM
}
