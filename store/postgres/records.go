package postgres

import (
	"context"
	"maps"
	"math"
	"time"

	"github.com/jackc/pgx/v5"

	"magpie/store"
)

type recordKey struct{ kind, scope, name string }

func keyOf(record store.Record) recordKey {
	return recordKey{record.Kind, string(record.Scope), record.Name}
}

const (
	recordColumns = `kind, scope, name, version, expires, data`
	// unexpired holds for a record at the time $1.
	unexpired = `(expires > $1) is not false`
)

// tableOf names where the records of a kind are read.
func tableOf(kind string) string {
	if kind == string(store.Tallies) {
		return "tallies"
	}
	return "records"
}

func rowToRecord(row pgx.CollectableRow) (r store.Record, err error) {
	var expires *int64
	err = row.Scan((*text)(&r.Kind), (*text)(&r.Scope), (*text)(&r.Name), &r.Version, &expires, (*[]byte)(&r.Data))
	if expires != nil {
		r.Expires = time.UnixMicro(*expires)
	}
	return r, err
}

func expiryOf(record store.Record) *int64 {
	if record.Expires.IsZero() {
		return nil
	}
	return new(record.Expires.UnixMicro())
}

// Record implements store.Store.
func (db *DB) Record(ctx context.Context, kind string, scope store.ID, name string) (store.Record, error) {
	found, err := list(ctx, db, rowToRecord, `select `+recordColumns+` from `+tableOf(kind)+`
		where `+unexpired+` and kind = $2 and scope = $3 and name = $4`, micros(time.Now()), kind, scope, name)
	return append(found, store.Record{Kind: kind, Scope: scope, Name: name})[0], err
}

// Records implements store.Store.
func (db *DB) Records(ctx context.Context, kind string, scope store.ID) ([]store.Record, error) {
	return db.records(ctx, kind, scope, "", math.MaxInt)
}

// Page implements store.Store.
func (db *DB) Page(ctx context.Context, kind string, scope store.ID, after string, limit int) ([]store.Record, error) {
	return db.records(ctx, kind, scope, after+"\x00", limit)
}

func (db *DB) records(ctx context.Context, kind string, scope store.ID, from string, limit int) ([]store.Record, error) {
	return list(ctx, db, rowToRecord, `select `+recordColumns+` from `+tableOf(kind)+`
		where `+unexpired+` and kind = $2 and scope = $3 and name >= $4 order by name limit $5`, micros(time.Now()), kind, scope, from, limit)
}

// Scopes implements store.Store. It jumps from each to the next in the index.
func (db *DB) Scopes(ctx context.Context, kind string) ([]store.ID, error) {
	first := `select scope from ` + tableOf(kind) + ` where ` + unexpired + ` and kind = $2`
	return list(ctx, db, rowToName[store.ID], `with recursive found (last) as (
			(`+first+` order by scope limit 1)
			union all select (`+first+` and scope > last order by scope limit 1) from found where last is not null
		) select last from found where last is not null`, micros(time.Now()), kind)
}

// readRecords reads versions, not data. It also locks the rows, which keeps purges off them.
func (t *tx) readRecords(keys []recordKey) {
	var kinds, scopes, names []string
	for _, key := range keys {
		kinds = append(kinds, key.kind)
		scopes = append(scopes, key.scope)
		names = append(names, key.name)
	}
	if len(keys) > 0 {
		forEach(t.queue(`select r.* from unnest($2::bytea[], $3::bytea[], $4::bytea[]) as wanted (k, s, n), lateral (
				select kind, scope, name, version, expires, null::bytea from records where `+unexpired+` and kind = k and scope = s and name = n for update
			) r`, micros(time.Now()), byteas(kinds), byteas(scopes), byteas(names)), rowToRecord,
			func(record store.Record) { t.records[keyOf(record)] = record })
	}
}

func (t *tx) putRecord(record store.Record) error {
	key := keyOf(record)
	old := t.records[key]
	visible := old.Version
	if old.Expired() {
		visible = 0
	}
	if record.Version != store.AnyVersion && record.Version != visible {
		return store.ErrConflict
	}
	if record.Data == nil {
		delete(t.records, key)
		t.queue(`delete from records where kind = $1 and scope = $2 and name = $3`, key.kind, key.scope, key.name)
		return nil
	}
	record.Version = old.Version + 1
	t.records[key] = record
	t.saveRecord(record)
	return nil
}

func (b *batch) saveRecord(r store.Record) {
	b.queue(`insert into records values ($1, $2, $3, $4, $5, $6) on conflict (kind, scope, name) do update set (version, expires, data) = ($4, $5, $6)`,
		r.Kind, r.Scope, r.Name, r.Version, expiryOf(r), b.encode(r.Data))
}

// purge locks rows that were not known beforehand, so it may meet a deadlock, after which the write is repeated.
func (t *tx) purge(order store.Purge) {
	maps.DeleteFunc(t.records, func(key recordKey, _ store.Record) bool {
		return key.kind == order.Kind && key.scope == string(order.Scope)
	})
	t.queue(`delete from records where kind = $1 and scope = $2`, order.Kind, order.Scope)
}
