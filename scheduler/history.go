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
	maxFailures = 5 // in a row, before a task pauses itself
	maxOutcomes = 10
	maxDetail   = 200 // bytes of an answer or a reason in an outcome
	keepHistory = 30 * day
)

// histories is keyed by scope and task. An entry outlives a task that has ended.
const histories = store.Kind[runHistory]("job.past")

// runHistory is how a task's recent runs went. It is a record of its own, so that
// the end of a run can be written even if the task was changed or cancelled meanwhile.
type runHistory struct {
	Task     string       `json:"job"`
	Origin   store.Origin `json:"origin"`
	Mode     store.Mode   `json:"mode"`
	Text     string       `json:"text"`
	Outcomes []outcome    `json:"outcomes,omitempty"` // newest first

	Report     string    `json:"report,omitempty"` // the last that a run passed to notify
	ReportedAt time.Time `json:"reported_at,omitzero"`
	Failures   int       `json:"failures,omitempty"` // in a row
	// Halted says that the task is paused after too many failures. Its own Paused is set when it next falls due.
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

func (r result) text() i18n.Text {
	return map[result]i18n.Text{
		sent:       "sent",
		silent:     "nothing to report",
		failed:     "failed",
		stale:      "skipped, over six hours late",
		overlapped: "skipped, the run before had not ended",
		done:       "marked done",
	}[r]
}

func (s *Scheduler) historyOf(ctx context.Context, task store.Task) (runHistory, error) {
	h, version, err := histories.Get(ctx, s.Store, task.Origin.Scope(), task.ID)
	h.Task = task.ID
	h.Origin = task.Origin
	h.Mode = task.Mode
	h.Text = task.Text
	h.version = version
	return h, err
}

func (h *runHistory) add(r result, detail string) {
	h.Outcomes = slices.Insert(h.Outcomes, 0, outcome{At: time.Now(), Result: r, Detail: charset.Brief(detail, maxDetail)})
	h.Outcomes = h.Outcomes[:min(len(h.Outcomes), maxOutcomes)]
}

// save is the write that keeps the record until well after the task's next run, which may be zero.
func (h *runHistory) save(next time.Time) store.Record {
	return histories.Put(h.Origin.Scope(), h.Task, *h).If(h.version).For(max(0, time.Until(next)) + keepHistory)
}

// ended returns the writes that record how a task's run has ended. None of them can conflict.
func (s *Scheduler) ended(ctx context.Context, e *feature.Ending, mode store.Mode) (effects store.Effects) {
	turn, failure, answer := e.Turn, e.Failure, e.Answer.Text
	if why := routines.HandedOver(turn.Run); why != "" && !e.Failed() {
		failure = i18n.Words("%s", why) // or a broken routine would never pause, and cost a model's turn at every run
	}
	if e.Quiet {
		answer = ""
	}
	task, h, err := s.taskOf(ctx, turn, mode)
	if err != nil {
		s.Log.Error("the outcome of a task's run cannot be recorded", "task", turn.Run.Task, "error", err)
	}
	h.record(turn, answer, failure)
	live := !task.Next.IsZero() && !task.Paused && !h.Halted
	halts := live && h.Failures >= maxFailures && !e.Revoked
	if halts {
		h.Halted = true
		message := turn.Origin.Say("I have paused this task, as it failed %d times in a row: %s\n%s\nSend /tasks resume %s to go on.", h.Failures, task.Text, failure, task.ID)
		message.Buttons = []store.Button{{Label: turn.Origin.Lang.F("Resume"), Text: "/tasks resume " + task.ID}}
		message.For = turn.Origin.Person
		effects = tell(turn.Origin, message)
	}
	e.PrefixFailure(i18n.Words("This scheduled task could not be done: %s", turn.Task))
	// A failed check says nothing if it soon runs again, since the chat is told once it keeps failing. Nor does a check-in, which nobody awaits.
	triesAgain := live && (time.Until(task.Next) <= staleAfter || task.CheckIn.Idle > 0)
	if mode == store.Check && (halts || triesAgain) && !e.Unapproved {
		e.Quiet = true
	}
	if err == nil {
		effects.Records = []store.Record{h.save(task.Next).If(store.AnyVersion)}
	}
	return effects
}

// taskOf reads a run's task, and its history. A task that is gone is returned as the run knows it, with no Next.
func (s *Scheduler) taskOf(ctx context.Context, turn store.Turn, mode store.Mode) (store.Task, runHistory, error) {
	task := store.Task{ID: turn.Run.Task, Origin: turn.Origin, Mode: mode, Text: turn.Task}
	tasks, listErr := s.Store.Tasks(ctx, task.Origin.Person)
	if i := slices.IndexFunc(tasks, func(stored store.Task) bool { return stored.ID == task.ID }); i >= 0 {
		task = tasks[i]
	}
	h, err := s.historyOf(ctx, task)
	return task, h, cmp.Or(listErr, err)
}

// record adds the outcome of a run.
func (h *runHistory) record(turn store.Turn, answer string, failure i18n.Phrase) {
	reported := feature.Reported.Get(turn.Run.State)
	if reported != "" {
		h.Report, h.ReportedAt = reported, time.Now()
	}
	if !failure.IsZero() {
		h.Failures++
		h.add(failed, turn.Origin.Lang.F("%s", failure))
		return
	}
	h.Failures = 0
	if said := cmp.Or(answer, reported); said != "" {
		h.add(sent, said)
	} else {
		h.add(silent, "")
	}
}

// erase returns the writes that delete a scope's histories. It saves the paused tasks again, as only its history may say that one is paused.
func (s *Scheduler) erase(ctx context.Context, scope store.ID) (effects store.Effects, err error) {
	effects.Purges = []store.Purge{histories.Purge(scope)}
	tasks, err := s.list(ctx, store.Origin{Person: scope})
	effects.Tasks = slices.DeleteFunc(tasks, func(task store.Task) bool { return !task.Paused || task.Origin.Scope() != scope })
	return effects, err
}

// History lists the recent outcomes of a task or, without an id, of all that report here. Those that have ended count too.
func (s *Scheduler) History(ctx context.Context, origin store.Origin, id string) (string, error) {
	all, err := s.historiesFor(ctx, origin, id)
	if err != nil {
		return "", err
	}
	type entry struct {
		outcome
		of *runHistory
	}
	var entries []entry
	for i, h := range all {
		for _, o := range h.Outcomes {
			entries = append(entries, entry{o, &all[i]})
		}
	}
	slices.SortStableFunc(entries, func(a, b entry) int { return b.At.Compare(a.At) })
	var texts []string
	for _, e := range entries[:min(len(entries), maxOutcomes)] {
		text := origin.Lang.F("%s %s: %s\n%s: %s\n%s", kindOf(e.of.Mode), e.of.Task, charset.Brief(e.of.Text, maxDetail), zones.Local(e.At, origin.Location(s.Zone)), e.Result.text(), e.Detail)
		texts = append(texts, strings.TrimSpace(text))
	}
	return cmp.Or(strings.Join(texts, "\n\n"), origin.Lang.F("Nothing has run lately.")), nil
}

// historiesFor returns the history of a task that someone may see or, without an id, all of their scope's.
func (s *Scheduler) historiesFor(ctx context.Context, origin store.Origin, id string) ([]runHistory, error) {
	if id == "" {
		return histories.List(ctx, s.Store, origin.Scope())
	}
	h, version, err := histories.Get(ctx, s.Store, origin.Scope(), cleanID(id))
	if version != 0 || err != nil {
		return []runHistory{h}, err
	}
	task, err := s.find(ctx, origin, id)
	if err != nil {
		return nil, err
	}
	h, err = s.historyOf(ctx, task)
	return []runHistory{h}, err
}
