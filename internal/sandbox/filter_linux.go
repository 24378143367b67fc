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

// filter closes what Landlock leaves open. Spawner is the supervisor's thread that shares the sandbox for a moment.
func filter(j job, files view, spawner int) code {
	native := otherwise(allow,
		// Newer calls are unknown here, and some change a file's attributes. This also covers amd64's x32 calls.
		when(numberOffset, whole, unix.BPF_JGT, unix.SYS_MSEAL, always(absent)),
		kernelRules(), fileRules(j.Landlock), openRules(files.grants("/proc")),
		processRules(j.Landlock, uint32(spawner)), socketRules(j.Landlock, j.Network))
	return slices.Concat(code{
		{Code: unix.BPF_LD | unix.BPF_W | unix.BPF_ABS, K: archOffset},
		{Code: unix.BPF_JMP | unix.BPF_JEQ | unix.BPF_K, K: auditArch, Jt: 1},
		verdict(unix.SECCOMP_RET_KILL_PROCESS),
	}, native)
}

// kernelRules shut off what is shared by all of a user's processes, and ways round the filter.
func kernelRules() code {
	return slices.Concat(
		ifCall(always(absent), unix.SYS_IO_URING_SETUP, unix.SYS_IO_URING_ENTER, unix.SYS_IO_URING_REGISTER, unix.SYS_CLONE3),
		ifCall(ifBits(0, unix.CLONE_NEWUSER, unix.CLONE_NEWUSER, always(refuse)), unix.SYS_CLONE, unix.SYS_UNSHARE),
		ifCall(always(refuse),
			unix.SYS_SETNS, unix.SYS_BPF, unix.SYS_PERF_EVENT_OPEN, unix.SYS_USERFAULTFD, unix.SYS_SYSLOG,
			unix.SYS_KEYCTL, unix.SYS_ADD_KEY, unix.SYS_REQUEST_KEY, unix.SYS_MQ_OPEN, unix.SYS_MQ_UNLINK,
			unix.SYS_SHMGET, unix.SYS_SHMAT, unix.SYS_SHMCTL, unix.SYS_SEMGET, unix.SYS_SEMCTL, unix.SYS_SEMOP, unix.SYS_SEMTIMEDOP,
			unix.SYS_MSGGET, unix.SYS_MSGSND, unix.SYS_MSGRCV, unix.SYS_MSGCTL),
	)
}

func fileRules(landlock int) code {
	rules := slices.Concat(
		ifCall(always(ask), slices.Sorted(maps.Keys(changes()))...),
		// Programs take these answers for a file system's and carry on. Fallocate would fill a disk between two polls.
		ifCall(always(unsupported), unix.SYS_SETXATTR, unix.SYS_LSETXATTR, unix.SYS_FSETXATTR,
			unix.SYS_REMOVEXATTR, unix.SYS_LREMOVEXATTR, unix.SYS_FREMOVEXATTR, unix.SYS_FALLOCATE),
		// A watch would tell the names of the files in any folder.
		ifCall(always(absent), unix.SYS_INOTIFY_ADD_WATCH, unix.SYS_FANOTIFY_INIT),
		ifCall(ifArg(1, always(refuse), unix.FS_IOC_SETFLAGS, fsSetXattr, fsSetVersion, unix.FS_IOC_ENABLE_VERITY,
			unix.FS_IOC_SET_ENCRYPTION_POLICY, unix.TIOCSTI), unix.SYS_IOCTL),
	)
	if landlock >= landlockTruncate {
		return rules
	}
	// O_TRUNC empties a file even if it is not opened for writing.
	truncating := func(flags uint32) code {
		const mask = unix.O_TRUNC | unix.O_ACCMODE
		return slices.Concat(ifBits(flags, mask, unix.O_TRUNC, always(refuse)), ifBits(flags, mask, mask, always(refuse)))
	}
	return slices.Concat(rules, ifCall(truncating(2), unix.SYS_OPENAT), ifCall(truncating(1), legacyOpen()...),
		ifCall(always(absent), unix.SYS_OPENAT2))
}

// processRules keep a program from acting on processes outside its tree.
func processRules(landlock int, spawner uint32) code {
	selfOrAsk := func(arg uint32) code { return otherwise(ask, ifArg(arg, always(allow), 0)) }
	signal := func(arg uint32) code {
		if landlock >= landlockScopes {
			return ifArg(arg, always(refuse), spawner)
		}
		return selfOrAsk(arg)
	}
	return slices.Concat(
		ifCall(always(refuse), unix.SYS_PTRACE, unix.SYS_PROCESS_VM_READV, unix.SYS_PROCESS_VM_WRITEV, unix.SYS_PIDFD_GETFD),
		ifCall(selfOrAsk(0), unix.SYS_PRLIMIT64, unix.SYS_SCHED_SETAFFINITY, unix.SYS_SCHED_SETSCHEDULER,
			unix.SYS_SCHED_SETPARAM, unix.SYS_SCHED_SETATTR),
		ifCall(otherwise(refuse, ifArg(0, selfOrAsk(1), unix.PRIO_PROCESS)), unix.SYS_SETPRIORITY),
		ifCall(otherwise(refuse, ifArg(0, selfOrAsk(1), ioprioWhoProcess)), unix.SYS_IOPRIO_SET),
		// Go preempts its threads with SIGURG, which harms nobody and is too frequent to ask about.
		ifCall(ifArg(2, always(allow), uint32(unix.SIGURG)), unix.SYS_TGKILL),
		ifCall(signal(0), unix.SYS_KILL, unix.SYS_TKILL, unix.SYS_RT_SIGQUEUEINFO),
		ifCall(signal(1), unix.SYS_TGKILL, unix.SYS_RT_TGSIGQUEUEINFO),
		ifCall(ifArg(1, signal(2), unix.F_SETOWN), unix.SYS_FCNTL),
		// These name their target where a filter cannot see it.
		ifCall(always(absent), unix.SYS_PIDFD_SEND_SIGNAL),
		ifCall(ifArg(1, always(refuse), unix.F_SETOWN_EX), unix.SYS_FCNTL),
		ifCall(ifArg(1, always(refuse), fioSetOwn, unix.SIOCSPGRP), unix.SYS_IOCTL),
		// The supervisor must be able to look into the program, which is told that it has succeeded.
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
		// Only a connected pair is safe: one of datagram sockets can still send to any address.
		const kind = 0xf
		pairs = ifArg(0, slices.Concat(ifBits(1, kind, unix.SOCK_STREAM, always(allow)),
			ifBits(1, kind, unix.SOCK_SEQPACKET, always(allow))), unix.AF_UNIX)
	}
	return slices.Concat(ifCall(otherwise(refuse, sockets), unix.SYS_SOCKET), ifCall(otherwise(refuse, pairs), unix.SYS_SOCKETPAIR))
}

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
