package shell

import (
	"bytes"
	"context"
	"errors"
	"io"
	"strings"
	"time"

	"magpie/internal/charset"
	"magpie/internal/i18n"
	"magpie/internal/sandbox"
	"magpie/internal/workspace"
)

// process is a program under a timeout and a cap on its output.
type process struct {
	running *sandbox.Process
	output  *capped
	ctx     context.Context
	release func()
}

// start starts a program, whose standard output and error both go to output.
func (r *Runner) start(ctx context.Context, spec sandbox.Spec, timeout time.Duration, output io.Writer) (*process, error) {
	ctx, kill := context.WithCancelCause(ctx)
	ctx, cancel := context.WithTimeoutCause(ctx, timeout, timedOut(timeout))
	p := &process{output: &capped{to: output, limit: r.maxOutput(), kill: kill}, ctx: ctx, release: func() { cancel(); kill(nil) }}
	spec.Stdout, spec.Stderr = p.output, p.output
	var err error
	if p.running, err = sandbox.Start(ctx, spec); err != nil {
		if ctx.Err() != nil {
			err = context.Cause(ctx)
		}
		p.release()
		return nil, err
	}
	return p, nil
}

// wait returns, once the whole tree is gone, why the program did not succeed, or nil.
func (p *process) wait() error {
	defer p.release()
	result, err := p.running.Wait()
	if p.output.failed != nil {
		return p.output.failed // also if the program was done before it could be killed
	}
	return failure(p.ctx, result, err)
}

// failure says why a program that ran under ctx did not succeed, or is nil if it did.
func failure(ctx context.Context, result sandbox.Result, err error) error {
	switch {
	case err != nil && ctx.Err() != nil:
		return context.Cause(ctx)
	case err != nil:
		return err
	case result.Exceeded != "":
		return i18n.Errorf("ended for exceeding %s", result.Exceeded)
	case result.Status != 0:
		return i18n.Errorf("exit status %d", result.Status)
	}
	return nil
}

func timedOut(timeout time.Duration) error { return i18n.Errorf("timed out after %s", span(timeout)) }

func tooMuchOutput(limit int64) error {
	return i18n.Errorf("ended for exceeding the output limit of %s", workspace.Size(limit))
}

// capped passes output on up to a limit, and kills the program that goes past it or whose output cannot be kept.
type capped struct {
	to             io.Writer
	limit, written int64
	kill           context.CancelCauseFunc
	failed         error
}

// Write never fails, so that the program's pipe is drained until it is dead.
func (c *capped) Write(p []byte) (int, error) {
	if c.failed != nil {
		return len(p), nil
	}
	n, err := c.to.Write(p[:min(int64(len(p)), c.limit-c.written)])
	if c.written += int64(n); err != nil {
		c.failed = i18n.Errorf("ended as its output could not be saved: %v", err)
	} else if n < len(p) {
		c.failed = tooMuchOutput(c.limit)
	}
	if c.failed != nil {
		c.kill(c.failed)
	}
	return len(p), nil
}

// decode reads a program's output as text, whatever its bytes.
func decode(output []byte) string {
	text, ok := charset.DecodeLines(output)
	if !ok {
		text = strings.ToValidUTF8(string(bytes.ReplaceAll(output, []byte{0}, []byte("␀"))), "\uFFFD")
	}
	return text
}

// result is what a tool returns for a program's output. A failure leads, and carries the output with it.
func result(output string, failed error) (string, error) {
	switch {
	case failed != nil && output != "":
		return "", errors.Join(failed, errors.New(output))
	case failed != nil:
		return "", failed
	case output == "":
		return "(no output)", nil
	}
	return output, nil
}
