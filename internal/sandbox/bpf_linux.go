//go:build amd64 || arm64

package sandbox

import (
	"os"
	"slices"
	"unsafe"

	"golang.org/x/sys/unix"
)

// What a filter can do with a system call.
const (
	allow       = unix.SECCOMP_RET_ALLOW
	ask         = unix.SECCOMP_RET_USER_NOTIF // the supervisor decides
	refuse      = unix.SECCOMP_RET_ERRNO | uint32(unix.EPERM)
	absent      = unix.SECCOMP_RET_ERRNO | uint32(unix.ENOSYS) // callers fall back to an older call
	unsupported = unix.SECCOMP_RET_ERRNO | uint32(unix.EOPNOTSUPP)
)

// Offsets in the kernel's struct seccomp_data.
const (
	numberOffset = 0
	archOffset   = 4
	argsOffset   = 16
)

// code is classic BPF that returns a verdict or runs off its end.
type code = []unix.SockFilter

func verdict(action uint32) unix.SockFilter {
	return unix.SockFilter{Code: unix.BPF_RET | unix.BPF_K, K: action}
}

func always(action uint32) code { return code{verdict(action)} }

// when runs then if the word at offset, masked, compares with value as op says.
func when(offset, mask uint32, op uint16, value uint32, then code) code {
	return append(code{
		{Code: unix.BPF_LD | unix.BPF_W | unix.BPF_ABS, K: offset},
		{Code: unix.BPF_ALU | unix.BPF_AND | unix.BPF_K, K: mask},
		{Code: unix.BPF_JMP | op | unix.BPF_K, K: value, Jf: uint8(len(then))},
	}, then...)
}

const whole = ^uint32(0)

// ifCall runs then for each of some system calls.
func ifCall(then code, numbers ...uint32) (c code) {
	for _, number := range numbers {
		c = append(c, when(numberOffset, whole, unix.BPF_JEQ, number, then)...)
	}
	return c
}

// ifArg runs then if an argument has one of some values. Like the kernel, it reads only the low half of an int.
func ifArg(arg uint32, then code, values ...uint32) (c code) {
	for _, value := range values {
		c = append(c, ifBits(arg, whole, value, then)...)
	}
	return c
}

// ifBits runs then if some bits of an argument have a value.
func ifBits(arg, mask, value uint32, then code) code {
	return when(argsOffset+8*arg, mask, unix.BPF_JEQ, value, then)
}

// otherwise gives a verdict on what the tests before it leave open.
func otherwise(action uint32, tests ...code) code {
	return append(slices.Concat(tests...), verdict(action))
}

// installFilter binds the calling thread and its future children, and returns the descriptor on which they ask.
func installFilter(c code) (listener int, err error) {
	if err := unix.Prctl(unix.PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0); err != nil {
		return 0, os.NewSyscallError("prctl", err)
	}
	program := unix.SockFprog{Len: uint16(len(c)), Filter: &c[0]}
	install := func(flags uintptr) (uintptr, uintptr, unix.Errno) {
		return unix.Syscall(unix.SYS_SECCOMP, unix.SECCOMP_SET_MODE_FILTER, unix.SECCOMP_FILTER_FLAG_NEW_LISTENER|flags, uintptr(unsafe.Pointer(&program)))
	}
	// From Linux 5.19, a signal need not interrupt a call that the supervisor is working on.
	fd, _, errno := install(unix.SECCOMP_FILTER_FLAG_WAIT_KILLABLE_RECV)
	if errno == unix.EINVAL {
		fd, _, errno = install(0)
	}
	if errno != 0 {
		return 0, os.NewSyscallError("seccomp", errno)
	}
	return int(fd), nil
}
