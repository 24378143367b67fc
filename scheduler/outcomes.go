package scheduler

import (
	"cmp"
	"context"
	"slices"
	"strings"
	"time"

	"magpie/internal/charset"
	"magpie/internal/feature"
	"magpie/internal/i18n"
	"magpie/internal/zones"
	"magpie/skills/routines"
	"magpie/store"
)

const (
	maxFailures = 5 // in a row, before a job pauses itself
	maxOutcomes = 10
	maxDetail   = 200 // bytes of an answer or a reason in an outcome
	keepPast    = 30 * day
)

// pasts holds, by scope and job, what became of its runs. An entry outlives a job that has ended.
const pasts = store.Kind[past]("job.past")

// past is kept beside its job because the end of a run must be written whatever has happened to the job meanwhile.
type past struct {
	Job      string       `json:"job"`
	Origin   store.Origin `json:"origin"`
	Mode     store.Mode   `json:"mode"`
	Text     string       `json:"text"`
	Outcomes []outcome    `json:"outcomes,omitempty"` // newest first

	Report     string    `json:"report,omitempty"` // the last that a run passed to notify
	ReportedAt time.Time `json:"reported_at,omitzero"`
	Failures   int       `json:"failures,omitempty"` // in a row
	// Halted pauses the job, which is marked so itself when it next falls due.
	Halted bool `json:"halted,omitempty"`

	version int64
}

type outcome struct {
	At     time.Time `json:"at"`
	Result result    `json:"result"`
	Detail string    `json:"detail,omitempty"`
}

type result string

const (
	sent       result = "sent"
	silent     result = "silent"
	failed     result = "failed"
	stale      result = "stale"
	overlapped result = "overlapped"
	done       result = "done"
)

func (r result) words() i18n.Text {
	return map[result]i18n.Text{
		sent:       "sent",
		silent:     "nothing to report",
		failed:     "failed",
		stale:      "skipped, over six hours late",
		overlapped: "skipped, the run before had not ended",
		done:       "marked done",
	}[r]
}

func (s *Scheduler) pastOf(ctx context.Context, job store.Job) (past, error) {
	p, version, err := pasts.Get(ctx, s.Store, job.Origin.Scope(), job.ID)
	p.Job = job.ID
	p.Origin = job.Origin
	p.Mode = job.Mode
	p.Text = job.Text
	p.version = version
	return p, err
}

func (p *past) add(r result, detail string) {
	p.Outcomes = slices.Insert(p.Outcomes, 0, outcome{At: time.Now(), Result: r, Detail: charset.Brief(detail, maxDetail)})
	p.Outcomes = p.Outcomes[:min(len(p.Outcomes), maxOutcomes)]
}

// save is the write that keeps the record until well after the job's next run, which may be zero.
func (p *past) save(next time.Time) store.Record {
	return pasts.Put(p.Origin.Scope(), p.Job, *p).If(p.version).For(max(0, time.Until(next)) + keepPast)
}

// ended returns the writes that record how a job's run has ended. None of them can conflict.
func (s *Scheduler) ended(ctx context.Context, e *feature.Ending, mode store.Mode) (effects store.Effects) {
	turn, failure, answer := e.Turn, e.Failure, e.Answer.Text
	if why := routines.HandedOver(turn.Run); why != "" && !e.Failed() {
		failure = i18n.Words("%s", why) // or a broken routine would pay for the model at every run, for ever
	}
	if e.Quiet {
		answer = ""
	}
	job, p, err := s.ranFor(ctx, store.Job{ID: turn.Run.Job, Origin: turn.Origin, Mode: mode, Text: turn.Task})
	if err != nil {
		s.Log.Error("the outcome of a job's run cannot be recorded", "job", turn.Run.Job, "error", err)
	}
	p.note(turn, answer, failure)
	live := !job.Next.IsZero() && !job.Paused && !p.Halted
	halts := live && p.Failures >= maxFailures && !e.Revoked
	if halts {
		p.Halted = true
		letter := turn.Origin.Say("I have paused this task, as it failed %d times in a row: %s\n%s\nSend /tasks resume %s to go on.", p.Failures, job.Text, failure, job.ID)
		letter.Buttons = []store.Button{{Label: turn.Origin.Lang.F("Resume"), Text: "/tasks resume " + job.ID}}
		letter.For = turn.Origin.Person
		effects = tell(turn.Origin, letter)
	}
	e.Explain(i18n.Words("This scheduled task could not be done: %s", turn.Task))
	// A check that soon runs again is heard of if it keeps failing, and nobody is waiting for a check-in.
	triesAgain := live && (time.Until(job.Next) <= staleAfter || job.CheckIn.Idle > 0)
	if mode == store.Check && (halts || triesAgain) && !e.Unapproved {
		e.Quiet = true
	}
	if err == nil {
		effects.Records = []store.Record{p.save(job.Next).If(store.AnyVersion)}
	}
	return effects
}

