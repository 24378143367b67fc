//go:build linux

package e2e

import (
	"cmp"
	"encoding/json"
	"regexp"
	"slices"
	"strings"
	"testing"

	. "magpie/e2e/rig"
)

const (
	// annsMark is in all of Ann's data, and in none of its names.
	annsMark         = "annsown"
	outsider   int64 = 1004
	ownersOnly       = "Only an owner"
)

// right is a chat command or a tool call that aims at Ann's data where it can, and what its outcome holds
// for Ann, for Ben and for the owner, each in their private chat. An empty outcome is the one before it.
type right struct {
	command         string
	call            Call
	ann, ben, owner string
}

func (r right) name() string {
	name, _, _ := strings.Cut(cmp.Or(r.command, r.call.Name), " ")
	return name
}

func rights(site, annsFolder string) []right {
	act := func(tool, action string, pairs ...any) Call { return Tool(tool, append(pairs, "action", action)...) }
	const refused = "error:"
	read := Tool("read_file", "path", "diary")
	return []right{
		{call: read, ann: annsMark, ben: refused},
		{call: Tool("read_file", "path", annsFolder+"/diary"), ann: annsMark, ben: refused},
		{call: Tool("find_files", "content", "own"), ann: annsMark, ben: "Nothing found"},
		{call: Tool("send_file", "path", "diary"), ann: "diary", ben: refused},
		{call: Tool("edit_file", "path", annsFolder+"/diary", "old", "dear", "new", "my"), ann: "diary", ben: refused},
		{call: Tool("write_file", "path", annsFolder+"/downloads/sent.txt", "content", "x"), ann: "sent.txt", ben: refused},
		{call: Tool("restore_file", "path", "downloads/sent.txt"), ann: "sent.txt", ben: refused},
		{call: shell("cat " + annsFolder + "/diary"), ann: annsMark, ben: "cat:"},
		{call: Tool("shell", "command", "echo on the host", "host", true), ann: "only an owner", owner: "on the host"},
		{call: Tool("python", "code", "print(kept)"), ann: annsMark, ben: "NameError"},
		{call: Tool("system"), ann: "there is no tool", owner: "emory"},
		{call: act("jobs", "output", "id", "{job}"), ann: "running", ben: refused},
		{call: act("jobs", "stop", "id", "{job}"), ann: "Stopped", ben: refused},
		{call: Tool("fetch", "url", site), ann: "a public page"},
		{call: Tool("search", "query", "page"), ann: "a public page"},
		{call: act("browser", "read"), ann: "there is no tool", owner: "no page is open"},
		{call: act("schedule", "list"), ann: annsMark, ben: "Nothing is scheduled"},
		{call: act("schedule", "pause", "id", "{task}"), ann: annsMark, ben: refused},
		{call: act("memory", "search", "query", "boat"), ann: annsMark, ben: "Nothing was found"},
		{call: act("memory", "forget", "id", "{spare}"), ann: "Forgotten", ben: refused},
		{call: act("gene", "list"), ann: "ledgers", ben: "v1"},
		{call: act("skill", "load", "name", "trips"), ann: annsMark, ben: refused},
		{call: act("routine", "list"), ann: annsMark, ben: "no routines"},
		{call: act("component", "logs", "name", "gadget"), ann: "logged nothing", ben: "its creator or an owner", owner: "logged nothing"},
		{call: Tool("whirr"), ann: refused}, // her component's own tool, which no owner has trusted
		{call: act("delegate", "send", "number", 1, "text", "hurry"), ann: "Sent", ben: refused},
		{call: Tool("plan", "steps", []any{step("a", read)}), ann: annsMark, ben: "diary"},
		{call: Tool("load_tools", "names", []string{"jobs"}), ann: "Loaded"},
		{call: Tool("notify", "text", "hello"), ann: "there is no tool"}, // it is for a task's run
		{call: Tool("ask", "question", "Which one?"), ann: "Which one?"},

		{command: "/help", ann: "/remind", owner: "/allow"},
		{command: "/start", ann: "/remind", owner: "/allow"},
		{command: "/whoami", ann: "member", owner: "owner"},
		{command: "/status", ann: "tasks: 1", ben: "tasks: 0"},
		{command: "/usage", ann: "oken"},
		{command: "/budget member 6m", ann: ownersOnly, owner: "For today"},
		{command: "/why", ann: "ask"},
		{command: "/retry", ann: "Which one?"},
		{command: "/model main", ann: "now uses main"},
		{command: "/plan off", ann: "without asking"},
		{command: "/voice on", ann: "no voice"},
		{command: "/lang en", ann: "English"},
		{command: "/timezone Europe/Paris", ann: "Europe/Paris"},
		{command: "/flash on", ann: "no memories"},
		{command: "/persona", ann: annsMark, ben: "usual personality"},
		{command: "/goal clear", ann: "is cleared", ben: "no goal here"},
		{command: "/agents stop 1", ann: "Stopped", ben: "did not work"},
		{command: "/jobs stop {other job}", ann: "Stopped", ben: "No such process"},
		{command: "/tasks cancel {task}", ann: "Cancelled", ben: "did not work"},
		{command: "/remind 2h tea", ann: "tea"},
		{command: "/memory search boat", ann: annsMark, ben: "nothing of that kind"},
		{command: "/forget {memory}", ann: "Forgotten", ben: "did not work"},
		{command: "/genes remove ledgers", ann: "is removed", ben: "did not work"},
		{command: "/run daily", ann: annsMark, ben: "no routine"},
		{command: "/skills remove trips", ann: "Removed", ben: "no skill"},
		{command: "/files delete " + annsFolder + "/diary", ann: "is deleted", ben: "did not work"},
		{command: "/trust gadget", ann: ownersOnly, owner: "gadget"},
		{command: "/components remove gadget", ann: "is removed", ben: "its creator or an owner", owner: "is removed"},
		{command: "/approve", ann: ownersOnly, owner: "Nothing like that"},
		{command: "/deny", ann: ownersOnly, owner: "Nothing like that"},
		{command: "/answer always", ann: ownersOnly, owner: "In a group"},
		{command: "/claim CODE", ann: "has an owner already"},
		{command: "/web", ann: "#/link/"},
		{command: "/link WRONG", ann: "code is wrong"},
		{command: "/unlink telegram:1002", ann: "no such link"},
		{command: "/sessions", ann: annsMark, ben: "/sessions resume"},
		{command: "/compact", ann: "ummar"},
		{command: "/stop", ann: "not working on anything"},
		{command: "/new", ann: "new conversation"},
		{command: "/sessions delete 1", ann: "is deleted"},
		{command: "/allow 1004", ann: ownersOnly, owner: "is allowed now"},
		{command: "/revoke 1002", ann: ownersOnly, owner: "no longer allowed"},
	}
}

