// Package scheduler knows when a task is due. Firing one is a write to the outbox or to an inbox.
//
// Start at Scheduler.Run, which fires tasks, and at Scheduler.Create, which makes one from a Request.
// The tool (tool.go), the chat commands and the API (ops.go) change tasks through one table in tasks.go.
package scheduler

import (
	"context"
	"errors"
	"log/slog"
	"strings"
	"time"

	"magpie/internal/feature"
	"magpie/internal/zones"
	"magpie/skills/routines"
	"magpie/store"
)

const (
	firePerCommit = 256
	// lateAfter is the delay that marks a run as late even though the daemon was up, as after a suspend.
	lateAfter = time.Minute
	// staleAfter is the delay at which a repeat's run is no longer worth making.
	staleAfter = 6 * time.Hour
)

// Scheduler creates tasks and fires them.
type Scheduler struct {
	Store store.Store
	// Zone is that of people who have chosen none. ZoneIsHosts says that the operator has not chosen it either.
	Zone        *time.Location
	ZoneIsHosts bool
	// Models, if not nil, lists the names that a person's task may choose from.
	Models      func(context.Context, store.Origin) []string
	MinInterval time.Duration // between the runs of a repeat
	// Allowed brings a task's origin up to date, and reports whether its creator may still use the bot there.
	Allowed func(context.Context, store.Origin) (store.Origin, bool, error)
	// MayHold, if not nil, reports whether a channel may refuse a message that answers nothing.
	MayHold func(channel string) bool
	// People lists everyone whose tasks the operator sees in the API.
	People func(context.Context) ([]store.ID, error)
	Log    *slog.Logger
}

// kindPrefix starts the names of the kinds of work that tasks' runs are.
const kindPrefix = "job"

// Feature brings the tool schedule, /remind, /tasks with its routes, and a kind of work for each mode of task that needs the agent.
func (s *Scheduler) Feature() feature.Feature {
	kind := func(mode store.Mode) feature.Kind {
		return feature.NewTask(kindPrefix, mode, feature.Schedules, func(ctx context.Context, e *feature.Ending) store.Effects { return s.ended(ctx, e, mode) })
	}
	return feature.Feature{
		Name:    "schedule",
		Tools:   []feature.Tool{s.tool()},
		Ops:     s.ops(),
		Hooks:   feature.Hooks{Status: s.status, ZoneChanged: s.rezone},
		Kinds:   []feature.Kind{kind(store.Do), kind(store.Check), routines.Replaying(kind(store.Replay), s.Zone)},
		Erase:   s.erase,
		HasData: s.has,
		Adopt: func(ctx context.Context, account, person store.ID) (store.Effects, error) {
			return s.transfer(ctx, account, account, person)
		},
		Unlink: func(ctx context.Context, account, person store.ID) (store.Effects, error) {
			return s.transfer(ctx, account, person, account)
		},
		Run: s.Run,
	}
}

// Run fires the tasks of one channel, or of all if that is empty, until ctx ends.
func (s *Scheduler) Run(ctx context.Context, channel string) {
	started := time.Now()
	pass := func(ctx context.Context) (time.Time, error) {
		tasks, next, err := s.Store.DueTasks(ctx, channel, firePerCommit)
		if err != nil || len(tasks) == 0 {
			return next, err
		}
		// A conflict means that a task was changed meanwhile, and the next pass reads it anew.
		if err := s.fireAll(ctx, tasks, started); err != nil && !errors.Is(err, store.ErrConflict) {
			return next, err
		}
		return time.Now(), nil
	}
	store.Stage{Name: "the scheduler", Topic: store.TaskChanged, Pass: pass}.Run(ctx, s.Store, s.Log)
}

// fireAll advances tasks and enqueues their runs in one commit, so that each happens once.
func (s *Scheduler) fireAll(ctx context.Context, tasks []store.Task, started time.Time) error {
	var effects store.Effects
	for _, task := range tasks {
		more, err := s.fire(ctx, &task, started)
		if err != nil {
			return err
		}
		effects.Add(more)
		effects.Tasks = append(effects.Tasks, task)
	}
	return s.Store.Apply(ctx, effects)
}

