//go:build amd64 || arm64

package sandbox

import (
	"errors"
	"fmt"
	"os"
	"sync"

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
	err := onSpareThread(func() error {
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

// Shield closes this process's environment, memory and descriptors to the other processes of its user,
// host programs among them, unless they have root's capabilities. It also turns off core dumps.
func Shield() error {
	return os.NewSyscallError("prctl", unix.Prctl(unix.PR_SET_DUMPABLE, 0, 0, 0, 0))
}

// Self returns the path by which a Spec's Argv[0] runs this very binary, even after its file is replaced.
func Self() string { return "/proc/self/exe" }
