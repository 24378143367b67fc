// Package store defines what Magpie keeps and the whole operations on it.
//
// The store is the only queue. Every stage reads its work here and commits its
// result here, so recovery after a crash is the ordinary path run again. The
// JSON names of these types are the stored format: add to them, never rename.
//
// Start at [Store]. A session has an inbox of [Input], a journal of [Entry] and
// perhaps a running [Turn]; an address has an outbox of [Outgoing]. All else is a
// scheduled [Task] or a [Record].
// What each write does is decided in package internal/rules, for all drivers.
package store

import (
	"context"
	"errors"
	"time"
)

var (
	// ErrConflict means that a record or task changed after it was read. Nothing was written.
	ErrConflict = errors.New("changed by someone else meanwhile")
	// ErrLeaseLost means that a session was interrupted or taken over. Nothing was written.
	ErrLeaseLost = errors.New("the session's lease is lost")
)

// Store is a back end. Each method is one transaction, durable once it returns,
// and safe for concurrent use. Package storetest holds the contract as tests.
type Store interface {
	// Accept applies, in order, each arrival whose key is new, and then the cursors.
	// Only once it has returned may the platform be acknowledged.
	Accept(ctx context.Context, arrivals []Arrival, cursors []Record) error
	// Apply writes effects that belong to no arrival, turn or delivery, such as those of a task that is due.
	Apply(ctx context.Context, effects Effects) error

	// Claim leases up to limit sessions that have work, those that waited longest first.
	// They are that channel's, or any if it is empty.
	// next is when more work falls due, or zero if there is none.
	Claim(ctx context.Context, channel string, limit int) (claimed []Session, next time.Time, err error)
	// Commit records a step of a turn, or fails with ErrLeaseLost.
	Commit(ctx context.Context, lease Lease, step Step) error
	// Renew extends leases and returns those that are lost.
	Renew(ctx context.Context, leases []Lease) (lost []Lease, err error)
	// Session describes a session. One that was never written to is empty.
	Session(ctx context.Context, id SessionID) (Session, error)
	// Sessions lists, in the order of their bytes, up to limit ids that have a prefix and come after another.
	Sessions(ctx context.Context, prefix string, after SessionID, limit int) ([]SessionID, error)
	// Inbox lists a session's unconsumed inputs, oldest first.
	Inbox(ctx context.Context, id SessionID) ([]Input, error)
	// Journal lists the entries of a session's current conversation, without those left out by Step.Trim.
	Journal(ctx context.Context, id SessionID) ([]Entry, error)
	// Transcript lists the last entries, up to limit, that lie before a position in any of a session's conversations,
	// trimmed ones included, and returns the position of the first. Positions count from 0.
	Transcript(ctx context.Context, id SessionID, conversation, before, limit int) (entries []Entry, first int, err error)
	// Prune deletes what a session's turns no longer read and is older than a time: earlier conversations, and trimmed entries.
	Prune(ctx context.Context, id SessionID, before time.Time) error
	// Conversations lists a session's conversations that have entries, by number.
	Conversations(ctx context.Context, id SessionID) ([]Conversation, error)

	// Due returns the first outgoing message of up to limit of a channel's addresses, if its time has come.
	// Addresses whose keys are in busy are passed over. next is as for Claim.
	Due(ctx context.Context, channel string, limit int, busy []string) (messages []Outgoing, next time.Time, err error)
	// Settle records what became of an attempt to send a message.
	Settle(ctx context.Context, outcome Outcome) error
	// Outbox lists the messages that wait for an address, oldest first.
	Outbox(ctx context.Context, to Address) ([]Outgoing, error)

	// DueTasks returns up to limit tasks whose time has come, earliest first. channel and next are as for Claim.
	DueTasks(ctx context.Context, channel string, limit int) (tasks []Task, next time.Time, err error)
	// Tasks lists the tasks that a person created or that report to a chat, earliest first.
	Tasks(ctx context.Context, of ID) ([]Task, error)

	// Record reads one record. One that is absent or expired has version 0 and no data.
	Record(ctx context.Context, kind string, scope ID, name string) (Record, error)
	// Records lists the records of a kind and scope, by name.
	Records(ctx context.Context, kind string, scope ID) ([]Record, error)
	// Page lists up to limit of those whose names come after one, in the order of their bytes.
	Page(ctx context.Context, kind string, scope ID, after string, limit int) ([]Record, error)
	// Scopes lists, in order, the scopes that have records of a kind. Some may have only expired ones.
	Scopes(ctx context.Context, kind string) ([]ID, error)

	// Reserve makes a hold, unless that, the other holds and the day's tally would pass one of its limits, which it returns.
	Reserve(ctx context.Context, hold Hold) (passed *Limit, err error)

	// Lead runs work while this daemon alone has the role of that name, waiting for it as long as another has. If the role
	// is lost, work's context ends, and work runs again once it is regained. Lead returns when work has returned otherwise, or ctx ends.
	// Once the role is lost, writes under work's context, or one that keeps its values, fail with ErrLeaseLost.
	Lead(ctx context.Context, role string, work func(context.Context))
	// Backlog counts the work in the store.
	Backlog(ctx context.Context) (Backlog, error)

	// Dump is a Dump of this store, which may be in use meanwhile.
	Dump(ctx context.Context, each func(Item) error) error
	// Load fills an empty store that no daemon uses with all of a dump, or with none of it.
	Load(ctx context.Context, dump Dump) error

	// Watch returns a channel that receives after commits that may concern the topic, until ctx ends.
	// Signals merge and carry nothing: the receiver looks in the store.
	Watch(ctx context.Context, topic Topic) <-chan struct{}
	// Close waits for running operations and frees the store.
	Close() error
}

