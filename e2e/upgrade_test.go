//go:build unix

package e2e

import (
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"net/http"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	. "magpie/e2e/rig"
	"magpie/internal/app/backup"
	"magpie/store"
	"magpie/store/bolt"
)

// releases has a folder for each release: its configuration, a backup of its data, and the names of the legacies in that.
// One that has a database too holds the same legacies in PostgreSQL.
// docs/internals/testing.md says how to add one. None is ever changed.
const releases = "testdata/releases"

// legacy is one kind of data that a release leaves to every later one. Its check must hold on any later day.
type legacy struct {
	name    string
	command string // a release has this legacy if its /help lists the command
	leave   func(*testing.T, *Env)
	check   func(*testing.T, *Env)
}

var legacies = []legacy{
	{"settings", "/timezone",
		func(_ *testing.T, e *Env) {
			e.Slash(Owner, "/allow "+e.Person(Ben))
			e.Slash(Ann, "/timezone Europe/Lisbon")
		},
		func(_ *testing.T, e *Env) {
			e.Turn(Incoming{From: Ben})
			awaitAnswer(e, Ann, "/timezone", "Europe/Lisbon")
		}},
	{"chats", "/new",
		func(_ *testing.T, e *Env) {
			e.Turn(Incoming{From: Ann, Text: "an earlier talk of herons"})
			e.Slash(Ann, "/new")
			e.Turn(Incoming{From: Ann, Text: "记住这只喜鹊"}, Tool("write_file", "path", "notes/kept.txt", "content", "still here"))
		},
		func(t *testing.T, e *Env) {
			last := e.Turn(Incoming{From: Ann}, Tool("read_file", "path", "notes/kept.txt"))
			Has(t, "the history", last.Text(), "记住这只喜鹊")
			Has(t, "the file", last.Results()[0], "still here")
			awaitAnswer(e, Ann, "/sessions", "herons")
		}},
	{"jobs", "/tasks",
		func(t *testing.T, e *Env) {
			Worked(t, e.Use(Ben, Tool("schedule", "action", "create", "mode", "say", "cron", "15 7 29 2 *", "text", "water the fern")))
			Worked(t, e.Use(Ben, Tool("schedule", "action", "create", "mode", "do", "cron", "0 9 1 3 *", "text", "sum up the year")))
		},
		func(_ *testing.T, e *Env) { awaitAnswer(e, Ben, "/tasks", "water the fern", "sum up the year") }},
	{"memory", "/memory",
		func(t *testing.T, e *Env) { Worked(t, e.Use(Ann, saveMemory("周三去苏州见供应商李经理"))) },
		func(t *testing.T, e *Env) { Has(t, "a search", e.Use(Ann, searchMemory("苏州")), "李经理") }},
	{"genes", "/genes",
		func(t *testing.T, e *Env) {
			Worked(t, e.Use(Ann, Tool("gene", "action", "save", "name", "invoices", "triggers", []string{"invoice"}, "strategy", "Open the ledger first.")))
		},
		func(_ *testing.T, e *Env) { awaitAnswer(e, Ann, "/genes", "invoices") }},
	{"goal", "/goal",
		func(_ *testing.T, e *Env) {
			e.Model.On("plant the orchard", Stall)
			e.Slash(Ben, "/goal plant the orchard")
			e.AwaitRequest("plant the orchard", 0)
			e.Slash(Ben, "/stop")
		},
		func(_ *testing.T, e *Env) { awaitAnswer(e, Ben, "/goal", "plant the orchard", "paused") }},
	{"approval", "/approve",
		func(_ *testing.T, e *Env) {
			e.Model.On(parked, parkedScript)
			e.Deliver(Incoming{From: Owner, Text: parked})
			e.AwaitText(DM(Owner), "uptime")
		},
		func(t *testing.T, e *Env) { // only a fixture of the last minutes can still be denied
			e.Deliver(Incoming{From: Owner, Text: "/deny"})
			e.Await("the turn to go on or expire", func() bool {
				return e.Count(DM(Owner), "the parked turn has ended")+e.Count(DM(Owner), "Nobody approved") > 0
			})
			Has(t, "the history", e.Turn(Incoming{From: Owner}).Text(), parked, "error:")
		}},
	{"tallies", "/usage", func(*testing.T, *Env) {}, checkTallies},
	// The rest each have a group of the owner's to themselves.
	{"plan", "/plan",
		func(_ *testing.T, e *Env) {
			e.Send(inGroup(11, "make a plan"), Then("", Tool("plan", "steps", []any{
				step("first", Tool("write_file", "path", "planned", "content", "x")), step("second", Tool("shell", "command", "uptime", "host", true), "first"),
			})))
			e.AwaitText(Group(11), "uptime")
		},
		func(t *testing.T, e *Env) { // a message ends the wait, if that has not expired
			Has(t, "the history", e.Turn(inGroup(11, "")).Text(), "[Step first (write_file)] worked", "[Step second (shell)] missed")
		}},
	{"subagents", "/agents",
		func(_ *testing.T, e *Env) {
			e.Model.On(quickTask, Say(`{"birds": 3}`))
			e.Model.On(slowTask, Stall)
			e.Model.On(delegating, delegatingScript)
			e.Deliver(inGroup(12, delegating))
			e.AwaitRequest(slowTask, 0)
		},
		func(t *testing.T, e *Env) {
			Has(t, "the brief", e.AwaitRequest(slowTask, 0).Text(), "You are a subagent.", `"birds": 3`, `"required"`)
			e.AwaitText(Group(12), "the subagents have counted")
			Has(t, "their answers", e.AwaitRequest(delegating, 0).Results()[0], "[Task 1 has answered]\n{\"birds\": 3}", "[Task 2 has answered]\n{\"birds\": 7}")
		}},
	{"background", "/agents",
		func(_ *testing.T, e *Env) {
			e.Model.On(backgroundTask, Stall)
			e.Turn(inGroup(13, ""), Tool("delegate", "tasks", []string{backgroundTask}, "background", true))
			e.AwaitRequest(backgroundTask, 0)
		},
		func(_ *testing.T, e *Env) { e.AwaitText(Group(13), "Background subagent done: "+backgroundTask) }},
	{"run", "/tasks",
		func(_ *testing.T, e *Env) {
			e.Model.On(runningJob, Stall)
			e.Turn(inGroup(14, ""), Tool("schedule", "action", "create", "mode", "check", "in", "1s", "text", runningJob))
			e.AwaitRequest(runningJob, 0)
		},
		func(t *testing.T, e *Env) {
			e.AwaitText(Group(14), "the nest is empty")
			e.Await("its outcome", func() bool {
				return strings.Contains(e.Turn(inGroup(14, ""), Tool("schedule", "action", "history")).Results()[0], "sent\nthe nest is empty")
			})
			Lacks(t, "the chat", e.Board().Text(Group(14)), "not to be shown")
		}},
	{"routine", "/run",
		func(_ *testing.T, e *Env) {
			const steps = "steps: [{tool: write_file, args: {path: a, content: b}}, {tool: shell, args: {command: 'touch begun; sleep 600'}}]"
			e.Turn(inGroup(15, ""), Tool("write_file", "path", "routines/nap.yaml", "content", steps))
			e.Deliver(Incoming{From: Owner, Group: 15, Text: "/run nap"})
			e.Await("its second step", func() bool {
				begun, _ := filepath.Glob(e.DataDir() + "/workspaces/*/*/begun")
				return begun != nil
			})
		},
		func(t *testing.T, e *Env) {
			Has(t, "the request", e.AwaitRequest(handedOver, 0).Text(), "step 2 failed", "outcome is unknown")
			e.AwaitText(Group(15), "the model took over")
		}},
	{"recalled", "/memory",
		func(t *testing.T, e *Env) {
			e.Turn(inGroup(16, ""), saveMemory("The garage locker is named Zebulon"))
			e.Deliver(Incoming{From: Owner, Group: 16, Text: "/new"})
			e.AwaitText(Group(16), "new conversation")
			Has(t, "the request", e.Turn(inGroup(16, "What is the garage locker named?"), searchMemory("locker")).Text(), "Zebulon")
		},
		func(t *testing.T, e *Env) {
			shown := regexp.MustCompile(`(\w+) · general · .*Zebulon`).FindAllStringSubmatch(e.Turn(inGroup(16, "")).Text(), -1)
			if len(shown) != 2 {
				t.Fatalf("the notes and the result show %q", shown)
			}
			e.Deliver(Incoming{From: Owner, Group: 16, Text: "/forget " + shown[0][1]})
			e.AwaitText(Group(16), "Forgotten")
			Lacks(t, "the request", e.Turn(inGroup(16, "")).Text(), "Zebulon")
		}},
	{"unsent", "/help", // it comes last, as nothing is sent after it
		func(_ *testing.T, e *Env) {
			e.Board().Outage(true)
			e.AwaitRequest(e.Send(inGroup(17, ""), Say("this was left unsent")), 0)
			time.Sleep(Settle)
		},
		func(_ *testing.T, e *Env) { e.AwaitText(Group(17), "this was left unsent") }},
}

