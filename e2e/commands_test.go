//go:build unix

package e2e

import (
	"fmt"
	"testing"
	"time"

	. "magpie/e2e/rig"
)

func TestCoreCommandsWorkWithoutAModel(t *testing.T) {
	OnEach(t, func(t *testing.T, e *Env) {
		delete(e.Settings, "models")
		e.Start()
		Has(t, "/help", e.Slash(Ann, "/help"), "/new", "/remind", "/tasks", "/whoami")
		Has(t, "/whoami", e.Slash(Ann, "/whoami"), e.Person(Ann), e.Says("member", "成员"))
		Has(t, "/new", e.Slash(Ann, "/new"), e.Says("new conversation", "新对话"))
		Has(t, "the answer to a message", e.Slash(Ann, "hello"), e.Says("No model", "没有配置模型"))
		at := fmt.Sprint(time.Now().Year()+2, "-07-01 10:00")
		Has(t, "the receipt", e.Slash(Ann, "/remind "+at+" passport"), at, "Asia/Shanghai")
		Has(t, "/tasks", e.Slash(Ann, "/tasks"), "passport")
		Lacks(t, "another person's /tasks", e.Slash(Ben, "/tasks"), "passport")
		e.Deliver(Incoming{From: Ann, Text: "/remind 1s tea"})
		e.AwaitText(DM(Ann), alarm+"tea")
		Lacks(t, "/tasks after the reminder", e.Slash(Ann, "/tasks"), "tea")
	})
}

func TestCoreNewForgetsTheHistoryAndKeepsTheFiles(t *testing.T) {
	e := OnTelegram(t).Start()
	old := Word()
	e.Turn(Incoming{From: Ann, Text: old}, Tool("write_file", "path", "a.txt", "content", "kept"))
	e.Slash(Ann, "/new")
	last := e.Turn(Incoming{From: Ann}, Tool("read_file", "path", "a.txt"))
	Lacks(t, "the request after /new", last.Text(), old)
	Has(t, "the file after /new", last.Results()[0], "kept")
}
