//go:build unix

package e2e

import (
	"fmt"
	"regexp"
	"slices"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	. "magpie/e2e/rig"
)

// onQQ prepares a daemon, not yet started, on QQ.
func onQQ(t *testing.T) (*Env, *QQ) {
	t.Parallel()
	qq := NewQQ(t)
	return New(t, qq), qq.(*QQ)
}

// holdReminder sets a reminder and returns it once QQ has refused it. If the machine
// is too slow to end the reply window before it is due, a later one is tried.
func holdReminder(e *Env, qq *QQ, in Incoming) (reminder string) {
	qq.ForbidActive()
	for wait := 2 * time.Second; reminder == ""; wait *= 2 {
		word := Word()
		e.Turn(in, Tool("schedule", "action", "create", "mode", "say", "in", wait.String(), "text", word))
		qq.ExpireReplies()
		if e.Count(in.Room(), alarm+word) == 0 {
			reminder = alarm + word
		}
	}
	e.Await("QQ to refuse the reminder", func() bool { return qq.Refused(reminder) })
	return reminder
}

func TestChatQQHoldsARefusedReminderForTheNextMessage(t *testing.T) {
	e, qq := onQQ(t)
	reminder := holdReminder(e.Start(), qq, Incoming{From: Ann, Group: 7, Mention: true})
	e.Turn(Incoming{From: Ben, Group: 7, Mention: true})
	e.AwaitText(Group(7), reminder)
	e.Turn(Incoming{From: Ben, Group: 7, Mention: true})
	e.Once(Group(7), reminder)
}

// linkTelegram starts the daemon with Telegram beside QQ, and joins Ann's two accounts.
func linkTelegram(t *testing.T, e *Env) (telegram *Env) {
	t.Helper()
	telegram = e.Beside("telegram", NewTelegram(t))
	code := regexp.MustCompile(`/link [A-Z0-9]+`).FindString(e.Start().Slash(Ann, "/link"))
	Has(t, "the answer to the code", telegram.Slash(Ann, code), e.Person(Ann))
	e.AwaitText(DM(Ann), telegram.Person(Ann))
	return telegram
}

func TestChatQQHeldReminderReachesALinkedAccount(t *testing.T) {
	e, qq := onQQ(t)
	telegram := linkTelegram(t, e)
	reminder := holdReminder(e, qq, Incoming{From: Ann})
	telegram.AwaitText(DM(Ann), reminder)
	e.Turn(Incoming{From: Ann})
	e.AwaitText(DM(Ann), reminder)
	telegram.Flush(Ann)
	telegram.Once(DM(Ann), reminder)
}

func TestChatQQKeepsAReplyForTheAnswer(t *testing.T) {
	e, qq := onQQ(t)
	qq.ForbidActive()
	answer := Word()
	e.Start().Send(Incoming{From: Ann}, func(r Request) Reply {
		step := len(r.Results())
		if step == 7 {
			return Reply{Text: answer}
		}
		return Reply{Text: fmt.Sprint("Writing part ", step), Delay: 700 * time.Millisecond,
			Calls: []Call{Tool("write_file", "path", Word(), "content", Word())}}
	})
	e.AwaitText(DM(Ann), answer)
}

// A message earns four replies, and this turn has use for six: typing, four files and the answer.
func TestChatQQSlowTurnWithFourFilesStillAnswers(t *testing.T) {
	e, qq := onQQ(t)
	qq.ForbidActive()
	var calls []Call
	for i := range 4 {
		path := fmt.Sprint(i, ".txt")
		calls = append(calls, Tool("write_file", "path", path, "content", path), Tool("send_file", "path", path))
	}
	gate := make(chan struct{})
	e.Start().Send(Incoming{From: Ann}, func(r Request) Reply {
		if step := len(r.Results()); step < len(calls) {
			return Reply{Calls: calls[step : step+1], Gate: gate}
		}
		return Reply{Text: "finis"}
	})
	e.Await("a typing mark", func() bool { return e.Board().Typed(DM(Ann)) })
	close(gate)
	e.AwaitText(DM(Ann), "finis")
	e.Await("the other files, with Ann's next messages", func() bool {
		e.Turn(Incoming{From: Ann})
		return len(e.Board().Files(DM(Ann))) >= 4
	})
	for _, file := range e.Board().Files(DM(Ann)) {
		calls = slices.DeleteFunc(calls, func(call Call) bool { return strings.Contains(call.Args, file.Name) })
	}
	if files := e.Board().Files(DM(Ann)); len(files) != 4 || len(calls) > 0 {
		t.Errorf("the chat got %q, want each file once", files)
	}
}

func TestChatQQBacklogDoesNotKeepAnswersOut(t *testing.T) {
	e, qq := onQQ(t)
	e.Set("scheduler.min_interval", "1s").Start()
	// A task runs beside the reminder: its requests count the runs, and its reports all differ.
	const dozen = 12
	reminder, task, forbidden := Word(), Word(), make(chan struct{})
	var runs atomic.Int64
	e.Model.On(task, func(r Request) Reply {
		if run := runs.Add(1); run <= dozen {
			return Reply{Text: fmt.Sprint("report ", run, " of the task"), Gate: forbidden}
		}
		return Stall(r)
	})
	Worked(t, e.Use(Ann, Tool("schedule", "action", "create", "mode", "say", "every", "1s", "text", reminder)))
	Worked(t, e.Use(Ann, Tool("schedule", "action", "create", "mode", "do", "every", "1s", "text", task)))
	qq.ForbidActive()
	qq.ExpireReplies()
	close(forbidden)
	e.AwaitRequest(task, dozen)
	Lacks(t, "the chat before Ann writes", e.Board().Text(DM(Ann)), "of the task")

	e.Turn(Incoming{From: Ann})
	e.Deliver(Incoming{From: Ann, Text: "/tasks"})
	e.AwaitText(DM(Ann), task)
	for run := range dozen {
		e.AwaitText(DM(Ann), fmt.Sprint("report ", run+1, " of the task"))
	}
}

func TestChatQQReleasesAReminderWhenActiveMessagesAreTurnedOn(t *testing.T) {
	e, qq := onQQ(t)
	reminder := holdReminder(e.Start(), qq, Incoming{From: Ann})
	qq.AllowActive(Ann)
	e.AwaitText(DM(Ann), reminder)
}

func TestChatQQBotWithFewRightsStillAnswers(t *testing.T) {
	e, qq := onQQ(t)
	qq.Deny(1 << 12)
	qq.Restrict("USER.md")
	e.Start().Send(Incoming{From: Ann}, Say("**See** USER.md and https://example.org/a"))
	e.AwaitText(DM(Ann), "See USER[.]md and https://example.org/a")
}

func TestChatQQShowsNothingThatWouldHaveToBeTakenBack(t *testing.T) {
	e, _ := onQQ(t)
	preface, answer := Word(), Word()
	e.Start().Send(Incoming{From: Ann}, func(r Request) Reply {
		if len(r.Results()) > 0 {
			return Reply{Text: answer}
		}
		more := make(chan string)
		time.AfterFunc(2*time.Second, func() { close(more) }) // long enough for a preview on any other platform
		return Reply{Text: strings.Repeat(preface+" and more words. ", 12), More: more, Calls: []Call{Tool("write_file", "path", "a.txt", "content", "x")}}
	})
	e.AwaitText(DM(Ann), answer)
	Lacks(t, "what the chat ever showed", e.Board().Ever(DM(Ann)), preface)
}
