package scheduler

import (
	"cmp"
	"context"
	"crypto/rand"
	"slices"
	"strings"
	"time"
	"unicode/utf8"

	"magpie/internal/i18n"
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

// askedZone marks the people who were asked for their time zone.
const askedZone = store.Kind[bool]("asked.zone")

// Create checks a request, and returns its receipt and the effects that save the job.
// The first job whose zone had to be assumed adds a letter that asks for the right one.
func (s *Scheduler) Create(ctx context.Context, origin store.Origin, r Request) (receipt string, effects store.Effects, err error) {
	job, err := s.plan(ctx, origin, r)
	if err != nil {
		return "", effects, err
	}
	receipt, effects.Jobs = Describe(origin.Lang, job), []store.Job{job}
	if s.MayHold != nil && s.MayHold(origin.Address.Channel) {
		receipt += "\n" + origin.Lang.F("This platform may not let me write first. It then waits for the next message here, and also goes to any account joined with /link.")
	}
	asked, _, err := askedZone.Get(ctx, s.Store, origin.Person, "")
	if job.Assumed && !asked {
		effects.Records = []store.Record{askedZone.Put(origin.Person, "", true)}
		effects.Outbox = []store.Letter{origin.Say("Which time zone are you in? I have assumed %s. Send /timezone with yours, such as /timezone Asia/Tokyo, and your reminders will follow.", job.Zone)}
	}
	return receipt, effects, err
}

// ZoneOf is a person's time zone.
func (s *Scheduler) ZoneOf(origin store.Origin) *time.Location { return origin.Location(s.Zone) }

func (s *Scheduler) plan(ctx context.Context, origin store.Origin, r Request) (store.Job, error) {
	origin.Message = "" // a run answers no message
	job := store.Job{
		ID:      strings.ToLower(rand.Text()[:8]),
		Origin:  origin,
		Mode:    cmp.Or(r.Mode, store.Say),
		Text:    strings.TrimSpace(r.Text),
		Zone:    cmp.Or(strings.TrimSpace(r.Timezone), origin.Zone, s.Zone.String()),
		ByClock: r.At != "" || r.Cron != "",
		Assumed: s.ZoneIsHosts && r.Timezone == "" && origin.Zone == "",
		Times:   r.Times,
	}
	switch {
	case job.Mode != store.Say && job.Mode != store.Do:
		return job, i18n.Errorf("the mode %q is unknown; use say or do", job.Mode)
	case job.Text == "":
		return job, i18n.Errorf("the text is missing: what should be said or done?")
	case utf8.RuneCountInString(job.Text) > maxText:
		return job, i18n.Errorf("the text has over %d characters; shorten it", maxText)
	}
	if err := s.setTimes(&job, r, time.Now()); err != nil {
		return job, err
	}
	existing, err := s.Store.Jobs(ctx, origin.Person)
	if err == nil && len(existing) >= maxJobs {
		err = i18n.Errorf("one person can have %d reminders and tasks; cancel one first", maxJobs)
	}
	return job, err
}

func (s *Scheduler) setTimes(job *store.Job, r Request, now time.Time) error {
	zone, err := time.LoadLocation(job.Zone)
	if err != nil {
		return i18n.Errorf("the time zone %q is unknown; use a name such as Europe/Paris", job.Zone)
	}
	given := slices.DeleteFunc([]string{r.In, r.At, r.Every, r.Cron}, func(s string) bool { return s == "" })
	gap := longest
	switch {
	case len(given) != 1:
		return i18n.Errorf("give exactly one of in, at, every and cron")
	case r.Times < 0 || r.Times > 1 && r.Every == "" && r.Cron == "":
		return i18n.Errorf("times counts the runs of a repeat; it must be positive, and needs every or cron")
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
		return i18n.Errorf("the cron line %q names a day that never comes", r.Cron)
	case !job.Next.After(now):
		return i18n.Errorf("%s is past; it is now %s", Local(job.Next, zone), Local(now, zone))
	case job.Next.Sub(now) > longest:
		return i18n.Errorf("%q is over 100 years away", r.At)
	case gap < s.MinInterval:
		return i18n.Errorf("repeats must be at least %s apart", formatDuration(s.MinInterval))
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

// Cancel returns a job of List's, and the effects that delete it and end its runs. Only its creator or an owner may.
func (s *Scheduler) Cancel(ctx context.Context, origin store.Origin, owner bool, id string) (job store.Job, effects store.Effects, err error) {
	jobs, err := s.List(ctx, origin)
	if err != nil {
		return job, effects, err
	}
	i := slices.IndexFunc(jobs, func(job store.Job) bool { return strings.EqualFold(job.ID, strings.TrimSpace(id)) })
	if i < 0 {
		return job, effects, i18n.Errorf("nothing scheduled here has the id %q; list the tasks to see their ids", id)
	}
	if job = jobs[i]; job.Origin.Person != origin.Person && !owner {
		return job, effects, i18n.Errorf("only its creator or an owner can cancel that")
	}
	effects.Jobs = []store.Job{{ID: job.ID, Version: store.AnyVersion}}
	effects.Interrupts = []store.Interrupt{{Session: job.Session(), Discard: true}}
	return job, effects, nil
}

// Rezone returns a person's jobs whose zone was assumed, moved to the zone that they have now chosen.
// A time that was named stays the same on the clock; if that has passed there, the job is due at once.
func (s *Scheduler) Rezone(ctx context.Context, person store.ID, zone *time.Location) (moved []store.Job, err error) {
	jobs, err := s.Store.Jobs(ctx, person)
	for _, job := range jobs {
		if !job.Assumed {
			continue
		}
		if line, err := parseCron(job.Cron); err == nil {
			job.Next = line.next(time.Now(), zone)
		} else if job.ByClock {
			job.Next = instant(wallClock(job.Next, zoneOf(job)), zone)
		}
		job.Zone, job.Assumed = zone.String(), false
		moved = append(moved, job)
	}
	return moved, err
}

// Describe lists jobs.
func Describe(lang i18n.Lang, jobs ...store.Job) string {
	if len(jobs) == 0 {
		return lang.F("Nothing is scheduled.")
	}
	entries := make([]string, len(jobs))
	for i, job := range jobs {
		kind, when := i18n.Text("Reminder"), Local(job.Next, zoneOf(job))
		if job.Mode != store.Say {
			kind = i18n.Text("Task")
		}
		if job.Every > 0 {
			when = i18n.Words("%s, then every %s", when, formatDuration(job.Every))
		} else if job.Cron != "" {
			when = i18n.Words("%s, then by the cron line %s", when, job.Cron)
		}
		if job.Times > 1 {
			when = i18n.Words("%s, %d runs left", when, job.Times)
		}
		entries[i] = lang.F("%s %s: %s\nNext: %s", kind, job.ID, job.Text, when)
	}
	return strings.Join(entries, "\n\n")
}
