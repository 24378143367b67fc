package postgres

import (
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"math"
	"reflect"
	"time"

	"github.com/jackc/pgx/v5"
)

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

func (b *batch) encode(value any) []byte {
	data, err := json.Marshal(value)
	b.err = cmp.Or(b.err, err)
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

// micros is a time as queues keep it. The zero time sorts first, so work that is due at once stays so if the clock is set back.
func micros(t time.Time) int64 { return max(0, t.UnixMicro()) }

// dueOf splits items that are in the order of their times into up to limit that are due, and the time of the next.
func dueOf[T any](items []T, now int64, limit int, at func(T) time.Time) (due []T, next time.Time) {
	for _, item := range items {
		if at := micros(at(item)); at > now || len(due) >= limit {
			return due, time.UnixMicro(at)
		}
		due = append(due, item)
	}
	return due, time.Time{}
}

// oneMore is how many items dueOf needs to see.
func oneMore(limit int) int { return min(max(0, limit), math.MaxInt-1) + 1 }
