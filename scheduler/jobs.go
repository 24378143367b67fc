package scheduler

import (
	"cmp"
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"
	"unicode/utf8"

	"magpie/store"
)

const (
	maxJobs = 100 // per person
	maxText = 4000
)

// Request asks for a job, in a person's or a model's words. Exactly one of In, At, Every and Cron is set.
type Request struct {
	Mode                store.Mode
	Text                string
	In, At, Every, Cron string
	Times               int
	Timezone            string
}

// Plan checks a request and returns its job, for the caller to save with its other effects.
func (s *Scheduler) Plan(ctx context.Context, origin store.Origin, r Request) (store.Job, error) {
	origin.Message = "" // a run answers no message
	job := store.Job{
		ID:     strings.ToLower(rand.Text()[:8]),
		Origin: origin,
		Mode:   cmp.Or(r.Mode, store.Say),
		Text:   strings.TrimSpace(r.Text),
		Zone:   cmp.Or(strings.TrimSpace(r.Timezone), s.Zone.String()),
		Times:  r.Times,
	}
	switch {
	case job.Mode != store.Say && job.Mode != store.Do:
		return job, fmt.Errorf("the mode %q is unknown; use say or do", job.Mode)
	case job.Text == "":
		return job, errors.New("the text is missing: what should be said or done?")
	case utf8.RuneCountInString(job.Text) > maxText:
		return job, fmt.Errorf("the text has over %d characters; shorten it", maxText)
	}
	if err := s.setTimes(&job, r, time.Now()); err != nil {
		return job, err
	}
	existing, err := s.Store.Jobs(ctx, origin.Person)
	if err == nil && len(existing) >= maxJobs {
		err = fmt.Errorf("one person can have %d reminders and tasks; cancel one first", maxJobs)
	}
	return job, err
}

func (s *Scheduler) setTimes(job *store.Job, r Request, now time.Time) error {
	zone, err := time.LoadLocation(job.Zone)
	if err != nil {
		return fmt.Errorf("the time zone %q is unknown; use a name such as Europe/Paris", job.Zone)
	}
	given := slices.DeleteFunc([]string{r.In, r.At, r.Every, r.Cron}, func(s string) bool { return s == "" })
	gap := longest
	switch {
	case len(given) != 1:
		return errors.New("give exactly one of in, at, every and cron")
	case r.Times < 0 || r.Times > 1 && r.Every == "" && r.Cron == "":
		return errors.New("times counts the runs of a repeat; it must be positive, and needs every or cron")
	case r.In != "":
		var wait time.Duration
		wait, err = parseDuration(r.In)
		job.Next = now.Add(wait)
	case r.At != "":
		job.Next, err = parseTime(r.At, now, zone)
	case r.Every != "":
		job.Every, err = parseDuration(r.Every)
		job.Next, gap = now.Add(job.Every), job.Every
	default:
		var line cronLine
		if line, err = parseCron(r.Cron); err == nil {
			job.Cron, job.Next, gap = strings.Join(strings.Fields(r.Cron), " "), line.next(now, zone), line.shortestGap(now)
		}
	}
	switch {
	case err != nil:
		return err
	case r.Cron != "" && job.Next.IsZero():
		return fmt.Errorf("the cron line %q names a day that never comes", r.Cron)
	case !job.Next.After(now):
		return fmt.Errorf("%s is past; it is now %s", Local(job.Next, zone), Local(now, zone))
	case job.Next.Sub(now) > longest:
		return fmt.Errorf("%q is over 100 years away", r.At)
	case gap < s.MinInterval:
		return fmt.Errorf("repeats must be at least %s apart", formatDuration(s.MinInterval))
	}
	return nil
}

// following is a job's first run after now, or zero if it has none. Runs that were missed are not made up.
func following(job store.Job, now time.Time) time.Time {
	if job.Times == 1 {
		return time.Time{}
	}
	if job.Every > 0 {
		return now.Add(job.Every - now.Sub(job.Next)%job.Every)
	}
	if line, err := parseCron(job.Cron); err == nil {
		return line.next(now, zoneOf(job))
	}
	return time.Time{}
}

func zoneOf(job store.Job) *time.Location {
	if zone, err := time.LoadLocation(job.Zone); err == nil {
		return zone
	}
	return time.UTC
}

// List returns the jobs that may be shown where someone asks: a group's own, or in private the person's.
func (s *Scheduler) List(ctx context.Context, origin store.Origin) ([]store.Job, error) {
	return s.Store.Jobs(ctx, origin.Scope())
}

// Cancel returns a job of List's in the form that deletes it. Only its creator or an owner may.
func (s *Scheduler) Cancel(ctx context.Context, origin store.Origin, owner bool, id string) (store.Job, error) {
	jobs, err := s.List(ctx, origin)
	if err != nil {
		return store.Job{}, err
	}
	i := slices.IndexFunc(jobs, func(job store.Job) bool { return strings.EqualFold(job.ID, strings.TrimSpace(id)) })
	if i < 0 {
		return store.Job{}, fmt.Errorf("nothing scheduled here has the id %q; list the tasks to see their ids", id)
	}
	job := jobs[i]
	if job.Origin.Person != origin.Person && !owner {
		return store.Job{}, errors.New("only its creator or an owner can cancel that")
	}
	job.Next, job.Version = time.Time{}, store.AnyVersion
	return job, nil
}

// Describe is the receipt of jobs, and their listing.
func Describe(jobs ...store.Job) string {
	if len(jobs) == 0 {
		return "Nothing is scheduled."
	}
	entries := make([]string, len(jobs))
	for i, job := range jobs {
		kind, when := "Reminder", Local(job.Next, zoneOf(job))
		if job.Mode != store.Say {
			kind = "Task"
		}
		if job.Every > 0 {
			when += fmt.Sprintf(", then every %s", formatDuration(job.Every))
		} else if job.Cron != "" {
			when += fmt.Sprintf(", then by the cron line %s", job.Cron)
		}
		if job.Times > 1 {
			when += fmt.Sprintf(", %d runs left", job.Times)
		}
		entries[i] = fmt.Sprintf("%s %s: %s\nNext: %s", kind, job.ID, job.Text, when)
	}
	return strings.Join(entries, "\n\n")
}
