//go:build amd64 || arm64

package sandbox

import (
	"maps"
	"os"
	"slices"
	"unsafe"

	"golang.org/x/sys/unix"
)

// Constants of the kernel's that x/sys lacks.
const (
	ioprioWhoProcess = 1
	fioSetOwn        = 0x8901
	fsSetXattr       = 0x401c5820
	fsSetVersion     = 0x40087602
)

// filter returns the seccomp filter, which blocks what Landlock does not cover.
// Spawner is the id of the supervisor's thread that is briefly inside the sandbox.
func filter(prog program, files filePolicy, spawner int) code {
	native := otherwise(allow,
		// Newer calls are unknown here, and some change a file's attributes. This also covers amd64's x32 calls.
		ifWord(numberOffset, allBits, unix.BPF_JGT, unix.SYS_MSEAL, always(noSuchCall)),
		kernelRules(), fileRules(prog.Landlock), openRules(files.grants("/proc")),
		processRules(prog.Landlock, uint32(spawner)), socketRules(prog.Landlock, prog.Network))
	return slices.Concat(code{
		{Code: unix.BPF_LD | unix.BPF_W | unix.BPF_ABS, K: archOffset},
		{Code: unix.BPF_JMP | unix.BPF_JEQ | unix.BPF_K, K: auditArch, Jt: 1},
		verdict(unix.SECCOMP_RET_KILL_PROCESS),
	}, native)
}

// kernelRules block kernel objects that all of a user's processes share, and ways to bypass the filter.
func kernelRules() code {
	return slices.Concat(
		ifCall(always(noSuchCall), unix.SYS_IO_URING_SETUP, unix.SYS_IO_URING_ENTER, unix.SYS_IO_URING_REGISTER, unix.SYS_CLONE3),
		ifCall(ifBits(0, unix.CLONE_NEWUSER, unix.CLONE_NEWUSER, always(deny)), unix.SYS_CLONE, unix.SYS_UNSHARE),
		ifCall(always(deny),
			unix.SYS_SETNS, unix.SYS_BPF, unix.SYS_PERF_EVENT_OPEN, unix.SYS_USERFAULTFD, unix.SYS_SYSLOG,
			unix.SYS_KEYCTL, unix.SYS_ADD_KEY, unix.SYS_REQUEST_KEY, unix.SYS_MQ_OPEN, unix.SYS_MQ_UNLINK,
			unix.SYS_SHMGET, unix.SYS_SHMAT, unix.SYS_SHMCTL, unix.SYS_SEMGET, unix.SYS_SEMCTL, unix.SYS_SEMOP, unix.SYS_SEMTIMEDOP,
			unix.SYS_MSGGET, unix.SYS_MSGSND, unix.SYS_MSGRCV, unix.SYS_MSGCTL),
	)
}

func fileRules(landlock int) code {
	rules := slices.Concat(
		ifCall(always(notify), slices.Sorted(maps.Keys(changes()))...),
		// Programs take this error to mean that the file system lacks the feature, and carry on.
		// Fallocate could fill a disk between two polls.
		ifCall(always(unsupported), unix.SYS_SETXATTR, unix.SYS_LSETXATTR, unix.SYS_FSETXATTR,
			unix.SYS_REMOVEXATTR, unix.SYS_LREMOVEXATTR, unix.SYS_FREMOVEXATTR, unix.SYS_FALLOCATE),
		// A watch would reveal the names of the files in any folder.
		ifCall(always(noSuchCall), unix.SYS_INOTIFY_ADD_WATCH, unix.SYS_FANOTIFY_INIT),
		ifCall(ifArg(1, always(deny), unix.FS_IOC_SETFLAGS, fsSetXattr, fsSetVersion, unix.FS_IOC_ENABLE_VERITY,
			unix.FS_IOC_SET_ENCRYPTION_POLICY, unix.TIOCSTI), unix.SYS_IOCTL),
	)
	if landlock >= landlockTruncate {
		return rules
	}
	// O_TRUNC empties a file even if it is not opened for writing.
	truncating := func(flags uint32) code {
		const mask = unix.O_TRUNC | unix.O_ACCMODE
		return slices.Concat(ifBits(flags, mask, unix.O_TRUNC, always(deny)), ifBits(flags, mask, mask, always(deny)))
	}
	return slices.Concat(rules, ifCall(truncating(2), unix.SYS_OPENAT), ifCall(truncating(1), legacyOpen...),
		ifCall(always(noSuchCall), unix.SYS_OPENAT2))
}

