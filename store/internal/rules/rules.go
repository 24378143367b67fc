// Package rules decides what each write of a store.Store does, once for all drivers.
// A driver supplies the [Tx], and keeps its own locks, leases and queries.
//
// A rule may run more than once for one write, so it changes nothing but its Tx. It also goes on to the
// remaining effects after a failure: PostgreSQL learns what to lock by running it first on an empty Tx.
package rules

import (
	"iter"
	"time"

	"magpie/store"
)

// Tx is a driver's write transaction. Its reads see its writes.
// No method returns an error: the first failure is kept, and rolls the transaction back.
type Tx interface {
	// Fail makes the transaction fail, unless it has failed already.
	Fail(error)
	// Signal wakes a topic's watchers after the commit. For store.OutgoingDue the driver does that by itself.
	Signal(store.Topic)

	// Session returns a NewSession if none is stored.
	Session(store.SessionID) Session
	PutSession(Session)
	// DeleteSession also deletes its conversations, but not its inbox.
	DeleteSession(store.SessionID)
	// NextPlace is behind every session in the queue.
	NextPlace() uint64

	// Inbox lists a session's inputs, oldest first.
	Inbox(store.SessionID) []store.Input
	// PutInput saves an input under its Seq or, if that is 0, as the newest.
	PutInput(store.Input)
	DeleteInputs(id store.SessionID, seqs []uint64)

	// Earlier lists a session's conversations other than the current one.
	Earlier(store.SessionID) []store.History
	PutEarlier(store.EarlierItem)
	// DeleteEarlier takes a conversation off that list, and leaves its entries.
	DeleteEarlier(id store.SessionID, conversation int)
	PutEntry(store.EntryItem)
	DeleteEntries(id store.SessionID, conversation int)
	// PruneEntries deletes a conversation's trimmed entries, up to the first that is not older than a time.
	PruneEntries(id store.SessionID, conversation store.History, before time.Time)

	// FirstOutgoing has the Seq 0 if no outgoing message waits. It must be called before any change to the address's messages.
	FirstOutgoing(store.Address) store.Outgoing
	// PutOutgoing saves a message under its Seq or, if that is 0, as its address's last.
	PutOutgoing(store.Outgoing)
	DeleteOutgoing(to store.Address, seqs []uint64)
	// Reach adds one to Reached in an address's first message, and makes that due if it is held or store.FarOff.
	Reach(store.Address)

	// TaskVersion is 0 if there is no such task.
	TaskVersion(id string) int64
	// PutTask saves a task as it is, or deletes it if Next is zero.
	PutTask(store.Task)

	// Record has the version 0 if there is none. It may have expired, and may lack its Data.
	Record(kind string, scope store.ID, name string) store.Record
	// PutRecord saves a record as it is, or deletes it if Data is nil.
	PutRecord(store.Record)
	Purge(store.Purge)
	Charge(store.Charge)
}

// Micros is a time as queues keep it. The zero time sorts first, so work that is due at once stays so if the clock is set back.
func Micros(t time.Time) int64 { return max(0, t.UnixMicro()) }

// seen holds the keys of each channel's arrivals.
const seen = store.Kind[bool]("arrival")

// Accept is store.Store's Accept.
func Accept(t Tx, arrivals []store.Arrival, cursors []store.Record) {
	for _, arrival := range arrivals {
		if tryRecord(t, seen.Put(store.ID(arrival.Channel), arrival.Key, true).If(0).For(store.KeepArrivals)) {
			Apply(t, arrival.Effects)
		}
	}
	each(t, cursors, putRecord)
}

// Apply is store.Store's Apply.
func Apply(t Tx, e store.Effects) {
	each(t, e.Interrupts, interrupt)
	each(t, e.Deletions, deleteConversation)
	each(t, e.Decisions, decide)
	each(t, e.Inbox, addInput)
	each(t, e.Outbox, addOutgoing)
	each(t, e.Reachable, Tx.Reach)
	each(t, e.Tasks, putTask)
	each(t, e.Purges, Tx.Purge)
	each(t, e.Records, putRecord)
	each(t, e.Charges, Tx.Charge)
}

func each[T any](t Tx, items []T, apply func(Tx, T)) {
	for _, item := range items {
		apply(t, item)
	}
}

func addOutgoing(t Tx, message store.Outgoing) {
	t.Reach(message.To)
	message.Seq, message.Created = 0, time.Now()
	t.PutOutgoing(message)
}

// Settle is store.Store's Settle.
func Settle(t Tx, outcome store.Outcome) {
	message, first := outcome.Message, t.FirstOutgoing(outcome.Message.To)
	if first.Seq == 0 || first.Seq != message.Seq {
		t.Fail(store.ErrConflict)
	}
	gone := outcome.Absorbed
	if outcome.Finished || outcome.Requeue {
		gone = append([]uint64{message.Seq}, gone...)
	}
	t.DeleteOutgoing(message.To, gone)
	switch {
	case outcome.Finished:
	case outcome.Requeue:
		message.Seq, message.NotBefore = 0, time.Time{}
		t.PutOutgoing(message)
	default:
		if message.Held && message.Reached != first.Reached { // the chat wrote during the attempt
			message.NotBefore = time.Time{}
		}
		message.Reached = first.Reached
		t.PutOutgoing(message)
	}
	Apply(t, outcome.Effects)
}

func putTask(t Tx, task store.Task) {
	stored := t.TaskVersion(task.ID)
	if task.Version != store.AnyVersion && task.Version != stored {
		t.Fail(store.ErrConflict)
	}
	task.Version = stored + 1
	t.PutTask(task)
	t.Signal(store.TaskChanged)
}

func putRecord(t Tx, record store.Record) {
	if !tryRecord(t, record) {
		t.Fail(store.ErrConflict)
	}
}

// tryRecord writes a record, or reports false if the stored one has another version.
func tryRecord(t Tx, record store.Record) bool {
	stored := t.Record(record.Kind, record.Scope, record.Name)
	visible := stored.Version
	if stored.Expired() {
		visible = 0
	}
	if record.Version != store.AnyVersion && record.Version != visible {
		return false
	}
	record.Version = stored.Version + 1
	t.PutRecord(record)
	return true
}

// LostCharge is what a hold costs if the process that made it dies.
func LostCharge(hold store.Hold) store.Charge {
	hold.Spend = hold.Lost
	return hold.Charge
}

// ChargeLost makes the LostCharges of a process that has died, other than those that count no request.
func ChargeLost(t Tx, charges iter.Seq[store.Charge]) {
	for charge := range charges {
		if charge.Requests > 0 {
			t.Charge(charge)
		}
	}
}

// Load saves an item of a dump as it is.
func Load(t Tx, item store.Item) {
	switch {
	case item.Session != nil:
		t.PutSession(Session{SessionItem: *item.Session})
	case item.Earlier != nil:
		t.PutEarlier(*item.Earlier)
	case item.Entry != nil:
		t.PutEntry(*item.Entry)
	case item.Input != nil:
		t.PutInput(*item.Input)
	case item.Message != nil:
		t.PutOutgoing(*item.Message)
	case item.Task != nil:
		t.PutTask(*item.Task)
	default:
		t.PutRecord(*item.Record)
	}
}
