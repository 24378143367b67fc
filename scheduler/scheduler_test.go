package scheduler

import (
	"context"
	"log/slog"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"magpie/store"
	"magpie/store/bolt/bolttest"
)

var (
	ann        = store.Origin{Person: "test:ann", Address: store.PrivateChat("test:ann"), Message: "41"}
	annInGroup = store.Origin{Person: "test:ann", Address: store.Address{Channel: "test", Chat: "7", Group: true}}
	benInGroup = store.Origin{Person: "test:ben", Address: annInGroup.Address}
)

// rig is a scheduler on a clock that starts on Saturday 2000-01-01 at 08:00 in its zone.
type rig struct {
	*testing.T
	*Scheduler
	revoked store.ID
}

func scenario(t *testing.T, play func(*rig)) {
	synctest.Test(t, func(t *testing.T) {
		r := &rig{T: t}
		r.Scheduler = &Scheduler{Store: bolttest.Open(t), Zone: zone(t, "Asia/Shanghai"), MinInterval: time.Minute, Log: slog.New(slog.DiscardHandler),
			Allowed: func(_ context.Context, origin store.Origin) (store.Origin, bool, error) {
				return origin, origin.Person != r.revoked, nil
			}}
		play(r)
	})
}

func (r *rig) must(err error) {
	r.Helper()
	if err != nil {
		r.Fatal(err)
	}
}

func (r *rig) create(origin store.Origin, request Request) store.Task {
	r.Helper()
	task, err := r.newTask(r.Context(), origin, request)
	r.must(err)
	r.must(r.Store.Apply(r.Context(), store.Effects{Tasks: []store.Task{task}}))
	return task
}

// runFor keeps the scheduler up for a time.
func (r *rig) runFor(d time.Duration) {
	ctx, cancel := context.WithCancel(r.Context())
	var wg sync.WaitGroup
	wg.Go(func() { r.Scheduler.Run(ctx, "") })
	time.Sleep(d)
	synctest.Wait()
	cancel()
	wg.Wait()
}

func (r *rig) sent(want int) []store.Outgoing {
	r.Helper()
	messages, err := r.Store.Outbox(r.Context(), ann.Address)
	r.must(err)
	if len(messages) != want {
		r.Fatalf("%d letters, want %d: %+v", len(messages), want, messages)
	}
	return messages
}

func TestReceiptsAndRefusals(t *testing.T) {
	scenario(t, func(r *rig) {
		for request, want := range map[Request]string{
			{In: "20m"}:                  "2000-01-01 08:20 Sat (Asia/Shanghai)",
			{At: "07:00"}:                "2000-01-02 07:00 Sun",
			{At: "2000-01-03T00:00:00Z"}: "2000-01-03 08:00",
			{At: "2031-7-1 10:00", Timezone: "America/Chicago"}: "2031-07-01 10:00 Tue (America/Chicago)",
			{At: "2031-7-1 10:00", Timezone: "Etc/GMT-8"}:       "2031-07-01 10:00 Tue (UTC+08:00)",
			{In: "1h", Timezone: "UTC-05:00"}:                   "1999-12-31 20:00 Fri (UTC-05:00)",
			{In: "1h", Timezone: "europe/paris"}:                "02:00 Sat (Europe/Paris)",
			{Idle: "6h", Timezone: "UTC+9"}:                     "22:00-08:00 (UTC+09:00)",
			{Cron: "0 8 * * 1-5", Mode: store.Do}:               "2000-01-03 08:00 Mon (Asia/Shanghai), then by the cron line 0 8 * * 1-5",
			{Every: "90m", Times: 3}:                            "09:30 Sat (Asia/Shanghai), then every 1h30m, 3 runs left",
			{At: "Tomorrow at 8:15 pm"}:                         "2000-01-02 20:15 Sun (Asia/Shanghai)",
			{At: "now", In: "2h"}:                               "2000-01-01 10:00 Sat (Asia/Shanghai)",
			{At: "tomorrow 8pm or so"}:                          "is not a date and time",
			{}:                                                  "error: the time is missing",
			{In: "1h", Cron: "0 9 * * *", Model: "now"}:         "as in + cron cannot go together",
			{In: "1h", Times: 2}:                                "error: times counts",
			{In: "1h", Mode: "shout"}:                           "use say, do, check or routine",
			{Cron: "0 9 L * *"}:                                 "01-31 09:00 Mon (Asia/Shanghai), then by the cron line 0 9 L * *\nThen: 2000-02-29 09:00 Tue (Asia/Shanghai)\nThen: 2000-03-31 09:00",
			{Every: "1d", Until: "2000-01-03"}:                  "until 2000-01-03 23:59 Mon (Asia/Shanghai)\nThen: 2000-01-03 08:00 Mon (Asia/Shanghai).",
			{Every: "1d", Times: 1}:                             "one run left.",
			{Every: "1d", Until: "2000-01-01"}:                  "comes before the next run",
			{Every: "1d", Until: "May"}:                         "is not a date",
			{In: "1d", Until: "2001-01-01"}:                     "error: until ends a repeat",
			{Idle: "6h"}:                                        "after 6h of silence, at most 1 a day, not during 22:00-08:00 (Asia/Shanghai).",
			{Idle: "6h", Quiet: "none", PerDay: 3}:              "at most 3 a day.",
			{Idle: "6h", Quiet: "night"}:                        "is not a span",
			{Idle: "6h", PerDay: 99}:                            "from 1 to 10",
			{Idle: "1s"}:                                        "at least 1m apart",
			{Every: "6h", PerDay: 2}:                            "they need idle",
			{In: "1h", HostCommands: &[]string{"df"}}:           "runs no commands; leave host_commands out",
			{In: "1h", Timezone: "Mars/Olympus"}:                "error: the time zone",
			{At: "1999-01-01 10:00"}:                            "is past; it is now 2000-01-01 08:00",
			{At: "2001-02-30 10:00"}:                            "is not a date and time",
			{At: "9999-01-01 10:00"}:                            "over 100 years",
			{Cron: "0 9 30 2 *"}:                                "never comes",
			{Cron: "TZ=UTC"}:                                    "cannot hold a zone",
			{Cron: "@every 1s"}:                                 "give it as every",
			{Cron: "* * * * * *"}:                               "is not a cron line",
			{Every: "5s"}:                                       "at least 1m apart",
			{In: "1h", Text: " "}:                               "the text is missing",
			{In: "1h", Text: strings.Repeat("长", maxText+1)}:    "shorten it",
		} {
			if request.Text == "" {
				request.Text = "tea"
			}
			task, err := r.newTask(r.Context(), ann, request)
			got := receipt("", task) + "."
			if err != nil {
				got = "error: " + err.Error()
			}
			if !strings.Contains(got, want) {
				r.Errorf("%v gave %q, want %q", request, got, want)
			}
		}
	})
}

