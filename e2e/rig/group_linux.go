package rig

import "syscall"

// ownGroup lets Kill end the daemon with its children. Ctrl-C does not reach that group, so the daemon dies with the tests.
// The kernel goes by the thread that started it, so no scenario may let a locked thread end.
func ownGroup() *syscall.SysProcAttr {
	return &syscall.SysProcAttr{Setpgid: true, Pdeathsig: syscall.SIGKILL}
}
