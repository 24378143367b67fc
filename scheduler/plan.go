package scheduler

import (
	"cmp"
	"context"
	"crypto/rand"
	"slices"
	"strings"
	"time"
	"unicode/utf8"

	"magpie/internal/charset"
	"magpie/internal/i18n"
	"magpie/internal/zones"
	"magpie/store"
)

const (
	maxJobs          = 100 // per person
	maxText          = 4000
	maxCommands      = 10
	maxCommandLength = 1000

	// unset removes a job's end or quiet hours, as a Request's Until or Quiet.
	unset = "none"
	// unlimited removes a job's count of runs, as a Request's Times.
	unlimited = -1
)

// Request asks for a job, or for a change to one, in a person's or a model's words. What is empty stays as it is.
// A new job needs Text and exactly one of In, At, Every, Cron and Idle.
type Request struct {
	Mode                store.Mode
	Text                string
	In, At, Every, Cron string
	Times               int
	Until               string
	Timezone            string
	Model               string // unset for the chat's own
	// Idle asks for a check-in after that much silence, at most PerDay times a day and not during Quiet.
	Idle, Quiet string
	PerDay      int
	// HostCommands, if not nil, replaces the job's. The caller gets an owner's approval before it saves the job.
	HostCommands *[]string
}

// timings names the ways in which a request says when.
func (r Request) timings() (given []string) {
	for _, way := range [][2]string{{"in", r.In}, {"at", r.At}, {"cron", r.Cron}, {"every", r.Every}, {"idle", r.Idle}} {
		if way[1] != "" {
			given = append(given, way[0])
		}
	}
	return given
}

// plan makes a new job.
func (s *Scheduler) plan(ctx context.Context, origin store.Origin, r Request) (store.Job, error) {
	origin.Message = "" // a run answers no message
	job := store.Job{
		ID:      strings.ToLower(rand.Text()[:8]),
		Origin:  origin,
		Mode:    store.Say,
		Zone:    cmp.Or(origin.Zone, s.Zone.String()),
		Assumed: s.ZoneIsHosts && origin.Zone == "",
	}
	if r.Idle != "" {
		job.Mode = store.Check
	}
	if err := s.apply(ctx, &job, r); err != nil {
		return job, err
	}
	existing, err := s.Store.Jobs(ctx, origin.Person)
	if err == nil && len(existing) >= maxJobs {
		err = i18n.Errorf("one person can have %d reminders and tasks; cancel one first", maxJobs)
	}
	return job, err
}

// apply changes a job as a request asks, or says why that cannot be.
func (s *Scheduler) apply(ctx context.Context, job *store.Job, r Request) error {
	if err := setWork(job, r); err != nil {
		return err
	}
	if strings.EqualFold(r.At, "now") && len(r.timings()) > 1 {
		r.At = "" // the others count from now anyway
	}
	timings := r.timings()
	switch {
	case len(timings) > 1:
		return i18n.Errorf("nothing was saved, as %s cannot go together; keep only one: in or at for once, cron or every for a repeat", strings.Join(timings, " + "))
	case len(timings) == 0 && job.Next.IsZero():
		return i18n.Errorf("the time is missing; give in or at for once, or cron or every for a repeat")
	}
	var models []string
	if r.Model != "" && s.Models != nil {
		models = s.Models(ctx, job.Origin)
	}
	switch {
	case r.Model == unset:
		job.Model = ""
	case slices.Contains(models, r.Model):
		job.Model = r.Model
	case r.Model != "":
		return i18n.Errorf("there is no model %q; there are %s", r.Model, strings.Join(models, ", "))
	}
	if name := strings.TrimSpace(r.Timezone); name != "" {
		chosen, err := zones.Find(name) // which reads a zone as a receipt shows it
		if err != nil {
			chosen, err = time.LoadLocation(name) // which also knows names such as CET
		}
		if err != nil {
			return i18n.Errorf("the time zone %q is unknown; use a name such as Europe/Paris", r.Timezone)
		}
		move(job, chosen)
	}
	now, zone := time.Now(), zoneOf(*job)
	if len(timings) == 1 {
		if err := s.setTimes(job, r, now, zone); err != nil {
			return err
		}
	}
	if err := setLimits(job, r, now, zone); err != nil {
		return err
	}
	return s.setCheckIn(ctx, job, r)
}