func inGroup(group int64, text string) Incoming {
	return Incoming{From: Owner, Group: group, Mention: true, Text: text}
}

func step(id string, call Call, after ...string) map[string]any {
	return map[string]any{"id": id, "tool": call.Name, "args": json.RawMessage(call.Args), "after": after}
}

// The cues of the work that a release leaves unfinished.
const (
	delegating          = "have the birds counted"
	quickTask, slowTask = "count the herons", "add the magpies"
	backgroundTask      = "sort the feathers"
	runningJob          = "look at the nest"
	handedOver          = "The routine nap has stopped"
)

var delegatingScript = Then("the subagents have counted",
	Tool("delegate", "tasks", []string{quickTask, slowTask}, "pipeline", true, "shape", map[string]any{"type": "object", "required": []string{"birds"}}))

// finishWork has the model answer that work, which goes on as soon as the daemon starts.
func finishWork(e *Env) {
	e.Model.On(parked, parkedScript)
	e.Model.On(delegating, delegatingScript)
	e.Model.On(slowTask, Say("```json\n{\"birds\": 7}\n```"))
	e.Model.On(backgroundTask, Say("They are sorted."))
	e.Model.On(runningJob, Then("not to be shown", Tool("notify", "text", "the nest is empty")))
	e.Model.On(handedOver, Say("the model took over"))
}

