package sandbox

import "syscall"

// exitStatus gives a status as a shell would.
func exitStatus(status syscall.WaitStatus) int {
	if status.Signaled() {
		return 128 + int(status.Signal())
	}
	return status.ExitStatus()
}
