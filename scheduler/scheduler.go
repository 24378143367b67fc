// Package scheduler knows when a job is due. Firing one is a write to the outbox or to an inbox.
//
// Start at Scheduler.Run and fire, which fire jobs, and at Scheduler.Create, which makes one from a
// Request. Methods that change a job return store.Effects, for the caller to commit with its own.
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

// Scheduler plans jobs and fires them.
type Scheduler struct {
	Store store.Store
	// Zone is that of people who have chosen none. ZoneIsHosts says that the operator has not chosen it either.
	Zone        *time.Location
	ZoneIsHosts bool
	// Models, if not nil, lists the names that a person's job may choose from.
	Models      func(context.Context, store.Origin) []string
	MinInterval time.Duration // between the runs of a repeat
	// Allowed brings a job's origin up to date, and reports whether its creator may still use the bot there.
	Allowed func(context.Context, store.Origin) (store.Origin, bool, error)
	// MayHold, if not nil, reports whether a channel may refuse a message that answers nothing.
	MayHold func(channel string) bool
	// People lists everyone whose tasks the operator sees in the API.
	People func(context.Context) ([]store.ID, error)
	Log    *slog.Logger
}

// kindPrefix starts the names of the kinds of work that jobs' runs are.
const kindPrefix = "job"

// Feature brings the tool schedule, /remind, /tasks with its routes, and a kind of work for each mode of job that needs the agent.
func (s *Scheduler) Feature() feature.Feature {
	kind := func(mode store.Mode) feature.Kind {
		return feature.NewTask(kindPrefix, mode, feature.Schedules, func(ctx context.Context, e *feature.Ending) store.Effects { return s.ended(ctx, e, mode) })
	}
	return feature.Feature{
		Name:  "schedule",
		Tools: []feature.Tool{s.tool()},
		Ops:   s.ops(),
		Hooks: feature.Hooks{Status: s.status, ZoneChanged: s.rezone},
		Kinds: []feature.Kind{kind(store.Do), kind(store.Check), routines.Replaying(kind(store.Replay), s.Zone)},
		Erase: s.erase,
		Has:   s.has,
		Adopt: func(ctx context.Context, account, person store.ID) (store.Effects, error) {
			return s.transfer(ctx, account, account, person)
		},
		Unlink: func(ctx context.Context, account, person store.ID) (store.Effects, error) {
			return s.transfer(ctx, account, person, account)
		},
		Run: s.Run,
	}
}

// Run fires the jobs of one channel, or of all if that is empty, until ctx ends.
func (s *Scheduler) Run(ctx context.Context, channel string) {
	started := time.Now()
	pass := func(ctx context.Context) (time.Time, error) {
		jobs, next, err := s.Store.DueJobs(ctx, channel, firePerCommit)
		if err != nil || len(jobs) == 0 {
			return next, err
		}
		// A conflict means that a job was changed meanwhile, and the next pass reads it anew.
		if err := s.fireAll(ctx, jobs, started); err != nil && !errors.Is(err, store.ErrConflict) {
			return next, err
		}
		return time.Now(), nil
	}
	store.Stage{Name: "the scheduler", Topic: store.JobChanged, Pass: pass}.Run(ctx, s.Store, s.Log)
}

// fireAll advances jobs and enqueues their runs in one commit, so that each happens once.
func (s *Scheduler) fireAll(ctx context.Context, jobs []store.Job, started time.Time) error {
	var effects store.Effects
	for _, job := range jobs {
		more, err := s.fire(ctx, &job, started)
		if err != nil {
			return err
		}
		effects.Add(more)
		effects.Jobs = append(effects.Jobs, job)
	}
	return s.Store.Apply(ctx, effects)
}

