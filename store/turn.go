package store

import (
	"strings"
	"time"

	"magpie/internal/charset"
	"magpie/internal/i18n"
)

// Turn is what a turn needs, beside the journal, to go on after a crash.
type Turn struct {
	Origin Origin `json:"origin"`
	Task   string `json:"task,omitempty"`  // the text of the job that is running, if one is
	Steps  int    `json:"steps,omitempty"` // model replies so far
	Run    Run    `json:"run,omitzero"`    // of the input that began the turn
	// Script, while it lasts, makes the turn's calls in the model's place.
	Script *Script `json:"script,omitempty"`
	// Heard lists the platform's ids of the messages that the turn has taken.
	Heard []string `json:"heard,omitempty"`
	// Jobs counts those that the turn has created.
	Jobs int `json:"jobs,omitempty"`
	// After holds letters that are queued behind the answer, where sending them first could cost it its reply.
	After []Letter `json:"after,omitempty"`
	// Approval is what the turn's next call waits for.
	Approval *Approval `json:"approval,omitempty"`
	// Plan and Children belong to the call that is running. When a session's turn
	// ceases to have children, the store discards their sessions and their reports.
	Plan     *Script `json:"plan,omitempty"`
	Children []Child `json:"children,omitempty"`
	// Waits, if set, parks the turn until a child reports, or until then.
	Waits time.Time `json:"waits,omitzero"`
}

// Approval is a request for an owner's consent.
type Approval struct {
	ID      string    `json:"id"`
	Asked   time.Time `json:"asked"`
	Expires time.Time `json:"expires"`
	Own     bool      `json:"own,omitempty"` // the turn's principal may answer it
	By      ID        `json:"by,omitempty"`  // who has answered it
	Granted bool      `json:"granted,omitempty"`
}

// Decision answers an approval and wakes its session. It is an ErrConflict unless that is still parked for it.
type Decision struct {
	Session SessionID
	Approval
}

// Asks reports whether there is a turn, and it waits for a decision.
func (t *Turn) Asks() bool { return t != nil && t.Approval != nil && t.Approval.By == "" }

// Parked reports whether there is a turn, and it waits for a decision or for its children.
// A parked session is held by nobody, and is due when the wait is over or an input ends it.
func (t *Turn) Parked() bool { return t.Asks() || t != nil && !t.Waits.IsZero() }

// Report is the input that tells a child's parent how the child has ended.
func (t *Turn) Report(child SessionID, text string, failed bool) Input {
	return Input{Session: t.Run.Parent, Kind: Report, Origin: t.Origin, At: time.Now(), Text: text, Key: string(child), Failed: failed}
}

// Title is the start of the turn's task, on one line.
func (t *Turn) Title() string { return charset.Head(strings.Join(strings.Fields(t.Task), " "), 80) }

// SteeredBy reports whether an input is a message of the turn's principal. Their /run or /compact waits for a turn of its own.
func (t *Turn) SteeredBy(input Input) bool {
	return input.Kind == Message && input.Origin.Account == t.Origin.Account && input.Run.Mode == ""
}

// Explain is the letter that says why the turn has no answer.
func (t *Turn) Explain(reason i18n.Phrase) Letter {
	if t.Run.Mode == Subtask && t.Run.Parent == "" {
		return t.Origin.Say("This background task could not be done: %s\n%s", t.Title(), reason)
	}
	if t.Task != "" && t.Run.Parent == "" {
		return t.Origin.Say("This scheduled task could not be done: %s\n%s", t.Task, reason)
	}
	return t.Origin.Reply(t.Origin.Lang.F("%s", reason))
}

// Run is what a task's turn needs beside its text.
type Run struct {
	Job   string `json:"job,omitempty"` // empty if a watcher's event started it
	Mode  Mode   `json:"mode"`
	Model string `json:"model,omitempty"` // as in Job
	Chore string `json:"chore,omitempty"` // which, in that mode
	// Command is the name of one, whose arguments are the text. Admin says that its sender is one of the group's.
	Command string `json:"command,omitempty"`
	Admin   bool   `json:"admin,omitempty"`
	Unsafe  bool   `json:"unsafe,omitempty"` // it does not start over after a kill
	// Postponed says that the text is a whole message, as JSON, to be routed once the commands before it are done.
	Postponed bool `json:"postponed,omitempty"`
	// A Subtask reports to Parent or, without one, to the chat. Its cost counts for the job PaidBy.
	Parent   SessionID `json:"parent,omitempty"`
	PaidBy   string    `json:"paid_by,omitempty"`
	Member   bool      `json:"member,omitempty"` // it has no more than a member's rights, as its parent had
	Shape    string    `json:"shape,omitempty"`  // the JSON Schema of its answer
	Worktree string    `json:"worktree,omitempty"`
	// Unprompted marks a message that no person has just written, and Awaited a subagent of a turn that an owner began by writing.
	Unprompted bool `json:"unprompted,omitempty"`
	Awaited    bool `json:"awaited,omitempty"`
	// Watcher marks the turn that a watcher's event began, and its subagents.
	Watcher bool `json:"watcher,omitempty"`
	// Context is told to the model before the text, such as what the last run reported.
	Context string `json:"context,omitempty"`
	// Approved are the host commands that an owner approved for the job.
	Approved []string `json:"approved,omitempty"`
	// HandedOver is why a routine stopped and left the rest to the model.
	HandedOver string `json:"handed_over,omitempty"`
	// Reported is what the turn has passed to notify so far.
	Reported string `json:"reported,omitempty"`
}

// Script is a list of calls that a turn makes without the model.
type Script struct {
	Name   string            `json:"name"`
	Steps  []ScriptStep      `json:"steps"`
	Values map[string]string `json:"values,omitempty"` // of its parameters
	Done   int               `json:"done,omitempty"`   // of a routine: the steps that have been started
}

// ScriptStep is one call of a script.
type ScriptStep struct {
	ID     string `json:"id"`
	Tool   string `json:"tool"`
	Args   string `json:"args"`             // JSON
	Expect string `json:"expect,omitempty"` // text that the result must hold

	// The rest is for plans. Result is as the model is shown it, or the action that waits for approval; Whole is as in Entry.
	After  []string  `json:"after,omitempty"`
	State  StepState `json:"state,omitempty"`
	Result string    `json:"result,omitempty"`
	Whole  string    `json:"whole,omitempty"`
}

// StepState says how far a plan's step or a child has come. It is empty until that starts.
type StepState string

// The states.
const (
	Running StepState = "running"
	Asking  StepState = "asking" // for approval
	Worked  StepState = "worked"
	Missed  StepState = "missed"
)

// Child is a subagent that a turn waits for.
type Child struct {
	Session SessionID `json:"session"`
	Task    string    `json:"task"`
	Run     Run       `json:"run"`
	State   StepState `json:"state,omitempty"`
	Answer  string    `json:"answer,omitempty"`
	Spent   Spend     `json:"spent,omitzero"`
}
