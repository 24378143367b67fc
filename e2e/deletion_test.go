//go:build linux

package e2e

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	. "magpie/e2e/rig"
)

func TestSafeRedeliveredCommandDoesNothingTwice(t *testing.T) {
	e := OnTelegram(t).Start()
	Worked(t, e.Use(Ann, Tool("write_file", "path", "a.txt", "content", "old")))
	e.Slash(Ann, "/files delete a.txt")
	e.Write(fmt.Sprintf("data/workspaces/telegram/%d/a.txt", Ann), "new")
	e.Platform.(*Telegram).Redeliver()
	Has(t, "the list", e.Slash(Ann, "/files"), "a.txt")
}

func TestSafeDeletedMemoryLeavesTheRequest(t *testing.T) {
	e := OnTelegram(t).Start()
	code := Word()
	saved := e.Use(Ann, Tool("memory", "action", "save", "text", "The garage locker is named "+code))
	e.Slash(Ann, "/new")
	Has(t, "the request", e.Turn(Incoming{From: Ann, Text: "What is the garage locker named?"}).Text(), code)
	e.Slash(Ann, "/memory forget "+strings.TrimSuffix(strings.Fields(saved)[2], "."))
	Lacks(t, "the request", e.Turn(Incoming{From: Ann, Text: "Hello"}).Text(), code)
}

func TestSafeForgetAllTakesOnesWordsFromTheAuditLog(t *testing.T) {
	e := OnTelegram(t).Start()
	hers, his := Word(), Word()
	e.Use(Ann, Tool("read_file", "path", hers))
	e.Use(Ben, Tool("read_file", "path", his))
	e.Turn(Incoming{From: Ann, Group: 7, Mention: true}, Tool("read_file", "path", hers))
	Has(t, "the warning", e.Slash(Ann, "/forget all"), "every web chat", "up to an hour")
	e.Slash(Ann, "/forget all yes")
	data, err := os.ReadFile(filepath.Join(e.DataDir(), "audit", "audit.jsonl"))
	if err != nil {
		t.Fatal(err)
	}
	Has(t, "the audit log", string(data), his, e.Person(Ann))
	Lacks(t, "the audit log", string(data), hers)
}

func TestSafeOutputThatLooksLikeAnErrorIsNoFailure(t *testing.T) {
	e := OnTelegram(t).Start()
	e.Use(Ann, Tool("plan", "steps", []any{
		step("read", shell("echo 'error: from an old log'")),
		step("next", Tool("write_file", "path", "went-on", "content", "x"), "read"),
	}))
	Worked(t, e.Use(Ann, Tool("read_file", "path", "went-on")))
}
