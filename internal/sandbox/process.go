package sandbox

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"time"
)

// Process is a running program and all that it has started.
type Process struct {
	done   chan struct{}
	result Result
	err    error
}

// Run starts a program and waits for it.
func Run(ctx context.Context, spec Spec) (Result, error) {
	p, err := Start(ctx, spec)
	if err != nil {
		return Result{}, err
	}
	return p.Wait()
}

// Start starts a program, which runs until it exits, passes a limit or ctx ends.
// Unless spec.Host is set, it fails with Check's error where there is no sandbox.
// For a program that is not installed the error wraps exec.ErrNotFound.
func Start(ctx context.Context, spec Spec) (*Process, error) {
	if spec.Host {
		spec.Limits = Limits{Output: spec.Limits.Output}
	} else if err := Check(); err != nil {
		return nil, err
	}
	return start(ctx, spec, landlockVersion())
}

// Wait returns once the whole tree is gone and its output is written. A status other than zero
// is not an error. If the context ended the program, the error is the context's cause.
func (p *Process) Wait() (Result, error) {
	<-p.done
	return p.result, p.err
}

// job is a Spec made definite.
type job struct {
	Path                       string
	Argv, Env                  []string
	Dir, State, Peers, Temp    string
	ReadOnly, Writable, Hidden []string
	Network, Host              bool
	Limits                     Limits
	Landlock                   int // the version to use
}

func start(ctx context.Context, spec Spec, landlock int) (*Process, error) {
	if err := context.Cause(ctx); err != nil {
		return nil, err
	}
	temp, err := makeTemp()
	if err != nil {
		return nil, err
	}
	j, err := plan(spec, temp, landlock)
	if err != nil {
		removeTemp(temp)
		return nil, err
	}
	running, stop := context.WithCancel(ctx)
	output := &meter{limit: spec.Limits.Output, stop: stop}
	// The delay matters only if a host program has handed its output to a process outside its tree.
	cmd := &exec.Cmd{WaitDelay: 2 * time.Second}
	output.connect(cmd, spec.Stdout, spec.Stderr)
	wait, err := launchWithInput(running, cmd, j, spec.Stdin)
	if err != nil {
		stop()
		removeTemp(temp)
		return nil, err
	}
	p := &Process{done: make(chan struct{})}
	go func() {
		defer close(p.done)
		defer stop()
		p.result, p.err = wait()
		removeTemp(temp)
		if output.passed {
			p.result.Exceeded = "the output limit of " + size(output.limit)
		}
		p.err = cmp.Or(context.Cause(ctx), p.err, output.err)
	}()
	return p, nil
}

// launchWithInput copies stdin itself, since exec.Cmd would wait for a reader that never ends.
func launchWithInput(ctx context.Context, cmd *exec.Cmd, j job, stdin io.Reader) (func() (Result, error), error) {
	if _, isFile := stdin.(*os.File); isFile || stdin == nil {
		cmd.Stdin = stdin
		return launch(ctx, cmd, j)
	}
	r, w, err := os.Pipe()
	if err != nil {
		return nil, err
	}
	defer r.Close()
	cmd.Stdin = r
	wait, err := launch(ctx, cmd, j)
	if err != nil {
		w.Close()
		return nil, err
	}
	go func() {
		defer w.Close()
		_, _ = io.Copy(w, stdin) // a program need not read its input
	}()
	return func() (Result, error) {
		defer w.Close()
		return wait()
	}, nil
}

func plan(spec Spec, temp string, landlock int) (job, error) {
	if len(spec.Argv) == 0 {
		return job{}, errors.New("no program was named")
	}
	dir, err := filepath.Abs(cmp.Or(spec.Dir, temp))
	if err != nil {
		return job{}, err
	}
	if info, err := os.Stat(dir); err != nil || !info.IsDir() {
		return job{}, fmt.Errorf("cannot work in %s: it is not a folder", dir)
	}
	settings, err := writeSettings(temp, spec.Settings)
	if err != nil {
		return job{}, err
	}
	// Of two values for one name, Environ keeps the later.
	env := (&exec.Cmd{Env: slices.Concat(cleanEnv(dir, temp, spec.Host), settings, spec.Env)}).Environ()
	path, err := lookPath(spec.Argv[0], dir, env)
	return job{
		Path: path, Argv: spec.Argv, Env: env, Dir: dir, State: spec.State, Peers: spec.Peers, Temp: temp,
		ReadOnly: spec.ReadOnly, Writable: spec.Writable, Hidden: spec.Hidden,
		Network: spec.Network, Host: spec.Host, Limits: spec.Limits, Landlock: landlock,
	}, err
}

// SystemPath is the PATH of a sandboxed program.
const SystemPath = "/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin"

func cleanEnv(dir, temp string, host bool) []string {
	path := SystemPath
	if host {
		path = cmp.Or(os.Getenv("PATH"), path)
	}
	return append(platformEnv(temp), "PATH="+path, "HOME="+dir, "TMPDIR="+temp)
}

// lookPath finds a bare name in the PATH of env, where exec.LookPath would use the daemon's.
func lookPath(name, dir string, env []string) (string, error) {
	if filepath.Base(name) != name {
		return name, nil
	}
	for _, pair := range env {
		list, ok := strings.CutPrefix(pair, "PATH=")
		if !ok {
			continue
		}
		for _, folder := range filepath.SplitList(list) {
			if !filepath.IsAbs(folder) {
				folder = filepath.Join(dir, folder)
			}
			if path, err := exec.LookPath(filepath.Join(folder, name)); err == nil {
				return path, nil
			}
		}
	}
	return "", &exec.Error{Name: name, Err: exec.ErrNotFound}
}

// exitStatus gives a status as a shell would.
func exitStatus(status syscall.WaitStatus) int {
	if status.Signaled() {
		return 128 + int(status.Signal())
	}
	return status.ExitStatus()
}
