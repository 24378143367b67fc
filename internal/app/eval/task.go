package eval

import (
	_ "embed"
	"fmt"
	"regexp"
	"slices"
	"strings"

	"go.yaml.in/yaml/v3"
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
	// Jobs and Sent are complete: one more job or file fails the task.
	Jobs []Job  `yaml:"jobs"`
	Sent []File `yaml:"sent"`
	// Memory is matched against all saved facts together.
	Memory Content `yaml:"memory"`
	// Pushed is matched against the messages that answer none, such as reminders.
	Pushed Content `yaml:"pushed"`
}

// Job is a reminder or a task. Any job that runs at the same times will do, however it is written.
type Job struct {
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
