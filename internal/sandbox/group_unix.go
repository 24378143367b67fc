//go:build unix && (!linux || !(amd64 || arm64))

package sandbox

import (
	"os/exec"
	"syscall"
)

func platformEnv(string) []string { return []string{"LANG=en_US.UTF-8"} }

// startGroup starts cmd in a session of its own and returns the function that kills its process group.
func startGroup(cmd *exec.Cmd) (func(), error) {
	cmd.SysProcAttr = &syscall.SysProcAttr{Setsid: true}
	return func() { _ = syscall.Kill(-cmd.Process.Pid, syscall.SIGKILL) }, cmd.Start()
}
