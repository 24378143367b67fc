package postgres

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"hash/crc32"
	"math/rand/v2"
	"slices"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgconn"

	"magpie/store"
	"magpie/store/internal/crash"
	"magpie/store/internal/rules"
)

const (
	// stripes is how many locks all keys share, which is few enough for the server's default lock table.
	stripes = 4096
	// block is the step of the sequence "numbers".
	block = 1 << 20
)

// errMoreKeys means that a write has used a key that it had not locked, and starts over to keep the order of locks.
var errMoreKeys = errors.New("the write needs more locks")

// key names rows that a write locks, and reads in its first round trip.
type key struct {
	table       table
	kind, scope string // of a record
	name        string
}

type table int

const (
	sessionsTable table = iota // with the inbox
	earlierTable
	outboxTable // only locked
	firstOutgoing
	tasksTable
	recordsTable
)

// lock is the text that is hashed to pick the key's lock.
func (k key) lock() string {
	if k.table == recordsTable {
		return fmt.Sprintf("{%s %s %s}", k.kind, k.scope, k.name)
	}
	return k.name
}

// write is a transaction, through all attempts at it.
type write struct {
	node *node // if not nil, it must be alive

	// read, if not nil, queues more statements for the first round trip.
	read func(*tx)
	// decide queues the changes. It runs more than once, so it must start from nothing each time.
	decide func(*tx)

	keys    map[key]bool // all that decide has used so far
	term    *term        // of the role for which it is made, if any
	receipt *int64       // of an earlier attempt that may have been committed, or 0
}

// lost reports whether the right to make the write is gone.
func (w *write) lost() bool {
	return w.term != nil && w.term.over.Load() || w.node != nil && !w.node.alive()
}

// tx is a rules.Tx for one attempt at a write. Reads are served from memory, which the first
// round trip has filled. Writes change that memory, and are queued for the second round trip.
type tx struct {
	batch
	keys     map[key]bool
	moreKeys bool // it has used some that were not read

	sessions map[store.SessionID]*session
	messages map[string]store.Outgoing // the first of each address
	tasks    map[string]int64          // versions
	records  map[key]store.Record

	base, taken uint64 // of its block of numbers
	topics      store.Topic
}

func newTx(keys map[key]bool) *tx {
	return &tx{
		keys:     keys,
		sessions: map[store.SessionID]*session{},
		messages: map[string]store.Outgoing{},
		tasks:    map[string]int64{},
		records:  map[key]store.Record{},
	}
}

// use adds a key to those that the write must lock.
func (t *tx) use(k key) {
	if !t.keys[k] {
		t.keys[k], t.moreKeys = true, true
	}
}

// names lists those of the keys in a table.
func (t *tx) names(in table) (names []string) {
	for k := range t.keys {
		if k.table == in {
			names = append(names, k.name)
		}
	}
	return names
}

// number is greater than any that an earlier holder of this transaction's locks has taken.
func (t *tx) number() uint64 {
	t.taken++
	if t.taken == block {
		t.Fail(errors.New("a write has too many parts"))
	}
	return t.base + t.taken
}

func (t *tx) Signal(topic store.Topic) { t.topics |= topic }

// Accept implements store.Store.
func (db *DB) Accept(ctx context.Context, arrivals []store.Arrival, cursors []store.Record) error {
	return db.write(ctx, &write{decide: func(t *tx) { rules.Accept(t, arrivals, cursors) }})
}

// Apply implements store.Store.
func (db *DB) Apply(ctx context.Context, effects store.Effects) error {
	return db.write(ctx, &write{decide: func(t *tx) { rules.Apply(t, effects) }})
}

