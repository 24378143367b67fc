package scheduler

import (
	"cmp"
	"context"
	"slices"
	"strings"
	"time"

	"magpie/internal/feature"
	"magpie/internal/i18n"
	"magpie/internal/zones"
	"magpie/store"
)

// askedZone marks the people who were asked for their time zone.
const askedZone = store.Kind[bool]("asked.zone")

// Create checks a request, and returns its receipt and the effects that save the job.
// The first job whose zone had to be assumed adds a letter that asks for the right one.
func (s *Scheduler) Create(ctx context.Context, origin store.Origin, r Request) (answer string, effects store.Effects, err error) {
	job, err := s.plan(ctx, origin, r)
	if err != nil {
		return "", effects, err
	}
	answer = receipt(origin.Lang, job)
	effects.Jobs = []store.Job{job}
	if s.mayHold(origin) {
		answer += "\n" + origin.Lang.F("This platform may not let me write first. It then waits for the next message here, and also goes to any account joined with /link.")
	}
	asked, _, err := askedZone.Get(ctx, s.Store, origin.Person, "")
	if job.Assumed && !asked {
		effects.Records = []store.Record{askedZone.Put(origin.Person, "", true)}
		effects.Outbox = []store.Letter{origin.Say("Which time zone are you in? I have assumed %s. Send /timezone with yours, such as /timezone Asia/Tokyo, and your reminders will follow.", zones.Name(job.Next, zoneOf(job)))}
	}
	return answer, effects, err
}

func (s *Scheduler) mayHold(origin store.Origin) bool {
	return s.MayHold != nil && s.MayHold(origin.Address.Channel)
}

