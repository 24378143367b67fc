package shell

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"slices"
	"strconv"
	"strings"
	"time"

	"magpie/internal/charset"
	"magpie/internal/feature"
	"magpie/internal/i18n"
	"magpie/internal/sandbox"
	"magpie/internal/share"
	"magpie/internal/supervise"
	"magpie/internal/workspace"
)

// maxCommand is under what Linux takes in one argument, 128 KB.
const maxCommand = 120 << 10

type shellArgs struct {
	Command    string     `json:"command"`
	Timeout    timeoutArg `json:"timeout,omitempty" description:"Like 90s. Default 2m, in background 1h."`
	Background bool       `json:"background,omitempty" description:"Keep running; its end is reported."`
	Host       bool       `json:"host,omitempty" description:"Unsandboxed; an owner must approve."`
}

func (r *Runner) shellTool() feature.Tool {
	return feature.NewTool("shell", "Run a shell command in the sandboxed workspace. All it starts ends with it.", feature.Unsafe, r.shell).In(feature.Shell)
}

func (r *Runner) shell(ctx context.Context, call *feature.Call, args shellArgs) (string, error) {
	otherwise, most := defaultTimeout, maxTimeout
	if args.Background {
		otherwise, most = defaultJobTime, maxJobTime
	}
	timeout, err := args.Timeout.parse(otherwise, most)
	listed := slices.Contains(r.config.Approved, args.Command) || slices.Contains(call.Run.Approved, args.Command)
	switch {
	case args.Host && !call.Owner:
		return "", errors.New("only an owner can run a command on the host; leave out host to run it in the sandbox")
	case err != nil:
		return "", err
	case strings.TrimSpace(args.Command) == "":
		return "", errors.New("the command is empty")
	case strings.ContainsRune(args.Command, 0):
		return "", errors.New(`a command cannot hold a NUL character; use printf '\0' to make one`)
	case len(args.Command) > maxCommand:
		return "", errors.New("the command is too long; save it with write_file and run that file")
	case args.Host && !call.Approved && !listed:
		return "", askApproval(call, args)
	}

	spec := r.spec(call)
	if args.Host {
		spec = r.hostSpec(call, listed)
	}
	// Other people's commands can read a process's arguments, but not its environment.
	spec.Argv = []string{r.software().shell, "-c", `eval "unset SCRIPT; $SCRIPT"`}
	spec.Env = append(spec.Env, "SCRIPT="+args.Command)
	if args.Background {
		return r.startJob(ctx, call, args.Command, spec, timeout)
	}
	ctx, cancel := withinTurn(ctx)
	defer cancel()
	release, err := share.Commands.Take(ctx)
	if err != nil {
		return "", notStarted(err)
	}
	defer release()
	var output bytes.Buffer
	spec.Stdout, spec.Stderr = &output, &output
	err = supervise.Run(ctx, spec, timeout)
	return result(supervise.Decode(output.Bytes()), err)
}

// hostSpec keeps what sandboxed commands wrote from steering an unconfined one. The workspace is never its HOME,
// and one that is listed, which no owner looks at, starts in its own empty temporary folder.
func (r *Runner) hostSpec(call *feature.Call, listed bool) sandbox.Spec {
	home, err := os.UserHomeDir()
	if err != nil {
		home = "/"
	}
	spec := sandbox.Spec{Host: true, Limits: r.config.Limits, Env: []string{"HOME=" + home}}
	if !listed {
		spec.Dir = call.Workspace.Dir()
	}
	return spec
}

func askApproval(call *feature.Call, args shellArgs) error {
	heading := call.Origin.Lang.F("Run on the host, outside the sandbox:")
	if args.Background {
		heading = call.Origin.Lang.F("Run on the host, outside the sandbox, in the background:")
	}
	return &feature.NeedsApproval{Action: heading + "\n" + charset.Visible(args.Command)}
}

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
		return 0, fmt.Errorf("the timeout can be at most %s; a shell command with background can have up to %s", supervise.FormatDuration(most), supervise.FormatDuration(maxJobTime))
	}
	return cmp.Or(timeout, otherwise), nil
}

// withinTurn ends just before ctx's deadline, since a result that comes after it is lost.
func withinTurn(ctx context.Context) (context.Context, context.CancelFunc) {
	deadline, ok := ctx.Deadline()
	if !ok {
		return context.WithCancel(ctx)
	}
	return context.WithDeadlineCause(ctx, deadline.Add(-min(turnMargin, time.Until(deadline)/4)), errTurnEnding)
}

// notStarted is the failure of a call that never got a slot.
func notStarted(why error) error {
	return fmt.Errorf("nothing was run, as other programs had every place: %w", why)
}

func tooMuchOutput(limit int64) error {
	return i18n.Errorf("ended for exceeding the output limit of %s", workspace.Size(limit))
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
