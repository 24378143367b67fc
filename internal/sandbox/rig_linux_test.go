//go:build amd64 || arm64

package sandbox

import (
	"bytes"
	"context"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"syscall"
	"testing"
	"time"

	"golang.org/x/sys/unix"
)

// TestMain lets the test binary play other parts, each in a process of its own.
func TestMain(m *testing.M) {
	Main()
	switch os.Getenv("PART") {
	case "":
		os.Exit(m.Run())
	case "self":
		fmt.Println("it is I")
	case "daemon":
		playDaemon(os.Args[1], os.Args[2] == "host")
	}
	unix.Exit(0)
}

// playDaemon shields itself and runs a script.
func playDaemon(script string, host bool) {
	spec := Spec{Argv: []string{"bash", "-c", script}, Host: host, Stdout: os.Stdout, Stderr: os.Stdout}
	spec.Env = []string{fmt.Sprint("DAEMON=", os.Getpid())}
	if err := HideProcess(); err != nil {
		fmt.Println(err)
	}
	if _, err := Run(context.Background(), spec); err != nil {
		fmt.Println(err)
	}
}

func daemon(t *testing.T, script, where string) *exec.Cmd {
	cmd := exec.CommandContext(t.Context(), Self(), script, where)
	cmd.Env = []string{"PART=daemon", "PATH=" + SystemPath, "KEY=canary", "TMPDIR=" + t.TempDir()}
	return cmd
}

// startUnder starts cmd under a seccomp filter, as a container's runtime would.
func startUnder(t *testing.T, rules code, cmd *exec.Cmd) {
	t.Helper()
	must(t, onDisposableThread(func() error {
		listener, err := installFilter(otherwise(allow, rules))
		if err != nil {
			return err
		}
		_ = unix.Close(listener)
		return cmd.Start()
	}))
}

func needSandbox(t testing.TB) {
	t.Helper()
	if err := Check(); err != nil {
		t.Skip(err)
	}
}

func need(t *testing.T, program string) {
	t.Helper()
	if _, err := lookPath(program, "/", []string{"PATH=" + SystemPath}); err != nil {
		t.Skip(err)
	}
}

func must(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// box is a sandbox that uses one version of Landlock.
type box struct {
	Spec
	landlock int
}

func newBox(t *testing.T) box {
	needSandbox(t)
	return box{Spec{Dir: t.TempDir()}, landlockVersion()}
}

// onEachKernel runs a test with this kernel's Landlock, and with the first, for which seccomp does the most.
func onEachKernel(t *testing.T, test func(*testing.T, box)) {
	t.Run("current", func(t *testing.T) { test(t, newBox(t)) })
	t.Run("oldest", func(t *testing.T) {
		b := newBox(t)
		b.landlock = 1
		test(t, b)
	})
}

func (b box) run(t *testing.T, argv ...string) (string, Result) {
	t.Helper()
	ctx, cancel := context.WithTimeout(t.Context(), 2*time.Minute)
	defer cancel()
	var out bytes.Buffer
	b.Argv, b.Stdout, b.Stderr = argv, &out, &out
	p, err := start(ctx, b.Spec, b.landlock)
	must(t, err)
	result, err := p.Wait()
	must(t, err)
	return out.String(), result
}

// works requires a script to succeed, and returns its output.
func (b box) works(t *testing.T, script string) string {
	t.Helper()
	out, result := b.run(t, "bash", "-ec", script)
	if result != (Result{}) {
		t.Errorf("%s: %+v\n%s", script, result, out)
	}
	return strings.TrimSpace(out)
}

// refuses requires each script to fail for want of permission. They share a sandbox, whose start is most of the time.
func (b box) refuses(t *testing.T, scripts ...string) {
	t.Helper()
	const each = `for script; do (set -e; eval "$script"); printf '\0%d\0' $?; done`
	all, _ := b.run(t, append([]string{"bash", "-c", each, "bash"}, scripts...)...)
	parts := strings.Split(all, "\x00")
	if len(parts) != 2*len(scripts)+1 {
		t.Fatalf("%q gave %q", scripts, all)
	}
	for i, script := range scripts {
		if out, status := parts[2*i], parts[2*i+1]; status == "0" || strings.Contains(out, "canary") || !isRefusal(out) {
			t.Errorf("%s: status %s\n%s", script, status, out)
		}
	}
}

func isRefusal(out string) bool {
	for _, errno := range []syscall.Errno{unix.EPERM, unix.EACCES, unix.EXDEV, unix.ENOSYS, unix.EOPNOTSUPP} {
		if strings.Contains(strings.ToLower(out), errno.Error()) {
			return true
		}
	}
	// Other processes, and others' shared memory, do not seem to exist.
	return (strings.Contains(out, "/proc/") || strings.Contains(out, "/dev/shm/")) && strings.Contains(out, "No such")
}

func python(code string) string { return "python3 -S - <<'END'\n" + code + "\nEND" }

func write(t *testing.T, path, text string, mode os.FileMode) string {
	t.Helper()
	must(t, os.MkdirAll(filepath.Dir(path), 0o755))
	must(t, os.WriteFile(path, []byte(text), mode))
	return path
}

func eventually(t *testing.T, what string, holds func() bool) {
	t.Helper()
	for deadline := time.Now().Add(time.Minute); !holds(); time.Sleep(5 * time.Millisecond) {
		if time.Now().After(deadline) {
			t.Fatal("still waiting for", what)
		}
	}
}

func exists(path string) bool {
	_, err := os.Lstat(path)
	return err == nil
}

// TestAsAnOrdinaryUser repeats the tests as nobody, under a filter that refuses namespaces as a container's does.
func TestAsAnOrdinaryUser(t *testing.T) {
	needSandbox(t)
	if os.Geteuid() != 0 {
		t.Skip("this is an ordinary user already")
	}
	t.Parallel()
	var out bytes.Buffer
	cmd := exec.CommandContext(t.Context(), Self())
	cmd.Dir, cmd.Env, cmd.Stdout, cmd.Stderr = "/", []string{"PATH=" + SystemPath, "GORACE=atexit_sleep_ms=0"}, &out, &out
	cmd.SysProcAttr = &syscall.SysProcAttr{Credential: &syscall.Credential{Uid: 65534, Gid: 65534}}
	startUnder(t, ifCall(always(deny), unix.SYS_UNSHARE, unix.SYS_SETNS, unix.SYS_MOUNT, unix.SYS_PIDFD_GETFD), cmd)
	if err := cmd.Wait(); err != nil {
		t.Errorf("%v\n%s", err, &out)
	}
}
