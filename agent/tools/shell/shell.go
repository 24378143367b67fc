// Package shell holds the tools that run programs: shell with its background processes, python and system.
// The kernel confines what runs, so nothing here judges a command by its text.
//
// Start at Runner.shell. A Runner owns what outlives a call: the processes (processes.go) and the interpreters (python.go).
package shell

import (
	"bytes"
	"cmp"
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"log/slog"
	"os"
	"slices"
	"strconv"
	"strings"
	"sync"
	"time"

	"magpie/internal/backoff"
	"magpie/internal/charset"
	"magpie/internal/feature"
	"magpie/internal/i18n"
	"magpie/internal/redact"
	"magpie/internal/sandbox"
	"magpie/internal/share"
	"magpie/internal/supervise"
	"magpie/internal/workspace"
	"magpie/store"
)

// defaultOutput stands in for a Limits.Output of zero, since output is held in memory.
const defaultOutput = 16 << 20

var errClosing = errors.New("the daemon is shutting down; try again once it is back")

// Config is what a Runner needs.
type Config struct {
	Store        store.Store
	Limits       sandbox.Limits
	OwnerNetwork bool     // owners' sandboxed programs have network; members' never do
	Hidden       []string // as in sandbox.Spec
	Approved     []string // host commands that an owner may run without being asked; they start in an empty folder
	// Allowed brings a process's origin up to date, and reports whether its starter may still run commands there.
	Allowed func(context.Context, store.Origin) (store.Origin, bool, error)
	Secrets *redact.Secrets
	Log     *slog.Logger
}

// Runner offers the tools, and owns the processes and interpreters that outlive their calls.
type Runner struct {
	config   Config
	software func() software
	role     string // held in the store, so that other daemons can see that this one is alive

	life      context.Context // ends with run
	end       context.CancelFunc
	programs  supervise.Group[string] // the processes and interpreters, by id
	admitting sync.Mutex              // held from counting a workspace's processes until a new one is stored

	// background has a slot for each process, and pythonCalls for each call of python.
	background, pythonCalls *share.Pool

	mu           sync.Mutex
	interpreters map[interpreterKey]*interpreter
}

// New returns a Runner. It starts nothing and reads nothing until a tool is called.
func New(config Config) *Runner {
	config.Limits.Output = cmp.Or(config.Limits.Output, defaultOutput)
	life, end := context.WithCancel(context.Background())
	return &Runner{config: config, role: "runner/" + rand.Text(), life: life, end: end, software: sync.OnceValue(func() software { return findSoftware("/") }),
		background: share.NewPool(maxAllProcesses, maxProcesses), pythonCalls: share.NewPool(maxInterpreters, interpretersEach),
		interpreters: map[interpreterKey]*interpreter{}}
}

// Feature brings the tools shell, jobs, python and system, and /jobs.
func (r *Runner) Feature() feature.Feature {
	return feature.Feature{
		Name:  "shell",
		Tools: []feature.Tool{r.shellTool(), r.jobsTool(), r.pythonTool(), systemTool()},
		Ops: []feature.Op{
			{Command: "jobs stop ID", Queue: feature.Queued, Run: r.stopCommand},
			{Command: "jobs list", Run: r.listCommand},
			{Command: "jobs", Run: r.listCommand, Help: i18n.Text("List the background processes, or stop one")},
		},
		Hooks: feature.Hooks{Prompt: r.prompt},
		Wipe:  r.forget,
		Run: func(ctx context.Context, channel string) {
			var wg sync.WaitGroup
			wg.Go(func() { r.run(ctx) })
			for wait := time.Duration(0); backoff.Sleep(ctx, wait); wait = 30 * time.Second {
				r.reportLost(ctx, channel)
			}
			wg.Wait()
		},
	}
}

// run waits for ctx to end, then ends all processes and interpreters and returns once they are gone.
// The processes stay on record for the next daemon's reportLost.
func (r *Runner) run(ctx context.Context) {
	r.config.Store.Lead(ctx, r.role, func(ctx context.Context) { <-ctx.Done() })
	r.end()
	r.programs.Wait()
}

