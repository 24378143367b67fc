//go:build unix

package e2e

import (
	"os"
	"path/filepath"
	"testing"

	. "magpie/e2e/rig"
)

// refusal runs a command that must fail, and returns what it printed.
func refusal(t *testing.T, e *Env, args ...string) string {
	t.Helper()
	output, err := e.Command(args...).CombinedOutput()
	if err == nil {
		t.Errorf("magpie %v succeeded: %s", args, output)
	}
	return string(output)
}

func TestOperateLiveBackupRestoresEverything(t *testing.T) {
	e := OnTelegram(t).Start()
	said, archive := Word(), filepath.Join(e.Dir, "backup.tar.gz")
	e.Turn(Incoming{From: Ann, Text: said},
		Tool("write_file", "path", "kept.txt", "content", "still here"),
		Tool("schedule", "action", "create", "mode", "say", "in", "48h", "text", "water the fern"))
	Has(t, "the report", e.Run("backup", archive), archive)
	Has(t, "a restore beside the daemon", refusal(t, e, "restore", "--force", archive), "stop it")
	e.Stop()
	if err := os.RemoveAll(e.DataDir()); err != nil {
		t.Fatal(err)
	}
	e.Run("restore", archive)
	last := e.TakeFile().Start().Turn(Incoming{From: Ann}, Tool("read_file", "path", "kept.txt"))
	Has(t, "the request", last.Text(), said, "still here")
	Has(t, "/tasks", e.Slash(Ann, "/tasks"), "water the fern")
}

func TestOperateUnfinishedRestoreKeepsTheDaemonFromStarting(t *testing.T) {
	e := OnTelegram(t).Start()
	said, archive := Word(), filepath.Join(e.Dir, "backup.tar.gz")
	e.Turn(Incoming{From: Ann, Text: said})
	e.Kill()
	e.Run("backup", archive)
	e.Write("data/restore.unfinished/old/personality.md", "moved before the kill")
	if e.Launch(); e.Wait() == 0 {
		t.Error("the daemon ended without an error")
	}
	e.AwaitLog("`magpie restore` again")
	Has(t, "the report", e.Run("restore", archive), "before-restore-")
	Has(t, "the request", e.TakeFile().Start().Turn(Incoming{From: Ann}).Text(), said)
}

func TestOperateCompactingWaitsForTheDaemonAndKeepsEverything(t *testing.T) {
	e, said := OnTelegram(t).OnFile().Start(), Word()
	e.Turn(Incoming{From: Ann, Text: said})
	Has(t, "compacting beside the daemon", refusal(t, e, "store", "compact"), "stop it")
	e.Stop()
	e.Run("store", "compact")
	Has(t, "the request", e.Start().Turn(Incoming{From: Ann}).Text(), said)
}
