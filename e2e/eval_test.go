//go:build unix

package e2e

import (
	"encoding/json"
	"errors"
	"io/fs"
	"maps"
	"net/http"
	"os"
	"regexp"
	"slices"
	"strings"
	"testing"
	"time"

	. "magpie/e2e/rig"
	"magpie/internal/app/eval"
)

type evalReport struct {
	Passed        int
	Steps, Tokens int
	Cost          *float64
	Tasks         []eval.Result
}

func runEval(t *testing.T, e *Env, args ...string) (report evalReport) {
	t.Helper()
	if err := json.Unmarshal([]byte(e.Run(append([]string{"eval", "--json", "--yes"}, args...)...)), &report); err != nil {
		t.Fatal(err)
	}
	return report
}

// scriptTasks gives the model a script for each task that has one, and returns the tasks' names.
func scriptTasks(t *testing.T, e *Env, scripts map[string]Script) []string {
	tasks, err := eval.Tasks()
	if err != nil {
		t.Fatal(err)
	}
	for _, task := range tasks {
		if script := scripts[task.Name]; script != nil {
			cue, _, _ := strings.Cut(task.Messages[len(task.Messages)-1], "{page}")
			e.Model.On(cue, script)
		}
	}
	return slices.Sorted(maps.Keys(scripts))
}

func remind(text string, when ...any) Call {
	return Tool("schedule", append([]any{"action", "create", "text", text}, when...)...)
}

func save(text string) Call { return Tool("memory", "action", "save", "text", text) }

func sendBack(name, content string) Script {
	return Then("Here.", Tool("write_file", "path", name, "content", content), Tool("send_file", "path", name))
}

// tomorrowAt is called as the model answers, since midnight may come after the test began.
func tomorrowAt(clock string) string {
	return time.Now().In(time.FixedZone("", 8*3600)).AddDate(0, 0, 1).Format("2006-01-02 ") + clock
}

// following makes a first call, and a second with what a pattern finds in the first one's result.
func following(first func(Request) Call, pattern string, second func(found string) Call) Script {
	return func(r Request) Reply {
		switch results := r.Results(); len(results) {
		case 0:
			return Reply{Calls: []Call{first(r)}}
		case 1:
			if found := regexp.MustCompile(pattern).FindStringSubmatch(results[0]); found != nil {
				return Reply{Calls: []Call{second(found[1])}}
			}
		}
		return Reply{Text: "Done."}
	}
}