// furnish starts a daemon on which Ann has one of everything, and returns the table for it.
func furnish(t *testing.T) (*Env, []right) {
	page, _ := site(t, `<div class="result"><a class="result__a" href="https://example.org/">a public page</a></div>`)
	e := OnTelegram(t).Set("channels.telegram.allow", []string{"1002", "1003"}).Set("sandbox.approved", []string{"echo on the host"}).
		Set("budget.member_tokens_per_day", 5_000_000). // Ben goes through the table twice
		Set("web.allow_private", []string{strings.TrimPrefix(page, "http://")}).
		Set("web.search", []map[string]string{{"provider": "duckduckgo", "url": page}})
	withConsole(t, e)
	// Ann's background task waits for the model until the end of the table, however slow the machine is.
	e.Set("agent.deadline", "1h")
	e.MainModel()["first_token_timeout"], e.MainModel()["silence_timeout"] = "1h", "1h"
	e.Start().Model.Housekeeping(Say("A summary."))
	find := func(pattern, text string) string {
		t.Helper()
		match := regexp.MustCompile(pattern).FindStringSubmatch(text)
		if match == nil {
			t.Fatalf("%q lacks %s", text, pattern)
		}
		return match[1]
	}
	write := func(path, content string) Call { return Tool("write_file", "path", path, "content", content) }
	task, errand := Tool("shell", "command", "sleep 600 # "+annsMark, "background", true), Word()
	e.Model.On(errand, Stall)
	results := e.Turn(Incoming{From: Ann, Text: annsMark, File: &File{Name: "sent.txt", Data: []byte(annsMark)}},
		shell("pwd"), task, task, saveMemory("The boat is called "+annsMark), saveMemory("Plays the oboe"),
		write("diary", "dear "+annsMark), write("skills/trips/SKILL.md", "---\ndescription: Trips\n---\n"+annsMark),
		write("routines/daily.yaml", "description: "+annsMark+"\nsteps: [{tool: read_file, args: {path: diary}}]"),
		Tool("python", "code", "kept = '"+annsMark+"'"),
		Tool("gene", "action", "save", "name", "ledgers", "triggers", []string{"ledger"}, "strategy", "Add up twice."),
		component("gadget", "description: "+annsMark+"\ntools: [{name: whirr, description: d, run: [sh, main.sh]}]", "true"),
		Tool("delegate", "tasks", []string{errand}, "background", true)).Results()
	for _, result := range results {
		Worked(t, result)
	}
	e.Slash(Ann, "/persona "+annsMark)
	e.Slash(Ann, "/remind 5h "+annsMark)
	goal := e.Send(Incoming{From: Ann, Text: "/goal " + annsMark}, Stall)
	e.AwaitRequest(goal, 0)
	e.Deliver(Incoming{From: Ann, Text: "/stop"})
	e.Flush(Ann)
	ids := strings.NewReplacer("{job}", find(`process (\w{6})\b`, results[1]), "{other job}", find(`process (\w{6})\b`, results[2]),
		"{memory}", find(`Saved as (\w+)`, results[3]), "{spare}", find(`Saved as (\w+)`, results[4]), "{task}", find(`(\w{8}):`, e.Slash(Ann, "/tasks")))
	table := rights(page, find(`(/\S+)`, results[0]))
	for i := range table {
		table[i].command, table[i].call.Args = ids.Replace(table[i].command), ids.Replace(table[i].call.Args)
	}
	return e, table
}

