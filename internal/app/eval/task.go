package eval

import (
	"context"
	_ "embed"
	"fmt"
	"math"
	"regexp"
	"slices"
	"strings"
	"time"

	"go.yaml.in/yaml/v3"

	"magpie/agent/memory"
	"magpie/scheduler"
	"magpie/store"
)

// Task is something that a person asks for, and what must be so afterwards.
type Task struct {
	Name string `yaml:"name"`
	// Memories are known before the first message.
	Memories []string `yaml:"memories"`
	// Page is served at the address that stands for {page} in a message.
	Page string `yaml:"page"`
	// Messages are sent one by one, each once the last is answered. Chat commands among them cost nothing.
	Messages []string `yaml:"messages"`
	// Attached are files, by name, that come with the last message.
	Attached map[string]string `yaml:"attached"`
	Want     Outcome           `yaml:"want"`
}

// Outcome is what a task must leave behind.
type Outcome struct {
	// Reminders and Sent are complete: one more reminder or file fails the task.
	Reminders []Reminder `yaml:"jobs"`
	Sent      []File     `yaml:"sent"`
	// Memory is matched against all saved facts together.
	Memory Content `yaml:"memory"`
	// Pushed is matched against the messages that answer none, such as reminders.
	Pushed Content `yaml:"pushed"`
}

// Reminder is something that must be scheduled. Any schedule with the same times will do, however it is written.
type Reminder struct {
	Content `yaml:",inline"`
	// Agent is true if the model must run each time. Otherwise it may or may not.
	Agent    bool   `yaml:"agent"`
	When     string `yaml:"when"` // as /remind takes it
	Every    string `yaml:"every"`
	Cron     string `yaml:"cron"`
	Times    int    `yaml:"times"`
	Timezone string `yaml:"timezone"`
}

// File is a file that was sent to the chat.
type File struct {
	Content `yaml:",inline"`
	Name    Pattern `yaml:"name"`
}

// Content lists the facts, such as a name or a sum, that a text must and must not hold.
type Content struct {
	Holds []Pattern `yaml:"holds"`
	Lacks []Pattern `yaml:"lacks"`
}

// Pattern is a regular expression that ignores case.
type Pattern struct{ *regexp.Regexp }

const patternFlags = "(?im)"

// UnmarshalText implements encoding.TextUnmarshaler.
func (p *Pattern) UnmarshalText(text []byte) (err error) {
	p.Regexp, err = regexp.Compile(patternFlags + string(text))
	return err
}

func (p Pattern) String() string {
	return "/" + strings.TrimPrefix(p.Regexp.String(), patternFlags) + "/"
}

//go:embed tasks.yaml
var tasksFile string

// Tasks returns those whose names start with any of the prefixes, or all if there are none.
func Tasks(prefixes ...string) ([]Task, error) {
	var all []Task
	decoder := yaml.NewDecoder(strings.NewReader(tasksFile))
	decoder.KnownFields(true)
	if err := decoder.Decode(&all); err != nil {
		return nil, fmt.Errorf("reading the built-in tasks: %w", err)
	}
	if len(prefixes) == 0 {
		return all, nil
	}
	for _, prefix := range prefixes {
		if !slices.ContainsFunc(all, func(task Task) bool { return task.startsWith(prefix) }) {
			var names []string
			for _, task := range all {
				names = append(names, task.Name)
			}
			return nil, fmt.Errorf("no task's name starts with %q; there are %s", prefix, strings.Join(names, ", "))
		}
	}
	return slices.DeleteFunc(all, func(task Task) bool { return !slices.ContainsFunc(prefixes, task.startsWith) }), nil
}

func (t Task) startsWith(prefix string) bool { return strings.HasPrefix(t.Name, prefix) }

const (
	// runsCompared is enough to tell weekdays from every day.
	runsCompared = 8
	// leeway allows for a model that works out "in 20 minutes" from a clock that shows no seconds.
	leeway = time.Minute
)

// grade lists how the outcome differs from the wanted one. earliest is what wantedRuns gave when the task began.
func (t attempt) grade(ctx context.Context, earliest [][]time.Time) (faults []string, err error) {
	latest, err := t.wantedRuns(ctx)
	if err != nil {
		return nil, err
	}
	scheduled, err := t.Store.Tasks(ctx, t.origin.Person)
	if err != nil {
		return nil, err
	}
	faults = pair("reminder", len(t.Want.Reminders), scheduled, func(i int, got store.Task) []string {
		return t.Want.Reminders[i].faults(got, earliest[i], latest[i], t.Scheduler.Zone)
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

// pair checks the number of things, and then matches each wanted one with the remaining thing that has the fewest faults.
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

// wantedRuns gives the first runs of each wanted reminder, were it created now.
func (t attempt) wantedRuns(ctx context.Context) (runs [][]time.Time, err error) {
	for _, want := range t.Want.Reminders {
		request, _ := t.Scheduler.ReadReminder(t.origin, want.When+" -")
		request.Text, request.Every, request.Cron, request.Times, request.Timezone = "-", want.Every, want.Cron, want.Times, want.Timezone
		nobody := store.Origin{Person: store.NewID(Channel, "")}
		_, unsaved, err := t.Scheduler.Create(ctx, nobody, request)
		if err != nil {
			return nil, fmt.Errorf("the task %s wants a reminder that cannot be: %w", t.Name, err)
		}
		runs = append(runs, scheduler.Runs(unsaved.Tasks[0], runsCompared))
	}
	return runs, nil
}

// faults compares what was scheduled with the wanted reminder. The exact time of its creation is unknown, so each run
// must lie between the wanted reminder's runs as they were at the task's start (earliest) and at its end (latest).
func (want Reminder) faults(got store.Task, earliest, latest []time.Time, zone *time.Location) []string {
	faults := want.Content.faults("the reminder's text", got.Text)
	if want.Agent && got.Mode == store.Say {
		faults = append(faults, "the reminder only repeats its text")
	}
	if got.Paused || got.Mode == store.Replay {
		faults = append(faults, "the reminder will not run")
	}
	runs := scheduler.Runs(got, runsCompared)
	for i, run := range runs[:min(len(runs), len(earliest))] {
		if !run.After(earliest[i].Add(-leeway)) || !run.Before(latest[i].Add(leeway)) {
			const layout = "Mon 2006-01-02 15:04 MST"
			return append(faults, fmt.Sprintf("the reminder runs %s, not %s", run.In(zone).Format(layout), earliest[i].In(zone).Format(layout)))
		}
	}
	if len(runs) != len(earliest) {
		faults = append(faults, fmt.Sprintf("the reminder runs %s, not %s", howOften(runs), howOften(earliest)))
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
