package store

import (
	"encoding/json"
	"strings"
	"time"

	"magpie/internal/charset"
	"magpie/internal/i18n"
)

// SessionID names an inbox and a history: a chat's, or a job's.
type SessionID string

// Channel is the channel that the session answers on.
func (id SessionID) Channel() string {
	if i := strings.IndexAny(string(id), ":/"); i >= 0 {
		return string(id[:i])
	}
	return ""
}

// Lease is the right to write a session's journal. Its token fences out earlier holders.
type Lease struct {
	Session SessionID
	Token   uint64
}

// Session is the state of one session.
type Session struct {
	Lease
	// Turn is the unfinished turn, if one has committed a step.
	Turn *Turn
	// Busy is true while the session is held, or has work that does not wait for a decision.
	Busy bool
	// Crashes counts the holders that vanished since the last commit.
	Crashes int
}

// Conversation is one of a session's histories. /new begins another.
type Conversation struct {
	Number  int       `json:"number"` // from 1
	Title   string    `json:"title,omitempty"`
	Updated time.Time `json:"updated,omitzero"`
	Current bool      `json:"-"`
}

// Deletion removes a conversation with its entries. The current one is left alone.
type Deletion struct {
	Session      SessionID
	Conversation int
}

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
// A parked session is held by nobody, and is due at ParkedUntil or when it has an input that Resumes it.
func (t *Turn) Parked() bool { return t.Asks() || t != nil && !t.Waits.IsZero() }

// ParkedUntil is when a parked turn goes on by itself.
func (t *Turn) ParkedUntil() time.Time {
	if t.Asks() {
		return t.Approval.Expires
	}
	return t.Waits
}

// Resumes reports whether an input ends a parked turn's wait.
func (t *Turn) Resumes(input Input) bool {
	if t.Asks() {
		return t.SteeredBy(input)
	}
	return input.Kind == Report
}

// Orphans lists the sessions to discard when next, which may be nil, takes this turn's place.
func (t *Turn) Orphans(next *Turn) (ids []SessionID) {
	if t != nil && (next == nil || len(next.Children) == 0) {
		for _, child := range t.Children {
			ids = append(ids, child.Session)
		}
	}
	return ids
}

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

// Step is one commit of a session's holder.
type Step struct {
	Consume []uint64 // inputs, by Seq, that leave the inbox
	Journal []Entry
	Title   string // for the conversation, unless it has one
	// Trim leaves this many more of the oldest entries out of Store.Journal. They stay stored.
	Trim int
	// Turn replaces the stored turn. Nil ends it. That, or a parked one, ends the lease.
	Turn *Turn
	// Discard, at a turn's end, deletes the history, and the session too unless it has input.
	Discard bool
	// Release ends the lease and changes nothing else in the session: the next holder goes on.
	Release bool
	Effects
}

// Interrupt ends a session's turn from outside and fences out its holder.
type Interrupt struct {
	Session SessionID
	// Discard deletes the session, with its history and its inbox.
	Discard bool
	// Account's unanswered messages are withdrawn: they stay in the inbox as Stopped.
	Account ID
	// Open, unless 0, makes an earlier conversation or a NewConversation the current one,
	// and drops the inputs that wake nothing. A number that the session lacks is an ErrConflict.
	Open int
}

// NewConversation is the value of Interrupt.Open that begins an empty conversation.
const NewConversation = -1

// InputKind says what an input is.
type InputKind string

// The kinds of input. Only Message and Task start a turn; the others wait to be read with the next.
const (
	Message InputKind = "message" // a person addresses the bot
	Task    InputKind = "task"    // a job's run
	Talk    InputKind = "talk"    // people in a group speak among themselves
	Note    InputKind = "note"    // what a job sent to the chat
	Stopped InputKind = "stopped" // a message whose turn was interrupted
	Report  InputKind = "report"  // a child's answer, whose Key is the child's session
	Mail    InputKind = "mail"    // a message for a background task
)

// KeepQuiet is how many inputs of each kind that wakes nothing an inbox keeps. Older ones give way.
const KeepQuiet = 50

// Wakes reports whether an input of this kind starts a turn.
func (k InputKind) Wakes() bool { return k == Message || k == Task }

// Input is an entry of a session's inbox.
type Input struct {
	Seq     uint64       `json:"-"` // set by the store
	Session SessionID    `json:"-"`
	Kind    InputKind    `json:"kind"`
	Origin  Origin       `json:"origin"`
	At      time.Time    `json:"at"`
	Text    string       `json:"text,omitempty"`
	Quote   *Quote       `json:"quote,omitempty"`
	Files   []Attachment `json:"files,omitempty"`
	// Forward is set, to its author's name if known, for words that the sender passed on.
	Forward *string `json:"forward,omitempty"`
	Run     Run     `json:"run,omitzero"` // of a Task; a Message may have the mode Replay or Compact
	// Again asks for the sender's last message in the journal to be answered anew.
	Again bool `json:"again,omitempty"`
	// Failed marks the Report of a child that has no answer.
	Failed bool `json:"failed,omitempty"`
	// Spent, in a Report, is what the child's turn has cost.
	Spent Spend `json:"spent,omitzero"`
	// Flash asks for an answer without recalled memories.
	Flash bool `json:"flash,omitempty"`
	// Replaces, if set, is the Seq of the input whose place this one takes. If that is gone, it is an ErrConflict.
	Replaces uint64 `json:"-"`
	// Key, if set, makes the input replace a waiting one that has the same.
	Key string `json:"key,omitempty"`
	// NotBefore lets more arrive first. A session that is not due yet takes its newest input's time.
	NotBefore time.Time `json:"not_before,omitzero"`
}

