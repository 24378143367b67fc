//go:build crashtest

package crash

import (
	"os"
	"strconv"
	"sync/atomic"
	"syscall"
)

var points atomic.Int64

// Point kills the process at the call that MAGPIE_CRASH_AT counts to, from 1.
func Point() {
	if strconv.FormatInt(points.Add(1), 10) == os.Getenv("MAGPIE_CRASH_AT") {
		_ = syscall.Kill(os.Getpid(), syscall.SIGKILL)
		select {}
	}
}
