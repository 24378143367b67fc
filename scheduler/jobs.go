package scheduler

import (
	"cmp"
	"context"
	"slices"
	"strings"
	"time"

	"magpie/internal/i18n"
	"magpie/internal/zones"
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
		effects.Outbox = []store.Letter{origin.Say("Which time zone are you in? I have assumed %s. Send /timezone with yours, such as /timezone Asia/Tokyo, and your reminders will follow.", zones.Name(job.Next, zoneOf(job)))}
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

func (s *Scheduler) has(ctx context.Context, person store.ID) (bool, error) {
	jobs, err := s.Store.Jobs(ctx, person)
	return len(jobs) > 0, err
}

// Move returns the writes that give the jobs that were created from an account to another person.
func (s *Scheduler) Move(ctx context.Context, account, from, to store.ID) (effects store.Effects, err error) {
	jobs, err := s.Store.Jobs(ctx, from)
	for _, job := range jobs {
		if job.Origin.Account == account {
			job.Origin.Person = to
			effects.Jobs = append(effects.Jobs, job)
		}
	}
	return effects, err
}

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

// runsShown is how many of a repeat's runs a receipt shows.
const runsShown = 3

// Describe lists jobs.
func Describe(lang i18n.Lang, jobs ...store.Job) string {
	if len(jobs) == 0 {
		return lang.F("Nothing is scheduled.")
	}
	entries := make([]string, len(jobs))
	for i, job := range jobs {
		entries[i] = lang.F("%s %s: %s\nNext: %s", kindOf(job.Mode), job.ID, job.Text, when(job))
		if job.Model != "" {
			entries[i] += "\n" + lang.F("Model: %s", job.Model)
		}
		if len(job.HostCommands) > 0 {
			entries[i] += "\n" + lang.F("May run on the host:") + commandLines(job)
		}
	}
	return strings.Join(entries, "\n\n")
}

// Receipt describes a job with its next few runs, which show whether its schedule was understood.
func Receipt(lang i18n.Lang, job store.Job) string {
	text := Describe(lang, job)
	if job.Paused || job.CheckIn.Idle > 0 {
		return text
	}
	for _, run := range Runs(job, runsShown)[1:] {
		text += "\n" + lang.F("Then: %s", zones.Local(run, zoneOf(job)))
	}
	return text
}

// Consent is what an owner is shown to approve a job's host commands. The text is quoted, so it cannot pass for one.
func Consent(lang i18n.Lang, job store.Job) string {
	return lang.F("Let a task run these commands on the host, outside the sandbox, without asking again:%s\n\nTask: %q\nNext: %s", commandLines(job), job.Text, when(job))
}

func commandLines(job store.Job) string { return "\n$ " + strings.Join(job.HostCommands, "\n$ ") }

func kindOf(mode store.Mode) i18n.Text {
	switch mode {
	case store.Say:
		return i18n.Text("Reminder")
	case store.Check:
		return i18n.Text("Silent check")
	case store.Replay:
		return i18n.Text("Routine")
	}
	return i18n.Text("Task")
}

func when(job store.Job) i18n.Phrase {
	zone := zoneOf(job)
	text := zones.Local(job.Next, zone)
	if idle := job.CheckIn; idle.Idle > 0 {
		text = i18n.Words("after %s of silence, at most %d a day", formatDuration(idle.Idle), idle.PerDay)
		if idle.Quiet != "" {
			text = i18n.Words("%s, not during %s (%s)", text, idle.Quiet, zones.Name(job.Next, zone))
		}
	}
	if job.Paused && (job.Every > 0 || job.Cron != "") {
		text = i18n.Words("paused")
	} else if job.Paused {
		text = i18n.Words("paused, then %s", text)
	}
	if job.Every > 0 {
		text = i18n.Words("%s, then every %s", text, formatDuration(job.Every))
	} else if job.Cron != "" {
		text = i18n.Words("%s, then by the cron line %s", text, job.Cron)
	}
	if job.Times > 1 {
		text = i18n.Words("%s, %d runs left", text, job.Times)
	} else if job.Times == 1 && repeats(job) {
		text = i18n.Words("%s, one run left", text)
	}
	if !job.Until.IsZero() {
		text = i18n.Words("%s, until %s", text, zones.Local(job.Until, zone))
	}
	return text
}
