package store

import (
	"encoding/json"
	"time"
)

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
	// Citations lists the records that lines of Notes show, or of Text in a tool entry.
	Citations []Citation `json:"citations,omitempty"`
	// Preface is set in a system entry. A journal's last one holds.
	Preface *Preface `json:"preface,omitempty"`
	// Remedy is set in a system entry or, with Notes for the model, in a user entry that is nobody's.
	Remedy *Remedy `json:"remedy,omitempty"`
	// Account's message is in a user entry. Pictures came with that, or with a tool's result.
	Account  ID        `json:"account,omitempty"`
	Pictures []Picture `json:"pictures,omitempty"`
	// Said is the part of Text that Account has written or spoken, without what was overheard, quoted or forwarded.
	// Stopped is the first line of the last of their messages that /stop withdrew, which is no part of Said.
	Said    string `json:"said,omitempty"`
	Stopped string `json:"stopped,omitempty"`
	// Opening is the line of Text that tells what the thread starts with, if it has one.
	Opening string `json:"opening,omitempty"`
	// Opens marks the first entry of a turn.
	Opens bool `json:"opens,omitempty"`
	// Withdraws, on the last entry of a turn, keeps the whole turn out of later requests.
	Withdraws bool `json:"withdraws,omitempty"`

	// Calls are an assistant entry's tool calls. Their results follow it as tool entries,
	// but an interrupted turn leaves some without one.
	Calls []Call `json:"calls,omitempty"`
	// Answers is the index, in the Calls before it, of the call that a tool entry answers.
	Answers int `json:"answers,omitempty"`
	// Failed marks the result of a call that did not work, and an assistant entry that says why its turn has no answer.
	// Refused marks a failed call that a feature kept from running.
	Failed  bool `json:"failed,omitempty"`
	Refused bool `json:"refused,omitempty"`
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

// ByModel reports whether a model has written an assistant entry. Magpie writes a routine's, and those of failures.
func (e Entry) ByModel() bool { return e.Model != "" || e.Usage != Usage{} }

// Citation says that a line of an entry shows a record, so that the line can be left out once the record is deleted.
type Citation struct {
	Kind    string `json:"kind"` // the record's
	Name    string `json:"name"`
	Version uint32 `json:"version"` // of what was shown, as the record's feature counts them
	Start   string `json:"start"`   // of the line
	// Keywords are those for which the record is shown, if it has any.
	Keywords []string `json:"keywords,omitempty"`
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

// Remedy is what the guard decided about a turn that was not going well. It is journaled
// before the request that it bears on, so the guard's whole state can be read from the turn's entries.
type Remedy struct {
	// Rule is empty if none applied, and the entry only records the patience.
	Rule   string `json:"rule"`
	Action string `json:"action"`
	// Sampled is true if the action was drawn from several, so that there is something to learn.
	Sampled bool `json:"sampled,omitempty"`
	// Patience is set in a turn's first remedy: the turn is stuck after this many fruitless steps.
	Patience int `json:"patience,omitempty"`
	// Aside is a tool that is refused for the next few steps.
	Aside string `json:"aside,omitempty"`
}
