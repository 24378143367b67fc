package shell

import (
	"fmt"
	"os"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/prometheus/procfs"

	"magpie/agent/tools/tooltest"
	"magpie/internal/feature"
)

func processStat(pid int, name string, ticks, megabytes int) string {
	return fmt.Sprintf("%d (%s) S 1 1 1 0 -1 0 0 0 0 0 %d 0 0 0 20 0 1 0 77 0 %d%s\n", pid, name, ticks, megabytes<<20/os.Getpagesize(), strings.Repeat(" 0", 28))
}

func TestSystemDescribesAMachine(t *testing.T) {
	root := t.TempDir()
	stat := func(busy, idle int) string {
		return fmt.Sprintf("cpu  %d 0 0 %d 0 0 0 0 0 0\ncpu0 0 0 0 0 0 0 0 0 0 0\ncpu1 0 0 0 0 0 0 0 0 0 0\nbtime %d\n", busy, idle, time.Now().Add(-36*time.Hour).Unix())
	}
	synctest.Test(t, func(t *testing.T) {
		plant(t, root, "proc/stat", stat(100, 100),
			"proc/meminfo", "MemTotal: 4194304 kB\nMemAvailable: 1048576 kB\n",
			"proc/self/mountinfo", "1 0 8:1 / / rw - ext4 /dev/sda1 rw\n2 1 8:1 /var /proc rw - ext4 /dev/sda1 rw\n3 1 0:4 / /proc rw - proc proc rw,hidepid=invisible\n",
			"proc/7/stat", processStat(7, "worker", 1000, 10), "proc/7/cmdline", "worker\x00--key="+secret,
			"proc/8/stat", processStat(8, "data base", 9000, 300))
		go func() {
			time.Sleep(cpuWindow / 2)
			plant(t, root, "proc/stat", stat(125, 175), "proc/7/stat", processStat(7, "worker", 1025, 10))
		}()
		state, err := readHost(t.Context(), root)
		if err != nil {
			t.Fatal(err)
		}
		tooltest.Has(t, state, "CPU: 2 cores, 25% busy", "up 1.5 days", "Load: unknown (", "Memory: 3.0 GB used (75%), 1.0 GB free; no swap", "Disks: / ",
			"Processes: 2, which are only Magpie's own", "ProtectProc", "CPU:\n  worker (pid 7): 50% of a core, 10 MB",
			"memory:\n  data base (pid 8): 0% of a core, 300 MB", "systemd is not running")
		tooltest.Lacks(t, state, secret, "; /proc")
	})
}

func TestSystemNamesFailedUnits(t *testing.T) {
	for script, want := range map[string]string{
		"": "none",
		"echo 'a.service loaded failed failed A'; echo 'b.mount loaded failed failed B'": "a.service, b.mount",
		"echo 'no bus' >&2; exit 1": "systemctl: exit status 1: no bus",
	} {
		root := t.TempDir()
		plant(t, root, "run/systemd/system/x", "", "usr/bin/systemctl", "#!/bin/sh\n"+script)
		got, err := host{root, procfs.FS{}}.failedUnits(t.Context())
		if err != nil {
			got = err.Error()
		}
		if got != want {
			t.Errorf("got %q, want %q", got, want)
		}
	}
}

func TestSystemRefusesAMember(t *testing.T) {
	if state, err := systemTool().Run(t.Context(), &feature.Call{}, "{}"); err == nil || state != "" {
		t.Errorf("got %q, %v", state, err)
	}
}