// ranFor reads a run's job, and its past. A job that is gone stays as the run knows it, with no Next.
func (s *Scheduler) ranFor(ctx context.Context, job store.Job) (store.Job, past, error) {
	jobs, err := s.Store.Jobs(ctx, job.Origin.Person)
	if err != nil {
		return job, past{}, err
	}
	if i := slices.IndexFunc(jobs, func(stored store.Job) bool { return stored.ID == job.ID }); i >= 0 {
		job = jobs[i]
	}
	p, err := s.pastOf(ctx, job)
	return job, p, err
}

func (p *past) note(turn store.Turn, answer string, failure i18n.Phrase) {
	reported := feature.Reported.Get(turn.Run.State)
	if reported != "" {
		p.Report, p.ReportedAt = reported, time.Now()
	}
	if !failure.IsZero() {
		p.Failures++
		p.add(failed, turn.Origin.Lang.F("%s", failure))
		return
	}
	p.Failures = 0
	if said := cmp.Or(answer, reported); said != "" {
		p.add(sent, said)
	} else {
		p.add(silent, "")
	}
}

// erase returns the writes that delete what a scope's runs have answered. A job that has paused itself stays paused.
func (s *Scheduler) erase(ctx context.Context, scope store.ID) (effects store.Effects, err error) {
	effects.Purges = []store.Purge{pasts.Purge(scope)}
	jobs, err := s.Store.Jobs(ctx, scope)
	for _, job := range jobs {
		p, err := s.pastOf(ctx, job)
		if err != nil {
			return effects, err
		}
		if p.Halted && job.Origin.Scope() == scope {
			job.Paused = true
			effects.Jobs = append(effects.Jobs, job)
		}
	}
	return effects, err
}

// History lists the recent outcomes of a job or, without an id, of all that report here. Those that have ended count too.
func (s *Scheduler) History(ctx context.Context, origin store.Origin, id string) (string, error) {
	all, err := s.pastsFor(ctx, origin, id)
	if err != nil {
		return "", err
	}
	type entry struct {
		outcome
		of *past
	}
	var entries []entry
	for i, p := range all {
		for _, o := range p.Outcomes {
			entries = append(entries, entry{o, &all[i]})
		}
	}
	slices.SortStableFunc(entries, func(a, b entry) int { return b.At.Compare(a.At) })
	var texts []string
	for _, e := range entries[:min(len(entries), maxOutcomes)] {
		text := origin.Lang.F("%s %s: %s\n%s: %s\n%s", kindOf(e.of.Mode), e.of.Job, charset.Brief(e.of.Text, maxDetail), zones.Local(e.At, origin.Location(s.Zone)), e.Result.words(), e.Detail)
		texts = append(texts, strings.TrimSpace(text))
	}
	return cmp.Or(strings.Join(texts, "\n\n"), origin.Lang.F("Nothing has run lately.")), nil
}

// pastsFor returns the past of a job that someone may see or, without an id, all of their scope's.
func (s *Scheduler) pastsFor(ctx context.Context, origin store.Origin, id string) ([]past, error) {
	if id == "" {
		return pasts.List(ctx, s.Store, origin.Scope())
	}
	p, version, err := pasts.Get(ctx, s.Store, origin.Scope(), cleanID(id))
	if version != 0 || err != nil {
		return []past{p}, err
	}
	job, err := s.find(ctx, origin, id)
	if err != nil {
		return nil, err
	}
	p, err = s.pastOf(ctx, job)
	return []past{p}, err
}
