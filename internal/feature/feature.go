// Package feature is how a capability attaches to Magpie without the router or the agent's loop knowing it.
//
// A [Feature] brings tools (tool.go), chat commands and routes of the API (op.go), kinds of work (work.go) and [Hooks] into every turn.
package feature

import (
	"context"
	"iter"
	"slices"
	"time"

	"magpie/internal/i18n"
	"magpie/internal/workspace"
	"magpie/store"
)

// Feature is all that one capability adds. Any field but Name may be zero.
type Feature struct {
	Name  string
	Tools []Tool
	Ops   []Op
	Kinds []Kind
	Hooks Hooks

	// Erase returns the writes that remove what the store holds of a scope. They are committed with /forget all.
	Erase func(ctx context.Context, scope store.ID) (store.Effects, error)
	// Wipe follows that commit, and removes what none can, such as files and processes. Features are wiped from the last to the first.
	Wipe func(ctx context.Context, scope store.ID) error
	// Adopt copies an account's data to the person that /link joins it to. Has reports whether there is any.
	Adopt func(ctx context.Context, account, person store.ID) (store.Effects, error)
	Has   func(ctx context.Context, account store.ID) (bool, error)
	// Unlink returns the writes that give an account back what it has made while it was linked to a person.
	Unlink func(ctx context.Context, account, person store.ID) (store.Effects, error)

	// Run works in the background until ctx ends, for the chats of one channel, or of all if that is empty.
	Run func(ctx context.Context, channel string)
}

// Hooks are how a feature takes part in turns, in the order in which they are called. Any may be nil.
// One that returns no error logs its failure and gives nothing, since that must not cost a person their answer.
type Hooks struct {
	// Group switches the hooks off with its tools, except for Prompt and those that follow After.
	Group Group

	// Prompt returns lines for the system prompt. They must be the same for each turn of a chat under the same rights.
	Prompt func(context.Context, *Work) string
	// Profile returns a conversation's preface with a new profile: always if force is set, and otherwise if its stamp is out of date.
	Profile func(ctx context.Context, origin store.Origin, preface store.Preface, force bool) store.Preface
	// Folders lists folders of the host that the turn may read.
	Folders func() []workspace.Folder
	// Tools lists the tools that come and go. It is asked before each request, and must then be quick.
	// Before a call it is given the tool's name, and may wait for that one to start.
	Tools func(ctx context.Context, owner bool, called string) []Tool

	// Retract returns a journal without the records that were deleted or changed after it took them in. No entry is added or removed.
	Retract func(context.Context, store.Origin, []store.Entry) []store.Entry
	// Notes returns lines for the model to read with a message, or "", and the records that they show.
	Notes func(context.Context, Message) (string, []store.Citation)
	// Allow may refuse a call of the model's, given the turn's entries so far.
	Allow func(entries []store.Entry, call store.Call) error
	// Review may steer a turn between a step's results and the next request. It returns nil, quickly, while all is well.
	Review func(context.Context, Step) *Verdict
	// Archive returns writes that keep what leaves a chat's window. They must be unconditional.
	Archive func(context.Context, Compaction) store.Effects
	// Progress tells the model what a turn's running call has done, if that is the feature's and the turn ends before it does.
	Progress func(store.Turn) (string, []store.Citation)
	// After returns writes that are committed with a turn's answer. It must be quick, and its writes must be
	// unconditional, as a conflict would lose the answer. Anything more belongs in a Chore.
	After func(context.Context, Ending) store.Effects

	// Stop adds to the call of /stop or /new what else they end in the chat. If there is any, its Outbox says what.
	Stop func(context.Context, *Call) (stopped bool, err error)
	// Status returns a line for /status.
	Status func(context.Context, store.Origin) (string, error)
	// ZoneChanged adds to the call of /timezone what follows the person to their new zone.
	ZoneChanged func(context.Context, *Call, *time.Location) error
	// Deleted returns the writes that drop what was archived of a conversation.
	Deleted func(ctx context.Context, origin store.Origin, session store.SessionID, conversation int) (store.Effects, error)
}

// Message is a message or a task that the model is about to read.
type Message struct {
	store.Input // its Origin is up to date
	// History is what the model has before it already. It must not be changed.
	History []store.Entry
}

// Step is a turn that has the results of its last reply.
type Step struct {
	Session store.SessionID
	Turn    store.Turn
	Entries []store.Entry // the turn's own
	Fill    float64       // the share of the model's window that is in use
}

