package store

import "time"

// Mode says what a job does when it is due.
type Mode string

// The modes of jobs.
const (
	Say Mode = "say" // send the text
	Do  Mode = "do"  // run the agent on the text and send its answer
)

// Job is a reminder or a task. With neither Every nor Cron it runs once.
type Job struct {
	ID      string `json:"id"`
	Version int64  `json:"version"` // as read; 0 for a new job; or AnyVersion
	Origin  Origin `json:"origin"`
	Mode    Mode   `json:"mode"`
	Text    string `json:"text"`

	Next  time.Time     `json:"next"`
	Zone  string        `json:"zone"`
	Every time.Duration `json:"every,omitempty"`
	Cron  string        `json:"cron,omitempty"`
	Times int           `json:"times,omitempty"` // runs left; 0 is no limit
	// ByClock is true if the person named a time on the clock, rather than a length of time.
	ByClock bool `json:"by_clock,omitempty"`
	// Assumed is true if nobody chose Zone, so that the job follows when the person does.
	Assumed bool `json:"assumed,omitempty"`
}

// Session is the session in which the job's runs take place, one at a time.
// A chat's has a colon where this has its first slash.
func (j Job) Session() SessionID { return SessionID(j.Origin.Address.Channel + "/job/" + j.ID) }
