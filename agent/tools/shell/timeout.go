package shell

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"strconv"
	"strings"
	"time"
)

const (
	defaultTimeout = 2 * time.Minute
	maxTimeout     = 30 * time.Minute
	// turnMargin is the most that is kept back of a turn's time, for ending a program and storing its output.
	turnMargin = 10 * time.Second
)

var errTurnEnding = errors.New("timed out as this turn's time is nearly up; run long work with shell and background")

// timeoutArg is a length of time such as 90s. A bare number, quoted or not, is seconds.
type timeoutArg string

func (t timeoutArg) parse(otherwise, most time.Duration) (time.Duration, error) {
	text := strings.TrimSpace(string(t))
	if text == "" {
		return otherwise, nil
	}
	if _, err := strconv.ParseFloat(text, 64); err == nil {
		text += "s"
	}
	timeout, err := time.ParseDuration(text)
	switch {
	case err != nil || timeout < 0:
		return 0, fmt.Errorf("the timeout %q is not a length of time; write it like 90s or 10m", text)
	case timeout > most:
		return 0, fmt.Errorf("the timeout can be at most %s; a shell command with background can have up to %s", span(most), span(maxJobTime))
	}
	return cmp.Or(timeout, otherwise), nil
}

// span writes a length of time without the zeros at its end: 2m, not 2m0s.
func span(d time.Duration) string {
	return strings.NewReplacer("h0m0s", "h", "m0s", "m").Replace(d.String())
}

// withinTurn ends just before ctx's deadline, since a result that comes after it is lost.
func withinTurn(ctx context.Context) (context.Context, context.CancelFunc) {
	deadline, ok := ctx.Deadline()
	if !ok {
		return context.WithCancel(ctx)
	}
	return context.WithDeadlineCause(ctx, deadline.Add(-min(turnMargin, time.Until(deadline)/4)), errTurnEnding)
}
