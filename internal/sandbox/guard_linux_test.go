//go:build amd64 || arm64

package sandbox

import (
	"bufio"
	"bytes"
	"encoding/pem"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/http/httptest"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"golang.org/x/sys/unix"
)

func TestFilesOutsideAreOutOfReach(t *testing.T) {
	need(t, "python3")
	onEachKernel(t, func(t *testing.T, b box) {
		file := write(t, filepath.Join(t.TempDir(), "file"), "canary", 0o600)
		shown := write(t, filepath.Join(t.TempDir(), "file"), "shown", 0o600)
		b.ReadOnly = []string{filepath.Dir(shown)}
		b.Env = []string{"F=" + file}
		b.refuses(t, `cat $F`, `ls ${F%/*}`, `ln -sf $F l; cat l`, `ln $F hard`, `echo >${F}2`)
		for _, target := range []string{file, shown} {
			var before, after unix.Stat_t
			must(t, unix.Stat(target, &before))
			b.Env = []string{"F=" + target}
			b.refuses(t, `echo >$F`, `rm -f $F`, `chmod 777 $F`, `chown $UID $F`, `touch -c $F`, `ln -sf $F l; chmod 777 l`,
				`cd ${F%/*}; chmod 777 file`, `chmod 777 /dev/fd/5 5<$F`,
				python(`import os; os.truncate(os.environ["F"], 0)`),
				python(`import os; os.open(os.environ["F"], os.O_RDONLY | os.O_TRUNC)`),
				python(`import os; os.fchmod(os.open(os.environ["F"], os.O_RDONLY), 0o777)`),
				python(`import os; os.setxattr(os.environ["F"], "user.a", b"b")`))
			must(t, unix.Stat(target, &after))
			if after.Ctim != before.Ctim || after.Mode != before.Mode || after.Size != before.Size {
				t.Errorf("%s has changed", target)
			}
		}
	})
}

func TestNoProgramBecomesSetID(t *testing.T) {
	need(t, "python3")
	onEachKernel(t, func(t *testing.T, b box) {
		b.works(t, python(`import os
os.write(os.open("written", os.O_CREAT | os.O_WRONLY, 0o6750), b"x")
os.ftruncate(os.open("extended", os.O_CREAT | os.O_WRONLY, 0o6750), 1)`))
		if got := b.works(t, `echo >changed; mkdir folder; chmod 6750 changed; chmod 2750 folder; find . -mindepth 1 -perm /6000`); got != "./folder" {
			t.Errorf("set-id bits are on %q, want only the folder", got)
		}
	})
}

func TestGrantsAndTheirHoles(t *testing.T) {
	b := newBox(t)
	top := t.TempDir()
	for name, text := range map[string]string{"ro/a": "a", "ro/etc/b": "b", "ro/etc/key": "canary", "ro/data/canary": "canary",
		"ro/data/skill/c": "c", "rw/sub/d": "d", "rw/key": "canary"} {
		write(t, filepath.Join(top, name), text, 0o600)
	}
	must(t, os.Symlink(top+"/ro/etc/key", top+"/ro/link"))
	b.ReadOnly, b.Writable = []string{top + "/ro", top + "/ro/data/skill", top + "/missing"}, []string{top + "/rw"}
	b.Hidden = []string{top + "/ro/link", top + "/ro/data", top + "/rw/key"}
	b.Env = []string{"T=" + top}
	if got := b.works(t, `cd $T; cat ro/a ro/etc/b ro/data/skill/c; ls ro/etc; echo e >rw/sub/e; chmod 700 rw/sub/e`); got != "abcb\nkey" {
		t.Errorf("got %q", got)
	}
	b.refuses(t, `cat $T/ro/etc/key`, `cat $T/ro/link`, `ls $T/ro/data`, `cat $T/rw/key`, `chmod 644 $T/rw/key`, `mv $T/rw/key $T/rw/sub`)
}

func TestSecretsInSystemFolders(t *testing.T) {
	for parent, searched := range map[string]bool{"/etc": true, "/opt": true, "/usr/local": false} {
		t.Run(parent, func(t *testing.T) {
			b := newBox(t)
			dir, err := os.MkdirTemp(parent, "magpie-test-")
			if err != nil {
				t.Skip(err)
			}
			t.Cleanup(func() { must(t, os.RemoveAll(dir)) })
			must(t, os.Chmod(dir, 0o755))
			b.Hidden = []string{write(t, dir+"/config", "canary", 0o644)}
			b.works(t, "cat "+write(t, dir+"/public", "", 0o644))
			b.refuses(t, "cat "+dir+"/config")
			if searched {
				b.refuses(t, "cat "+write(t, dir+"/key", "canary", 0o600))
			}
		})
	}
}

