//go:build amd64 || arm64

package sandbox

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"sync/atomic"
	"syscall"

	"magpie/internal/share"
)

// superviseFlag looks like a flag so that a binary which forgot to call Main refuses it.
const superviseFlag = "--supervise-sandbox"

// report is what a supervisor tells the daemon: that the program has started, then its memory as that changes, and last that its tree is gone.
type report struct {
	PID    int
	Memory *int64
	Error  string
	Result Result
}

func platformEnv(string) []string { return []string{"LANG=C.UTF-8"} }

// launch starts a supervisor for j as cmd and returns the function that waits for it.
// The job goes down a pipe whose closing, by ctx's end or the daemon's death, ends the tree.
func launch(ctx context.Context, cmd *exec.Cmd, j job) (func() (Result, error), error) {
	orders, lifeline, err := os.Pipe()
	if err != nil {
		return nil, err
	}
	context.AfterFunc(ctx, func() { lifeline.Close() })
	answers, reports, err := os.Pipe()
	if err != nil {
		orders.Close()
		return nil, err
	}
	cmd.Path = Self()
	cmd.Args = []string{"magpie", superviseFlag}
	cmd.Env = []string{}
	cmd.ExtraFiles = []*os.File{orders, reports}
	cmd.SysProcAttr = &syscall.SysProcAttr{Setsid: true}
	err = cmd.Start()
	orders.Close()
	reports.Close()
	if err != nil {
		answers.Close()
		return nil, fmt.Errorf("cannot start the sandbox's supervisor: %w", err)
	}
	_ = json.NewEncoder(lifeline).Encode(j) // if this fails, so does the read below
	decoder := json.NewDecoder(answers)
	var started report
	if err := decoder.Decode(&started); err != nil || started.Error != "" {
		exit := cmd.Wait()
		answers.Close()
		switch {
		case ctx.Err() != nil:
			return nil, context.Cause(ctx)
		case err != nil:
			return nil, fmt.Errorf("the sandbox's supervisor did not start: %w", errors.Join(exit, err))
		}
		return nil, errors.New(started.Error)
	}
	return func() (Result, error) {
		defer answers.Close()
		var crowded atomic.Bool
		uses, done := share.Memory(ctx, func() {
			crowded.Store(true)
			lifeline.Close()
		})
		defer done()
		for {
			var next report
			if decoder.Decode(&next) != nil {
				_ = syscall.Kill(-started.PID, syscall.SIGKILL)
				return Result{}, fmt.Errorf("the sandbox's supervisor died: %w", cmd.Wait())
			}
			if next.Memory != nil {
				uses(*next.Memory)
				continue
			}
			_ = cmd.Wait() // for the output; the report has the status
			if crowded.Load() {
				next.Result.Exceeded = "its share of the machine's memory"
			}
			return next.Result, nil
		}
	}, nil
}
