//go:build amd64 || arm64

package sandbox

import (
	"errors"
	"fmt"
	"os"
	"runtime"
	"strconv"
	"sync"
	"syscall"

	ll "github.com/landlock-lsm/go-landlock/landlock/syscall"
	"golang.org/x/sys/unix"
)

// Check says why there is no sandbox here and how to get one, or returns nil. The answer is cached.
// The first call also clears away the temporary folders that a crash left.
func Check() error { return checked() }

var checked = sync.OnceValue(func() error {
	go sweepTemps(os.TempDir())
	if err := check(); err != nil {
		return fmt.Errorf("there is no sandbox here: %w", err)
	}
	return nil
})

func check() error {
	switch _, err := ll.LandlockGetABIVersion(); {
	case errors.Is(err, unix.EOPNOTSUPP):
		return errors.New("the kernel has Landlock switched off; add landlock to the lsm= boot parameter and reboot")
	case err != nil:
		return fmt.Errorf("the kernel has no Landlock, or a container's seccomp profile hides it (%w); "+
			"use Linux 5.13 or later with CONFIG_SECURITY_LANDLOCK, and a profile that allows the landlock_* calls", err)
	}
	if _, err := os.Stat(Self()); err != nil {
		return fmt.Errorf("it needs /proc; mount it (%w)", err)
	}
	err := onDisposableThread(func() error {
		listener, err := installFilter(always(allow))
		if err != nil {
			return err
		}
		return unix.Close(listener)
	})
	if err != nil {
		return fmt.Errorf("seccomp notifications are refused (%w); use a kernel with CONFIG_SECCOMP_FILTER, "+
			"outside any container that intercepts system calls itself", err)
	}
	return nil
}

func landlockVersion() int {
	version, _ := ll.LandlockGetABIVersion() // Check reports the error
	return version
}

// HideProcess hides this process's environment, memory and descriptors from the other processes of its user,
// host programs among them, unless they have root's capabilities. It also turns off core dumps.
func HideProcess() error {
	return os.NewSyscallError("prctl", unix.Prctl(unix.PR_SET_DUMPABLE, 0, 0, 0, 0))
}

// Self returns the path by which a Spec's Argv[0] runs this very binary, even after its file is replaced.
func Self() string { return "/proc/self/exe" }

// spawn starts the program in a session of its own. Landlock, seccomp and capabilities apply to a thread,
// so one thread confines itself, forks and exits. That saves executing this binary a second time.
func spawn(prog program, disk quota) (pid int, err error) {
	fork := func() (err error) {
		attr := &syscall.ProcAttr{Dir: prog.Dir, Env: prog.Env, Files: []uintptr{0, 1, 2}, Sys: &syscall.SysProcAttr{Setsid: true}}
		pid, err = syscall.ForkExec(prog.Path, prog.Argv, attr)
		return err
	}
	if prog.Host {
		err = fork()
		return pid, err
	}
	defer raiseOOMScore()()
	err = errors.Join(HideProcess(), setLimit(0, unix.RLIMIT_CORE, 0), setLimit(0, unix.RLIMIT_FSIZE, disk.largestFile()))
	if err != nil {
		return 0, err
	}
	files := newFilePolicy(prog)
	if disk.overfull() {
		files.full = resolve(prog.Dir, prog.State)
	}
	ruleset, err := files.ruleset(prog.Landlock)
	if err != nil {
		return 0, err
	}
	defer ruleset.Close()
	temp, err := unix.Open(prog.Temp, pathOnly, 0)
	if err != nil {
		return 0, os.NewSyscallError("open", err)
	}
	var listener int
	err = onDisposableThread(func() (err error) {
		lowerPriority()
		if err := dropCapabilities(); err != nil {
			return err
		}
		if listener, err = installFilter(filter(prog, files, unix.Gettid())); err != nil {
			return err
		}
		if err := ll.LandlockRestrictSelf(int(ruleset.Fd()), 0); err != nil {
			return os.NewSyscallError("landlock_restrict_self", err)
		}
		return fork()
	})
	if err != nil {
		return 0, err
	}
	go handleNotifications(listener, temp, files)
	// With autogroup scheduling, only the nice value of the session counts.
	_ = os.WriteFile(fmt.Sprintf("/proc/%d/autogroup", pid), []byte(strconv.Itoa(niceness)), 0)
	limitForks(pid, prog.Limits.Processes)
	return pid, nil
}

// onDisposableThread runs f on a thread that exits afterwards. That is never the main thread, which cannot exit.
func onDisposableThread(f func() error) error {
	done := make(chan error)
	go func() {
		runtime.LockOSThread()
		if unix.Gettid() == unix.Getpid() {
			defer runtime.UnlockOSThread()
			done <- onDisposableThread(f)
			return
		}
		done <- f()
	}()
	return <-done
}

// niceness gives a program about a third of the daemon's weight when both want the CPU.
const niceness = 5

// lowerPriority lowers the priority of the calling thread, which its children inherit.
func lowerPriority() {
	if raw, err := unix.Getpriority(unix.PRIO_PROCESS, 0); err == nil { // the kernel returns 20 minus the nice value
		_ = unix.Setpriority(unix.PRIO_PROCESS, 0, 20-raw+niceness)
	}
}

// dropCapabilities leaves the thread with none. Under no_new_privs, not even root regains any by exec.
func dropCapabilities() error {
	// The call fails after the last capability, or at once if this user may not drop any.
	for c := uintptr(0); unix.Prctl(unix.PR_CAPBSET_DROP, c, 0, 0, 0) == nil; {
		c++
	}
	var none [2]unix.CapUserData
	return os.NewSyscallError("capset", unix.Capset(&unix.CapUserHeader{Version: unix.LINUX_CAPABILITY_VERSION_3}, &none[0]))
}

// setLimit lowers both the soft and the hard value of a resource limit.
func setLimit(pid, resource int, value uint64) error {
	var limit unix.Rlimit
	if err := unix.Prlimit(pid, resource, nil, &limit); err != nil {
		return os.NewSyscallError("prlimit", err)
	}
	limit = unix.Rlimit{Cur: min(limit.Cur, value), Max: min(limit.Max, value)}
	return os.NewSyscallError("prlimit", unix.Prlimit(pid, resource, &limit, nil))
}

// limitForks bounds how many processes a program can start between two polls. RLIMIT_NPROC counts all of
// a user's threads and root ignores it, so it is set loosely: above the number that the whole machine has now.
func limitForks(pid, processes int) {
	if processes == 0 {
		return
	}
	var load string
	var running, threads int
	text, _ := os.ReadFile("/proc/loadavg")
	if _, err := fmt.Sscanf(string(text), "%s %s %s %d/%d", &load, &load, &load, &running, &threads); err == nil {
		_ = setLimit(pid, unix.RLIMIT_NPROC, uint64(threads+2*threadLimit(processes))) // the program may be gone
	}
}

// raiseOOMScore raises this process's OOM score until restore is called.
// Children that start meanwhile inherit it, so the OOM killer picks them first.
func raiseOOMScore() (restore func()) {
	score, err := os.OpenFile("/proc/self/oom_score_adj", os.O_RDWR, 0)
	if err != nil {
		return func() {}
	}
	old := make([]byte, 8)
	n, _ := score.Read(old)
	_, _ = score.WriteString("1000")
	return func() {
		_, _ = score.Write(old[:n])
		score.Close()
	}
}