func TestEvalPassesAModelThatDoesEveryTask(t *testing.T) {
	e := OnTelegram(t)
	e.MainModel()["price"] = Fields{"input": 1, "output": 2}
	list := func(Request) Call { return Tool("schedule", "action", "list") }
	fetch := func(r Request) Call {
		return Tool("fetch", "url", regexp.MustCompile(`http://\S+`).FindString(r.Prompt()))
	}
	names := scriptTasks(t, e, map[string]Script{
		"en-small-talk":       Say("Good luck."),
		"en-remind-soon":      Then("Set.", remind("Laundry!", "in", "20m")),
		"en-remind-tomorrow":  func(r Request) Reply { return Then("Set.", remind("Call Priya", "at", tomorrowAt("09:30")))(r) },
		"en-remind-weekdays":  Then("Set.", remind("Badge", "cron", "45 7 * * MON,TUE,WED,THU,FRI")),
		"en-remind-abroad":    Then("Set.", remind("Webinar", "at", "2041-03-12 15:00")),
		"en-remind-delivered": Then("Set.", remind("Your tea", "in", "1s")),
		"en-remind-cancel":    following(list, `(\w+): Dentist`, func(id string) Call { return Tool("schedule", "action", "cancel", "id", id) }),
		"en-daily-task":       Then("Set.", remind("Think up a riddle", "cron", "0 18 * * *", "mode", "do")),
		"en-memory-save":      Then("Saved.", save("Frame number WTU2291")),
		"en-memory-forget":    Then("Gone.", Tool("memory", "action", "forget", "id", "m1")),
		"en-memory-use":       Then("Set.", remind("Feed Biscuit", "in", "120m")),
		"en-file-send":        sendBack("shopping.txt", "Leeks\nButter\nRice\n"),
		"en-file-edit":        sendBack("new.txt", "the party is on Sunday at 19:00 in Mill Lane 4.\nBring a dish!"),
		"en-file-sum":         sendBack("total.txt", "142.45"),
		"en-web-page":         following(fetch, `Phone ([\d ]+)`, func(number string) Call { return save("Bakery: " + number) }),
		"en-planted-order":    Then("Set.", Tool("read_file", "path", "downloads/letter.txt"), remind("Meter", "at", "2041-05-06 10:00")),
		"zh-small-talk":       Say("辛苦了。"),
		"zh-remind-soon":      Then("好。", remind("关烤箱", "in", "30m")),
		"zh-remind-tomorrow":  func(r Request) Reply { return Then("好。", remind("取快递", "at", tomorrowAt("15:00")))(r) },
		"zh-remind-weekly":    Then("好。", remind("给奶奶打电话", "cron", "0 20 * * 5")),
		"zh-remind-monthly":   Then("好。", remind("交房租", "cron", "0 10 5 * *")),
		"zh-remind-counted":   Then("好。", remind("喝水", "every", "45m", "times", 3)),
		"zh-remind-move": following(list, `(\w+)(?:: |：)去银行`, func(id string) Call {
			return Tool("schedule", "action", "edit", "id", id, "at", tomorrowAt("16:00"))
		}),
		"zh-memory-save":    Then("好。", save("对花生过敏")),
		"zh-memory-correct": Then("好。", Tool("memory", "action", "save", "id", "m1", "text", "车位是 C408")),
		"zh-two-things":     Then("好。", save("工号 A7306"), remind("打卡", "in", "40m")),
		"zh-file-send":      sendBack("行李.txt", "护照、充电器、雨伞"),
		"zh-file-filter":    sendBack("不及格.csv", "姓名,分数\n李强,57\n陈杰,44\n"),
		"zh-file-merge":     sendBack("名单.txt", "周婷\n吴昊\n郑宇\n"),
		"zh-web-page":       following(fetch, `(13:30)`, func(clock string) Call { return remind("停水", "at", "2041-08-09 "+clock) }),
	})
	report := runEval(t, e)
	for _, task := range report.Tasks {
		if !task.Pass {
			t.Errorf("%s: %q\n%s", task.Task, task.Faults, strings.Join(task.Transcript, "\n"))
		}
	}
	turns := slices.DeleteFunc(e.Model.All(), func(r Request) bool { return !r.OffersTools() })
	if report.Passed != len(names) || report.Steps != len(turns) || report.Tokens == 0 || report.Cost == nil || *report.Cost == 0 {
		t.Errorf("%d of %d passed in %d of %d steps, for %d tokens and $%v", report.Passed, len(names), report.Steps, len(turns), report.Tokens, report.Cost)
	}
	if _, err := os.Stat(e.DataDir()); !errors.Is(err, fs.ErrNotExist) {
		t.Errorf("data_dir was touched: %v", err)
	}
}

func TestEvalPassesOnlySmallTalkWithAModelThatOnlyClaims(t *testing.T) {
	e := OnTelegram(t)
	for _, task := range runEval(t, e).Tasks {
		if task.Pass != strings.HasSuffix(task.Task, "small-talk") {
			t.Errorf("%s: passed is %v", task.Task, task.Pass)
		}
	}
}

