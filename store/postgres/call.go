package postgres

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"reflect"
	"strings"
	"time"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgconn"

	"magpie/internal/backoff"
	"magpie/store"
)

var errNoLease = errors.New("this daemon has lost touch with it, and is joining again: check that the server is running and can be reached")

// call runs try on a connection, and again after a deadlock or a broken connection. It waits for a server that is
// away as long as wait says so and the node lasts, so callers notice only an outage that has cost them their leases.
func (db *DB) call(ctx context.Context, wait func() bool, try func(context.Context, *pgx.Conn) error) error {
	n, timeout := db.node.Load(), db.attemptTimeout()
	alive := n.alive()
	if alive {
		timeout = db.timeout
	}
	bounded, cancel := context.WithTimeout(ctx, timeout)
	defer cancel()
	if alive {
		defer context.AfterFunc(n.life, cancel)()
	}
	retry := backoff.Policy{First: time.Millisecond, Max: 256 * time.Millisecond, Jitter: 1}
	for tries, waiting := 1, false; ; tries++ {
		conn, err := db.pool.Acquire(bounded)
		_, away := errors.AsType[*pgconn.ConnectError](err)
		again := away && alive && wait()
		waiting = again || waiting && errors.Is(err, context.DeadlineExceeded)
		if err == nil {
			err = try(bounded, conn.Conn())
			again = err != nil && conn.Conn().IsClosed() || rolledBack(err)
			conn.Release()
		}
		if again && backoff.Sleep(bounded, retry.Delay(tries)) {
			continue
		}
		if waiting && ctx.Err() == nil && n.alive() && db.life.Err() == nil {
			return db.call(ctx, wait, try) // the lease is longer than a call's time
		}
		if errors.Is(err, context.Canceled) && ctx.Err() == nil {
			err = errNoLease
		}
		return explain(err)
	}
}

// run sends a batch that may be repeated without harm, such as one that only reads.
func (db *DB) run(ctx context.Context, fill func(*batch)) error {
	return db.call(ctx, func() bool { return true }, func(ctx context.Context, conn *pgx.Conn) error {
		var b batch
		fill(&b)
		return db.send(ctx, conn, &b)
	})
}

// runOwn sends a batch once, on one of the node's own connections.
func (db *DB) runOwn(ctx context.Context, fill func(*batch)) error {
	ctx, cancel := context.WithTimeout(ctx, db.attemptTimeout())
	defer cancel()
	var b batch
	fill(&b)
	return db.send(ctx, db.control, &b)
}

func list[T any](ctx context.Context, db *DB, read pgx.RowToFunc[T], sql string, args ...any) (values []T, err error) {
	if err := db.run(ctx, func(b *batch) { collect(b.queue(sql, args...), &values, read) }); err != nil {
		return nil, err
	}
	return values, nil
}

func sqlState(err error) string {
	if refusal, ok := errors.AsType[*pgconn.PgError](err); ok {
		return refusal.Code
	}
	return ""
}

// rolledBack reports whether the server has ended a transaction that may work if it is repeated, as after a deadlock.
func rolledBack(err error) bool { return strings.HasPrefix(sqlState(err), "40") }

// explain adds what an operator can do about an error.
func explain(err error) error {
	if err == nil || errors.Is(err, store.ErrConflict) || errors.Is(err, store.ErrLeaseLost) || errors.Is(err, store.ErrNotEmpty) {
		return err
	}
	_, away := errors.AsType[*pgconn.ConnectError](err)
	var fix string
	switch state := sqlState(err); {
	case strings.HasPrefix(state, "28"):
		fix = "check the user and password in store.url, and the server's pg_hba.conf"
	case state == "3D000":
		fix = "create the database, or correct its name in store.url"
	case state == "42501":
		fix = "make the user the owner of the database, or of a schema named magpie in it"
	case state == "53300":
		fix = "raise the server's max_connections, or lower pool_max_conns in store.url"
	case state == "53100":
		fix = "free space on the server's disk"
	case state == "25006":
		fix = "point store.url at the primary server; with several hosts, add target_session_attrs=read-write"
	case away || errors.Is(err, context.DeadlineExceeded):
		fix = "check that the server is running and can be reached at the address in store.url"
	default:
		return fmt.Errorf("the store's database: %w", err)
	}
	return fmt.Errorf("the store's database: %w: %s", err, fix)
}

// batch is statements that go to the server together. Unless one begins a transaction, they are one.
type batch struct {
	queued pgx.Batch
	err    error // keeps the batch from being sent
}

// queue adds a statement. Strings of any type go as bytea.
func (b *batch) queue(sql string, args ...any) *pgx.QueuedQuery {
	for i, arg := range args {
		if value := reflect.ValueOf(arg); value.Kind() == reflect.String {
			args[i] = []byte(value.String())
		}
	}
	return b.queued.Queue(sql, args...)
}

func (b *batch) Fail(err error) { b.err = cmp.Or(b.err, err) }

func (b *batch) encode(value any) []byte {
	data, err := json.Marshal(value)
	b.Fail(err)
	return data
}

type sender interface {
	SendBatch(context.Context, *pgx.Batch) pgx.BatchResults
}

// send runs the statements and empties the batch.
func (db *DB) send(ctx context.Context, to sender, b *batch) error {
	queued := b.queued
	b.queued = (pgx.Batch{})
	if b.err != nil {
		return b.err
	}
	db.statements.Add(int64(queued.Len()))
	db.roundTrips.Add(1)
	return to.SendBatch(ctx, &queued).Close()
}

// scan reads a statement's one row.
func scan(q *pgx.QueuedQuery, into ...any) {
	q.QueryRow(func(row pgx.Row) error { return row.Scan(into...) })
}

// collect reads a statement's rows into a slice, which is nil if there are none.
func collect[T any](q *pgx.QueuedQuery, into *[]T, read pgx.RowToFunc[T]) {
	q.Query(func(rows pgx.Rows) (err error) {
		*into, err = pgx.AppendRows([]T(nil), rows, read)
		return err
	})
}

// forEach hands a statement's rows to a function.
func forEach[T any](q *pgx.QueuedQuery, read pgx.RowToFunc[T], use func(T)) {
	q.Query(func(rows pgx.Rows) error {
		values, err := pgx.CollectRows(rows, read)
		for _, value := range values {
			use(value)
		}
		return err
	})
}

// text scans a bytea into a string.
type text string

func (t *text) ScanBytes(data []byte) error {
	*t = text(data)
	return nil
}

// decoded scans a bytea of JSON into what it points to.
type decoded struct{ into any }

func (d *decoded) ScanBytes(data []byte) error {
	if err := json.Unmarshal(data, d.into); err != nil {
		return fmt.Errorf("the store holds a damaged entry: %w", err)
	}
	return nil
}

func rowToName[S ~string](row pgx.CollectableRow) (S, error) {
	var name text
	err := row.Scan(&name)
	return S(name), err
}

func rowToJSON[T any](row pgx.CollectableRow) (value T, err error) {
	err = row.Scan(&decoded{&value})
	return value, err
}

// byteas makes a bytea[], which is never null.
func byteas[S ~string](names []S) [][]byte {
	all := make([][]byte, len(names))
	for i, name := range names {
		all[i] = []byte(name)
	}
	return all
}
