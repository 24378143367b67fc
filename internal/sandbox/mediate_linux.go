//go:build amd64 || arm64

package sandbox

import (
	"errors"
	"runtime"
	"slices"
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
	_     int64
	errno int32 // negated
	flags uint32
}

// mediate answers the calls that the filter cannot judge. If it stops, they fail.
func mediate(listener int, files view) {
	defer func() { _ = unix.Close(listener) }()
	// The thread acts for the program, so it has no more rights than the program's user.
	runtime.LockOSThread()
	if dropCapabilities() != nil {
		return
	}
	known := changes()
	for {
		var r request
		err := ioctl(listener, unix.SECCOMP_IOCTL_NOTIF_RECV, unsafe.Pointer(&r))
		if errors.Is(err, unix.EINTR) || errors.Is(err, unix.ENOENT) && !deserted(listener) {
			continue
		} else if err != nil {
			return
		}
		answer := response{id: r.id}
		if c, ok := known[r.number]; ok {
			err = c.perform(&r, listener, files)
		} else if r.staysInTree() {
			answer.flags = unix.SECCOMP_USER_NOTIF_FLAG_CONTINUE
		} else {
			err = r.refusal()
		}
		if err != nil {
			errno := unix.EPERM
			errors.As(err, &errno)
			answer.errno = -int32(errno)
		}
		_ = ioctl(listener, unix.SECCOMP_IOCTL_NOTIF_SEND, unsafe.Pointer(&answer)) // the caller may have died
	}
}

// deserted reports whether every process under the filter is gone.
func deserted(listener int) bool {
	fds := []unix.PollFd{{Fd: int32(listener)}}
	_, _ = unix.Poll(fds, 0)
	return fds[0].Revents&unix.POLLHUP != 0
}

func ioctl(fd int, op uintptr, arg unsafe.Pointer) error {
	if _, _, errno := unix.Syscall(unix.SYS_IOCTL, uintptr(fd), op, uintptr(arg)); errno != 0 {
		return errno
	}
	return nil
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
