package e2e

import (
	"fmt"
	"os"
	"os/exec"
	"strings"
	"testing"

	ll "github.com/landlock-lsm/go-landlock/landlock/syscall"
	"golang.org/x/sys/unix"

	. "magpie/e2e/rig"
)

// guest is a disposable machine with systemd, which .ci/real-systemd boots. These tests install the service on it.
type guest struct {
	*Env
	t   *testing.T
	deb string
}

func inGuest(t *testing.T) guest {
	t.Helper()
	deb := os.Getenv("MAGPIE_LIVE_GUEST_DEB")
	if deb == "" {
		t.Skip("this needs the virtual machine of .ci/real-systemd")
	}
	g := guest{New(t, NewTelegram(t)), t, deb}
	t.Cleanup(func() {
		if t.Failed() {
			t.Log(g.sh("journalctl --unit magpie --lines 80"))
		}
		g.sh(`systemctl disable --now magpie; userdel magpie
			rm -rf /etc/magpie /var/lib/magpie /usr/local/bin/magpie /etc/systemd/system/magpie.service; systemctl daemon-reload`)
	})
	return g
}

func (g guest) sh(script string) string {
	g.t.Helper()
	return strings.TrimSpace(g.Pipe("", exec.Command("sh", "-c", script)))
}

func (g guest) property(name string) string {
	return g.sh("systemctl show magpie --value --property " + name)
}

// logged counts a text in the service's journal.
func (g guest) logged(text string) int { return strings.Count(g.sh("journalctl --unit magpie"), text) }

// survives signals the daemon in the middle of a turn, which the next daemon must finish.
func (g guest) survives(signal string) {
	gate, answer, before := make(chan struct{}), Word(), g.property("MainPID")
	cue := g.Send(Incoming{From: Ann}, func(Request) Reply { return Reply{Text: answer, Gate: gate} })
	g.AwaitRequest(cue, 0)
	g.sh("kill -" + signal + " " + before)
	g.AwaitRequest(cue, 1)
	close(gate)
	g.AwaitText(DM(Ann), answer)
	g.Flush(Ann)
	g.Once(DM(Ann), answer)
	if g.property("MainPID") == before {
		g.t.Error("the daemon was not restarted")
	}
}

func TestLiveSystemdPackage(t *testing.T) {
	g := inGuest(t)
	g.sh("dpkg --install " + g.deb)
	env := fmt.Sprintf("MODEL_URL=%s\nMODEL_NAME=scripted\nMODEL_KEY=%s\n", g.Model.URL, ModelKey)
	g.sh("cp " + g.Write("env", env) + " /etc/magpie/env && systemctl enable --now magpie")
	chat := func() {
		cue, answer := Word(), Word()
		g.Model.On(cue, Say(answer))
		Has(t, "the chat", g.sh("echo "+cue+" | sudo -u magpie magpie chat --config /etc/magpie/config.yaml"), answer)
	}
	chat()

	before := g.property("MainPID")
	if g.sh("dpkg --install " + g.deb); g.property("MainPID") == before {
		t.Error("an upgrade did not restart the service")
	}
	chat()

	g.sh("dpkg --purge magpie")
	g.sh("! pgrep --euid magpie && test ! -e /etc/magpie && test -s /var/lib/magpie/magpie.db")
}

// openat2 prints "opened", or why that call failed.
var openat2 = fmt.Sprintf(`python3 -c 'import ctypes, os
fd = ctypes.CDLL(None, use_errno=True).syscall(%d, %d, b".", bytes(24), ctypes.c_size_t(24))
print("opened" if fd >= 0 else os.strerror(ctypes.get_errno()))'`, unix.SYS_OPENAT2, unix.AT_FDCWD)

func TestLiveSystemdService(t *testing.T) {
	g := inGuest(t)
	t.Log(g.sh("uname -r; systemctl --version | head -n 1; tar --version | head -n 1"))

	t.Log("init service")
	g.Start().Use(Ann, Tool("write_file", "path", "trial.txt", "content", "from the trial"))
	g.Stop()
	Has(t, "the output", g.Run("init", "service"), "The service is running")
	Has(t, "the file", g.Use(Ann, Tool("read_file", "path", "trial.txt")), "from the trial")
	Has(t, "the service", g.sh("systemctl is-enabled magpie; ps -o user= "+g.property("MainPID")), "enabled\nmagpie")

	t.Log("sandboxed commands")
	for command, want := range map[string]string{
		`mkdir -p a/b c && echo $((6*7)) >a/b/f && ln -s b a/l && tar czf t.tgz a && tar xf t.tgz -C c && cat c/a/l/f`:          "42",
		`git init -q --shared r && cd r && touch f && git add f && git commit -qm one && git log --format=%s,%an`:               "one,Magpie",
		`python3 -m venv --without-pip v && v/bin/python -c 'import multiprocessing as m; print(m.Pool(2).map(abs, [-1, -2]))'`: "[1, 2]",
		`cp /bin/true p && chmod 6750 p && stat -c mode=%a p`:                                                                   "mode=750",
		`cat /var/lib/magpie/magpie.db`: "Permission denied",
		`cat /etc/magpie/config.yaml`:   "Permission denied",
	} {
		Has(t, command, g.Use(Ann, shell(command)), want)
	}
	want := "opened"
	if version, _ := ll.LandlockGetABIVersion(); version < 3 {
		want = "not implemented" // as the call could empty any file there
	}
	Has(t, "openat2", g.Use(Ann, shell(openat2)), want)

	t.Log("a host command")
	answer := Word()
	cue := g.Send(Incoming{From: Owner}, Then(answer, Tool("shell", "host", true, "command", openat2+"; touch /var/x; cat /etc/magpie/env")))
	g.AwaitText(DM(Owner), "/approve")
	g.Deliver(Incoming{From: Owner, Text: "/approve"})
	g.AwaitText(DM(Owner), answer)
	Has(t, "the result", g.Model.Requests(cue)[1].Results()[0], "opened", "Read-only file system", "Permission denied")

	t.Log("a reload")
	const done = "the configuration is reloaded"
	pid, reloads := g.property("MainPID"), g.logged(done)
	g.sh("systemctl reload magpie")
	g.Await("a reload", func() bool { return g.logged(done) > reloads })
	g.sh("sed -i s/scripted/newer/ /etc/magpie/config.yaml")
	g.Await("a second reload", func() bool { return g.logged(done) > reloads+1 })
	Has(t, "the model", g.Turn(Incoming{From: Ann}).Model, "newer")
	if g.property("MainPID") != pid {
		t.Error("the daemon was restarted")
	}

	t.Log("a kill")
	g.survives("KILL")

	t.Log("the watchdog")
	fed := g.property("WatchdogTimestampMonotonic")
	g.Await("a notice to the watchdog", func() bool { return g.property("WatchdogTimestampMonotonic") != fed })
	if g.survives("STOP"); g.logged("Watchdog timeout") != 1 {
		t.Error("the watchdog did not fire just once")
	}

	t.Log("a stop")
	Worked(t, g.Use(Ann, Tool("shell", "command", "sleep 600", "background", true)))
	g.sh("systemctl stop magpie && ! pgrep --euid magpie")
	if result, status := g.property("Result"), g.property("ExecMainStatus"); result != "success" || status != "0" {
		t.Errorf("the result is %s, with the status %s", result, status)
	}
	Lacks(t, "the journal", g.sh("journalctl --unit magpie"), ModelKey, TelegramToken)
}
