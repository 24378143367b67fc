package rig

import "syscall"

// ownGroup lets Kill end the daemon with its children. Ctrl-C does not reach that group, so the daemon dies with the tests.
func ownGroup() *syscall.SysProcAttr {
	return &syscall.SysProcAttr{Setpgid: true, Pdeathsig: syscall.SIGKILL}
}
