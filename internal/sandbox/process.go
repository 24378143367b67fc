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

// job is a Spec with its folder and environment filled in, as the supervisor receives it.
type job struct {
	Spec
	Path     string // of the executable
	Temp     string // its private temporary folder
	Landlock int    // the version to use
}

func start(ctx context.Context, spec Spec, landlock int) (*Process, error) {
	if err := context.Cause(ctx); err != nil {
		return nil, err
	}
	temp, err := os.MkdirTemp("", tempPrefix)
	if err != nil {
		return nil, fmt.Errorf("cannot make a temporary folder; set TMPDIR to a writable one: %w", err)
	}
	j := job{Spec: spec, Temp: temp, Landlock: landlock}
	if err := j.prepare(); err != nil {
		removeTemp(temp)
		return nil, err
	}
	running, stop := context.WithCancel(ctx)
	output := &meter{limit: spec.Limits.Output, stop: stop}
	// The delay matters only if a host program has handed its output to a process outside its tree.
	cmd := &exec.Cmd{WaitDelay: 2 * time.Second}
	output.connect(cmd, spec.Stdout, spec.Stderr)
	wait, err := launchWithInput(running, cmd, j)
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
func launchWithInput(ctx context.Context, cmd *exec.Cmd, j job) (func() (Result, error), error) {
	if _, isFile := j.Stdin.(*os.File); isFile || j.Stdin == nil {
		cmd.Stdin = j.Stdin
		return launch(ctx, cmd, j)
	}
	pipe, err := cmd.StdinPipe() // cmd closes it when it ends, or fails to start
	if err != nil {
		return nil, err
	}
	wait, err := launch(ctx, cmd, j)
	if err == nil {
		go func() {
			defer pipe.Close()
			_, _ = io.Copy(pipe, j.Stdin) // a program need not read its input
		}()
	}
	return wait, err
}

// prepare fills in the working folder, the environment and the path of the executable.
func (j *job) prepare() (err error) {
	if len(j.Argv) == 0 {
		return errors.New("no program was named")
	}
	if j.Dir, err = filepath.Abs(cmp.Or(j.Dir, j.Temp)); err != nil {
		return err
	}
	if !isDir(j.Dir) {
		return fmt.Errorf("cannot work in %s: it is not a folder", j.Dir)
	}
	settings, err := writeSettings(j.Temp, j.Settings)
	if err != nil {
		return err
	}
	path := SystemPath
	if j.Host {
		path = cmp.Or(os.Getenv("PATH"), path)
	}
	defaults := append(platformEnv(j.Temp), "PATH="+path, "HOME="+j.Dir, "TMPDIR="+j.Temp)
	// Of two values for one name, Environ keeps the later.
	j.Env = (&exec.Cmd{Env: slices.Concat(defaults, settings, j.Env)}).Environ()
	j.Path, err = lookPath(j.Argv[0], j.Dir, j.Env)
	return err
}

func isDir(path string) bool {
	info, err := os.Stat(path)
	return err == nil && info.IsDir()
}

// SystemPath is the PATH of a sandboxed program.
const SystemPath = "/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin"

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
