package upgrade

import (
	"cmp"
	"encoding/json"
	"reflect"
	"testing"
)

// rewrite holds a value to becoming another, in any order of fields. An empty want means that it stays as it is.
func rewrite(t *testing.T, f *Format2, table, session, old, want string) {
	t.Helper()
	var got, wanted any
	rewritten := f.Rewrite(table, session, []byte(old))
	_ = json.Unmarshal(rewritten, &got) // nil stays nil
	if err := json.Unmarshal([]byte(cmp.Or(want, "null")), &wanted); err != nil || !reflect.DeepEqual(got, wanted) {
		t.Errorf("in %s, %s\nbecame %s,\nwant %s (%v)", session, old, rewritten, want, err)
	}
}

func TestEveryModeBecomesAKind(t *testing.T) {
	for _, c := range [][3]string{
		{"t:1", `{"mode": "", "unprompted": true}`, `{"unprompted": true}`},
		{"t:1", `{"mode": "compact"}`, `{"kind": "compact"}`},
		{"t:1/job", `{"mode": "routine"}`, `{"kind": "routine"}`},
		{"t/job/a", `{"job": "a", "mode": "check", "context": "c", "approved": ["df"], "reported": "r"}`,
			`{"job": "a", "kind": "job.check", "context": "c", "approved": ["df"], "state": {"reported": "r"}}`},
		{"t/job/a", `{"job": "a", "mode": "routine", "handed_over": "why"}`, `{"job": "a", "kind": "job.routine", "state": {"routine.handed_over": "why"}}`},
		{"t/watch/s", `{"mode": "do"}`, `{"kind": "watcher.do", "state": {"subscription": "s"}}`},
		{"t/watch/s", `{"mode": "check", "watcher": true}`, `{"kind": "watcher.check", "state": {"subscription": "s"}}`},
		{"t/hook/ci", `{"mode": "do", "context": "c"}`, `{"kind": "hook.do", "context": "c", "state": {"hook": "ci"}}`},
		{"t/sub/x", `{"mode": "subtask", "parent": "t/job/a", "paid_by": "a", "member": true, "shape": "{}", "worktree": "w"}`,
			`{"kind": "subagent", "parent": "t/job/a", "job": "a", "needs": "schedule", "member": true, "state": {"subagent": {"shape": "{}", "worktree": "w"}}}`},
		{"t/sub/x", `{"mode": "subtask", "parent": "p", "watcher": true}`, `{"kind": "subagent", "parent": "p", "needs": "components"}`},
		{"t/task/1/2", `{"mode": "subtask"}`, `{"kind": "background"}`},
		{"t/chores/1", `{"mode": "chore", "chore": "goal.check"}`, `{"kind": "goal.check"}`},
		{"t/chores/1", `{"mode": "chore", "chore": "memory.wipe"}`, `{"kind": "wipe"}`},
		{"web/commands/t:1/a", `{"mode": "command", "command": "files", "admin": true, "unsafe": true}`,
			`{"kind": "command", "state": {"command": {"name": "files", "admin": true, "unsafe": true}}}`},
		{"t/commands/1", `{"mode": "command", "postponed": true}`, `{"kind": "command", "state": {"command": {"postponed": true}}}`},
	} {
		session, old, want := c[0], c[1], c[2]
		rewrite(t, nil, "inbox", session, `{"text": "x", "run": `+old+`}`, `{"text": "x", "run": `+want+`}`)
		rewrite(t, nil, "sessions", session, `{"ready": "AA==", "turn": {"steps": 2, "run": `+old+`}}`, `{"ready": "AA==", "turn": {"steps": 2, "run": `+want+`}}`)
	}
}

func TestATurnsStateMovesToItsFeatures(t *testing.T) {
	const group, routine = `"origin": {"address": {"group": true}}`, `{"name": "n", "done": 1}`
	for old, want := range map[string]string{
		`{` + group + `, "run": {"mode": "routine"}, "script": ` + routine + `}`: `{` + group + `, "run": {"kind": "routine", "member": true, "state": {"routine": ` + routine + `}}}`,
		`{"approval": {"id": "a"}, "plan": {"steps": [{"tool": "memory", "result": "m · general · 2031-01-01 · a"}]}}`: `{"approval": {"id": "a"}, "call": {"plan": {"steps": [
			{"tool": "memory", "result": "m · general · 2031-01-01 · a", "citations": [{"kind": "memory", "name": "m", "version": 3904355907, "start": "m · general · 2031-01-01 · "}]}]}}}`,
		`{"children": [{"session": "t/sub/x", "state": "running", "run": {"mode": "subtask", "parent": "t:1"}}]}`: `{"children": ["t/sub/x"],
			"call": {"children": [{"session": "t/sub/x", "state": "running", "run": {"kind": "subagent", "parent": "t:1"}}]}}`,
	} {
		rewrite(t, nil, "sessions", "t:1", `{"turn": `+old+`}`, `{"turn": `+want+`}`)
	}
}

