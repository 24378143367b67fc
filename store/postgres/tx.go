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
)

const (
	// stripes is how many locks all keys share, which is few enough for the server's default lock table.
	stripes = 4096
	// block is the step of the sequence "numbers".
	block = 1 << 20
)

// errWider means that a write has found more to lock, and starts over to keep the order of locks.
var errWider = errors.New("the write needs more locks")

// write is a transaction, with all that it will touch.
type write struct {
	node *node // if not nil, it must be alive

	sessions  []store.SessionID
	histories []store.SessionID // those of the sessions whose earlier conversations are needed
	addresses []string
	jobs      []string
	records   []recordKey

	// read, if not nil, queues more statements for the first round trip.
	read func(*tx)
	// decide queues the changes. It may run more than once, so it must start from nothing each time.
	decide func(*tx) error

	term  *term // of the role for which it is made, if any
	doubt store.Doubt
}

// lost reports whether the right to make the write is gone.
func (w *write) lost() bool {
	return w.term != nil && w.term.over.Load() || w.node != nil && !w.node.alive()
}

// tx is one attempt at a write: what it has read, as its changes so far have left that.
type tx struct {
	batch
	sessions map[store.SessionID]*session
	jobs     map[string]int64 // versions
	records  map[recordKey]store.Record

	base, taken uint64 // of its block of numbers
	touched     store.Topic
}

// number is greater than any that an earlier holder of this transaction's locks has taken.
func (t *tx) number() uint64 {
	t.taken++
	if t.taken == block {
		t.err = errors.New("a write has too many parts")
	}
	return t.base + t.taken
}

func (t *tx) touch(topic store.Topic) { t.touched |= topic }

// write makes a write exactly once. If the answer to its COMMIT is lost it is made again with the same receipt, which
// waits for the first attempt to end and shows whether that was committed. Should the call's time be
// up first, store.Insist brings the receipt to the next. Once begun, a write does not end with ctx.
func (db *DB) write(ctx context.Context, w *write) error {
	if err := ctx.Err(); err != nil {
		return err
	}
	w.term = db.termOf(ctx)
	if w.term != nil {
		w.node = w.term.node
	}
	earlier := store.DoubtOf(ctx)
	w.doubt = *earlier
	if w.doubt.Receipt == 0 && w.lost() {
		return store.ErrLeaseLost
	}
	wait := func() bool { return ctx.Err() == nil || w.doubt.Receipt != 0 }
	err := db.call(context.WithoutCancel(ctx), wait, func(ctx context.Context, conn *pgx.Conn) error { return db.transact(ctx, conn, w) })
	*earlier = w.doubt
	if err != nil && w.doubt.Receipt == 0 && w.lost() {
		return store.ErrLeaseLost
	}
	return err
}

func (db *DB) transact(ctx context.Context, conn *pgx.Conn, w *write) error {
	for {
		err := db.attempt(ctx, conn, w)
		if !conn.IsClosed() && conn.PgConn().TxStatus() != 'I' {
			var b batch
			b.queue(`rollback`)
			_ = db.send(ctx, conn, &b) // a connection that fails at this is dropped, with the same effect
		}
		if !errors.Is(err, errWider) {
			return err
		}
	}
}

func (db *DB) attempt(ctx context.Context, conn *pgx.Conn, w *write) error {
	var (
		t           = &tx{sessions: map[store.SessionID]*session{}, jobs: map[string]int64{}, records: map[recordKey]store.Record{}}
		receipt     = cmp.Or(w.doubt.Receipt, newID())
		fresh, live bool
		fence       int64
	)
	t.queue(`begin`)
	t.queue(`insert into receipts (id) values ($1) on conflict do nothing`, receipt).Exec(func(tag pgconn.CommandTag) error {
		fresh = tag.RowsAffected() == 1
		return nil
	})
	if w.node != nil {
		fence = w.node.id
		t.queue(`select pg_advisory_xact_lock_shared($1)`, fence) // the node is not retired before this ends
	}
	t.lock(stripeLock, w.keys())
	scan(t.queue(`select nextval('numbers'), $1::bigint = 0 or exists (select from nodes where id = $1 and expires > clock_timestamp())`, fence), &t.base, &live)
	t.readSessions(w.sessions, w.histories)
	t.readJobs(w.jobs)
	t.readRecords(w.records)
	if w.read != nil {
		w.read(t)
	}
	if err := db.send(ctx, conn, &t.batch); err != nil {
		return err
	}
	w.doubt.Receipt = 0
	if !fresh {
		db.made(receipt, store.EveryTopic)
		return nil
	}
	if !live {
		w.node.lapse()
	}
	if w.lost() {
		return store.ErrLeaseLost
	}
	if w.widen(t) {
		return errWider
	}
	if err := w.decide(t); err != nil {
		return err
	}
	t.saveSessions()
	if t.err != nil {
		return t.err
	}
	t.queue(`commit`)
	crash.Point()
	err := db.send(ctx, conn, &t.batch)
	crash.Point()
	if err == nil {
		db.made(receipt, t.touched)
	} else if refusal, ok := errors.AsType[*pgconn.PgError](err); !ok || refusal.SeverityUnlocalized != "ERROR" {
		w.doubt.Receipt = receipt
	}
	return err
}

// made follows a commit.
func (db *DB) made(receipt int64, topics store.Topic) {
	db.publish(topics)
	db.mu.Lock()
	defer db.mu.Unlock()
	db.receipts = append(db.receipts, receipt)
}

func newID() int64 { return 1 + rand.Int64N(1<<63-1) }

func (w *write) keys() []string {
	keys := slices.Concat(w.addresses, w.jobs)
	for _, id := range w.sessions {
		keys = append(keys, string(id))
	}
	for _, key := range w.records {
		keys = append(keys, fmt.Sprint(key))
	}
	return keys
}

// widen adds the children of the sessions that were read, since a session's change may discard them.
func (w *write) widen(t *tx) bool {
	before := len(w.sessions)
	for _, s := range t.sessions {
		for _, child := range s.Turn.Orphans(nil) {
			if t.sessions[child] == nil {
				w.sessions = append(w.sessions, child)
			}
		}
	}
	return len(w.sessions) > before
}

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