// Verdict is what to do before the next request.
type Verdict struct {
	Hint   string       // for the model, in square brackets; may be empty
	Remedy store.Remedy // journaled with the hint, unless it is zero
	// Compress asks for the context to be made smaller.
	Compress bool
	// Stop, unless zero, ends the turn with these words.
	Stop i18n.Phrase
}

// Entry is the verdict as it is journaled.
func (v Verdict) Entry() store.Entry {
	entry := store.Entry{Role: store.User, Notes: v.Hint}
	if v.Hint == "" {
		entry.Role = store.System
	}
	if v.Remedy != (store.Remedy{}) {
		entry.Remedy = &v.Remedy
	}
	return entry
}

// Compaction is a part of a chat's conversation that leaves the window.
type Compaction struct {
	Origin       store.Origin
	Session      store.SessionID
	Conversation int
	// Entries are whole turns, or old tool results that are being shortened, after the calls that they answer.
	// A result that was shortened comes again with its turn, but without its text.
	Entries []store.Entry
	// Items are what a model's summary holds. Those of earlier summaries come again while they still matter.
	Items []Item
}

// Item is one line of a summary.
type Item struct {
	Category string // goal, finding, error or open
	Text     string
}

// Purge returns an Erase that deletes a scope's records of a kind.
func Purge[T any](kind store.Kind[T]) func(context.Context, store.ID) (store.Effects, error) {
	return func(_ context.Context, scope store.ID) (store.Effects, error) {
		return store.Effects{Purges: []store.Purge{kind.Purge(scope)}}, nil
	}
}

// Set is the features of one configuration. Their tools, commands and hooks come in its order.
type Set []Feature

// Tools lists those that are always there.
func (s Set) Tools() (all []Tool) {
	for i := range s {
		all = append(all, s[i].Tools...)
	}
	return all
}

// Ops lists the chat commands and the routes.
func (s Set) Ops() (all []Op) {
	for i := range s {
		all = append(all, s[i].Ops...)
	}
	return all
}

// Reserved reports whether a name is that of a built-in tool.
func (s Set) Reserved(name string) bool {
	named := func(tool Tool) bool { return tool.Name == name }
	return name == LoadTools || name == notifyTool || slices.ContainsFunc(s, func(f Feature) bool { return slices.ContainsFunc(f.Tools, named) })
}

// Kind finds a kind of work by its name.
func (s Set) Kind(name string) (kind Kind, known bool) {
	for i := range s {
		for _, kind := range s[i].Kinds {
			if kind.Name == name {
				return kind, true
			}
		}
	}
	return Kind{}, false
}

// Hooks yields each feature's hooks, unless their group is among those that are off.
func (s Set) Hooks(off ...Group) iter.Seq[*Hooks] {
	return func(yield func(*Hooks) bool) {
		for i := range s {
			if hooks := &s[i].Hooks; !slices.Contains(off, hooks.Group) && !yield(hooks) {
				return
			}
		}
	}
}

// Progress is that of the feature whose call a turn is running, or "".
func (s Set) Progress(turn store.Turn) (text string, cited []store.Citation) {
	for hooks := range s.Hooks() {
		if hooks.Progress != nil && text == "" {
			text, cited = hooks.Progress(turn)
		}
	}
	return text, cited
}

// Stopped returns the note that tells a chat's next turn the Progress of one that is ended from outside, if there is any.
func (s Set) Stopped(turn store.Turn) []store.Input {
	text, _ := s.Progress(turn)
	if text == "" {
		return nil
	}
	note := turn.Origin.Note(text)
	note.Key = ProgressNote
	return []store.Input{note}
}

// What the router, the loop and the features tell each other through the store.
const (
	// Approvals lists, by the key of an address, the sessions that may be waiting for an answer from there.
	// An entry can outlive its request: the session's own state decides.
	Approvals = store.Kind[store.SessionID]("approval")
	// Awaited marks, by account and address, someone whose next message in a group answers a question, mention or not.
	Awaited = store.Kind[bool]("awaited")
	// Erased holds for a while, by a chat's id, when all its data was erased.
	Erased = store.Kind[time.Time]("erased")

	// ProgressNote is the Key of the note that Stopped gives.
	ProgressNote = "plan"
	// CompactKind names the loop's own kind of work, which /compact queues.
	CompactKind = "compact"
)