// fire moves a due task on, and returns its run or the record of why there is none.
func (s *Scheduler) fire(ctx context.Context, task *store.Task, started time.Time) (none store.Effects, err error) {
	// The store keeps times less finely, so it may hand a task over a moment early.
	now := time.Now()
	if now.Before(task.Next) {
		now = task.Next
	}
	if pastEnd(*task, task.Next) { // a change of zone has moved it there
		task.Next = time.Time{}
		return none, nil
	}
	origin, allowed, err := s.Allowed(ctx, task.Origin)
	if err != nil {
		return none, err
	}
	if !allowed {
		s.Log.Warn("a task's run is skipped, as its creator is no longer allowed", "task", task.ID, "person", task.Origin.Person)
		*task = advance(*task, now)
		return none, nil
	}
	task.Origin = origin
	history, err := s.historyOf(ctx, *task)
	if err != nil {
		return none, err
	}
	if history.Halted {
		task.Paused = true
		return none, nil
	}
	if task.CheckIn.Idle > 0 {
		return s.checkIn(ctx, task, history, now)
	}
	running, err := s.busy(ctx, task.Session())
	if err != nil {
		return none, err
	}
	due := task.Next
	if now.Sub(due) > staleAfter && !lastRun(*task) {
		due = nextAfter(*task, now.Add(-staleAfter)) // the first of its times that is still worth a run
		if due.IsZero() || due.After(now) {
			return skip(task, history, stale, now), nil
		}
	}
	if running && !nextAfter(*task, now).IsZero() {
		return skip(task, history, overlapped, now), nil
	}
	var missed time.Time
	if due.Before(started) || now.Sub(due) > lateAfter {
		missed = due
	}
	*task = advance(*task, now)
	return s.run(ctx, *task, history, missed)
}

// busy reports whether a session has a turn, be it waiting, running or parked.
func (s *Scheduler) busy(ctx context.Context, id store.SessionID) (bool, error) {
	session, err := s.Store.Session(ctx, id)
	return session.Busy || session.Turn != nil, err
}

// tell sends a message and notes it in its chat's history, so that the person can ask about it.
func tell(origin store.Origin, message store.Outgoing) store.Effects {
	return store.Effects{Outbox: []store.Outgoing{message}, Inbox: []store.Input{origin.Note(message.Text)}}
}

// skip moves a repeat on without a run, so its count of runs stays.
func skip(task *store.Task, history runHistory, why result, now time.Time) (effects store.Effects) {
	if why == stale {
		message := task.Origin.Say("I skipped this, as it was due %s and I could not run it in time: %s", zones.Local(task.Next, zoneOf(*task)), task.Text)
		effects = tell(task.Origin, message)
	}
	task.Next = nextAfter(*task, now)
	history.add(why, "")
	effects.Records = []store.Record{history.save(task.Next)}
	return effects
}

// run returns the writes that make one run. missed, if not zero, is when a late one was due.
func (s *Scheduler) run(ctx context.Context, task store.Task, history runHistory, missed time.Time) (effects store.Effects, err error) {
	message := task.Origin.Reply("⏰ " + task.Text)
	message.For = task.Origin.Person
	if !missed.IsZero() {
		message.Text += "\n" + task.Origin.Lang.F("This is late: it was due %s.", zones.Local(missed, zoneOf(task)))
	}
	if task.Mode == store.Say {
		// Messages that a platform holds back are merged to fit its quota, and one with buttons cannot be merged.
		if !s.mayHold(task.Origin) {
			message.Buttons = reminderButtons(task)
		}
		history.add(sent, "")
		effects = tell(task.Origin, message)
		effects.Records = []store.Record{history.save(task.Next)}
		return effects, nil
	}
	if !missed.IsZero() && task.Mode != store.Check {
		effects.Outbox = []store.Outgoing{message}
	}
	run := store.Run{Kind: feature.TaskName(kindPrefix, task.Mode), Task: task.ID, Model: task.Model, Approved: task.HostCommands}
	run.Member = task.Mode == store.Replay && task.Origin.Address.Group
	run.Context, err = s.runContext(ctx, task, history)
	// The key keeps runs from piling up behind a slow one.
	effects.Inbox = []store.Input{{Session: task.Session(), Kind: store.Instruction, Origin: task.Origin, At: time.Now(), Text: task.Text, Run: run, Key: "run"}}
	return effects, err
}

// runContext is what the model should know for a run, which has no history.
func (s *Scheduler) runContext(ctx context.Context, task store.Task, history runHistory) (text string, err error) {
	if task.CheckIn.Idle > 0 {
		text, err = s.recentTalk(ctx, task)
	}
	if history.Report != "" && task.Mode == store.Check {
		text += "\n\nYou last reported this, at " + zones.Local(history.ReportedAt, zoneOf(task)).String() + ":\n" + history.Report
	}
	if len(task.HostCommands) > 0 {
		text += "\n\nAn owner has approved these host commands, one a line, only exactly as written:\n" + strings.Join(task.HostCommands, "\n")
	}
	return strings.TrimSpace(text), err
}