const parked = "ask the host for its uptime"

var parkedScript = Then("the parked turn has ended", Tool("shell", "command", "uptime", "host", true))

// awaitAnswer repeats a command, since a job that has fallen due, or a letter that was left unsent, may come before its answer.
func awaitAnswer(e *Env, user int64, command string, parts ...string) {
	for _, part := range parts {
		e.Await(command+" to show "+part, func() bool { return strings.Contains(e.Slash(user, command), part) })
	}
}

// checkTallies reads a second copy at a time before any tally has expired.
func checkTallies(t *testing.T, e *Env) {
	other := e.Twin()
	other.Environ = append(other.Environ, "STATE_DIRECTORY="+other.DataDir())
	e.Pipe("", other.Bare("restore", filepath.Join(e.Dir, "data.tar.gz"), "--config", other.Write("config.yaml", releaseConfig)))
	synctest.Test(t, func(t *testing.T) {
		db, err := bolt.Open(filepath.Join(other.DataDir(), backup.StoreFile))
		if err != nil {
			t.Fatal(err)
		}
		days, err := db.Scopes(t.Context(), string(store.Tallies))
		if len(days) == 0 {
			t.Fatal("no day has a tally: ", err)
		}
		spent, err := store.Tallies.List(t.Context(), db, days[0])
		if err := errors.Join(err, db.Close()); err != nil || len(spent) == 0 || spent[0] == (store.Spend{}) {
			t.Errorf("the tallies are %v: %v", spent, err)
		}
	})
}

// releaseConfig is the configuration that a new fixture gets.
const releaseConfig = `data_dir: ${STATE_DIRECTORY:-./data}
timezone: Asia/Shanghai
owners: ["telegram:1001"]
models:
  - {name: main, base_url: "${MODEL_URL}", api_key: "${RIG_MODEL_KEY}", model: scripted, context_window: 64000}
channels:
  telegram: {token: "${TELEGRAM_TOKEN}", api_url: "${TELEGRAM_URL}", allow: [1002], pace: false}
agent: {max_steps: 40, deadline: 10m}
scheduler: {min_interval: 2m}
sandbox: {network: false}
`

// onDatabase is added to a fixture's configuration to run it on PostgreSQL.
const onDatabase = "store: {url: %q}\n"

// runOn starts the daemon on a configuration's text.
func runOn(e *Env, config string) {
	e.Write("config.yaml", config)
	e.Environ = []string{"MODEL_URL=" + e.Model.URL, fmt.Sprint("TELEGRAM_TOKEN=", e.Config()["token"]), fmt.Sprint("TELEGRAM_URL=", e.Config()["api_url"])}
	e.Spawn(e.Bare("run"))
}

