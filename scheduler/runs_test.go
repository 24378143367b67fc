package scheduler

import (
	"context"
	"slices"
	"strings"
	"testing"
	"time"

	"magpie/agent/tools/tooltest"
	"magpie/internal/feature"
	"magpie/internal/i18n"
	"magpie/internal/redact"
	"magpie/store"
)

var (
	success  i18n.Phrase
	noCredit = i18n.Words("no credit")
)

// save commits what a change to a task returns.
func (r *rig) save(_ store.Task, effects store.Effects, err error) {
	r.Helper()
	r.must(err)
	r.must(r.Store.Apply(r.Context(), effects))
}

// slash sends one of Ann's chat commands, commits all but its answer, and returns that.
func (r *rig) slash(line string) string {
	r.Helper()
	call := newCall()
	answer := tooltest.Command(r.T, r.Feature(), call, line)
	call.Outbox = nil
	r.must(r.Store.Apply(r.Context(), call.Effects))
	return answer
}

func (r *rig) has(text string, wants ...string) {
	r.Helper()
	for _, want := range wants {
		if !strings.Contains(text, want) {
			r.Errorf("%q lacks %q", text, want)
		}
	}
}

func (r *rig) list() string {
	r.Helper()
	tasks, err := r.Scheduler.list(r.Context(), ann)
	r.must(err)
	return describe("", tasks...)
}

func (r *rig) history(id string) string {
	r.Helper()
	text, err := r.History(r.Context(), ann, id)
	r.must(err)
	return text
}

// chat delivers a run's failure, and drops its answer.
type chat struct{ feature.Chat }

func (chat) Answer(_ context.Context, message store.Outgoing) (effects store.Effects) {
	if message.Text != "the answer" {
		effects.Outbox = []store.Outgoing{message}
	}
	return effects
}

// work plays the turn loop: it ends the runs that wait, and returns them.
func (r *rig) work(reported string, failure i18n.Phrase) (runs []store.Input) {
	r.Helper()
	sessions, _, err := r.Store.Claim(r.Context(), "", 9)
	r.must(err)
	for _, session := range sessions {
		inbox, err := r.Store.Inbox(r.Context(), session.Session)
		r.must(err)
		turn := store.Turn{Origin: inbox[0].Origin, Task: inbox[0].Text, Run: inbox[0].Run}
		feature.Reported.Set(&turn.Run.State, reported)
		features := feature.Set{r.Feature()}
		kind, _ := features.Kind(turn.Run.Kind)
		work := feature.Work{Services: feature.Services{Store: r.Store, Secrets: new(redact.Secrets), Log: r.Log}, Lease: session.Lease, Kind: kind, Turn: turn, Chat: chat{}}
		work.Step.Consume = []uint64{inbox[0].Seq}
		r.must(work.End(r.Context(), feature.Ending{Answer: turn.Origin.Reply("the answer"), Failure: failure}))
		runs = append(runs, inbox[0])
	}
	return runs
}

// workHourly keeps the scheduler up for some hours, and ends its runs after each.
func (r *rig) workHourly(hours int, failure i18n.Phrase) (runs []store.Input) {
	r.Helper()
	for range hours {
		r.runFor(time.Hour)
		runs = append(runs, r.work("", failure)...)
	}
	return runs
}

