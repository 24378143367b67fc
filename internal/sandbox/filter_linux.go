//go:build amd64 || arm64

package sandbox

import (
	"maps"
	"slices"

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