func TestOtherProcessesAreOutOfReach(t *testing.T) {
	need(t, "python3")
	onEachKernel(t, func(t *testing.T, b box) {
		// With no capabilities of its own, only the sandbox stands between it and the program.
		other := exec.Command("sleep", "600")
		other.Env, other.SysProcAttr = []string{"KEY=canary"}, &unix.SysProcAttr{Setsid: true}
		must(t, onDisposableThread(func() error {
			must(t, dropCapabilities())
			must(t, unix.Prctl(unix.PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0))
			return other.Start()
		}))
		defer func() { _, _ = other.Process.Kill(), other.Wait() }()
		b.Env = []string{fmt.Sprint("P=", other.Process.Pid)}
		const prelude = "import os, resource, ctypes; p = int(os.environ['P'])\n"
		b.refuses(t, `kill $P`, `kill -- -$P`, `kill -9 $PPID`, `cat /proc/$P/environ`, `cat /proc/$PPID/environ`, `cat /proc/$P/mem`,
			`cat /proc/$P/fd/0`, `: >/proc/$PPID/fd/3`, `echo 900 >/proc/$P/oom_score_adj`,
			python(prelude+`resource.prlimit(p, resource.RLIMIT_NOFILE, (1, 1))`),
			python(prelude+`os.setpriority(os.PRIO_PROCESS, p, 19)`),
			python(prelude+`os.sched_setaffinity(p, os.sched_getaffinity(0))`),
			python(prelude+`import signal; signal.pidfd_send_signal(os.open(f"/proc/{p}", 0), 9)`),
			python(prelude+fmt.Sprintf(`ctypes.CDLL(None, use_errno=True).ptrace(%d, p, 0, 0); os.sys.exit(os.strerror(ctypes.get_errno()))`, unix.PTRACE_SEIZE)))
	})
}

// neighbour runs a script in a sandbox of its own until the test ends, and returns the first line that it prints.
func neighbour(t *testing.T, script string) string {
	r, w := io.Pipe()
	p, err := Start(t.Context(), Spec{Argv: []string{"bash", "-ec", script}, Stdout: w})
	must(t, err)
	go func() { _, _ = p.Wait(); _ = w.Close() }()
	t.Cleanup(func() { _, _ = p.Wait() })
	line, err := bufio.NewReader(r).ReadString('\n')
	must(t, err)
	return strings.TrimSpace(line)
}

func TestAnotherCommandsArgumentsAreOutOfReach(t *testing.T) {
	need(t, "python3")
	onEachKernel(t, func(t *testing.T, b box) {
		b.Env = []string{"P=" + neighbour(t, `exec sh -c 'echo $$; sleep 600; :' canary`)}
		b.refuses(t, `cat /proc/$P/cmdline`, `cat /proc/$P/status`, `cat /proc/$P/task/$P/cmdline`, `cat /proc/self/../$P/cmdline`,
			`cd /proc; cat ../proc/$P/cmdline`, `cat /proc/self/root/proc/$P/cmdline`, `ln -s /proc ./proc; cat ./proc/$P/cmdline`,
			python(`import os; print(open("/proc/self/fd/%d" % os.open(f"/proc/{os.environ['P']}/cmdline", os.O_PATH)).read())`),
			// The supervisor is not asked about these flags.
			python(`import os; print(os.read(os.open(f"/proc/{os.environ['P']}/cmdline", os.O_ACCMODE), 99))`))
	})
}

func TestSharedMemoryIsACommandsOwn(t *testing.T) {
	need(t, "python3")
	onEachKernel(t, func(t *testing.T, b box) {
		name := fmt.Sprint("/dev/shm/magpie-test-", os.Getpid())
		t.Cleanup(func() { _ = os.Remove(name) })
		outside := write(t, filepath.Join(t.TempDir(), "file"), "canary", 0o600)
		b.Env = []string{"F=" + name, "OUT=" + outside}
		neighbour(t, "echo canary 1<>"+name+"; echo; sleep 600")
		b.refuses(t, `cat $F`, `echo >$F`, `unlink $F`, `cat <>/dev/shm/../..$OUT`, `link $OUT $F`)
		if got := b.works(t, `echo own 1<>$F; cat <>$F; unlink $F; ln -s $OUT $TMPDIR/.shm-${F##*/}; ! cat 2>/dev/null <>$F`); got != "own" {
			t.Errorf("got %q", got)
		}
		if exists(name) {
			t.Error("the machine's /dev/shm has the file")
		}
	})
}

func TestSharedMemoryCanBeAppendedTo(t *testing.T) {
	need(t, "python3")
	got := newBox(t).works(t, python(`for text in "ab", "c":
    with open("/dev/shm/magpie-test", "a+b", 0) as f:
        f.seek(0); f.write(text.encode()); f.seek(0); print(f.read().decode())`))
	if got != "ab\nabc" {
		t.Errorf("got %q", got)
	}
}

