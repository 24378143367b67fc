//go:build linux

package e2e

import (
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	. "magpie/e2e/rig"
	"magpie/store"
	"magpie/store/bolt"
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

func TestSafeForgetAllLeavesNoTraceInAnyFeature(t *testing.T) {
	e, marker := OnTelegram(t).OnFile().Set("scheduler.min_interval", "1s").Start(), Word()
	const manifest = `description: Repeats its parameters
watch: {run: [sh, main.sh], every: 1s, mode: say, parameters: {type: object, properties: {word: {type: string}}}}
`
	Worked(t, e.Use(Owner, component("parrot", manifest, `[ -e "$STATE_DIR/heard" ] || tee "$STATE_DIR/heard" >&2`)))
	e.Slash(Owner, "/trust parrot")
	for _, call := range []Call{
		saveMemory("My boat is called " + marker),
		Tool("gene", "action", "save", "name", "boats", "triggers", []string{"boat"}, "strategy", "Ask for "+marker),
		Tool("skill", "action", "save", "name", "sailing", "description", "How to sail", "instructions", "Board "+marker),
		Tool("write_file", "path", "boat.txt", "content", marker),
		Tool("routine", "action", "save", "name", "note"),
		Tool("component", "action", "subscribe", "name", "parrot", "parameters", Fields{"word": marker}),
	} {
		Worked(t, e.Use(Ann, call))
	}
	e.Model.Housekeeping(Say(`{"met":false,"reason":"Not yet."}`))
	e.Model.On(marker, Say("Some of it."))
	e.Slash(Ann, "/goal turns=1 Paint "+marker)
	e.AwaitText(DM(Ann), "budget is spent")
	e.Await("the watcher's state", func() bool { return strings.Contains(filesWith(e, marker), "heard") })
	e.Stop()
	Has(t, "what is stored", storedWith(t, e, marker), `"memory"`, `"gene"`, `"goal"`, `"component"`, `"Entry":{`)
	Has(t, "the files", filesWith(e, marker), "boat.txt", "SKILL.md", "note.", "audit.jsonl")

	e.Start() // a process would not outlive the stop
	Worked(t, e.Use(Ann, Tool("shell", "command", "echo "+marker+"; sleep 600", "background", true)))
	e.Slash(Ann, "/forget all")
	Has(t, "the report", e.Slash(Ann, "/forget all yes"), "are erased", "What stays")
	e.Stop()
	if left := storedWith(t, e, marker) + filesWith(e, marker); left != "" {
		t.Errorf("the marker is left in:\n%s", left)
	}
}

// storedWith lists the items of a stopped daemon's store that hold a word.
func storedWith(t *testing.T, e *Env, word string) string {
	db, err := bolt.Open(filepath.Join(e.DataDir(), "magpie.db"))
	if err != nil {
		t.Fatal(err)
	}
	var found strings.Builder
	err = db.Dump(t.Context(), func(item store.Item) error {
		text, err := json.Marshal(item)
		if item.Record != nil { // its key is not in its JSON
			text = fmt.Appendf(nil, "%q %s %s %s", item.Record.Kind, item.Record.Scope, item.Record.Name, item.Record.Data)
		}
		if strings.Contains(string(text), word) {
			fmt.Fprintln(&found, string(text))
		}
		return err
	})
	if err := errors.Join(err, db.Close()); err != nil {
		t.Fatal(err)
	}
	return found.String()
}

// filesWith lists the files in data_dir that hold a word. It leaves out the store's file, whose
// free pages keep deleted bytes, and its snapshots, which are replaced within the hour.
func filesWith(e *Env, word string) string {
	var found strings.Builder
	_ = filepath.WalkDir(e.DataDir(), func(path string, entry os.DirEntry, err error) error {
		if err != nil || !entry.Type().IsRegular() || entry.Name() == "magpie.db" || strings.Contains(path, "store.snapshots") {
			return nil
		}
		if data, _ := os.ReadFile(path); strings.Contains(path+string(data), word) {
			fmt.Fprintln(&found, path)
		}
		return nil
	})
	return found.String()
}

func TestSafeOutputThatLooksLikeAnErrorIsNoFailure(t *testing.T) {
	e := OnTelegram(t).Start()
	e.Use(Ann, Tool("plan", "steps", []any{
		step("read", shell("echo 'error: from an old log'")),
		step("next", Tool("write_file", "path", "went-on", "content", "x"), "read"),
	}))
	Worked(t, e.Use(Ann, Tool("read_file", "path", "went-on")))
}
