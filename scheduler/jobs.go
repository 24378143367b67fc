package scheduler

import (
	"context"
	"slices"
	"strings"
	"time"

	"magpie/internal/i18n"
	"magpie/store"
)

// askedZone marks the people who were asked for their time zone.
const askedZone = store.Kind[bool]("asked.zone")

// Create checks a request, and returns its receipt and the effects that save the job.
// The first job whose zone had to be assumed adds a letter that asks for the right one.
func (s *Scheduler) Create(ctx context.Context, origin store.Origin, r Request) (receipt string, effects store.Effects, err error) {
	job, err := s.plan(ctx, origin, r)
	if err != nil {
		return "", effects, err
	}
	receipt = Receipt(origin.Lang, job)
	effects.Jobs = []store.Job{job}
	if s.mayHold(origin) {
		receipt += "\n" + origin.Lang.F("This platform may not let me write first. It then waits for the next message here, and also goes to any account joined with /link.")
	}
	asked, _, err := askedZone.Get(ctx, s.Store, origin.Person, "")
	if job.Assumed && !asked {
		effects.Records = []store.Record{askedZone.Put(origin.Person, "", true)}
		effects.Outbox = []store.Letter{origin.Say("Which time zone are you in? I have assumed %s. Send /timezone with yours, such as /timezone Asia/Tokyo, and your reminders will follow.", zoneName(job.Next, zoneOf(job)))}
	}
	return receipt, effects, err
}

func (s *Scheduler) mayHold(origin store.Origin) bool {
	return s.MayHold != nil && s.MayHold(origin.Address.Channel)
}

// ZoneOf is a person's time zone.
func (s *Scheduler) ZoneOf(origin store.Origin) *time.Location { return origin.Location(s.Zone) }

// List returns the jobs that may be shown where someone asks: a group's own, or in private the person's.
func (s *Scheduler) List(ctx context.Context, origin store.Origin) ([]store.Job, error) {
	jobs, err := s.Store.Jobs(ctx, origin.Scope())
	for i, job := range jobs {
		past, err := s.pastOf(ctx, job)
		if err != nil {
			return nil, err
		}
		jobs[i].Paused = job.Paused || past.Halted
	}
	return jobs, err
}

// find returns the job of List's that has an id.
func (s *Scheduler) find(ctx context.Context, origin store.Origin, id string) (store.Job, error) {
	jobs, err := s.List(ctx, origin)
	if err != nil {
		return store.Job{}, err
	}
	if i := slices.IndexFunc(jobs, func(job store.Job) bool { return job.ID == cleanID(id) }); i >= 0 {
		return jobs[i], nil
	}
	return store.Job{}, i18n.Errorf("nothing scheduled here has the id %q; list the tasks to see their ids", id)
}

func cleanID(id string) string { return strings.ToLower(strings.TrimSpace(id)) }

// findOwn is find for someone who wants to change the job.
func (s *Scheduler) findOwn(ctx context.Context, origin store.Origin, owner bool, id string) (store.Job, error) {
	job, err := s.find(ctx, origin, id)
	if err != nil {
		return job, err
	}
	return job, mayChange(origin, owner, job.Origin)
}

func mayChange(origin store.Origin, owner bool, creator store.Origin) error {
	if creator.Person != origin.Person && !owner {
		return i18n.Errorf("only its creator or an owner can change that")
	}
	return nil
}

// Edit returns a job of List's as a request changes it, and the effects that save it.
// Like every change to a job, it is for its creator or an owner.
func (s *Scheduler) Edit(ctx context.Context, origin store.Origin, owner bool, id string, r Request) (job store.Job, effects store.Effects, err error) {
	if job, err = s.findOwn(ctx, origin, owner, id); err != nil {
		return job, effects, err
	}
	if r == (Request{}) {
		return job, effects, i18n.Errorf("say what should change")
	}
	if err := s.apply(ctx, &job, r); err != nil {
		return job, effects, err
	}
	return job, store.Effects{Jobs: []store.Job{job}}, nil
}

// Pause keeps a job from falling due. A run that has begun goes on.
func (s *Scheduler) Pause(ctx context.Context, origin store.Origin, owner bool, id string) (job store.Job, effects store.Effects, err error) {
	if job, err = s.findOwn(ctx, origin, owner, id); err != nil {
		return job, effects, err
	}
	job.Paused = true
	return job, store.Effects{Jobs: []store.Job{job}}, nil
}

// Resume undoes a pause. A repeat makes up no runs, and a one-off whose time has passed is due at once.
func (s *Scheduler) Resume(ctx context.Context, origin store.Origin, owner bool, id string) (job store.Job, effects store.Effects, err error) {
	if job, err = s.findOwn(ctx, origin, owner, id); err != nil || !job.Paused {
		return job, effects, err
	}
	if now := time.Now(); repeats(job) && job.Next.Before(now) {
		job.Next = following(job, now)
		if job.Next.IsZero() {
			return job, effects, i18n.Errorf("it has no run left before its end; change until, or cancel it")
		}
	}
	past, err := s.pastOf(ctx, job)
	if err != nil {
		return job, effects, err
	}
	job.Paused = false
	past.Halted, past.Failures = false, 0
	return job, store.Effects{Jobs: []store.Job{job}, Records: []store.Record{past.save(job.Next)}}, nil
}

// RunNow makes one more run of a job, paused or not, and leaves its schedule as it is.
func (s *Scheduler) RunNow(ctx context.Context, origin store.Origin, owner bool, id string) (job store.Job, effects store.Effects, err error) {
	if job, err = s.findOwn(ctx, origin, owner, id); err != nil {
		return job, effects, err
	}
	running, err := s.busy(ctx, job.Session())
	if err != nil {
		return job, effects, err
	}
	if running {
		return job, effects, i18n.Errorf("it is running already")
	}
	past, err := s.pastOf(ctx, job)
	if err != nil {
		return job, effects, err
	}
	effects, err = s.run(ctx, job, past, time.Time{})
	return job, effects, err
}

// Cancel returns a job of List's, and the effects that delete it and end its runs.
func (s *Scheduler) Cancel(ctx context.Context, origin store.Origin, owner bool, id string) (job store.Job, effects store.Effects, err error) {
	if job, err = s.findOwn(ctx, origin, owner, id); err != nil {
		return job, effects, err
	}
	effects.Jobs = []store.Job{{ID: job.ID, Version: store.AnyVersion}}
	effects.Records = []store.Record{pasts.Delete(job.Origin.Scope(), job.ID)}
	effects.Interrupts = []store.Interrupt{{Session: job.Session(), Discard: true}}
	return job, effects, nil
}

// Rezone returns a person's jobs whose zone was assumed, moved to the zone that they have now chosen.
// A time that was named stays the same on the clock; if that has passed there, the job is due at once.
func (s *Scheduler) Rezone(ctx context.Context, person store.ID, zone *time.Location) (moved []store.Job, err error) {
	jobs, err := s.Store.Jobs(ctx, person)
	for _, job := range jobs {
		if job.Assumed {
			move(&job, zone)
			moved = append(moved, job)
		}
	}
	return moved, err
}