func TestAfterDowntime(t *testing.T) {
	for _, c := range []struct {
		request    Request
		down       time.Duration
		want, next string
	}{
		{Request{Cron: "0 9 * * *"}, 7 * time.Hour, "late: it was due 2000-01-01 09:00", "01-02 09:00"},
		{Request{Cron: "0 9 * * *", Times: 2}, 7*time.Hour + time.Minute, "I skipped this, as it was due 2000-01-01 09:00", "2 runs left"},
		{Request{Cron: "0 9 * * *"}, 3*day + 2*time.Hour, "late: it was due 2000-01-04 09:00", "01-05 09:00"},
		{Request{Cron: "0 9 * * *", Until: "2000-01-02"}, 3*day + 2*time.Hour, "I skipped this", "Nothing is scheduled"},
		{Request{Cron: "0 9 * * *", Times: 1}, 20 * time.Hour, "late: it was due 2000-01-01 09:00", "Nothing is scheduled"},
		{Request{In: "1h"}, 90 * day, "late: it was due 2000-01-01 09:00", "Nothing is scheduled"},
	} {
		scenario(t, func(r *rig) {
			c.request.Text = "tea"
			r.create(ann, c.request)
			time.Sleep(c.down)
			r.runFor(time.Minute)
			r.has(r.sent(1)[0].Text, c.want)
			r.has(r.list(), c.next)
		})
	}
}

func TestDueTaskSurvivesBeingListedAndEdited(t *testing.T) {
	scenario(t, func(r *rig) {
		due := r.create(ann, Request{In: "1m", Text: "tea"})
		r.create(ann, Request{In: "1h", Text: "not yet"})
		time.Sleep(2 * time.Minute)
		r.has(r.list(), "tea", "not yet")
		r.save(r.change(r.Context(), ann, false, "edit", due.ID, Request{Text: "coffee"}))
		r.runFor(time.Minute)
		r.runFor(time.Minute)
		r.has(r.sent(1)[0].Text, "coffee")
	})
}

func TestRunAfterIdleDaysIsTheOnlyOneAndHasThePresentTime(t *testing.T) {
	scenario(t, func(r *rig) {
		r.create(ann, Request{In: "2d", Mode: store.Replay, Text: "digest city=Paris"})
		runs := r.workHourly(48, success)
		if len(runs) != 1 || !runs[0].At.Equal(time.Now()) || runs[0].Run.Kind != "job.routine" || runs[0].Text != "digest city=Paris" {
			r.Errorf("ran %+v", runs)
		}
	})
}

func TestCheckIsSilentAndSeesItsLastReport(t *testing.T) {
	scenario(t, func(r *rig) {
		task := r.create(ann, Request{Every: "1h", Mode: store.Check, Text: "disk", HostCommands: &[]string{"df -h"}})
		time.Sleep(90 * time.Minute) // late, which a check does not say either
		r.runFor(time.Minute)
		if run := r.work("90% full", success)[0].Run; run.Task != task.ID || strings.Contains(run.Context, "reported") || !slices.Equal(run.Approved, []string{"df -h"}) {
			r.Errorf("ran %+v", run)
		}
		r.has(r.workHourly(2, success)[1].Run.Context, "2000-01-01 09:31 Sat (Asia/Shanghai):\n90% full", "\ndf -h")
		r.has(r.history(task.ID), "11:31 Sat (Asia/Shanghai): nothing to report", "sent\n90% full")
		r.sent(0)
	})
}

func TestRunsNeverOverlapAndASkipIsNotCounted(t *testing.T) {
	scenario(t, func(r *rig) {
		task := r.create(ann, Request{Every: "1h", Times: 3, Mode: store.Do, Text: "slow"})
		r.runFor(3 * time.Hour)
		if _, _, err := r.change(r.Context(), ann, false, "run", task.ID, Request{}); err == nil {
			r.Error("a second run was started")
		}
		r.has(r.history(""), "the run before had not ended")
		if runs := len(r.work("", success)) + len(r.workHourly(5, success)); runs != 3 {
			r.Errorf("%d runs", runs)
		}
	})
}