// Quote is an earlier message that a message replies to.
type Quote struct {
	Name string `json:"name,omitempty"` // of its author, if known
	Text string `json:"text"`
}

// Attachment is a file that lies with the platform.
type Attachment struct {
	Name string `json:"name"`
	Size int64  `json:"size,omitempty"` // 0 if the platform does not say
	Ref  string `json:"ref"`            // what the adapter needs to fetch it
	// Voice marks a voice message, and Transcript is the platform's own, if it gives one.
	Voice      bool   `json:"voice,omitempty"`
	Transcript string `json:"transcript,omitempty"`
}

// Role says whose words an entry holds.
type Role string

// The roles of entries.
const (
	User      Role = "user"
	Assistant Role = "assistant"
	Tool      Role = "tool"
	// System entries hold a Preface, and are not sent as messages.
	System Role = "system"
)

// Entry is a message of the transcript.
type Entry struct {
	Role Role      `json:"role"`
	At   time.Time `json:"at,omitzero"`
	Text string    `json:"text,omitempty"`
	// Notes are what Magpie added to Text for the model, such as recalled memories. They are nobody's words.
	Notes string `json:"notes,omitempty"`
	// Preface is set in a system entry. A journal's last one holds.
	Preface *Preface `json:"preface,omitempty"`
	// Remedy is set in a system entry or, with Notes for the model, in a user entry that is nobody's.
	Remedy *Remedy `json:"remedy,omitempty"`
	// Account's message is in a user entry. Pictures came with that, or with a tool's result.
	Account  ID        `json:"account,omitempty"`
	Pictures []Picture `json:"pictures,omitempty"`
	// Opens marks the first entry of a turn.
	Opens bool `json:"opens,omitempty"`
	// Withdraws, on the last entry of a turn, keeps the whole turn out of later requests.
	Withdraws bool `json:"withdraws,omitempty"`

	// Calls are an assistant entry's tool calls. Their results follow it as tool entries,
	// but an interrupted turn leaves some without one.
	Calls []Call `json:"calls,omitempty"`
	// Answers is the index, in the Calls before it, of the call that a tool entry answers.
	Answers int `json:"answers,omitempty"`
	// Whole is the path, in the workspace, of a result of which Text is a digest.
	Whole string `json:"whole,omitempty"`
	// Spent, in a tool entry, is what the call's subagents have cost.
	Spent Spend `json:"spent,omitzero"`

	// Model wrote an assistant entry. Opaque holds the fields, such as reasoning,
	// that its provider wants back; no other model is sent them.
	Model  string          `json:"model,omitempty"`
	Opaque json.RawMessage `json:"opaque,omitempty"`
	Usage  Usage           `json:"usage,omitzero"`
}

// Preface is what precedes a conversation in each request. It changes seldom, so that providers' caches hit.
type Preface struct {
	Profile string `json:"profile,omitempty"`
	Stamp   string `json:"stamp,omitempty"`   // of the memory that Profile was made from
	Summary string `json:"summary,omitempty"` // of the entries that were trimmed
	// Fresh, if set, is how many entries before this one are sent whole. Earlier ones lose their pictures and most of their results.
	Fresh *int `json:"fresh,omitempty"`
}

// Picture is a copy of an image, made small enough for a model.
type Picture struct {
	Sum  string `json:"sum"`  // its SHA-256, by which the workspace keeps it
	Type string `json:"type"` // image/jpeg or image/png
	// Data is not stored. It is loaded for the requests that show the picture.
	Data []byte `json:"-"`
}

// Call is a tool call as the model made it.
type Call struct {
	ID     string          `json:"id,omitempty"` // the provider's: may be empty or repeated
	Name   string          `json:"name"`
	Args   string          `json:"args"` // may be invalid JSON
	Opaque json.RawMessage `json:"opaque,omitempty"`
}

// Usage is what a request cost, in tokens, as the provider reported it.
type Usage struct {
	Input  int `json:"input,omitempty"`
	Cached int `json:"cached,omitempty"` // part of Input
	Stored int `json:"stored,omitempty"` // part of Input: written to the cache, where that costs more
	Output int `json:"output,omitempty"`
	// Estimate is what Magpie had taken Input to be, by which later estimates are corrected.
	Estimate int `json:"estimate,omitempty"`
	// Micros is the cost in millionths of a US dollar, if the model has a price.
	Micros int64 `json:"micros,omitempty"`
}