// Backlog is how much work there is.
type Backlog struct {
	Waiting  int `json:"waiting"` // sessions that are due, and not yet claimed
	Running  int `json:"running"` // sessions that are held
	Outgoing int `json:"letters"`
	Tasks    int `json:"jobs"`
}

// Effects are writes that are part of an operation: they happen with it or not at all.
type Effects struct {
	Interrupts []Interrupt // applied before the rest
	Deletions  []Deletion
	Decisions  []Decision
	Inbox      []Input
	Outbox     []Outgoing
	Reachable  []Address // a held message to each becomes due
	Tasks      []Task    // saved if Version is the stored one; a zero Next deletes
	Purges     []Purge   // applied before Records
	Records    []Record  // saved if Version is the stored one; nil Data deletes
	Charges    []Charge
}

// Add appends other's writes to e's.
func (e *Effects) Add(other Effects) {
	e.Interrupts = append(e.Interrupts, other.Interrupts...)
	e.Deletions = append(e.Deletions, other.Deletions...)
	e.Decisions = append(e.Decisions, other.Decisions...)
	e.Inbox = append(e.Inbox, other.Inbox...)
	e.Outbox = append(e.Outbox, other.Outbox...)
	e.Reachable = append(e.Reachable, other.Reachable...)
	e.Tasks = append(e.Tasks, other.Tasks...)
	e.Records = append(e.Records, other.Records...)
	e.Purges = append(e.Purges, other.Purges...)
	e.Charges = append(e.Charges, other.Charges...)
}

// Empty reports whether there is nothing to write.
func (e Effects) Empty() bool {
	return len(e.Interrupts)+len(e.Deletions)+len(e.Decisions)+len(e.Inbox)+len(e.Outbox)+len(e.Reachable)+len(e.Tasks)+
		len(e.Purges)+len(e.Records)+len(e.Charges) == 0
}

// Arrival is all that follows from one platform message.
type Arrival struct {
	Channel string
	Key     string // the same for each delivery of the message, and remembered for KeepArrivals
	Effects
}

// KeepArrivals is how long a repeat of a message is recognised. No platform redelivers that late.
const KeepArrivals = 7 * 24 * time.Hour