func TestFailingTaskPausesItselfAndSaysSoOnce(t *testing.T) {
	scenario(t, func(r *rig) {
		task := r.create(ann, Request{Every: "1h", Mode: store.Check, Text: "disk"})
		r.workHourly(maxFailures-1, noCredit)
		r.workHourly(1, success)
		r.workHourly(maxFailures-1, noCredit)
		r.sent(0)
		r.workHourly(1, noCredit)
		r.has(r.sent(1)[0].Text, "paused", "no credit", "/tasks resume "+task.ID)
		r.has(r.list(), "paused")
		if runs := r.workHourly(3, noCredit); len(runs) != 0 {
			r.Errorf("%d runs while paused", len(runs))
		}
		r.save(r.change(r.Context(), ann, false, "resume", task.ID, Request{}))
		if runs := r.workHourly(2, noCredit); len(runs) != 2 {
			r.Errorf("%d runs once resumed", len(runs))
		}
		r.sent(1)
	})
}

func TestATaskThatPausedItselfStaysPausedWithoutItsHistory(t *testing.T) {
	scenario(t, func(r *rig) {
		task := r.create(ann, Request{Every: "1h", Mode: store.Check, Text: "disk"})
		r.workHourly(maxFailures, noCredit)
		r.create(ann, Request{Every: "24h", Text: "tea"})
		effects, err := r.erase(r.Context(), ann.Scope())
		if err != nil || len(effects.Tasks) != 1 {
			r.Fatalf("%d jobs are paused, %v", len(effects.Tasks), err)
		}
		r.must(r.Store.Apply(r.Context(), effects))
		if runs := r.workHourly(2, success); len(runs) != 0 {
			r.Errorf("%d runs while paused", len(runs))
		}
		r.save(r.change(r.Context(), ann, false, "resume", task.ID, Request{}))
		if runs := r.workHourly(2, success); len(runs) != 2 {
			r.Errorf("%d runs once resumed", len(runs))
		}
	})
}

func TestFailureIsToldOnceUnlessACheckSoonRunsAgain(t *testing.T) {
	for request, messages := range map[Request]int{
		{In: "1h", Mode: store.Check}: 1, {Cron: "0 9 1 * *", Mode: store.Check}: 1, {In: "1h", Mode: store.Do}: 1,
	} {
		scenario(t, func(r *rig) {
			request.Text = "disk"
			task := r.create(ann, request)
			if runs := r.workHourly(3, noCredit); len(runs) != 1 { // the scheduler starts anew each hour
				r.Errorf("%d runs", len(runs))
			}
			r.sent(messages)
			r.has(r.history(task.ID), "failed\nno credit")
		})
	}
}

func TestEndOfARunNeitherConflictsNorBringsItsTaskBack(t *testing.T) {
	scenario(t, func(r *rig) {
		task := r.create(ann, Request{Every: "1h", Mode: store.Do, Text: "slow"})
		r.runFor(time.Hour)
		ended := r.ended(r.Context(), &feature.Ending{Turn: store.Turn{Origin: ann, Task: task.Text, Run: store.Run{Task: task.ID}}}, task.Mode)
		r.runFor(time.Hour)
		r.must(r.Store.Apply(r.Context(), ended))
		r.save(r.change(r.Context(), ann, false, "cancel", task.ID, Request{}))
		r.must(r.Store.Apply(r.Context(), ended))
		r.has(r.list(), "Nothing is scheduled")
	})
}

func TestPauseResumeAndRunNow(t *testing.T) {
	scenario(t, func(r *rig) {
		repeat, once := r.create(ann, Request{Every: "1h", Times: 2, Text: "tea"}), r.create(ann, Request{In: "1h", Text: "call"})
		ending := r.create(ann, Request{Every: "1h", Until: "12:00", Text: "ends"})
		for _, task := range []store.Task{repeat, once, ending} {
			r.save(r.change(r.Context(), ann, false, "pause", task.ID, Request{}))
		}
		r.runFor(10*time.Hour + 30*time.Minute)
		r.save(r.change(r.Context(), ann, false, "run", repeat.ID, Request{}))
		r.sent(1)
		r.save(r.change(r.Context(), ann, false, "resume", repeat.ID, Request{}))
		r.save(r.change(r.Context(), ann, false, "resume", once.ID, Request{}))
		if _, _, err := r.change(r.Context(), ann, false, "resume", ending.ID, Request{}); err == nil {
			r.Error("a task was resumed after its end")
		}
		r.runFor(time.Minute)
		r.has(r.sent(2)[1].Text, "call", "late")
		r.has(r.list(), "19:00 Sat (Asia/Shanghai), then every 1h, 2 runs left")
	})
}