// forget ends a scope's background processes and interpreters, and waits for those processes that run here.
func (r *Runner) forget(ctx context.Context, scope store.ID) error {
	list, err := r.processesOf(ctx, scope)
	r.mu.Lock()
	for key, py := range r.interpreters {
		if key.scope == scope {
			r.retire(py)
		}
	}
	r.mu.Unlock()
	for _, p := range list {
		err = errors.Join(err, r.stop(ctx, p))
	}
	return errors.Join(err, r.config.Store.Apply(ctx, store.Effects{Purges: []store.Purge{lastUsed.Purge(scope)}}))
}

// spec confines a program to what the caller may use.
func (r *Runner) spec(call *feature.Call) sandbox.Spec {
	spec := sandbox.Spec{Dir: call.Workspace.Dir(), Peers: call.Workspace.Peers(), Hidden: r.config.Hidden, Limits: r.config.Limits,
		Network: call.Owner && r.config.OwnerNetwork}
	for _, folder := range call.Workspace.Granted() {
		if folder.Writable {
			spec.Writable = append(spec.Writable, folder.Path)
		} else {
			spec.ReadOnly = append(spec.ReadOnly, folder.Path)
		}
	}
	r.software().addSettings(&spec)
	return spec
}

func systemTool() feature.Tool {
	const doc = "The host's CPU, load, memory, disks, top processes and failed systemd units. For owners; needs no approval."
	return feature.NewTool("system", doc, feature.ReadOnly, func(ctx context.Context, call *feature.Call, _ struct{}) (string, error) {
		if !call.Owner {
			return "", errors.New("only an owner can see the state of the host")
		}
		return hostState(ctx)
	}).In(feature.System).OnDemand("the host's CPU, memory, disks, processes and failed units")
}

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
		otherwise, most = defaultBackgroundTimeout, maxBackgroundTimeout
	}
	timeout, err := args.Timeout.parse(otherwise, most)
	preapproved := slices.Contains(r.config.Approved, args.Command) || slices.Contains(call.Run.Approved, args.Command)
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
	case args.Host && !call.Approved && !preapproved:
		return "", askApproval(call, args)
	}

	spec := r.spec(call)
	if args.Host {
		spec = r.hostSpec(call, preapproved)
	}
	// Other people's commands can read a process's arguments, but not its environment.
	spec.Argv = []string{r.software().shell, "-c", `eval "unset SCRIPT; $SCRIPT"`}
	spec.Env = append(spec.Env, "SCRIPT="+args.Command)
	if args.Background {
		return r.startProcess(ctx, call, args.Command, spec, timeout)
	}
	ctx, cancel := withinTurn(ctx)
	defer cancel()
	release, err := share.Commands.Acquire(ctx)
	if err != nil {
		return "", notStarted(err)
	}
	defer release()
	var output bytes.Buffer
	spec.Stdout, spec.Stderr = &output, &output
	err = supervise.Run(ctx, spec, timeout)
	return result(supervise.Decode(output.Bytes()), err)
}

// hostSpec keeps files that sandboxed commands wrote from affecting a command on the host. The workspace is never
// its HOME, and a pre-approved command, which no owner looks at, starts in its own empty temporary folder.
func (r *Runner) hostSpec(call *feature.Call, preapproved bool) sandbox.Spec {
	home, err := os.UserHomeDir()
	if err != nil {
		home = "/"
	}
	spec := sandbox.Spec{Host: true, Limits: r.config.Limits, Env: []string{"HOME=" + home}}
	if !preapproved {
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
		return 0, fmt.Errorf("the timeout can be at most %s; a shell command with background can have up to %s", supervise.FormatDuration(most), supervise.FormatDuration(maxBackgroundTimeout))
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
	return i18n.Errorf("ended for exceeding the output limit of %s", workspace.FormatSize(limit))
}

// result is what a tool returns for a program's output. A failure leads, and carries the output with it.
func result(output string, failed error) (string, error) {
	switch {
	case failed != nil && output != "":
		return "", errors.Join(failed, errors.New(output))
	case failed != nil:
		return "", failed
	}
	return cmp.Or(output, "(no output)"), nil
}