func TestSharedMemoryWorksUnderAReadOnlyGrant(t *testing.T) {
	b := newBox(t)
	name := fmt.Sprint("/dev/shm/magpie-test-granted-", os.Getpid())
	if err := os.WriteFile(name, []byte("granted\n"), 0o600); err != nil {
		t.Skip(err)
	}
	t.Cleanup(func() { must(t, os.Remove(name)) })
	b.ReadOnly, b.Env = []string{"/dev/shm"}, []string{"F=" + name}
	if got := b.works(t, `cat $F; echo own 1<>$F-new; cat <>$F-new`); got != "granted\nown" || exists(name+"-new") {
		t.Errorf("got %q", got)
	}
	b.refuses(t, `: <>$F`, `unlink $F`)
}

func TestProgramStartsWithNothing(t *testing.T) {
	t.Setenv("KEY", "canary")
	got := newBox(t).works(t, `grep -E '^Cap(Inh|Prm|Eff|Amb)' /proc/self/status | cut -f2 | uniq; ls /proc/self/fd | xargs; echo "${KEY-unset}"`)
	if want := "0000000000000000\n0 1 2 3\nunset"; got != want {
		t.Errorf("got %q, want %q", got, want)
	}
}

func TestHostSocketsAreOutOfReach(t *testing.T) {
	need(t, "python3")
	dir := t.TempDir()
	for _, name := range []string{dir + "/s", "@" + dir} {
		l, err := net.Listen("unix", name)
		must(t, err)
		defer l.Close()
	}
	datagrams, err := net.ListenPacket("unixgram", dir+"/d")
	must(t, err)
	defer func() { _ = datagrams.Close() }()
	onEachKernel(t, func(t *testing.T, b box) {
		b.Network, b.Dir = true, dir
		prelude := fmt.Sprintf("from socket import *; d = %q\n", dir)
		b.refuses(t, python(prelude+`socket(AF_UNIX).connect(d + "/s")`), python(prelude+`socket(AF_UNIX).connect("\0" + d)`),
			python(prelude+`socketpair(AF_UNIX, SOCK_DGRAM)[0].sendto(b"x", d + "/d")`))
	})
}

func TestNetworkOnlyWhenGiven(t *testing.T) {
	need(t, "python3")
	server := httptest.NewTLSServer(http.NotFoundHandler())
	defer server.Close()
	udp, err := net.ListenPacket("udp", "127.0.0.1:0")
	must(t, err)
	defer func() { _ = udp.Close() }()
	scripts := []string{
		fmt.Sprintf("echo >/dev/udp/127.0.0.1/%d", udp.LocalAddr().(*net.UDPAddr).Port),
		python(fmt.Sprintf(`import socket, ssl
c = ssl.create_default_context(); c.load_verify_locations("ca.pem")
c.wrap_socket(socket.create_connection(("localhost", %d)), server_hostname="example.com")`, server.Listener.Addr().(*net.TCPAddr).Port)),
	}
	b := newBox(t)
	write(t, b.Dir+"/ca.pem", string(pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: server.Certificate().Raw})), 0o600)
	b.refuses(t, scripts...)
	b.refuses(t, python(fmt.Sprintf(`import ctypes, os
ctypes.CDLL(None, use_errno=True).syscall(%d, 1, ctypes.create_string_buffer(120)); os.sys.exit(os.strerror(ctypes.get_errno()))`, unix.SYS_IO_URING_SETUP)))
	b.Network = true
	for _, script := range append(scripts, `! test -e /etc/resolv.conf || cat /etc/resolv.conf`) {
		b.works(t, script)
	}
}

func TestShieldHidesTheDaemonFromHostPrograms(t *testing.T) {
	if os.Geteuid() == 0 {
		t.Skip("root can read any process")
	}
	out, err := daemon(t, `cat /proc/$DAEMON/environ; env`, "host").Output()
	if must(t, err); bytes.Contains(out, []byte("canary")) || !isRefusal(string(out)) {
		t.Errorf("got %s", out)
	}
}

func TestWithoutLandlockOnlyHostProgramsRun(t *testing.T) {
	needSandbox(t)
	for _, c := range []struct {
		errno       unix.Errno
		where, want string
	}{{unix.ENOSYS, "sandbox", "no Landlock"}, {unix.ENOSYS, "sandbox", "use Linux 5.13"}, {unix.EOPNOTSUPP, "sandbox", "lsm="}, {unix.ENOSYS, "host", "42"}} {
		var out strings.Builder
		cmd := daemon(t, `echo $((6*7))`, c.where)
		cmd.Stdout = &out
		startUnder(t, ifCall(always(unix.SECCOMP_RET_ERRNO|uint32(c.errno)), unix.SYS_LANDLOCK_CREATE_RULESET), cmd)
		must(t, cmd.Wait())
		if got := out.String(); !strings.Contains(got, c.want) || strings.Contains(got, "42") != (c.where == "host") {
			t.Errorf("%+v: got %q", c, got)
		}
	}
}
