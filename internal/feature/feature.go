// Package feature defines how a capability plugs into Magpie, so that the router and the agent's loop need not import it.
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

// Feature is everything that one capability adds. Only Name is required.
type Feature struct {
	Name  string
	Tools []Tool
	Ops   []Op
	Kinds []Kind
	Hooks Hooks

	// Erase returns the writes that delete a scope's data from the store. They are part of the commit of /forget all.
	Erase func(ctx context.Context, scope store.ID) (store.Effects, error)
	// Wipe runs after that commit and removes what is outside the store, such as files and processes. Features are wiped in reverse order.
	Wipe func(ctx context.Context, scope store.ID) error
	// Adopt copies an account's data to the person that /link joins it to.
	Adopt func(ctx context.Context, account, person store.ID) (store.Effects, error)
	// HasData reports whether Adopt would copy anything. If so, /link asks for a confirmation.
	HasData func(ctx context.Context, account store.ID) (bool, error)
	// Unlink returns the writes that give an account back what it created while it was linked to a person.
	Unlink func(ctx context.Context, account, person store.ID) (store.Effects, error)

	// Run does background work until ctx ends. It serves the chats of one channel, or of all channels if channel is empty.
	Run func(ctx context.Context, channel string)
}

// Hooks let a feature take part in turns. They are listed in the order in which they are called, and any may be nil.
// A hook without an error result logs its failure and returns nothing, so that the person still gets an answer.
type Hooks struct {
	// Group, if it is switched off, disables these hooks too, except for Prompt and those listed below After.
	Group Group

	// Prompt returns lines for the system prompt. They must be the same for each turn of a chat under the same rights.
	Prompt func(context.Context, *Work) string
	// Profile returns the preface of a conversation with the person's profile rebuilt, if force is set or the preface's stamp is out of date.
	Profile func(ctx context.Context, origin store.Origin, preface store.Preface, force bool) store.Preface
	// Folders lists folders of the host that the turn may read.
	Folders func() []workspace.Folder
	// Tools lists tools that can appear and disappear, such as an MCP server's. It is called before each model request, and must then be
	// quick. It is also called before a tool runs, with that tool's name, and may then wait for the tool to start.
	Tools func(ctx context.Context, owner bool, called string) []Tool

	// Retract returns the journal with the text of since deleted or changed records taken out. It must not add or remove entries.
	Retract func(context.Context, store.Origin, []store.Entry) []store.Entry
	// Notes returns text that the model reads along with a message, or "", and citations of the records that the text quotes.
	Notes func(context.Context, Message) (string, []store.Citation)
	// Allow can refuse one of the model's tool calls by returning an error. entries are those of the turn so far.
	Allow func(entries []store.Entry, call store.Call) error
	// Review runs after a step's tool results and before the next request, and can steer the turn. It must quickly return nil if all is well.
	Review func(context.Context, Step) *Verdict
	// Archive returns writes that save what compaction removes from the model's context. They must be unconditional (no Record.If).
	Archive func(context.Context, Compaction) store.Effects
	// Progress describes, for the model, how far this feature's running call had got when its turn was ended.
	Progress func(store.Turn) (string, []store.Citation)
	// After returns writes that are committed with a turn's answer. It must be quick, and its writes must be
	// unconditional, as a conflict would lose the answer. Slower work belongs in a Chore.
	After func(context.Context, Ending) store.Effects

	// Stop is called for /stop and /new. It adds the writes that stop the feature's own work in the chat, and a message that says so.
	Stop func(context.Context, *Call) (stopped bool, err error)
	// Status returns a line for /status.
	Status func(context.Context, store.Origin) (string, error)
	// ZoneChanged is called for /timezone. It adds the writes that move the feature's data to the person's new zone.
	ZoneChanged func(context.Context, *Call, *time.Location) error
	// Deleted returns the writes that drop what was archived of a conversation.
	Deleted func(ctx context.Context, origin store.Origin, session store.SessionID, conversation int) (store.Effects, error)
}

// Message is a message or a task that the model is about to read.
type Message struct {
	store.Input // its Origin is up to date
	// History is the conversation before this message. It must not be changed.
	History []store.Entry
}

// Step is the state of a turn after the tool calls of its last reply have returned.
type Step struct {
	Session store.SessionID
	Turn    store.Turn
	Entries []store.Entry // the turn's own
	Fill    float64       // the share of the model's window that is in use
}

// Verdict is what a Review wants done before the next request.
type Verdict struct {
	Hint   string       // for the model, in square brackets; may be empty
	Remedy store.Remedy // journaled with the hint, unless it is zero
	// Compress asks for the context to be made smaller.
	Compress bool
	// Stop, unless zero, ends the turn with these words.
	Stop i18n.Phrase
}

// Entry returns the verdict as a journal entry.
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

// Compaction is the part of a conversation that is being removed from the model's context.
type Compaction struct {
	Origin       store.Origin
	Session      store.SessionID
	Conversation int
	// Entries are either whole turns, or old tool results that are being shortened, each preceded by its call.
	// A shortened result is passed again when its turn is removed, but without its text.
	Entries []store.Entry
	// Items are the lines of the model's summary. Lines of earlier summaries are repeated while they still matter.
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

// Set is the features of one configuration. Its order is the order of their tools, commands and hooks.
type Set []Feature

// Tools lists the features' fixed tools, without those of Hooks.Tools.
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

// Hooks yields each feature's hooks, skipping those whose Group is in off.
func (s Set) Hooks(off ...Group) iter.Seq[*Hooks] {
	return func(yield func(*Hooks) bool) {
		for i := range s {
			if hooks := &s[i].Hooks; !slices.Contains(off, hooks.Group) && !yield(hooks) {
				return
			}
		}
	}
}

// Progress returns the first non-empty result of the Progress hooks, or "".
func (s Set) Progress(turn store.Turn) (text string, cited []store.Citation) {
	for hooks := range s.Hooks() {
		if hooks.Progress != nil && text == "" {
			text, cited = hooks.Progress(turn)
		}
	}
	return text, cited
}

// Stopped returns a note that tells a chat's next turn how far an interrupted turn had got, or nil if there is nothing to tell.
func (s Set) Stopped(turn store.Turn) []store.Input {
	text, _ := s.Progress(turn)
	if text == "" {
		return nil
	}
	note := turn.Origin.Note(text)
	note.Key = ProgressNote
	return []store.Input{note}
}

// Records and names that the router, the loop and the features share.
const (
	// Approvals lists, by a chat's address key, the sessions that may be waiting for an approval from that chat.
	// An entry can outlive its request, so check the session itself.
	Approvals = store.Kind[store.SessionID]("approval")
	// Awaited marks, by account and address, someone who was asked a question in a group. Their next message needs no mention.
	Awaited = store.Kind[bool]("awaited")
	// Erased holds, by chat id and for a limited time, when /forget all last erased the chat.
	Erased = store.Kind[time.Time]("erased")

	// ProgressNote is the Key of the note that Set.Stopped returns.
	ProgressNote = "plan"
	// CompactKind names the loop's own kind of work, which /compact queues.
	CompactKind = "compact"
)
