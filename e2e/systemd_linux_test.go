package e2e

import (
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	. "magpie/e2e/rig"
)

// The daemon gets what the unit gives it, and the chat what docs/guides/install.md does: no secrets.
func TestCoreServiceNotifiesSystemdAndTakesAnOperatorsChat(t *testing.T) {
	e := OnTelegram(t)
	socket := filepath.Join(shortTempDir(t), "notify")
	systemd, err := net.ListenUnixgram("unixgram", &net.UnixAddr{Name: socket})
	if err != nil {
		t.Fatal(err)
	}
	defer func() { _ = systemd.Close() }()
	next := func() string {
		notice := make([]byte, 256)
		_ = systemd.SetReadDeadline(time.Now().Add(Patience))
		n, err := systemd.Read(notice)
		if err != nil {
			t.Fatal(err)
		}
		return string(notice[:n])
	}

	state := filepath.Join(e.Dir, "state")
	e.Environ = []string{"STATE_DIRECTORY=" + state}
	service := e.Bare("run", "--config", e.ConfigPath())
	service.Env = slices.Concat(service.Env, shipConfig(t, e), []string{"NOTIFY_SOCKET=" + socket, "WATCHDOG_USEC=600000"})
	e.Spawn(service)
	for _, want := range []string{"READY=1", "WATCHDOG=1", "WATCHDOG=1"} {
		if got := next(); got != want {
			t.Fatalf("systemd was told %q, want %q", got, want)
		}
	}
	if _, err := os.Stat(filepath.Join(state, "magpie.db")); err != nil {
		t.Errorf("the store is not in the state directory: %v", err)
	}
	e.Model.On("ping", Say("pong"))
	Has(t, "the operator's chat", e.Pipe("ping\n", e.Bare("chat", "--config", e.ConfigPath())), "pong")
}

func TestCoreUnitPassesSystemdAnalyze(t *testing.T) {
	if _, err := exec.LookPath("systemd-analyze"); err != nil {
		t.Skip("systemd-analyze is not installed")
	}
	e := OnTelegram(t)
	// The check wants the program to exist.
	unit := strings.ReplaceAll(read(t, filepath.Join(Root, "deploy", "magpie.service")), "/usr/local/bin/magpie", Binary(t))
	output, err := exec.Command("systemd-analyze", "verify", e.Write("magpie.service", unit)).CombinedOutput()
	// A misspelt setting is only a warning, and the host's own units may give warnings too.
	if err != nil || strings.Contains(string(output), "magpie.service") {
		t.Errorf("systemd-analyze verify: %v\n%s", err, output)
	}
}
