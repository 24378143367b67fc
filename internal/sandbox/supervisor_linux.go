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
	"os/exec"
	"os/signal"
	"path/filepath"
	"sync"
	"sync/atomic"
	"syscall"
	"time"

	"golang.org/x/sys/unix"

	"magpie/internal/share"
)

// superviseFlag looks like a flag so that a binary which forgot to call Main refuses it.
const superviseFlag = "--supervise-sandbox"

// report is a message from the supervisor to the daemon. The first has the PID, the last has the Result,
// and those in between have the Memory in use.
type report struct {
	PID    int
	Memory *int64
	Error  string
	Result Result
}

func platformEnv(string) []string { return []string{"LANG=C.UTF-8"} }

// launch starts a supervisor for prog as cmd and returns the function that waits for it.
// It sends prog down the control pipe. When that closes, because ctx ends or the daemon dies, the supervisor kills the tree.
func launch(ctx context.Context, cmd *exec.Cmd, prog program) (func() (Result, error), error) {
	controlReader, control, err := os.Pipe()
	if err != nil {
		return nil, err
	}
	context.AfterFunc(ctx, func() { control.Close() })
	reports, reportWriter, err := os.Pipe()
	if err != nil {
		controlReader.Close()
		return nil, err
	}
	cmd.Path = Self()
	cmd.Args = []string{"magpie", superviseFlag}
	cmd.Env = []string{}
	cmd.ExtraFiles = []*os.File{controlReader, reportWriter}
	cmd.SysProcAttr = &syscall.SysProcAttr{Setsid: true}
	err = cmd.Start()
	controlReader.Close()
	reportWriter.Close()
	if err != nil {
		reports.Close()
		return nil, fmt.Errorf("cannot start the sandbox's supervisor: %w", err)
	}
	_ = json.NewEncoder(control).Encode(prog) // if this fails, so does the read below
	decoder := json.NewDecoder(reports)
	var started report
	if err := decoder.Decode(&started); err != nil || started.Error != "" {
		exit := cmd.Wait()
		reports.Close()
		switch {
		case ctx.Err() != nil:
			return nil, context.Cause(ctx)
		case err != nil:
			return nil, fmt.Errorf("the sandbox's supervisor did not start: %w", errors.Join(exit, err))
		}
		return nil, errors.New(started.Error)
	}
	return func() (Result, error) {
		defer reports.Close()
		var outOfMemory atomic.Bool
		setUsage, done := share.Memory(ctx, func() {
			outOfMemory.Store(true)
			control.Close()
		})
		defer done()
		for {
			var next report
			if decoder.Decode(&next) != nil {
				_ = syscall.Kill(-started.PID, syscall.SIGKILL)
				return Result{}, fmt.Errorf("the sandbox's supervisor died: %w", cmd.Wait())
			}
			if next.Memory != nil {
				setUsage(*next.Memory)
				continue
			}
			_ = cmd.Wait() // to finish copying the output; the report has the status
			if outOfMemory.Load() {
				next.Result.Exceeded = "its share of the machine's memory"
			}
			return next.Result, nil
		}
	}, nil
}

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
	control := os.NewFile(3, "control")
	reports := json.NewEncoder(os.NewFile(4, "reports"))
	var prog program
	if json.NewDecoder(control).Decode(&prog) != nil {
		unix.Exit(2)
	}
	ctx, stop := signal.NotifyContext(context.Background(), unix.SIGTERM, unix.SIGINT, unix.SIGHUP)
	go func() {
		_, _ = io.Copy(io.Discard, control)
		stop()
	}()
	lockTemp(prog.Temp)
	// A report that cannot be written has no daemon to read it.
	var sending sync.Mutex
	send := func(r report) {
		sending.Lock()
		defer sending.Unlock()
		_ = reports.Encode(r)
	}
	result, err := supervise(ctx, prog, send)
	removeTemp(prog.Temp)
	last := report{Result: result}
	if err != nil {
		last.Error = fmt.Sprintf("cannot run %s: %v", prog.Argv[0], err)
	}
	send(last)
	unix.Exit(0)
}

// supervise runs the program and returns when none of its processes is left.
func supervise(ctx context.Context, prog program, send func(report)) (Result, error) {
	// Orphans come to a subreaper, so that no process can leave the tree.
	if err := unix.Prctl(unix.PR_SET_CHILD_SUBREAPER, 1, 0, 0, 0); err != nil {
		return Result{}, os.NewSyscallError("prctl", err)
	}
	disk := newQuota(prog)
	pid, err := spawn(prog, disk)
	if err != nil {
		return Result{}, err
	}
	send(report{PID: pid})
	exited := make(chan int, 1)
	gone := make(chan struct{})
	go func() {
		defer close(gone)
		reap(pid, exited)
	}()
	exceeded := make(chan string, 2)
	if prog.Limits.Memory > 0 || prog.Limits.Processes > 0 {
		go func() { exceeded <- watchTree(prog.Limits, send) }()
	}
	go disk.watch(exceeded)
	result := Result{Status: 128 + int(unix.SIGKILL)}
	select {
	case <-ctx.Done():
	case result.Status = <-exited:
	case result.Exceeded = <-exceeded:
	}
	var timeout <-chan time.Time
	if prog.Host {
		timeout = time.After(3 * time.Second) // this user cannot kill what sudo has started
	}
	endTree(gone, timeout)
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

// endTree keeps killing until gone is closed, since a process may fork between being found and being killed.
func endTree(gone <-chan struct{}, timeout <-chan time.Time) {
	for pause := time.Millisecond; ; pause = min(pause+time.Millisecond, time.Second) {
		select {
		case <-gone:
			return
		case <-timeout:
			return
		case <-time.After(pause):
			killTree()
		}
	}
}

// lockTemp marks a temporary folder of this user as in use until the descriptor is closed.
func lockTemp(temp string) (fd int, ok bool) {
	fd, err := unix.Open(temp, unix.O_DIRECTORY|unix.O_NOFOLLOW|unix.O_CLOEXEC, 0)
	if err != nil {
		return 0, false
	}
	var stat unix.Stat_t
	if unix.Fstat(fd, &stat) != nil || int(stat.Uid) != os.Geteuid() || unix.Flock(fd, unix.LOCK_EX|unix.LOCK_NB) != nil {
		_ = unix.Close(fd)
		return 0, false
	}
	return fd, true
}

// sweepTemps removes the temporary folders whose supervisors died with the daemon, as in a power cut.
// It skips new ones, which may not be locked yet.
func sweepTemps(parent string) {
	temps, _ := filepath.Glob(filepath.Join(parent, tempPrefix+"*"))
	for _, temp := range temps {
		if info, err := os.Lstat(temp); err != nil || time.Since(info.ModTime()) < time.Minute {
			continue
		}
		if fd, ok := lockTemp(temp); ok {
			removeTemp(temp)
			_ = unix.Close(fd)
		}
	}
}
