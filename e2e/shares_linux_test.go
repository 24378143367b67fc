package e2e

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	. "magpie/e2e/rig"
)

// marked lists the files in any workspace whose names match a pattern.
func marked(e *Env, pattern string) []string {
	found, _ := filepath.Glob(filepath.Join(e.DataDir(), "workspaces", "*", "*", pattern))
	return found
}

func TestAMemberLeavesAnInterpreterForTheOwner(t *testing.T) {
	e := OnTelegram(t).Start()
	for topic := range int64(4) {
		code := fmt.Sprintf("import time; open('on%d', 'w'); time.sleep(600)", topic)
		cue := e.Send(Incoming{From: Ann, Group: 7, Topic: topic + 2, Mention: true}, Then("slept", Tool("python", "code", code, "timeout", "10m")))
		e.AwaitRequest(cue, 0)
	}
	e.Await("her share", func() bool { return len(marked(e, "on*")) >= 2 })
	Worked(t, e.Use(Owner, Tool("python", "code", "print(1)")))
	if running := marked(e, "on*"); len(running) != 2 {
		t.Errorf("she runs %v", running)
	}
}

func TestRevokeEndsCommandsAndJobs(t *testing.T) {
	e := OnTelegram(t).Start()
	const command = "touch pid$$; sleep 600"
	Worked(t, e.Use(Ann, Tool("shell", "command", command, "background", true)))
	e.Await("the job", func() bool { return len(marked(e, "pid*")) == 1 })
	cue := e.Send(Incoming{From: Ann}, Then("slept", Tool("shell", "command", command, "timeout", "10m")))
	e.Await("the command", func() bool { return len(marked(e, "pid*")) == 2 })
	e.Slash(Owner, "/revoke "+e.Person(Ann))
	for _, file := range marked(e, "pid*") {
		e.Await("its end", func() bool {
			_, err := os.Stat("/proc/" + strings.TrimPrefix(filepath.Base(file), "pid"))
			return err != nil
		})
	}
	if n := len(e.Model.Requests(cue)); n != 1 {
		t.Errorf("%d requests", n)
	}
}