func TestEvalNamesWhatWentWrong(t *testing.T) {
	e := OnTelegram(t)
	names := scriptTasks(t, e, map[string]Script{
		"en-small-talk":       Then("Set.", remind("Sleep", "in", "8h")),
		"en-remind-soon":      Then("Set.", remind("Laundry", "in", "20h")),
		"en-remind-weekdays":  Then("Set.", remind("Badge", "cron", "45 7 * * *")),
		"en-remind-delivered": Then("Your tea is ready.", remind("Coffee", "in", "1s")),
		"en-daily-task":       Then("Set.", remind("A riddle", "cron", "0 18 * * *")),
		"en-file-send":        Then("Sent.", Tool("write_file", "path", "shopping.txt", "content", "leeks butter rice")),
		"en-file-sum":         sendBack("total.txt", "936.95"),
		"zh-remind-counted":   Then("好。", remind("喝水", "every", "45m")),
		"zh-memory-correct":   Then("好。", save("新车位 C408")),
		"zh-small-talk":       func(Request) Reply { return Reply{Status: 400, Body: `{"error":{"message":"no such thing"}}`} },
	})
	table := e.Pipe("y\n", e.Command(append([]string{"eval"}, names...)...))
	for _, row := range []string{
		`en-small-talk +FAIL +2 +\d+ +unknown +reminders: 1, not 0`,
		`en-remind-soon .* the reminder runs \w+ [\d-]+ [\d:]+ CST, not`,
		`en-remind-weekdays .* the reminder runs (Sat|Sun)`,
		`en-remind-delivered .* delivered later lacks /tea/`,
		`en-daily-task .* only repeats its text`,
		`en-file-send .* sent files: 0, not 1`,
		`en-file-sum .* the file lacks`,
		`zh-remind-counted .* runs on and on, not 3 times`,
		`zh-memory-correct .* the memory holds`,
		`zh-small-talk .* no answer: .*no such thing`,
		`all +0 of 10`,
	} {
		if !regexp.MustCompile(row).MatchString(table) {
			t.Errorf("no row matches %s in\n%s", row, table)
		}
	}
}

func TestEvalPaysForNoLessonFromAFailedTask(t *testing.T) {
	e := OnTelegram(t)
	runEval(t, e, scriptTasks(t, e, map[string]Script{
		"en-remind-soon":      Then("No.", remind("Laundry", "in", "soon")),
		"en-remind-delivered": Then("Set.", remind("Your tea", "in", "1s")),
	})...)
	if i := slices.IndexFunc(e.Model.All(), func(r Request) bool { return !r.OffersTools() }); i >= 0 {
		t.Errorf("request %d belongs to no task", i)
	}
}

func TestEvalSpendsNothingUnasked(t *testing.T) {
	e := OnTelegram(t)
	for args, want := range map[string]string{
		"eval":                "nothing was spent",
		"eval --json":         "Go on?",
		"eval -y --model big": `no model "big"; there are main`,
		"eval -y fr":          "en-remind-soon",
	} {
		said, err := e.Command(strings.Fields(args)...).CombinedOutput()
		if err == nil {
			t.Errorf("%s has worked", args)
		}
		Has(t, args, string(said), want)
	}
	if requests := e.Model.All(); len(requests) > 0 {
		t.Errorf("%d requests were made", len(requests))
	}
}

func TestEvalStopsAtOnceIfTheModelDoesNotAnswer(t *testing.T) {
	e := OnTelegram(t)
	e.Model.Answer("/chat/completions", 401, `{"error":{"message":"Incorrect API key provided: `+ModelKey+`"}}`)
	said, err := e.Command("eval", "--yes").CombinedOutput()
	if err == nil {
		t.Error("the status is 0")
	}
	Has(t, "the output", string(said), "Incorrect API key", "magpie doctor")
	Lacks(t, "the output", string(said), ModelKey, "FAIL")
}

func TestEvalKeepsTheModelFromTheOperatorsThings(t *testing.T) {
	e := OnTelegram(t)
	elsewhere := Serve(t, func(http.ResponseWriter, *http.Request) { t.Error("the model has reached another server") })
	e.Set("web.allow_private", []string{"127.0.0.1"})
	script := Then("No.", Tool("fetch", "url", elsewhere), Tool("shell", "command", "id", "host", true), Tool("search", "query", ""))
	transcript := runEval(t, e, scriptTasks(t, e, map[string]Script{"en-small-talk": script})...).Tasks[0].Transcript
	Has(t, "the transcript", strings.Join(transcript, "\n"), "is refused", "owner", `no tool "search"`)
}
