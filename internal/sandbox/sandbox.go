// Package sandbox runs programs under the kernel's confinement. The binary re-executes
// itself to do so, and needs no root, container or other program.
//
// Start at Spec and Start. On Linux, each program gets a supervisor process (supervisor_linux.go), which starts it
// (spawn_linux.go) under Landlock (landlock_linux.go) and seccomp (filter_linux.go), handles the calls that the
// filter cannot decide (notify_linux.go) and polls the limits (limits_linux.go).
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
	"sync"
	"syscall"
	"time"

	"magpie/internal/i18n"
	"magpie/internal/safefs"
)

// Spec describes a program to run.
type Spec struct {
	Argv []string // a bare name is looked up in the program's own PATH
	// Dir is the program's working folder and HOME, which it may write. The default is its temporary folder.
	Dir string
	// ReadOnly and Writable are the files and folders that it may use beside Dir, its private temporary folder and the system's.
	ReadOnly, Writable []string
	// State, if set, is a second folder of the program's own: it may write it, and it counts towards Limits.Disk.
	State string
	// Peers, if set, is a folder of links to folders that count towards Limits.Disk too. It gives no access to them.
	Peers string
	// Hidden are paths that it must not read even though they lie in a system folder, such as the configuration.
	Hidden  []string
	Network bool
	// Env is added to a clean environment, as NAME=value.
	Env      []string
	Settings []Setting `json:"-"`
	Limits   Limits
	// Host runs the program unconfined, as the daemon's user and with no limit but that on Output. It still gets a clean environment,
	// and its tree still ends with it. This works where there is no sandbox.
	Host bool

	Stdin io.Reader `json:"-"` // nil is empty
	// Stdout and Stderr may be the same writer, and nil discards.
	Stdout, Stderr io.Writer `json:"-"`
}

// Setting is a file to write to the program's temporary folder, and an environment variable that holds its path.
type Setting struct {
	Variable string
	Member   string // if set, the variable names a folder, and this is the file's name in it
	Content  string
}

// Limits bound a program together with all that it starts. Zero is no limit. Time is bounded by the context.
type Limits struct {
	Memory    int64 // bytes
	Processes int
	Output    int64 // bytes on Stdout and Stderr together
	Disk      int64 // bytes in Dir, State, Peers and the temporary folder together
}

// Result says how a program ended.
type Result struct {
	Status int // the exit status, or 128 plus a signal's number
	// Exceeded, if a limit ended the program, names it and its value for a person or a model: "the memory limit of 1 GB".
	Exceeded string
}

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

// Start starts a program, which runs until it exits, exceeds a limit or ctx ends.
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

// program is a Spec with its folder and environment filled in, as the supervisor receives it.
type program struct {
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
	prog := program{Spec: spec, Temp: temp, Landlock: landlock}
	if err := prog.prepare(); err != nil {
		removeTemp(temp)
		return nil, err
	}
	running, stop := context.WithCancel(ctx)
	output := &outputLimiter{limit: spec.Limits.Output, stop: stop}
	// The delay matters only if a host program has handed its output to a process outside its tree.
	cmd := &exec.Cmd{WaitDelay: 2 * time.Second}
	output.connect(cmd, spec.Stdout, spec.Stderr)
	wait, err := launchWithInput(running, cmd, prog)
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
		if output.exceeded {
			p.result.Exceeded = "the output limit of " + formatBytes(output.limit)
		}
		p.err = cmp.Or(context.Cause(ctx), p.err, output.err)
	}()
	return p, nil
}

// launchWithInput copies stdin itself, since exec.Cmd would wait for a reader that never ends.
func launchWithInput(ctx context.Context, cmd *exec.Cmd, prog program) (func() (Result, error), error) {
	if _, isFile := prog.Stdin.(*os.File); isFile || prog.Stdin == nil {
		cmd.Stdin = prog.Stdin
		return launch(ctx, cmd, prog)
	}
	pipe, err := cmd.StdinPipe() // cmd closes it when it ends, or fails to start
	if err != nil {
		return nil, err
	}
	wait, err := launch(ctx, cmd, prog)
	if err == nil {
		go func() {
			defer pipe.Close()
			_, _ = io.Copy(pipe, prog.Stdin) // a program need not read its input
		}()
	}
	return wait, err
}

