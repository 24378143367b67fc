package scheduler

import (
	"cmp"
	"context"
	"strings"
	"time"

	"magpie/internal/i18n"
	"magpie/store"
)

const (
	defaultSnooze = "10m"
	// snoozed ends the id of a reminder's snoozed copy. There is one copy, so a second press moves it.
	snoozed = "-z"
)

func reminderButtons(job store.Job) []store.Button {
	return []store.Button{
		{Label: job.Origin.Lang.F("Done"), Text: "/tasks done " + job.ID},
		{Label: job.Origin.Lang.F("Snooze"), Text: "/tasks snooze " + job.ID},
	}
}

func snoozedID(id string) string { return strings.TrimSuffix(id, snoozed) + snoozed }

// Snooze sends a reminder once more, and leaves a repeat's schedule as it is.
// args holds an id, a length of time, both or neither.
func (s *Scheduler) Snooze(ctx context.Context, origin store.Origin, owner bool, args string) (job store.Job, effects store.Effects, err error) {
	rest := words(strings.TrimSpace(args))
	id := rest.next()
	// An id can read as a length of time, such as 2d3h4m5s, so the id is tried first.
	p, err := s.reminder(ctx, origin, owner, id)
	if _, timeErr := parseDuration(args); err != nil && timeErr == nil {
		rest = words(args)
		p, err = s.reminder(ctx, origin, owner, "")
	}
	if err != nil {
		return job, effects, err
	}
	if job, err = s.plan(ctx, p.Origin, Request{Text: p.Text, In: cmp.Or(string(rest), defaultSnooze)}); err != nil {
		return job, effects, err
	}
	job.ID, job.Version = snoozedID(p.Job), store.AnyVersion
	return job, store.Effects{Jobs: []store.Job{job}}, nil
}

// Done marks a reminder that was sent as dealt with, and drops its snoozed copy. A repeat goes on.
func (s *Scheduler) Done(ctx context.Context, origin store.Origin, owner bool, id string) (job store.Job, effects store.Effects, err error) {
	p, err := s.reminder(ctx, origin, owner, id)
	if err != nil {
		return job, effects, err
	}
	if p.Outcomes[0].Result != done {
		p.add(done, "")
		effects.Records = []store.Record{p.save(time.Time{}).If(store.AnyVersion)}
	}
	effects.Jobs = []store.Job{{ID: snoozedID(p.Job), Version: store.AnyVersion}}
	return store.Job{ID: p.Job, Origin: p.Origin, Mode: p.Mode, Text: p.Text}, effects, nil
}

// reminder finds one that has been sent: that with an id or, without, the person's latest here.
func (s *Scheduler) reminder(ctx context.Context, origin store.Origin, owner bool, id string) (found past, err error) {
	all, err := s.pastsFor(ctx, origin, id)
	if err != nil {
		return found, err
	}
	for _, p := range all {
		fits := p.Mode == store.Say && len(p.Outcomes) > 0 && (id != "" || p.Origin.Person == origin.Person)
		if fits && (found.Job == "" || p.Outcomes[0].At.After(found.Outcomes[0].At)) {
			found = p
		}
	}
	if found.Job == "" {
		return found, i18n.Errorf("no such reminder has been sent lately")
	}
	return found, mayChange(origin, owner, found.Origin)
}