func TestCronLineIsHeldToTheMinimumInterval(t *testing.T) {
	scenario(t, func(r *rig) {
		r.MinInterval = time.Hour
		if _, err := r.newTask(r.Context(), ann, Request{Text: "tea", Cron: "0,5 9 * * *"}); err == nil {
			r.Error("runs five minutes apart were accepted")
		}
		r.create(ann, Request{Text: "tea", Cron: "0 * * * *"})
	})
}

func TestReminderFiresOnTimeOnceAndIsNotedInTheChat(t *testing.T) {
	scenario(t, func(r *rig) {
		task := r.create(ann, Request{In: "20m", Text: "*tea*"})
		r.runFor(20*time.Minute - time.Second)
		r.sent(0)
		r.runFor(time.Hour)
		r.runFor(time.Hour)
		if message := r.sent(1)[0]; message.Text != "⏰ *tea*" || message.Markdown || message.ReplyTo != "" || !message.Created.Equal(task.Next) {
			r.Errorf("sent %+v", message)
		}
		inbox, err := r.Store.Inbox(r.Context(), ann.Address.Session())
		r.must(err)
		if len(inbox) != 1 || inbox[0].Kind != store.Note || !strings.Contains(inbox[0].Text, "tea") {
			r.Errorf("the chat's inbox holds %+v", inbox)
		}
	})
}

func TestRepeatsRunAsOftenAsAsked(t *testing.T) {
	for request, want := range map[Request]int{{Every: "1h"}: 6, {Every: "1h", Times: 3}: 3, {Cron: "30 9,11 * * *"}: 2, {Cron: "0 * * * *", Times: 1}: 1,
		{Every: "1h", Until: "12:00"}: 4} {
		scenario(t, func(r *rig) {
			request.Text = "tea"
			r.create(ann, request)
			r.runFor(6 * time.Hour)
			r.sent(want)
		})
	}
}

func TestTaskDueWhileDownFiresOnceMarkedLate(t *testing.T) {
	scenario(t, func(r *rig) {
		r.create(ann, Request{Every: "1h", Text: "stretch"})
		time.Sleep(5*time.Hour + 30*time.Minute)
		r.runFor(time.Hour)
		messages := r.sent(2)
		if !strings.Contains(messages[0].Text, "late: it was due 2000-01-01 09:00") || strings.Contains(messages[1].Text, "late") {
			r.Errorf("sent %+v", messages)
		}
		if at := messages[1].Created; at.Minute() != 0 {
			r.Errorf("the repeat slipped to %v", at)
		}
	})
}

