package store

import "time"

// Mode says what a task does when it is due.
type Mode string

// The modes of tasks.
const (
	Say    Mode = "say"     // send the text
	Do     Mode = "do"      // run the agent on the text and send its answer
	Check  Mode = "check"   // run the agent on the text, and send only what it passes to notify
	Replay Mode = "routine" // replay the routine that the text names, with no model unless a step fails
)

// Task is a scheduled task, such as a reminder. With none of Every, Cron and CheckIn it runs once.
type Task struct {
	ID      string `json:"id"`
	Version int64  `json:"version"` // as read; 0 for a new task; or AnyVersion
	Origin  Origin `json:"origin"`
	Mode    Mode   `json:"mode"`
	Text    string `json:"text"`
	Model   string `json:"model,omitempty"` // its name in the configuration; empty for the chat's

	Next  time.Time     `json:"next"`
	Zone  string        `json:"zone"`
	Every time.Duration `json:"every,omitempty"`
	Cron  string        `json:"cron,omitempty"`
	Times int           `json:"times,omitempty"` // runs left; 0 is no limit
	// ByClock is true if the person named a time on the clock, rather than a length of time.
	ByClock bool `json:"by_clock,omitempty"`
	// Assumed is true if nobody chose Zone, so that the task follows when the person does.
	Assumed bool `json:"assumed,omitempty"`
	// Until is the latest time of a repeat's runs, if it has one.
	Until   time.Time `json:"until,omitzero"`
	CheckIn CheckIn   `json:"check_in,omitzero"`
	// Paused keeps the task from falling due. It is still listed.
	Paused bool `json:"paused,omitempty"`
	// HostCommands were approved by an owner for every run.
	HostCommands []string `json:"host_commands,omitempty"`
}

// CheckIn makes a task run when its chat has been silent. The task's Next is then when to look at the chat.
type CheckIn struct {
	Idle   time.Duration `json:"idle"`
	Quiet  string        `json:"quiet,omitempty"` // hours without runs, as "22:00-08:00"
	PerDay int           `json:"per_day"`
	// Last is the time of the latest run, and Count the number of runs on that day.
	Last  time.Time `json:"last,omitzero"`
	Count int       `json:"count,omitempty"`
}

// Session is the session in which the task's runs take place, one at a time.
func (t Task) Session() SessionID { return WorkSession(t.Origin.Address.Channel, "job", t.ID) }
