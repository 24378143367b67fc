package shell

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"strings"
	"time"

	"magpie/internal/charset"
	"magpie/internal/i18n"
	"magpie/internal/sandbox"
	"magpie/internal/workspace"
)

// start starts a program, whose standard output and error both go to output.
// wait returns its failure, or nil, once the whole tree is gone.
func start(ctx context.Context, spec sandbox.Spec, timeout time.Duration, output io.Writer) (wait func() error, err error) {
	ctx, cancel := context.WithTimeoutCause(ctx, timeout, timedOut(timeout))
	spec.Stdout, spec.Stderr = output, output
	process, err := sandbox.Start(ctx, spec)
	if err != nil {
		cancel()
		return nil, err
	}
	return func() error {
		defer cancel()
		return failure(process.Wait())
	}, nil
}

// failure says why a program did not succeed, or is nil if it did.
func failure(result sandbox.Result, err error) error {
	switch {
	case err != nil:
		return err
	case result.Exceeded != "":
		return i18n.Errorf("ended for exceeding %s", result.Exceeded)
	case result.Status != 0:
		return i18n.Errorf("exit status %d", result.Status)
	}
	return nil
}

// notStarted is the failure of a call that never got its turn.
func notStarted(why error) error {
	return fmt.Errorf("nothing was run, as other programs had every place: %w", why)
}

func timedOut(timeout time.Duration) error { return i18n.Errorf("timed out after %s", span(timeout)) }

func tooMuchOutput(limit int64) error {
	return i18n.Errorf("ended for exceeding the output limit of %s", workspace.Size(limit))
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
