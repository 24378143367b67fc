//go:build amd64 || arm64

package sandbox

import (
	"os"
	"os/exec"
	"path/filepath"
	"testing"
)

func TestOrdinaryCommandsWork(t *testing.T) {
	t.Parallel()
	for name, c := range map[string]struct{ needs, script, want string }{
		"pipes":    {"bash", `seq 3 | tac | head -1; cat <(echo a) >/dev/stdout; echo b >/dev/null; cat <<<c`, "3\na\nc"},
		"mktemp":   {"mktemp", `t=$(mktemp); echo hi >$t; mv $t here; cat ~/here`, "hi"},
		"proc":     {"df", `grep -c MemTotal /proc/meminfo; cat /proc/cpuinfo /proc/self/maps >/dev/null; df . | wc -l`, "1\n2"},
		"own proc": {"bash", `cat /proc/self/comm /proc/thread-self/comm /proc/$$/comm /proc/mounts /proc/net/dev | sed -n 1,3p; cd /proc; cat self/comm $$/comm; : </dev/fd`, "cat\ncat\nbash\ncat\nbash"},
		"ps":       {"ps", `ps -eo comm=; :`, "bash\nps"},
		"thread":   {"python3", `python3 -c 'import os, threading as t; t.Thread(target=lambda: print(int(open("/proc/self/stat").read().split()[0]) - os.getpid())).start()'`, "0"},
		"shared memory": {"python3", `python3 -c 'import multiprocessing as m; from multiprocessing.shared_memory import SharedMemory as S
a = S(create=True, size=1); a.buf[0] = 7; b = S(a.name); print(b.buf[0]); a.unlink()
c = m.get_context("spawn"); e = c.Event(); c.Process(target=e.set).start(); print(e.wait())'; ls -A $TMPDIR`, "7\nTrue"},
		"chmod":     {"chmod", `echo 'echo ran' >s; chmod +x s; ./s; mkdir d; cd d; chmod -R 750 ..; stat -c %a ../s`, "ran\n750"},
		"times":     {"touch", `touch -d @86400 a; chmod 640 a; cp -p a b; ln -s /usr l; touch -hd @5 l; stat -c '%Y %a' b l`, "86400 640\n5 777"},
		"tar":       {"tar", `mkdir -p d/e; touch -d @9 d/e/f; ln -s e d/l; tar cf t --owner=7 d; rm -r d; tar xf t; stat -c %Y d/l/f`, "9"},
		"signals":   {"timeout", `sleep 60 & kill $!; wait $! 2>/dev/null || echo $?; timeout 0.05 sleep 60 || echo $?; nice true`, "143\n124"},
		"git":       {"git", `git init -q 2>/dev/null; echo a >a; git add a; git -c user.name=a -c user.email=a@b commit -qm one; git log --format=%s`, "one"},
		"venv":      {"python3", `python3 -m venv --without-pip v; v/bin/python -c 'import sys; print(sys.prefix[-2:])'`, "/v"},
		"processes": {"python3", `python3 -c 'import multiprocessing as m; print(m.get_context("fork").Pool(2).map(abs, [-1, -2]))'`, "[1, 2]"},
		"asyncio":   {"python3", `python3 -c 'import asyncio, os; open("f", "w").write("abc"); os.truncate("f", 2); print(asyncio.run(asyncio.sleep(0, open("f").read())))'`, "ab"},
		"node":      {"node", `node -e 'fs.promises.writeFile("n", "hi").then(() => console.log(child_process.execSync("cat n") + "", process.memoryUsage().rss > 0))'`, "hi true"},
	} {
		t.Run(name, func(t *testing.T) {
			need(t, c.needs)
			onEachKernel(t, func(t *testing.T, b box) {
				b.Limits = Limits{Memory: 1 << 30, Processes: 64, Output: 1 << 20, Disk: 1 << 30}
				if got := b.works(t, c.script); got != c.want {
					t.Errorf("got %q, want %q", got, c.want)
				}
			})
		})
	}
}

func TestOwnSocketsWork(t *testing.T) {
	need(t, "python3")
	b := newBox(t)
	if b.landlock < landlockSockets {
		t.Skip("this kernel cannot tell a program's own sockets from the host's")
	}
	b.works(t, python(`import socket as s
l = s.socket(s.AF_UNIX); l.bind("own"); l.listen(); s.socket(s.AF_UNIX).connect("own")`))
}

func TestSelfRunsAfterItsFileIsReplaced(t *testing.T) {
	needSandbox(t)
	if os.Getenv("UPGRADE") == "" {
		binary, err := os.ReadFile(Self())
		must(t, err)
		cmd := exec.Command(write(t, filepath.Join(t.TempDir(), "magpie"), string(binary), 0o700), "-test.run", t.Name())
		cmd.Env = []string{"UPGRADE=" + cmd.Path, "GORACE=atexit_sleep_ms=0"}
		if out, err := cmd.CombinedOutput(); err != nil {
			t.Errorf("%v\n%s", err, out)
		}
		return
	}
	must(t, os.Remove(os.Getenv("UPGRADE")))
	b := newBox(t)
	b.Env = []string{"PART=self"}
	if out, _ := b.run(t, Self()); out != "it is I\n" {
		t.Errorf("got %q", out)
	}
}

func BenchmarkTrue(b *testing.B) {
	needSandbox(b)
	b.Run("bare", func(b *testing.B) {
		for b.Loop() {
			must(b, exec.Command("sh", "-c", "true").Run())
		}
	})
	limits := Limits{Memory: 1 << 30, Processes: 64, Output: 1 << 20, Disk: 1 << 30}
	for _, c := range []struct {
		name  string
		host  bool
		files int
	}{{"host", true, 0}, {"sandboxed", false, 0}, {"sandboxed-full-folder", false, 2000}} {
		b.Run(c.name, func(b *testing.B) {
			spec := Spec{Argv: []string{"sh", "-c", "true"}, Dir: b.TempDir(), Host: c.host, Limits: limits}
			for range c.files {
				file, err := os.CreateTemp(spec.Dir, "")
				must(b, err)
				file.Close()
			}
			for b.Loop() {
				_, err := Run(b.Context(), spec)
				must(b, err)
			}
		})
	}
}
