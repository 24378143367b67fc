// Package hook is how memory and learning attach to a turn without the loop knowing them.
// A hook that fails logs why and gives nothing: none may cost a person their answer.
//
// Set lists the hooks of a turn, Chore is for what may take time, and Memory is what the context asks of long-term memory.
package hook

import (
	"context"

	"magpie/agent/tools"
	"magpie/store"
)

// Set is the hooks of one feature. Any may be nil.
type Set struct {
	Group  tools.Group // if that is off for a turn, so are they
	Notes  Notes
	Remind Remind
	// Retract is as in Memory, for what Notes has given.
	Retract func(context.Context, store.Origin, []store.Entry) []store.Entry
	After   After
}

// Message is a message or a task that the model is about to read.
type Message struct {
	store.Input // its Origin is up to date
	// History is what the model has before it already. It must not be changed.
	History []store.Entry
}

// Notes returns lines for the model to read with a message, or "". They are journaled as the entry's Notes.
type Notes func(context.Context, Message) string

// Ending is a turn that has ended by itself.
type Ending struct {
	Session store.SessionID
	Turn    store.Turn
	// Entries are the turn's own, and Earlier those of the conversation before it.
	Entries, Earlier []store.Entry
	// Failure says, in English, why there is no answer. It is empty if there is one.
	Failure string
	// Stuck is true if the failure is the turn's own: the guard, the step limit or the deadline ended it.
	Stuck bool
}

// Remind returns lines for the model to read after a step's results, or "". It is called before each request
// but a turn's first, so it must decide by turn.Steps, without the store, on most of them.
type Remind func(ctx context.Context, session store.SessionID, turn store.Turn) string

// Stop adds to a command's call the writes that go with /stop in a chat, and with /new if anew is set. It must be quick.
// stopped reports whether it found something to stop, in which case its Outbox says what.
type Stop func(ctx context.Context, call *tools.Call, anew bool) (stopped bool, err error)

// After returns writes that are committed with a turn's answer. It must be quick, and its writes must be
// unconditional, as a conflict would lose the answer. Anything more belongs in a Chore.
type After func(context.Context, Ending) store.Effects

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

// Memory is what a conversation's context needs of long-term memory.
type Memory interface {
	// Persona is the personality of a chat, for the system prompt.
	Persona(context.Context, store.Origin) string
	// Profile is what is always known of a scope. A conversation keeps the text that it began with until it
	// is compacted, or until Stamp changes, which happens when someone edits or forgets a memory by command.
	Profile(context.Context, store.Origin) string
	Stamp(context.Context, store.Origin) string
	// Retract returns a journal without the memories that were deleted or changed after it took them in. No entry is added or removed.
	Retract(context.Context, store.Origin, []store.Entry) []store.Entry
	// Archive returns the unconditional writes that keep a compaction's entries searchable, and its items.
	Archive(context.Context, Compaction) store.Effects
}