func TestRunsOfATaskDoNotPileUp(t *testing.T) {
	scenario(t, func(r *rig) {
		task := r.create(ann, Request{Every: "1m", Mode: store.Do, Text: "check"})
		r.runFor(5 * time.Minute)
		r.sent(0)
		inbox, err := r.Store.Inbox(r.Context(), task.Session())
		r.must(err)
		if len(inbox) != 1 || inbox[0].Kind != store.Instruction || inbox[0].Origin.Person != ann.Person {
			r.Errorf("the task's inbox holds %+v", inbox)
		}
	})
}

func TestRevokedMembersTasksStop(t *testing.T) {
	scenario(t, func(r *rig) {
		r.create(ann, Request{Every: "1h", Text: "tea"})
		r.revoked = ann.Person
		r.runFor(3 * time.Hour)
		r.sent(0)
	})
}

func TestWhoSeesAndCancelsWhat(t *testing.T) {
	scenario(t, func(r *rig) {
		private, shared := r.create(ann, Request{In: "1h", Text: "private"}), r.create(annInGroup, Request{In: "2h", Text: "shared"})
		for _, c := range []struct {
			who   store.Origin
			owner bool
			task  store.Task
			may   bool
		}{
			{ann, false, private, true}, {ann, false, shared, true}, {annInGroup, false, shared, true}, {annInGroup, false, private, false},
			{benInGroup, false, shared, false}, {benInGroup, true, shared, true}, {benInGroup, true, private, false},
		} {
			if _, _, err := r.change(r.Context(), c.who, c.owner, "cancel", c.task.ID, Request{}); (err == nil) != c.may {
				r.Errorf("%+v (owner: %v) cancelling the %s job: %v", c.who, c.owner, c.task.Text, err)
			}
		}
		_, gone, _ := r.change(r.Context(), ann, false, "cancel", private.ID, Request{})
		r.must(r.Store.Apply(r.Context(), gone))
		r.runFor(3 * time.Hour)
		r.sent(0)
	})
}

func TestTasksPerPersonAreCapped(t *testing.T) {
	scenario(t, func(r *rig) {
		var many store.Effects
		for range maxTasks - 1 {
			task, err := r.newTask(r.Context(), annInGroup, Request{In: "1h", Text: "tea"})
			r.must(err)
			many.Tasks = append(many.Tasks, task)
		}
		r.must(r.Store.Apply(r.Context(), many))
		r.create(annInGroup, Request{In: "1h", Text: "tea"})
		if _, err := r.newTask(r.Context(), ann, Request{In: "1h", Text: "tea"}); err == nil || !strings.Contains(err.Error(), "cancel one") {
			r.Errorf("got %v", err)
		}
		r.create(benInGroup, Request{In: "1h", Text: "tea"})
	})
}

func TestCancelEndsTheRunThatWaits(t *testing.T) {
	scenario(t, func(r *rig) {
		task := r.create(ann, Request{Every: "1m", Mode: store.Do, Text: "check"})
		r.runFor(time.Minute)
		_, effects, err := r.change(r.Context(), ann, false, "cancel", task.ID, Request{})
		r.must(err)
		r.must(r.Store.Apply(r.Context(), effects))
		if session, _ := r.Store.Session(r.Context(), task.Session()); session.Busy {
			r.Error("the run is still to come")
		}
	})
}

func TestAssumedZoneIsAskedForOnceAndTasksFollowTheAnswer(t *testing.T) {
	scenario(t, func(r *rig) {
		r.ZoneIsHosts, r.MayHold = true, func(string) bool { return true }
		for _, request := range []Request{{In: "20m"}, {At: "2000-01-02 09:00"}, {Cron: "0 7 3 * *"}, {At: "2000-01-04 09:00", Timezone: "UTC"}} {
			request.Text = "tea"
			receipt, effects, err := r.Create(r.Context(), ann, request)
			r.must(err)
			r.must(r.Store.Apply(r.Context(), effects))
			if !strings.Contains(receipt, "/link") {
				r.Errorf("the receipt does not warn of a hold: %s", receipt)
			}
		}
		if question := r.sent(1)[0].Text; !strings.Contains(question, "/timezone") {
			r.Errorf("asked %q", question)
		}
		call := newCall()
		r.must(r.Feature().Hooks.ZoneChanged(r.Context(), call, zone(r.T, "Europe/Paris")))
		r.has(call.Outbox[0].Text, "have followed")
		moved := call.Tasks
		for i, want := range []string{"2000-01-01 01:20 Sat (Europe/Paris)", "2000-01-02 09:00 Sun (Europe/Paris)", "2000-01-03 07:00 Mon (Europe/Paris)"} {
			if len(moved) != 3 || !strings.Contains(describe("", moved[i]), want) {
				r.Fatalf("moved:\n%s", describe("", moved...))
			}
		}
	})
}
