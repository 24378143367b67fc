package store

import (
	"encoding/json"
	"maps"
	"time"
)

// Turn is what a turn needs, beside the journal, to go on after a crash.
type Turn struct {
	Origin Origin `json:"origin"`
	Run    Run    `json:"run,omitzero"`    // of the input that began the turn
	Task   string `json:"task,omitempty"`  // that input's text, unless it is an ordinary message
	Steps  int    `json:"steps,omitempty"` // model replies so far
	// MessageIDs lists the platform's ids of the messages that the turn has taken.
	MessageIDs []string `json:"heard,omitempty"`
	// Tasks counts the tasks that the turn has created.
	Tasks int `json:"jobs,omitempty"`
	// After holds messages to send after the answer, where a platform limits replies and they could use up the last.
	After []Outgoing `json:"after,omitempty"`
	// Approval is what the turn's next call waits for.
	Approval *Approval `json:"approval,omitempty"`
	// Call and Children belong to the running call, if that makes commits of its own. When a
	// session's turn ceases to have children, the store discards their sessions and their reports.
	Call     State       `json:"call,omitempty"`
	Children []SessionID `json:"children,omitempty"`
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

// SteeredBy reports whether an input is a message of the turn's principal. Their /run or /compact waits for a turn of its own.
func (t *Turn) SteeredBy(input Input) bool {
	return input.Kind == Message && input.Origin.Account == t.Origin.Account && input.Run.Kind == ""
}

// Run says what kind of work an input starts, and on what terms.
type Run struct {
	Kind  string `json:"kind,omitempty"`  // names a feature's kind of work; empty for an ordinary message
	Model string `json:"model,omitempty"` // as in Task
	// Context is told to the model before the text, such as what the last run reported.
	Context string `json:"context,omitempty"`
	// Parent is the session that waits for the work's report, and Task is the task to whose run it belongs.
	Parent SessionID `json:"parent,omitempty"`
	Task   string    `json:"job,omitempty"`

	// Member limits the work to a member's rights. Needs names a group of tools that must be on, beside its kind's.
	Member bool   `json:"member,omitempty"`
	Needs  string `json:"needs,omitempty"`
	// Approved are the host commands that an owner approved for the task.
	Approved []string `json:"approved,omitempty"`
	// Unprompted marks a message that no person has just written, and Awaited a subagent of a turn that an owner began by writing.
	Unprompted bool `json:"unprompted,omitempty"`
	Awaited    bool `json:"awaited,omitempty"`

	State State `json:"state,omitempty"`
}

// State holds what features keep with a turn. The store does not read it.
type State map[string]json.RawMessage

// Field names a value of type T in a State.
type Field[T any] string

// Get returns the field's value, which is zero if it was never set.
func (f Field[T]) Get(s State) (value T) {
	if data, ok := s[string(f)]; ok {
		_ = json.Unmarshal(data, &value) // Set has encoded it from a T
	}
	return value
}

// Set gives the field a value. Copies of the state keep the old one.
func (f Field[T]) Set(s *State, value T) {
	changed := State{}
	maps.Copy(changed, *s)
	changed[string(f)] = encode(value)
	*s = changed
}
