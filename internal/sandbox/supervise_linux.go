//go:build amd64 || arm64

package sandbox

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"math"
	"os"
	"os/signal"
	"sync"
	"syscall"
	"time"

	"golang.org/x/sys/unix"
)

// Main must be called first in main and in TestMain. It returns unless this process is a supervisor:
// the parent of one program, which stays outside the sandbox, enforces the limits and ends the tree.
func Main() {
	if len(os.Args) != 2 || os.Args[1] != superviseFlag {
		return
	}
	// The program inherits nothing beyond its three streams, not even what the daemon inherited.
	_ = unix.CloseRange(3, math.MaxUint32, unix.CLOSE_RANGE_CLOEXEC)
	unix.CloseOnExec(3)
	unix.CloseOnExec(4)
	orders := os.NewFile(3, "orders")
	reports := json.NewEncoder(os.NewFile(4, "reports"))
	var j job
	if json.NewDecoder(orders).Decode(&j) != nil {
		unix.Exit(2)
	}
	ctx, stop := signal.NotifyContext(context.Background(), unix.SIGTERM, unix.SIGINT, unix.SIGHUP)
	go func() {
		_, _ = io.Copy(io.Discard, orders)
		stop()
	}()
	lockTemp(j.Temp)
	// A report that cannot be written has no daemon to read it.
	var telling sync.Mutex
	tell := func(r report) {
		telling.Lock()
		defer telling.Unlock()
		_ = reports.Encode(r)
	}
	result, err := supervise(ctx, j, tell)
	removeTemp(j.Temp)
	last := report{Result: result}
	if err != nil {
		last.Error = fmt.Sprintf("cannot run %s: %v", j.Argv[0], err)
	}
	tell(last)
	unix.Exit(0)
}

// supervise runs the job and returns when none of its processes is left.
func supervise(ctx context.Context, j job, tell func(report)) (Result, error) {
	// Orphans come to a subreaper, so that no process can leave the tree.
	if err := unix.Prctl(unix.PR_SET_CHILD_SUBREAPER, 1, 0, 0, 0); err != nil {
		return Result{}, os.NewSyscallError("prctl", err)
	}
	disk := newQuota(j)
	pid, err := spawn(j, disk)
	if err != nil {
		return Result{}, err
	}
	tell(report{PID: pid})
	exited := make(chan int, 1)
	gone := make(chan struct{})
	go func() {
		defer close(gone)
		reap(pid, exited)
	}()
	exceeded := make(chan string, 2)
	if j.Limits.Memory > 0 || j.Limits.Processes > 0 {
		go func() { exceeded <- watchTree(j.Limits, tell) }()
	}
	go disk.watch(exceeded)
	result := Result{Status: 128 + int(unix.SIGKILL)}
	select {
	case <-ctx.Done():
	case result.Status = <-exited:
	case result.Exceeded = <-exceeded:
	}
	var patience <-chan time.Time
	if j.Host {
		patience = time.After(3 * time.Second) // what sudo started is beyond this user's signals
	}
	endTree(gone, patience)
	if result.Exceeded == "" && ctx.Err() == nil {
		result.Exceeded = disk.atExit(result.Status)
	}
	return result, nil
}

// reap waits for children until there are none, and sends the exit status of the one with this pid.
func reap(pid int, exited chan<- int) {
	for {
		var status syscall.WaitStatus
		switch child, err := syscall.Wait4(-1, &status, syscall.WALL, nil); {
		case child == pid:
			pid = 0 // a later orphan may get the same number
			exited <- exitStatus(status)
		case err != nil && !errors.Is(err, syscall.EINTR):
			return
		}
	}
}

// endTree kills until gone is closed, since a process may fork between being found and being killed.
func endTree(gone <-chan struct{}, patience <-chan time.Time) {
	for pause := time.Millisecond; ; pause = min(pause+time.Millisecond, time.Second) {
		select {
		case <-gone:
			return
		case <-patience:
			return
		case <-time.After(pause):
			killTree()
		}
	}
}