func setWork(job *store.Job, r Request) error {
	job.Mode = cmp.Or(r.Mode, job.Mode)
	job.Text = cmp.Or(strings.TrimSpace(r.Text), job.Text)
	if r.HostCommands != nil {
		job.HostCommands = *r.HostCommands
	} else if job.Mode == store.Say {
		job.HostCommands = nil
	}
	switch {
	case !slices.Contains([]store.Mode{store.Say, store.Do, store.Check, store.Replay}, job.Mode):
		return i18n.Errorf("the mode %q is unknown; use say, do, check or routine", job.Mode)
	case job.Text == "":
		return i18n.Errorf("the text is missing: what should be said or done?")
	case utf8.RuneCountInString(job.Text) > maxText:
		return i18n.Errorf("the text has over %d characters; shorten it", maxText)
	case len(job.HostCommands) > 0 && job.Mode == store.Say:
		return i18n.Errorf("the mode say runs no commands; leave host_commands out, or use do or check")
	case len(job.HostCommands) > maxCommands:
		return i18n.Errorf("a task can have %d host commands", maxCommands)
	}
	for _, command := range job.HostCommands {
		showsAsItIs := command == strings.TrimSpace(charset.VisibleLine(command)) && !strings.Contains(command, "\t")
		if command == "" || len(command) > maxCommandLength || !showsAsItIs {
			return i18n.Errorf("a host command must be one line of up to %d bytes, with no invisible characters and no space around it", maxCommandLength)
		}
	}
	return nil
}

func (s *Scheduler) setTimes(job *store.Job, r Request, now time.Time, zone *time.Location) (err error) {
	job.Every, job.Cron, job.CheckIn.Idle = 0, "", 0
	job.ByClock = r.At != "" || r.Cron != ""
	gap := longest // the least between two runs
	switch {
	case r.In != "":
		var wait time.Duration
		wait, err = parseDuration(r.In)
		job.Next = now.Add(wait)
	case r.At != "":
		job.Next, err = parseTime(spelledOut(r.At, now.In(zone)), now, zone)
	case r.Every != "":
		gap, err = parseDuration(r.Every)
		job.Next, job.Every = now.Add(gap), gap
	case r.Idle != "":
		gap, err = parseDuration(r.Idle)
		job.Next, job.CheckIn.Idle = now.Add(gap), gap
	default:
		var line cronLine
		if line, err = parseCron(r.Cron); err == nil {
			job.Cron = strings.Join(strings.Fields(r.Cron), " ")
			job.Next, gap = line.next(now, zone), line.shortestGap(now)
		}
	}
	switch {
	case err != nil:
		return err
	case r.Cron != "" && job.Next.IsZero():
		return i18n.Errorf("the cron line %q names a day that never comes", r.Cron)
	case !job.Next.After(now):
		return i18n.Errorf("%s is past; it is now %s", zones.Local(job.Next, zone), zones.Local(now, zone))
	case job.Next.Sub(now) > longest:
		return i18n.Errorf("%q is over 100 years away", r.At)
	case gap < s.MinInterval:
		return i18n.Errorf("repeats must be at least %s apart", formatDuration(s.MinInterval))
	}
	return nil
}

// setLimits sets what ends a repeat.
func setLimits(job *store.Job, r Request, now time.Time, zone *time.Location) (err error) {
	ends := r.Until != "" && r.Until != unset
	switch {
	case r.Times < unlimited || r.Times > 1 && !repeats(*job):
		return i18n.Errorf("times counts the runs of a repeat; it must be positive, and needs every or cron")
	case ends && !repeats(*job):
		return i18n.Errorf("until ends a repeat; it needs every or cron")
	case !repeats(*job):
		job.Times, job.Until = 0, time.Time{}
		return nil
	case ends:
		if job.Until, err = parseEnd(r.Until, now, zone); err != nil {
			return err
		}
	case r.Until == unset:
		job.Until = time.Time{}
	}
	job.Times = max(0, cmp.Or(r.Times, job.Times)) // unlimited is kept as 0
	if pastEnd(*job, job.Next) {
		return i18n.Errorf("the end, %s, comes before the next run, %s", zones.Local(job.Until, zone), zones.Local(job.Next, zone))
	}
	return nil
}