func TestOperateEveryReleasesDataOpens(t *testing.T) {
	t.Parallel()
	folders, err := filepath.Glob(releases + "/*")
	if len(folders) == 0 {
		t.Fatal("there are no fixtures: ", err)
	}
	for _, folder := range folders {
		t.Run(filepath.Base(folder), func(t *testing.T) { checkRelease(t, folder, "") })
		if sql, err := os.ReadFile(folder + "/database.sql"); err == nil {
			t.Run(filepath.Base(folder)+" on PostgreSQL", func(t *testing.T) { checkRelease(t, folder, Postgres.Restore(t, string(sql))) })
		}
	}
}

// checkRelease runs a fixture on its store file or, if there is a URL, on that database.
func checkRelease(t *testing.T, folder, url string) {
	e, config := OnTelegram(t), read(t, folder+"/config.yaml")
	e.Write("config.yaml", config)
	e.Environ = []string{"MODEL_URL=" + e.Model.URL}
	e.Pipe("", e.Bare("restore", e.Write("data.tar.gz", read(t, folder+"/data.tar.gz"))))
	if url != "" {
		config += fmt.Sprintf(onDatabase, url)
	}
	finishWork(e)
	for range 90 { // a new fake counts its updates from 1, and the release has seen the first of them
		e.Deliver(Incoming{From: Ann, Group: 9, Text: "talk"})
	}
	runOn(e, config)
	unchecked := read(t, folder+"/legacies.txt")
	for _, l := range legacies {
		if before, after, ok := strings.Cut(unchecked, l.name+"\n"); ok {
			unchecked = before + after
			l.check(t, e)
		}
	}
	if unchecked != "" {
		t.Errorf("nothing checks %q", unchecked)
	}

	cue := e.Send(Incoming{From: Ann}, func(Request) Reply {
		return Reply{Status: http.StatusUnauthorized, Body: `{"error":{"message":"Refused for the key ` + ModelKey + `"}}`}
	})
	e.AwaitRequest(cue, 0)
	e.Turn(Incoming{From: Ann})
	e.Stop()
	if now := read(t, e.ConfigPath()); now != config {
		t.Errorf("the configuration has become:\n%s", now)
	}
	Lacks(t, "the chats", e.Board().Ever(DM(Ann))+e.Board().Ever(DM(Owner)), ModelKey)
	if err := filepath.WalkDir(e.Dir, func(path string, entry fs.DirEntry, err error) error {
		if err == nil && entry.Type().IsRegular() {
			Lacks(t, path, read(t, path), ModelKey)
		}
		return err
	}); err != nil {
		t.Error(err)
	}
}

// leaveLegacies runs a release until it has left all that it can, and lists their names.
func leaveLegacies(t *testing.T, e *Env, config string) (left string) {
	runOn(e, config)
	help := e.Slash(Owner, "/help")
	for _, l := range legacies {
		if strings.Contains(help, l.command) {
			l.leave(t, e)
			left += l.name + "\n"
		}
	}
	e.Stop()
	return left
}

func TestWriteReleaseFixture(t *testing.T) {
	name := os.Getenv("MAGPIE_FIXTURE")
	if name == "" {
		t.Skip("MAGPIE_FIXTURE names no release")
	}
	url := Postgres.URL(t)
	leaveLegacies(t, New(t, NewTelegram(t)), releaseConfig+fmt.Sprintf(onDatabase, url))
	e := OnTelegram(t)
	left := leaveLegacies(t, e, releaseConfig)

	folder := filepath.Join(releases, name)
	if err := errors.Join(os.MkdirAll(releases, 0o755), os.Mkdir(folder, 0o755)); err != nil {
		t.Fatal(err)
	}
	_, err := backup.Backup{Dir: e.DataDir(), Version: name, Progress: func(backup.Count) {}, Warn: func(path, why string) { t.Error(path, why) },
		Snapshot: func(to io.Writer) error { return bolt.Snapshot(filepath.Join(e.DataDir(), backup.StoreFile), to) },
	}.Write(t.Context(), folder+"/data.tar.gz")
	err = errors.Join(err, os.WriteFile(folder+"/database.sql", []byte(Postgres.Dump(t, url)), 0o644))
	if err := errors.Join(err, os.WriteFile(folder+"/config.yaml", []byte(releaseConfig), 0o644), os.WriteFile(folder+"/legacies.txt", []byte(left), 0o644)); err != nil {
		t.Fatal(err)
	}
}
