//go:build crashtest

package bolt

import (
	"os"
	"strconv"
	"sync/atomic"
	"syscall"
)

var crashPoints atomic.Int64

// crashPoint kills the process at the call that MAGPIE_CRASH_AT counts to, from 1.
func crashPoint() {
	if strconv.FormatInt(crashPoints.Add(1), 10) == os.Getenv("MAGPIE_CRASH_AT") {
		_ = syscall.Kill(os.Getpid(), syscall.SIGKILL)
		select {}
	}
}
