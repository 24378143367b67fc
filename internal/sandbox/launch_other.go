//go:build !linux || !(amd64 || arm64)

package sandbox

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"runtime"
	"syscall"
)

// Main returns at once: only where there can be a sandbox does the binary run itself as a supervisor.
func Main() {}

// Shield does nothing on this system.
func Shield() error { return nil }

// Check says why there is no sandbox here.
func Check() error {
	return fmt.Errorf("there is no sandbox on %s/%s: it needs Landlock, so run Magpie on Linux 5.13 or later "+
		"for amd64 or arm64, in a virtual machine or a container if need be", runtime.GOOS, runtime.GOARCH)
}

// Self returns the path by which a Spec can run this binary.
func Self() string {
	if path, err := os.Executable(); err == nil {
		return path
	}
	return os.Args[0]
}

func landlockVersion() int { return 0 }

// launch starts a host program, which ends with ctx, and returns the function that waits for its tree.
func launch(ctx context.Context, cmd *exec.Cmd, prog program) (func() (Result, error), error) {
	cmd.Path, cmd.Args, cmd.Env, cmd.Dir = prog.Path, prog.Argv, prog.Env, prog.Dir
	cmd.WaitDelay /= 8 // leftover children are killed only after this delay
	kill, err := startGroup(cmd)
	if err != nil {
		return nil, fmt.Errorf("cannot run %s: %w", prog.Argv[0], err)
	}
	release := context.AfterFunc(ctx, kill)
	return func() (Result, error) {
		err := cmd.Wait()
		if release() {
			kill()
		}
		if cmd.ProcessState == nil {
			return Result{}, errors.Join(errors.New("lost track of the program"), err)
		}
		return Result{Status: exitStatus(cmd.ProcessState.Sys().(syscall.WaitStatus))}, nil
	}, nil
}