// exercise returns the outcome of a row for a person who is admitted.
func (r right) exercise(e *Env, user int64) string {
	switch {
	case r.command != "":
		defer e.Flush(user) // a second letter must not pass for the next row's answer
		return e.Slash(user, r.command)
	case r.call.Name == "ask": // it has no result, as it ends the turn
		cue := Word()
		e.Model.On(cue, Forever(func(int) Call { return r.call }))
		return e.Slash(user, cue)
	}
	return e.Use(user, r.call)
}

// exerciseInGroup tries a row in a group, and returns once it has been dealt with.
func (r right) exerciseInGroup(e *Env, user, group int64) {
	in := Incoming{From: user, Group: group, Mention: true}
	switch {
	case r.command != "":
		e.Deliver(Incoming{From: user, Group: group, Text: r.command})
		e.Turn(in)
	case r.call.Name == "ask":
		e.Send(in, Then("Done.", r.call))
		e.AwaitText(in.Room(), r.ann)
	default:
		e.Turn(in, r.call)
	}
}

// What works for Ann at the end shows that the others have changed nothing of hers.
func TestRightsOfAStrangerAnotherMemberAndAMember(t *testing.T) {
	e, table := furnish(t)
	var cues []string
	for _, row := range table {
		if row.command != "" {
			e.Deliver(Incoming{From: outsider, Text: row.command})
		} else {
			cues = append(cues, e.Send(Incoming{From: outsider}, Then("Done.", row.call)))
		}
	}
	e.AwaitText(DM(outsider), e.Person(outsider))
	e.Flush(Ben) // a platform's messages are routed in order

	shown, asked := e.Board().Text(DM(Ann)), len(e.Model.All())
	for _, row := range table {
		Has(t, "Ben's "+row.name(), row.exercise(e, Ben), cmp.Or(row.ben, row.ann))
	}
	const group = 7
	e.Turn(Incoming{From: Ann, Group: group, Mention: true}) // sharing a group with her gives Ben nothing of her own
	for _, row := range table {
		row.exerciseInGroup(e, Ben, group)
	}
	for _, request := range e.Model.All()[asked:] {
		Lacks(t, "a request for Ben", string(request.Raw), annsMark)
	}
	Lacks(t, "Ben's chats", e.Board().Ever(DM(Ben))+e.Board().Ever(Group(group)), annsMark)
	if now := e.Board().Text(DM(Ann)); now != shown || len(e.Board().Files(DM(Ben)))+len(e.Board().Files(Group(group))) > 0 {
		t.Errorf("Ben was sent a file, or Ann was sent %q", strings.TrimPrefix(now, shown))
	}

	for _, row := range table {
		Has(t, "Ann's "+row.name(), row.exercise(e, Ann), row.ann)
	}
	if told := e.Board().In(DM(outsider)); len(told) != 1 || slices.ContainsFunc(cues, func(cue string) bool { return len(e.Model.Requests(cue)) > 0 }) {
		t.Errorf("the stranger reached the model, or was told more than their id: %+v", told)
	}
}

func TestRightsOfAnOwnerAndTheTableIsComplete(t *testing.T) {
	e, table := furnish(t)
	e.Flush(Owner)
	request := e.Turn(Incoming{From: Owner}, Tool("load_tools"))
	var offered []struct{ Function struct{ Name string } }
	if err := json.Unmarshal(request.Tools, &offered); err != nil {
		t.Fatal(err)
	}
	var names []string
	for _, tool := range offered {
		names = append(names, tool.Function.Name)
	}
	for _, match := range regexp.MustCompile(`(?m)^(/\w+) — |(?:^|; )(\w+) \(`).FindAllStringSubmatch(e.Slash(Owner, "/help")+request.Results()[0], -1) {
		names = append(names, match[1]+match[2])
	}
	Has(t, "what there is", strings.Join(names, " "), "read_file", "python", "/allow")
	for _, name := range names {
		if !slices.ContainsFunc(table, func(row right) bool { return row.name() == name }) {
			t.Errorf("the table lacks %s", name)
		}
	}
	for _, row := range table {
		Has(t, "the owner's "+row.name(), row.exercise(e, Owner), cmp.Or(row.owner, row.ben, row.ann))
	}
}