// fire moves a due job on, and returns its run or the record of why there is none.
func (s *Scheduler) fire(ctx context.Context, job *store.Job, started time.Time) (none store.Effects, err error) {
	// The store keeps times less finely, so it may hand a job over a moment early.
	now := time.Now()
	if now.Before(job.Next) {
		now = job.Next
	}
	if pastEnd(*job, job.Next) { // a change of zone has moved it there
		job.Next = time.Time{}
		return none, nil
	}
	origin, allowed, err := s.Allowed(ctx, job.Origin)
	if err != nil {
		return none, err
	}
	if !allowed {
		s.Log.Warn("a job's run is skipped, as its creator is no longer allowed", "job", job.ID, "person", job.Origin.Person)
		*job = advance(*job, now)
		return none, nil
	}
	job.Origin = origin
	past, err := s.pastOf(ctx, *job)
	if err != nil {
		return none, err
	}
	if past.Halted {
		job.Paused = true
		return none, nil
	}
	if job.CheckIn.Idle > 0 {
		return s.checkIn(ctx, job, past, now)
	}
	running, err := s.busy(ctx, job.Session())
	if err != nil {
		return none, err
	}
	due := job.Next
	if now.Sub(due) > staleAfter && !lastRun(*job) {
		due = following(*job, now.Add(-staleAfter)) // the first of its times that is still worth a run
		if due.IsZero() || due.After(now) {
			return skip(job, past, stale, now), nil
		}
	}
	if running && !following(*job, now).IsZero() {
		return skip(job, past, overlapped, now), nil
	}
	var missed time.Time
	if due.Before(started) || now.Sub(due) > lateAfter {
		missed = due
	}
	*job = advance(*job, now)
	return s.run(ctx, *job, past, missed)
}

// busy reports whether a session has a turn, be it waiting, running or parked.
func (s *Scheduler) busy(ctx context.Context, id store.SessionID) (bool, error) {
	session, err := s.Store.Session(ctx, id)
	return session.Busy || session.Turn != nil, err
}

// tell sends a letter and notes it in its chat's history, so that the person can ask about it.
func tell(origin store.Origin, letter store.Letter) store.Effects {
	return store.Effects{Outbox: []store.Letter{letter}, Inbox: []store.Input{origin.Note(letter.Text)}}
}

// skip moves a repeat on without a run, so its count of runs stays.
func skip(job *store.Job, past past, why result, now time.Time) (effects store.Effects) {
	if why == stale {
		letter := job.Origin.Say("I skipped this, as it was due %s and I could not run it in time: %s", zones.Local(job.Next, zoneOf(*job)), job.Text)
		effects = tell(job.Origin, letter)
	}
	job.Next = following(*job, now)
	past.add(why, "")
	effects.Records = []store.Record{past.save(job.Next)}
	return effects
}

// run returns the writes that make one run. missed, if not zero, is when a late one was due.
func (s *Scheduler) run(ctx context.Context, job store.Job, past past, missed time.Time) (effects store.Effects, err error) {
	letter := job.Origin.Reply("⏰ " + job.Text)
	letter.For = job.Origin.Person
	if !missed.IsZero() {
		letter.Text += "\n" + job.Origin.Lang.F("This is late: it was due %s.", zones.Local(missed, zoneOf(job)))
	}
	if job.Mode == store.Say {
		// Letters that a platform holds are merged to fit its quota, which those with buttons cannot be.
		if !s.mayHold(job.Origin) {
			letter.Buttons = reminderButtons(job)
		}
		past.add(sent, "")
		effects = tell(job.Origin, letter)
		effects.Records = []store.Record{past.save(job.Next)}
		return effects, nil
	}
	if !missed.IsZero() && job.Mode != store.Check {
		effects.Outbox = []store.Letter{letter}
	}
	run := store.Run{Kind: feature.TaskName(kindPrefix, job.Mode), Job: job.ID, Model: job.Model, Approved: job.HostCommands}
	run.Member = job.Mode == store.Replay && job.Origin.Address.Group
	run.Context, err = s.background(ctx, job, past)
	// The key keeps runs from piling up behind a slow one.
	effects.Inbox = []store.Input{{Session: job.Session(), Kind: store.Task, Origin: job.Origin, At: time.Now(), Text: job.Text, Run: run, Key: "run"}}
	return effects, err
}

// background is what the model should know for a run, which has no history.
func (s *Scheduler) background(ctx context.Context, job store.Job, past past) (text string, err error) {
	if job.CheckIn.Idle > 0 {
		text, err = s.recentTalk(ctx, job)
	}
	if past.Report != "" && job.Mode == store.Check {
		text += "\n\nYou last reported this, at " + zones.Local(past.ReportedAt, zoneOf(job)).String() + ":\n" + past.Report
	}
	if len(job.HostCommands) > 0 {
		text += "\n\nAn owner has approved these host commands, one a line, only exactly as written:\n" + strings.Join(job.HostCommands, "\n")
	}
	return strings.TrimSpace(text), err
}
