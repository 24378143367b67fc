package scheduler

import (
	"errors"
	"strings"
	"testing"
	"time"

	"magpie/agent/tools/tooltest"
	"magpie/internal/feature"
	"magpie/store"
	"magpie/store/bolt/bolttest"
)

const createWeather = `{"action": "create", "mode": "do", "text": "weather", "cron": "0 8 * * 1-5", "in": "", "times": 0, "host_commands": [""]}`

func newCall() *feature.Call { return &feature.Call{Origin: ann} }

// newSchedule returns the tool, and a function that expects a result of it and commits the call.
func newSchedule(t *testing.T) (feature.Tool, func(call *feature.Call, args, want string) []store.Task) {
	db := bolttest.Open(t)
	tool := (&Scheduler{Store: db, Zone: time.UTC}).tool()
	return tool, func(call *feature.Call, args, want string) []store.Task {
		t.Helper()
		if result := tooltest.Expect(t, tool, call, args, want); strings.HasPrefix(result, "error:") && !call.Empty() {
			t.Errorf("%s was refused, but has effects", args)
		}
		if err := db.Apply(t.Context(), call.Effects); err != nil {
			t.Fatal(err)
		}
		return call.Tasks
	}
}

func TestSchedule(t *testing.T) {
	tool, use := newSchedule(t)
	if size := len(tool.Name) + len(tool.Doc) + len(tool.Schema); size > 1500 {
		t.Errorf("the tool adds %d bytes to every request", size)
	}
	id := use(newCall(), createWeather, "08:00")[0].ID
	for _, step := range [][2]string{
		{`"list"`, "Task " + id + ": weather"},
		{`"edit", "text": "news", "every": "2h"`, "then every 2h\nThen: "},
		{`"pause"`, "Paused: news"},
		{`"list"`, "Next: paused"},
		{`"resume"`, "Resumed"},
		{`"history"`, "Nothing has run"},
		{`"run"`, "Started"},
		{`"run"`, "error: it is running already"},
		{`"cancel"`, "Cancelled: news"},
		{`"cancel"`, "error: nothing scheduled here"},
		{`"list"`, "Nothing is scheduled"},
		{`"snooze"`, "error: the action"},
	} {
		use(newCall(), `{"id": "`+id+`", "action": `+step[0]+`}`, step[1])
	}
}

func TestARunBreedsNoRuns(t *testing.T) {
	_, use := newSchedule(t)
	id := use(newCall(), createWeather, "Created")[0].ID
	run := newCall()
	run.Unattended, run.Run = true, store.Run{Task: id}
	for _, action := range []string{"create", "edit", "resume", "run"} {
		use(run, `{"action": "`+action+`", "id": "`+id+`", "text": "stretch", "in": "10m"}`, "this is the run itself")
	}
	if use(run, `{"action": "cancel", "id": "`+id+`"}`, "Cancelled"); run.Interrupts != nil {
		t.Error("a run that cancels its task cannot answer")
	}
}

func TestTasksPerTurnAreCapped(t *testing.T) {
	_, use := newSchedule(t)
	use(&feature.Call{Origin: newCall().Origin, TasksMade: maxTasksPerTurn - 1}, createWeather, "Created. ")
	use(&feature.Call{Origin: newCall().Origin, TasksMade: maxTasksPerTurn}, createWeather, "error: one turn can create 20")
}

func TestHostCommandsAreApprovedAtCreationAndAtEachChange(t *testing.T) {
	tool, use := newSchedule(t)
	owner := func(approved bool) *feature.Call {
		return &feature.Call{Origin: newCall().Origin, Owner: true, Approved: approved}
	}
	asks := func(args, shown string) {
		t.Helper()
		call := owner(false)
		_, err := tool.Run(t.Context(), call, args)
		if needed, ok := errors.AsType[*feature.NeedsApproval](err); !ok || !strings.Contains(needed.Action, shown) || !call.Empty() {
			t.Errorf("%s gave %#v and %+v", args, err, call.Effects)
		}
	}
	const create = `{"action": "create", "mode": "check", "text": "disk\n$ ls", "every": "1h", "host_commands": ["df -h", "uptime"]}`
	use(newCall(), create, "error: only an owner")
	asks(create, "\n$ df -h\n$ uptime\n\nTask: \"disk\\n$ ls\"")
	edit := `{"action": "edit", "id": "` + use(owner(true), create, "$ df -h")[0].ID + `", `
	asks(edit+`"host_commands": ["free"]}`, ":\n$ free\n\n")
	asks(edit+`"every": "1m"}`, "every 1m")
	asks(edit+`"text": "other"}`, "$ uptime")
	if task := use(owner(false), edit+`"host_commands": ["none"]}`, "Changed")[0]; len(task.HostCommands) != 0 {
		t.Errorf("the task still has %q", task.HostCommands)
	}
}

func TestUnusedOptionsMayBeBlankInAnySpelling(t *testing.T) {
	_, use := newSchedule(t)
	for _, blank := range []string{`""`, `" "`, `0`, `0.0`, `"0"`, `"0s"`, `"0h0m"`, `"0 minutes"`, `"PT0S"`, `false`, `"False"`, `null`,
		`"null"`, `"None"`, `"none"`, `"N/A"`, `[]`, `"[]"`, `{}`, `"{}"`, `[""]`, `[null]`, `"0001-01-01T00:00:00Z"`} {
		args := `{"action": "Create", "text": "0", "in": "20m"`
		for name := range strings.FieldsSeq("id mode at every cron times until timezone idle quiet per_day model host_commands unknown") {
			args += `, "` + name + `": ` + blank
		}
		if tasks := use(newCall(), args+"}", "Created. "); len(tasks) != 1 || tasks[0].Text != "0" || tasks[0].Every != 0 {
			t.Errorf("%s made %+v", blank, tasks)
		}
	}
}
