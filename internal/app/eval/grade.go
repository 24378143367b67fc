package eval

import (
	"context"
	"fmt"
	"math"
	"slices"
	"strings"
	"time"

	"magpie/agent/memory"
	"magpie/scheduler"
	"magpie/store"
)

const (
	// runsCompared is enough to tell weekdays from every day.
	runsCompared = 8
	// leeway allows for a model that works out "in 20 minutes" from a clock that shows no seconds.
	leeway = time.Minute
)

// grade lists what is not as the task wants it. earliest is what wantedRuns gave when the task began.
func (t trial) grade(ctx context.Context, earliest [][]time.Time) (faults []string, err error) {
	latest, err := t.wantedRuns(ctx)
	if err != nil {
		return nil, err
	}
	jobs, err := t.Store.Jobs(ctx, t.origin.Person)
	if err != nil {
		return nil, err
	}
	faults = pair("job", len(t.Want.Jobs), jobs, func(i int, job store.Job) []string {
		return t.Want.Jobs[i].faults(job, earliest[i], latest[i], t.Scheduler.Zone)
	})

	var files []delivery
	var pushed []string
	for _, sent := range t.Chat.deliveries(t.Name) {
		if sent.file != "" {
			files = append(files, sent)
		} else if sent.pushed {
			pushed = append(pushed, sent.text)
		}
	}
	faults = append(faults, pair("sent file", len(t.Want.Sent), files, func(i int, file delivery) []string {
		return t.Want.Sent[i].faults(file)
	})...)
	faults = append(faults, t.Want.Pushed.faults("what was delivered later", strings.Join(pushed, "\n"))...)

	records, _, err := t.Memory.List(ctx, t.origin.Scope(), 0, math.MaxInt, memory.Saved, memory.Imported)
	var facts []string
	for _, record := range records {
		facts = append(facts, record.Text)
	}
	return append(faults, t.Want.Memory.faults("the memory", strings.Join(facts, "\n"))...), err
}

// pair checks that there are as many things as are wanted, and gives each wanted one the thing with the fewest faults.
func pair[T any](what string, wanted int, things []T, faultsOf func(wanted int, thing T) []string) (faults []string) {
	if len(things) != wanted {
		return []string{fmt.Sprintf("%ss: %d, not %d", what, len(things), wanted)}
	}
	for i := range wanted {
		best := 0
		for j, thing := range things {
			if len(faultsOf(i, thing)) < len(faultsOf(i, things[best])) {
				best = j
			}
		}
		faults = append(faults, faultsOf(i, things[best])...)
		things = slices.Concat(things[:best], things[best+1:])
	}
	return faults
}

// wantedRuns gives the first runs of each wanted job, were it created now.
func (t trial) wantedRuns(ctx context.Context) (runs [][]time.Time, err error) {
	for _, job := range t.Want.Jobs {
		request, _ := t.Scheduler.ReadReminder(t.origin, job.When+" -")
		request.Text, request.Every, request.Cron, request.Times, request.Timezone = "-", job.Every, job.Cron, job.Times, job.Timezone
		nobody := store.Origin{Person: store.NewID(Channel, "")}
		_, unsaved, err := t.Scheduler.Create(ctx, nobody, request)
		if err != nil {
			return nil, fmt.Errorf("the task %s wants a job that cannot be: %w", t.Name, err)
		}
		runs = append(runs, scheduler.Runs(unsaved.Jobs[0], runsCompared))
	}
	return runs, nil
}

// faults compares a job with the wanted one. It was created between two moments, at which that one would have had these runs.
func (want Job) faults(job store.Job, earliest, latest []time.Time, zone *time.Location) []string {
	faults := want.Content.faults("the job's text", job.Text)
	if want.Agent && job.Mode == store.Say {
		faults = append(faults, "the job only repeats its text")
	}
	if job.Paused || job.Mode == store.Replay {
		faults = append(faults, "the job will not run")
	}
	runs := scheduler.Runs(job, runsCompared)
	for i, run := range runs[:min(len(runs), len(earliest))] {
		if !run.After(earliest[i].Add(-leeway)) || !run.Before(latest[i].Add(leeway)) {
			const layout = "Mon 2006-01-02 15:04 MST"
			return append(faults, fmt.Sprintf("the job runs %s, not %s", run.In(zone).Format(layout), earliest[i].In(zone).Format(layout)))
		}
	}
	if len(runs) != len(earliest) {
		faults = append(faults, fmt.Sprintf("the job runs %s, not %s", howOften(runs), howOften(earliest)))
	}
	return faults
}

func howOften(runs []time.Time) string {
	switch len(runs) {
	case 1:
		return "once"
	case runsCompared:
		return "on and on"
	}
	return fmt.Sprintf("%d times", len(runs))
}

func (want File) faults(file delivery) []string {
	faults := want.Content.faults("the file", file.text)
	if !want.Name.MatchString(file.file) {
		faults = append(faults, fmt.Sprintf("the file is named %q, not %s", file.file, want.Name))
	}
	return faults
}

func (want Content) faults(what, text string) (faults []string) {
	for _, fact := range want.Holds {
		if !fact.MatchString(text) {
			faults = append(faults, fmt.Sprintf("%s lacks %s", what, fact))
		}
	}
	for _, fact := range want.Lacks {
		if fact.MatchString(text) {
			faults = append(faults, fmt.Sprintf("%s holds %s", what, fact))
		}
	}
	return faults
}