// list returns the jobs that may be shown where someone asks: a group's own, or in private the person's.
func (s *Scheduler) list(ctx context.Context, origin store.Origin) ([]store.Job, error) {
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

// find returns the job of list's that has an id.
func (s *Scheduler) find(ctx context.Context, origin store.Origin, id string) (store.Job, error) {
	jobs, err := s.list(ctx, origin)
	if err != nil {
		return store.Job{}, err
	}
	if i := slices.IndexFunc(jobs, func(job store.Job) bool { return job.ID == cleanID(id) }); i >= 0 {
		return jobs[i], nil
	}
	return store.Job{}, i18n.Errorf("nothing scheduled here has the id %q; list the tasks to see their ids", id)
}

func cleanID(id string) string { return strings.ToLower(strings.TrimSpace(id)) }

func mayChange(origin store.Origin, owner bool, creator store.Origin) error {
	if creator.Person != origin.Person && !owner {
		return i18n.Errorf("only its creator or an owner can change that")
	}
	return nil
}

// changes is what the tool, /tasks and the API can do to a task, by the name of the action.
var changes = map[string]struct {
	apply  func(*Scheduler, context.Context, *store.Job, Request) (store.Effects, error)
	answer func(i18n.Lang, store.Job) string // for a chat
	result string                            // for the model: a format of the receipt and the text
}{
	"edit":   {(*Scheduler).edit, receipt, "Changed. %[1]s"},
	"pause":  {(*Scheduler).pause, receipt, "Paused: %[2]s"},
	"resume": {(*Scheduler).resume, receipt, "Resumed. %[1]s"},
	"run":    {(*Scheduler).runNow, started, "Started, and it reports by itself: %[2]s"},
	"cancel": {(*Scheduler).cancel, cancelled, "Cancelled: %[2]s"},
}

func started(lang i18n.Lang, job store.Job) string   { return lang.F("Running now: %s", job.Text) }
func cancelled(lang i18n.Lang, job store.Job) string { return lang.F("Cancelled: %s", job.Text) }

// change returns a job as one of the changes leaves it, and the effects that make it so. Only edit reads the request.
func (s *Scheduler) change(ctx context.Context, origin store.Origin, owner bool, action, id string, r Request) (job store.Job, effects store.Effects, err error) {
	job, err = s.find(ctx, origin, id)
	if err = cmp.Or(err, mayChange(origin, owner, job.Origin)); err == nil {
		effects, err = changes[action].apply(s, ctx, &job, r)
	}
	return job, effects, err
}

func (s *Scheduler) edit(ctx context.Context, job *store.Job, r Request) (store.Effects, error) {
	if r == (Request{}) {
		return store.Effects{}, i18n.Errorf("say what should change")
	}
	err := s.apply(ctx, job, r)
	return store.Effects{Jobs: []store.Job{*job}}, err
}

// pause keeps a job from falling due. A run that has begun goes on.
func (*Scheduler) pause(_ context.Context, job *store.Job, _ Request) (store.Effects, error) {
	job.Paused = true
	return store.Effects{Jobs: []store.Job{*job}}, nil
}

// resume undoes a pause. A repeat makes up no runs, and a one-off whose time has passed is due at once.
func (s *Scheduler) resume(ctx context.Context, job *store.Job, _ Request) (none store.Effects, err error) {
	if !job.Paused {
		return none, nil
	}
	if now := time.Now(); repeats(*job) && job.Next.Before(now) {
		if job.Next = following(*job, now); job.Next.IsZero() {
			return none, i18n.Errorf("it has no run left before its end; change until, or cancel it")
		}
	}
	past, err := s.pastOf(ctx, *job)
	job.Paused = false
	past.Halted, past.Failures = false, 0
	return store.Effects{Jobs: []store.Job{*job}, Records: []store.Record{past.save(job.Next)}}, err
}

// runNow makes one more run of a job, paused or not, and leaves its schedule as it is.
func (s *Scheduler) runNow(ctx context.Context, job *store.Job, _ Request) (none store.Effects, err error) {
	if running, err := s.busy(ctx, job.Session()); err != nil || running {
		return none, cmp.Or(err, i18n.Errorf("it is running already"))
	}
	past, err := s.pastOf(ctx, *job)
	if err != nil {
		return none, err
	}
	return s.run(ctx, *job, past, time.Time{})
}

// cancel deletes a job and ends its runs.
func (*Scheduler) cancel(_ context.Context, job *store.Job, _ Request) (store.Effects, error) {
	return store.Effects{
		Jobs:       []store.Job{{ID: job.ID, Version: store.AnyVersion}},
		Records:    []store.Record{pasts.Delete(job.Origin.Scope(), job.ID)},
		Interrupts: []store.Interrupt{{Session: job.Session(), Discard: true}},
	}, nil
}

// rezone moves a person's jobs whose zone was assumed to the zone that they have now chosen.
// A time that was named stays the same on the clock; if that has passed there, the job is due at once.
func (s *Scheduler) rezone(ctx context.Context, call *feature.Call, zone *time.Location) error {
	jobs, err := s.Store.Jobs(ctx, call.Origin.Person)
	jobs = slices.DeleteFunc(jobs, func(job store.Job) bool { return !job.Assumed })
	for _, job := range jobs {
		move(&job, zone)
		call.Jobs = append(call.Jobs, job)
	}
	if len(jobs) > 0 {
		call.Say("Your reminders have followed; /tasks shows them.")
	}
	return err
}

func (s *Scheduler) status(ctx context.Context, origin store.Origin) (string, error) {
	jobs, err := s.Store.Jobs(ctx, origin.Scope())
	return origin.Lang.F("Reminders and tasks: %d", len(jobs)), err
}

func (s *Scheduler) has(ctx context.Context, person store.ID) (bool, error) {
	jobs, err := s.Store.Jobs(ctx, person)
	return len(jobs) > 0, err
}

// transfer returns the writes that give the jobs that were created from an account to another person.
func (s *Scheduler) transfer(ctx context.Context, account, from, to store.ID) (effects store.Effects, err error) {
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

// snooze sends a reminder once more, and leaves a repeat's schedule as it is.
// args holds an id, a length of time, both or neither.
func (s *Scheduler) snooze(ctx context.Context, call *feature.Call, args string) error {
	id, delay := feature.CutWord(args)
	// An id can read as a length of time, such as 2d3h4m5s, so the id is tried first.
	p, err := s.reminder(ctx, call, id)
	if _, timeErr := parseDuration(args); err != nil && timeErr == nil {
		delay = args
		p, err = s.reminder(ctx, call, "")
	}
	if err != nil {
		return i18n.Show(err)
	}
	job, err := s.plan(ctx, p.Origin, Request{Text: p.Text, In: cmp.Or(delay, defaultSnooze)})
	if err != nil {
		return i18n.Show(err)
	}
	job.ID, job.Version = snoozedID(p.Job), store.AnyVersion
	call.Jobs = append(call.Jobs, job)
	call.Reply(receipt(call.Origin.Lang, job))
	return nil
}

// markDone marks a reminder that was sent as dealt with, and drops its snoozed copy. A repeat goes on.
func (s *Scheduler) markDone(ctx context.Context, call *feature.Call, id string) error {
	p, err := s.reminder(ctx, call, id)
	if err != nil {
		return i18n.Show(err)
	}
	if p.Outcomes[0].Result != done {
		p.add(done, "")
		call.Records = append(call.Records, p.save(time.Time{}).If(store.AnyVersion))
	}
	call.Jobs = append(call.Jobs, store.Job{ID: snoozedID(p.Job), Version: store.AnyVersion})
	call.Say("Done: %s", p.Text)
	return nil
}

// reminder finds one that has been sent: that with an id or, without, the person's latest here.
func (s *Scheduler) reminder(ctx context.Context, call *feature.Call, id string) (found past, err error) {
	all, err := s.pastsFor(ctx, call.Origin, id)
	if err != nil {
		return found, err
	}
	for _, p := range all {
		fits := p.Mode == store.Say && len(p.Outcomes) > 0 && (id != "" || p.Origin.Person == call.Origin.Person)
		if fits && (found.Job == "" || p.Outcomes[0].At.After(found.Outcomes[0].At)) {
			found = p
		}
	}
	if found.Job == "" {
		return found, i18n.Errorf("no such reminder has been sent lately")
	}
	return found, mayChange(call.Origin, call.Owner, found.Origin)
}

// runsShown is how many of a repeat's runs a receipt shows.
const runsShown = 3

// describe lists jobs.
func describe(lang i18n.Lang, jobs ...store.Job) string {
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

// receipt describes a job with its next few runs, which show whether its schedule was understood.
func receipt(lang i18n.Lang, job store.Job) string {
	text := describe(lang, job)
	if job.Paused || job.CheckIn.Idle > 0 {
		return text
	}
	for _, run := range Runs(job, runsShown)[1:] {
		text += "\n" + lang.F("Then: %s", zones.Local(run, zoneOf(job)))
	}
	return text
}

// consent is what an owner is shown to approve a job's host commands. The text is quoted, so it cannot pass for one.
func consent(lang i18n.Lang, job store.Job) string {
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
