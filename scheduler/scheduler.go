// Package scheduler knows when a job is due. Firing one is a write to the outbox or to an inbox.
package scheduler

import (
	"context"
	"errors"
	"log/slog"
	"time"

	"magpie/store"
)

const (
	firePerCommit = 256
	// lateAfter is the delay that marks a run as late even though the daemon was up, as after a suspend.
	lateAfter = time.Minute
)

// Scheduler plans jobs and fires them.
type Scheduler struct {
	Store store.Store
	// Zone is that of people who have chosen none. ZoneIsHosts says that the operator has not chosen it either.
	Zone        *time.Location
	ZoneIsHosts bool
	MinInterval time.Duration // between the runs of a repeat
	// Allowed brings a job's origin up to date, and reports whether its creator may still use the bot there.
	Allowed func(context.Context, store.Origin) (store.Origin, bool, error)
	// MayHold, if not nil, reports whether a channel may refuse a message that answers nothing.
	MayHold func(channel string) bool
	Log     *slog.Logger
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
		if err := s.fire(ctx, jobs, started); err != nil && !errors.Is(err, store.ErrConflict) {
			return next, err
		}
		return time.Now(), nil
	}
	store.Stage{Name: "the scheduler", Topic: store.JobChanged, Pass: pass}.Run(ctx, s.Store, s.Log)
}

// fire advances jobs and enqueues their runs in one commit, so that each happens once.
func (s *Scheduler) fire(ctx context.Context, jobs []store.Job, started time.Time) error {
	var effects store.Effects
	for _, job := range jobs {
		origin, allowed, err := s.Allowed(ctx, job.Origin)
		if err != nil {
			return err
		}
		now := time.Now()
		if allowed {
			job.Origin = origin
			effects.Add(run(job, now, job.Next.Before(started) || now.Sub(job.Next) > lateAfter))
		} else {
			s.Log.Warn("a job's run is skipped, as its creator is no longer allowed", "job", job.ID, "person", job.Origin.Person)
		}
		// The store keeps times less finely, so it may hand a job over a moment early.
		job.Next = following(job, now.Add(time.Millisecond))
		job.Times = max(0, job.Times-1)
		effects.Jobs = append(effects.Jobs, job)
	}
	return s.Store.Apply(ctx, effects)
}

func run(job store.Job, now time.Time, late bool) (effects store.Effects) {
	text := "⏰ " + job.Text
	if late {
		text += "\n" + job.Origin.Lang.F("This is late: it was due %s.", Local(job.Next, zoneOf(job)))
	}
	if job.Mode == store.Say || late {
		letter := job.Origin.Reply(text)
		letter.For = job.Origin.Person
		effects.Outbox = []store.Letter{letter}
	}
	if job.Mode == store.Say {
		effects.Inbox = []store.Input{job.Origin.Note(text)}
	} else {
		// The key keeps runs from piling up behind a slow one.
		effects.Inbox = []store.Input{{Session: job.Session(), Kind: store.Task, Origin: job.Origin, At: now, Text: job.Text, Key: "run"}}
	}
	return effects
}