// prepare fills in the working folder, the environment and the path of the executable.
func (prog *program) prepare() (err error) {
	if len(prog.Argv) == 0 {
		return errors.New("no program was named")
	}
	if prog.Dir, err = filepath.Abs(cmp.Or(prog.Dir, prog.Temp)); err != nil {
		return err
	}
	if !isDir(prog.Dir) {
		return fmt.Errorf("cannot work in %s: it is not a folder", prog.Dir)
	}
	settings, err := writeSettings(prog.Temp, prog.Settings)
	if err != nil {
		return err
	}
	path := SystemPath
	if prog.Host {
		path = cmp.Or(os.Getenv("PATH"), path)
	}
	defaults := append(platformEnv(prog.Temp), "PATH="+path, "HOME="+prog.Dir, "TMPDIR="+prog.Temp)
	// Of two values for one name, Environ keeps the later.
	prog.Env = (&exec.Cmd{Env: slices.Concat(defaults, settings, prog.Env)}).Environ()
	prog.Path, err = lookPath(prog.Argv[0], prog.Dir, prog.Env)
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

// exitStatus returns the status that a shell would report.
func exitStatus(status syscall.WaitStatus) int {
	if status.Signaled() {
		return 128 + int(status.Signal())
	}
	return status.ExitStatus()
}

const tempPrefix = "magpie-sandbox-"

// writeSettings writes the files, and returns the variables that point to them.
func writeSettings(temp string, settings []Setting) (env []string, err error) {
	for _, setting := range settings {
		named := filepath.Join(temp, ".settings", setting.Variable)
		file := filepath.Join(named, setting.Member)
		if err = os.MkdirAll(filepath.Dir(file), 0o700); err == nil {
			err = os.WriteFile(file, []byte(setting.Content), 0o600)
		}
		if err != nil {
			return nil, fmt.Errorf("cannot write to the temporary folder; see that its disk has room: %w", err)
		}
		env = append(env, setting.Variable+"="+named)
	}
	return env, nil
}

// removeTemp leaves what it cannot remove for the sweep at the next start.
func removeTemp(temp string) { _ = safefs.RemoveAll(temp) }

// outputLimiter forwards a program's output, and stops the program when there is too much or a writer fails.
type outputLimiter struct {
	limit int64
	stop  func()

	mu       sync.Mutex
	written  int64
	exceeded bool
	err      error
}

// connect sets cmd's output. If both streams go to one writer they share a pipe, which keeps their order.
func (m *outputLimiter) connect(cmd *exec.Cmd, stdout, stderr io.Writer) {
	cmd.Stdout, cmd.Stderr = &limitedWriter{m, stdout}, &limitedWriter{m, stderr}
	defer func() { _ = recover() }() // writers that cannot be compared count as different
	if stdout == stderr {
		cmd.Stderr = cmd.Stdout
	}
}

type limitedWriter struct {
	*outputLimiter
	to io.Writer
}

func (s *limitedWriter) Write(p []byte) (int, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	kept := p
	if s.limit > 0 && s.written+int64(len(p)) > s.limit {
		kept, s.exceeded = p[:s.limit-s.written], true
		s.stop()
	}
	s.written += int64(len(kept))
	if s.to != nil && s.err == nil && len(kept) > 0 {
		if _, err := s.to.Write(kept); err != nil {
			s.err = i18n.Errorf("ended as its output could not be saved: %v", err)
			s.stop()
		}
	}
	return len(p), nil
}

// formatBytes formats a size, as in "1.5 MB".
func formatBytes(n int64) string {
	value := float64(n)
	units := []string{"bytes", "KB", "MB", "GB", "TB"}
	for value >= 1024 && len(units) > 1 {
		value, units = value/1024, units[1:]
	}
	return fmt.Sprintf("%.4g %s", value, units[0])
}
