package sandbox

import (
	"os"
	"os/exec"
	"unsafe"

	"golang.org/x/sys/windows"
)

func platformEnv(temp string) []string {
	env := []string{"TEMP=" + temp, "TMP=" + temp}
	for _, name := range []string{"SystemRoot", "SystemDrive", "ComSpec", "PATHEXT", "ProgramFiles", "USERPROFILE"} {
		env = append(env, name+"="+os.Getenv(name))
	}
	return env
}

// startGroup starts cmd in a job object and returns the function that closes it.
// Closing it kills the tree, so the daemon's death does too.
func startGroup(cmd *exec.Cmd) (func(), error) {
	group, err := windows.CreateJobObject(nil, nil)
	if err != nil {
		return nil, err
	}
	kill := func() { _ = windows.CloseHandle(group) }
	if err := startIn(group, cmd); err != nil {
		kill()
		return nil, err
	}
	return kill, nil
}

func startIn(group windows.Handle, cmd *exec.Cmd) error {
	var limits windows.JOBOBJECT_EXTENDED_LIMIT_INFORMATION
	limits.BasicLimitInformation.LimitFlags = windows.JOB_OBJECT_LIMIT_KILL_ON_JOB_CLOSE
	_, err := windows.SetInformationJobObject(group, windows.JobObjectExtendedLimitInformation,
		uintptr(unsafe.Pointer(&limits)), uint32(unsafe.Sizeof(limits)))
	if err != nil {
		return err
	}
	if err := cmd.Start(); err != nil {
		return err
	}
	// A program that cannot be assigned has exited already, or must not go on.
	return cmd.Process.WithHandle(func(process uintptr) {
		if windows.AssignProcessToJobObject(group, windows.Handle(process)) != nil {
			_ = cmd.Process.Kill()
		}
	})
}