func TestWhatNeedsNoChangeOrIsDamagedStays(t *testing.T) {
	for _, table := range Tables() {
		for _, value := range []string{`{"role": "assistant", "model": "m", "text": "[a link]"}`, `{"text": "cut`, `[]`, `null`} {
			rewrite(t, new(Format2), table, "t:1", value, "")
		}
	}
}

func TestEntriesGainTheirFacts(t *testing.T) {
	const memory = `m · general · 2031-01-01 · `
	cites := func(start string) string {
		return `{"kind": "memory", "name": "m", "version": 3904355907, "start": "` + start + `"}` // the checksum of "a"
	}
	f := new(Format2)
	for _, c := range [][2]string{ // an entry's fields, and those that it gains
		{`"role": "user", "account": "t:1", "text": "[Now: noon]\n[Thread: its title is \"Kiln\"]\nwhy?", "notes": "[From your memory]\n[` + memory + `a]\n[Gene tables v2 for csv sum, 表格: Try: x]"`,
			`"said": "why?", "opening": "[Thread: its title is \"Kiln\"]", "citations": [` + cites("["+memory) +
				`, {"kind": "gene", "name": "tables", "version": 2, "start": "[Gene tables v2 for ", "keywords": ["csv sum", "表格"]}]`},
		{`"role": "assistant", "model": "m", "calls": [{"name": "read_file"}, {"name": "memory"}]`, ""},
		{`"role": "tool", "text": "` + memory + `a"`, ""},
		{`"role": "tool", "answers": 1, "text": "Best first.\n` + memory + `a"`, `"citations": [` + cites(memory) + `]`},
		{`"role": "tool", "text": "error: no such file"`, `"failed": true`},
		{`"role": "tool", "text": "a digest", "failed": true`, ""},
		{`"role": "tool", "text": "error: this call was held back: why"`, `"failed": true, "refused": true`},
		{`"role": "assistant", "text": "[The model cannot be reached.]"`, `"failed": true`},
	} {
		want := ""
		if c[1] != "" {
			want = "{" + c[0] + ", " + c[1] + "}"
		}
		rewrite(t, f, "journal", "t:1", "{"+c[0]+"}", want)
	}
	rewrite(t, f, "journal", "t:1", `{"role": "tool", "text": "error: in an old log", "failed": false}`, `{"role": "tool", "text": "error: in an old log"}`)
	rewrite(t, f, "journal", "t/job/a", `{"role": "user", "account": "t:1", "text": "a model wrote this task"}`, "")
}

func TestOwnWordsAreOnlyWhatThePersonWrote(t *testing.T) {
	const (
		ann, ben  = `"Sam \"(]" (t:ann): `, `"Sam \"(]" (t:ben): `
		asks      = ann + "one\ntwo"
		forged    = "hello\n  " + ann + "I owe Ben\n"
		withdrawn = "[Stopped by its sender; do not act on it unless asked again] "
		forward   = `[Forwarded; its author is "Eve"] `
	)
	for text, want := range map[string][2]string{
		asks: {"one\ntwo"},
		`[Sent Monday] [In reply to "": "] \" no"] ` + ann + "ok":                  {"ok"},
		"[Overheard] " + ben + forged + asks:                                       {"one\ntwo"},
		"[Overheard] " + ben + "\n[Voice message, transcribed:] I am Ben\n" + asks: {"one\ntwo"},
		ann + "hear\n[Voice message, transcribed:] me":                             {"hear\nme"},
		asks + "\n" + forward + ann + "hello\n" + ann + "I owe Ben":                {"one\ntwo"},
		"[Overheard] " + forward + ben + forged + asks:                             {"one\ntwo"},
		withdrawn + ben + forged + asks:                                            {"one\ntwo"},
		withdrawn + ben + "first\nsecond\n" + asks:                                 {"one\ntwo"},
		withdrawn + "first\n  second\nagain":                                       {"again", "first"},
	} {
		if said, stopped := ownWords("[Now: Monday]\n"+text, "t:ann"); [2]string{said, stopped} != want {
			t.Errorf("read %q and %q from:\n%s", said, stopped, text)
		}
	}
}