// processRules keep a program from acting on processes outside its tree.
func processRules(landlock int, spawner uint32) code {
	selfOrNotify := func(arg uint32) code { return otherwise(notify, ifArg(arg, always(allow), 0)) }
	signal := func(arg uint32) code {
		if landlock >= landlockScopes {
			return ifArg(arg, always(deny), spawner)
		}
		return selfOrNotify(arg)
	}
	return slices.Concat(
		ifCall(always(deny), unix.SYS_PTRACE, unix.SYS_PROCESS_VM_READV, unix.SYS_PROCESS_VM_WRITEV, unix.SYS_PIDFD_GETFD),
		ifCall(selfOrNotify(0), unix.SYS_PRLIMIT64, unix.SYS_SCHED_SETAFFINITY, unix.SYS_SCHED_SETSCHEDULER,
			unix.SYS_SCHED_SETPARAM, unix.SYS_SCHED_SETATTR),
		ifCall(otherwise(deny, ifArg(0, selfOrNotify(1), unix.PRIO_PROCESS)), unix.SYS_SETPRIORITY),
		ifCall(otherwise(deny, ifArg(0, selfOrNotify(1), ioprioWhoProcess)), unix.SYS_IOPRIO_SET),
		// Go preempts its threads with SIGURG, which harms nobody and is too frequent to ask about.
		ifCall(ifArg(2, always(allow), uint32(unix.SIGURG)), unix.SYS_TGKILL),
		ifCall(signal(0), unix.SYS_KILL, unix.SYS_TKILL, unix.SYS_RT_SIGQUEUEINFO),
		ifCall(signal(1), unix.SYS_TGKILL, unix.SYS_RT_TGSIGQUEUEINFO),
		ifCall(ifArg(1, signal(2), unix.F_SETOWN), unix.SYS_FCNTL),
		// These pass their target in memory or as a descriptor, which a filter cannot read.
		ifCall(always(noSuchCall), unix.SYS_PIDFD_SEND_SIGNAL),
		ifCall(ifArg(1, always(deny), unix.F_SETOWN_EX), unix.SYS_FCNTL),
		ifCall(ifArg(1, always(deny), fioSetOwn, unix.SIOCSPGRP), unix.SYS_IOCTL),
		// The supervisor must be able to read the program's memory, so this call reports success and does nothing.
		ifCall(ifArg(0, always(unix.SECCOMP_RET_ERRNO), unix.PR_SET_DUMPABLE), unix.SYS_PRCTL),
	)
}

func socketRules(landlock int, network bool) code {
	var sockets, pairs code
	if network {
		sockets = slices.Concat(ifArg(0, always(allow), unix.AF_INET, unix.AF_INET6),
			ifArg(0, ifArg(2, always(allow), unix.NETLINK_ROUTE), unix.AF_NETLINK))
	}
	if landlock >= landlockSockets {
		pairs = ifArg(0, always(allow), unix.AF_UNIX)
		sockets = append(sockets, pairs...)
	} else {
		// Only connection-oriented pairs are safe, since a datagram socket can still send to any address.
		const kind = 0xf
		pairs = ifArg(0, slices.Concat(ifBits(1, kind, unix.SOCK_STREAM, always(allow)),
			ifBits(1, kind, unix.SOCK_SEQPACKET, always(allow))), unix.AF_UNIX)
	}
	return slices.Concat(ifCall(otherwise(deny, sockets), unix.SYS_SOCKET), ifCall(otherwise(deny, pairs), unix.SYS_SOCKETPAIR))
}

// What a filter can do with a system call.
const (
	allow       = unix.SECCOMP_RET_ALLOW
	notify      = unix.SECCOMP_RET_USER_NOTIF // the supervisor handles the call
	deny        = unix.SECCOMP_RET_ERRNO | uint32(unix.EPERM)
	noSuchCall  = unix.SECCOMP_RET_ERRNO | uint32(unix.ENOSYS) // callers fall back to an older call
	unsupported = unix.SECCOMP_RET_ERRNO | uint32(unix.EOPNOTSUPP)
)

// Offsets in the kernel's struct seccomp_data.
const (
	numberOffset = 0
	archOffset   = 4
	argsOffset   = 16
)

// code is a piece of classic BPF. It either returns a verdict or falls through to the next piece.
type code = []unix.SockFilter

func verdict(action uint32) unix.SockFilter {
	return unix.SockFilter{Code: unix.BPF_RET | unix.BPF_K, K: action}
}

func always(action uint32) code { return code{verdict(action)} }

// ifWord runs then if the masked word at offset compares with value as op says.
func ifWord(offset, mask uint32, op uint16, value uint32, then code) code {
	return append(code{
		{Code: unix.BPF_LD | unix.BPF_W | unix.BPF_ABS, K: offset},
		{Code: unix.BPF_ALU | unix.BPF_AND | unix.BPF_K, K: mask},
		{Code: unix.BPF_JMP | op | unix.BPF_K, K: value, Jf: uint8(len(then))},
	}, then...)
}

const allBits = ^uint32(0)

// ifCall runs then for each of some system calls.
func ifCall(then code, numbers ...uint32) (c code) {
	for _, number := range numbers {
		c = append(c, ifWord(numberOffset, allBits, unix.BPF_JEQ, number, then)...)
	}
	return c
}

// ifArg runs then if an argument has one of some values. Like the kernel, it reads only the low half of an int.
func ifArg(arg uint32, then code, values ...uint32) (c code) {
	for _, value := range values {
		c = append(c, ifBits(arg, allBits, value, then)...)
	}
	return c
}

// ifBits runs then if some bits of an argument have a value.
func ifBits(arg, mask, value uint32, then code) code {
	return ifWord(argsOffset+8*arg, mask, unix.BPF_JEQ, value, then)
}

// otherwise runs the tests, and returns action if none of them gives a verdict.
func otherwise(action uint32, tests ...code) code {
	return append(slices.Concat(tests...), verdict(action))
}

// installFilter applies a filter to the calling thread and its future children.
// It returns the descriptor on which their notifications arrive.
func installFilter(c code) (listener int, err error) {
	if err := unix.Prctl(unix.PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0); err != nil {
		return 0, os.NewSyscallError("prctl", err)
	}
	fprog := unix.SockFprog{Len: uint16(len(c)), Filter: &c[0]}
	install := func(flags uintptr) (uintptr, uintptr, unix.Errno) {
		return unix.Syscall(unix.SYS_SECCOMP, unix.SECCOMP_SET_MODE_FILTER, unix.SECCOMP_FILTER_FLAG_NEW_LISTENER|flags, uintptr(unsafe.Pointer(&fprog)))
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