func TestEditChangesOnlyWhatIsGiven(t *testing.T) {
	scenario(t, func(r *rig) {
		task := r.create(ann, Request{Cron: "0 9 * * *", Times: 5, Until: "2000-02-01", Text: "tea"})
		for change, want := range map[Request]string{
			{Text: "coffee"}:                 "coffee\nNext: 2000-01-01 09:00 Sat (Asia/Shanghai), then by the cron line 0 9 * * *, 5 runs left, until 2000-02-01 23:59",
			{Every: "2h"}:                    "tea\nNext: 2000-01-01 10:00 Sat (Asia/Shanghai), then every 2h, 5 runs left",
			{In: "2h"}:                       "10:00 Sat (Asia/Shanghai).",
			{Times: unlimited, Until: unset}: "0 9 * * *.",
			{Timezone: "Europe/Paris"}:       "09:00 Sat (Europe/Paris), then by the cron line 0 9 * * *, 5 runs left, until 2000-02-01 23:59",
			{Cron: "0 9 1 3 *"}:              "comes before the next run",
			{In: "1h", Every: "1h"}:          "in + every",
			{}:                               "say what should change",
		} {
			edited, _, err := r.change(r.Context(), ann, false, "edit", task.ID, change)
			if err != nil {
				r.has(err.Error(), want)
			} else {
				r.has(describe("", edited)+".", want)
			}
		}
	})
}

func TestSnoozeAndDone(t *testing.T) {
	scenario(t, func(r *rig) {
		task := r.create(ann, Request{In: "1h", Text: "tea"})
		r.has(r.slash("/tasks snooze "+task.ID), "no such reminder has been sent")
		r.runFor(time.Hour)
		if buttons := r.sent(1)[0].Buttons; buttons[0].Text != "/tasks done "+task.ID || buttons[1].Text != "/tasks snooze "+task.ID {
			r.Errorf("the buttons are %+v", buttons)
		}
		r.has(r.slash("/tasks snooze "+task.ID), "09:10")
		r.has(r.slash("/tasks snooze "+task.ID), "09:10")
		r.runFor(10 * time.Minute)
		r.sent(2)
		r.slash("/tasks snooze 2 hours")
		r.has(r.list(), task.ID+"-z: tea\nNext: 2000-01-01 11:10")
		r.has(r.slash("/tasks done "+task.ID), "Done: tea")
		r.runFor(3 * time.Hour)
		r.sent(2)
		r.has(r.history(task.ID), "marked done")
	})
}

func TestReminderThatMayBeHeldHasNoButtons(t *testing.T) {
	scenario(t, func(r *rig) {
		r.MayHold = func(string) bool { return true }
		r.create(ann, Request{In: "1h", Text: "tea"})
		r.runFor(time.Hour)
		if buttons := r.sent(1)[0].Buttons; buttons != nil {
			r.Errorf("the buttons are %+v", buttons)
		}
	})
}

func TestHostCommandsMustBeVisible(t *testing.T) {
	scenario(t, func(r *rig) {
		for command, ok := range map[string]bool{
			"df -h | grep '数据'": true, "df\nreboot": false, "df\t-h": false, "df \u202e": false, "d\u200bf": false,
			"df\u00a0-h": false, "df\u3164": false, "df\u2800": false, " df": false, strings.Repeat("x", maxCommandLength+1): false,
		} {
			if _, err := r.newTask(r.Context(), ann, Request{In: "1h", Mode: store.Do, Text: "disk", HostCommands: &[]string{command}}); (err == nil) != ok {
				r.Errorf("%q: %v", command, err)
			}
		}
	})
}