// write makes a write exactly once. Each attempt inserts a row with a random id, its receipt. If the answer to COMMIT
// is lost, the next attempt inserts the same id, which waits for the first to end and shows whether that was committed.
// If the call times out first, store.RetryWrite passes the id to the next call. Once begun, a write does not end with ctx.
func (db *DB) write(ctx context.Context, w *write) error {
	w.receipt = store.ReceiptOf(ctx)
	if err := ctx.Err(); err != nil {
		return err
	}
	w.term = db.termOf(ctx)
	if w.term != nil {
		w.node = w.term.node
	}
	if *w.receipt == 0 && w.lost() {
		return store.ErrLeaseLost
	}
	wait := func() bool { return ctx.Err() == nil || *w.receipt != 0 }
	err := db.call(context.WithoutCancel(ctx), wait, func(ctx context.Context, conn *pgx.Conn) error { return db.transact(ctx, conn, w) })
	if err != nil && *w.receipt == 0 && w.lost() {
		return store.ErrLeaseLost
	}
	return err
}

func (db *DB) transact(ctx context.Context, conn *pgx.Conn, w *write) error {
	if w.keys == nil {
		// A dry run, as on an empty store, finds the keys. Only those that stored rows lead to, such as a turn's children, take another attempt.
		w.keys = map[key]bool{}
		w.decide(newTx(w.keys))
	}
	for {
		err := db.attempt(ctx, conn, w)
		if !conn.IsClosed() && conn.PgConn().TxStatus() != 'I' {
			var b batch
			b.queue(`rollback`)
			_ = db.send(ctx, conn, &b) // a connection that fails at this is dropped, with the same effect
		}
		if !errors.Is(err, errMoreKeys) {
			return err
		}
	}
}

func (db *DB) attempt(ctx context.Context, conn *pgx.Conn, w *write) error {
	var (
		t           = newTx(w.keys)
		receipt     = cmp.Or(*w.receipt, newID())
		fresh, live bool
		fence       int64
	)
	t.queue(`begin`)
	t.queue(`insert into receipts (id, format) values ($1, $2) on conflict do nothing`, receipt, format).Exec(func(tag pgconn.CommandTag) error {
		fresh = tag.RowsAffected() == 1
		return nil
	})
	if w.node != nil {
		fence = w.node.id
		t.queue(`select pg_advisory_xact_lock_shared($1)`, fence) // the node is not retired before this ends
	}
	var locks []string
	for k := range w.keys {
		locks = append(locks, k.lock())
	}
	t.lock(stripeLock, locks)
	scan(t.queue(`select nextval('numbers'), $1::bigint = 0 or exists (select from nodes where id = $1 and expires > clock_timestamp())`, fence), &t.base, &live)
	t.readSessions()
	t.readQueues()
	t.readRecords()
	if w.read != nil {
		w.read(t)
	}
	if err := db.send(ctx, conn, &t.batch); err != nil {
		return err
	}
	*w.receipt = 0
	if !fresh {
		db.committed(receipt, store.EveryTopic)
		return nil
	}
	if !live {
		w.node.lapse()
	}
	if w.lost() {
		return store.ErrLeaseLost
	}
	w.decide(t)
	if t.moreKeys {
		return errMoreKeys
	}
	if t.err != nil {
		return t.err
	}
	t.queue(`commit`)
	crash.Point()
	err := db.send(ctx, conn, &t.batch)
	crash.Point()
	if err == nil {
		db.committed(receipt, t.topics)
	} else if refusal, ok := errors.AsType[*pgconn.PgError](err); !ok || refusal.SeverityUnlocalized != "ERROR" {
		*w.receipt = receipt
	}
	return err
}

// committed wakes the watchers, and notes that the receipt can be deleted.
func (db *DB) committed(receipt int64, topics store.Topic) {
	db.publish(topics)
	db.mu.Lock()
	defer db.mu.Unlock()
	db.receipts = append(db.receipts, receipt)
}

func newID() int64 { return 1 + rand.Int64N(1<<63-1) }

// lock takes keys' locks, whether or not they have rows yet, in the order that rules out deadlocks.
// Daemons that share a database must agree on a key's stripe, so changing that needs a migration.
func (b *batch) lock(class int32, keys []string) {
	var numbers []int32
	for _, key := range keys {
		numbers = append(numbers, int32(crc32.ChecksumIEEE([]byte(key))%stripes))
	}
	slices.Sort(numbers)
	if len(numbers) > 0 {
		b.queue(`select count(pg_advisory_xact_lock($1, n)) from unnest($2::int[]) n`, class, slices.Compact(numbers))
	}
}
