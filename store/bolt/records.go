package bolt

import (
	"context"
	"math"

	"magpie/store"
)

// expiredPerCommit is how many expired records each commit deletes. It is more than
// a commit can add on average, so they stay bounded with no sweep on a timer.
const expiredPerCommit = 128

func scopeKey(kind string, scope store.ID) key { return named(kind).name(string(scope)) }

func expiryKey(record store.Record, k key) key { return key{}.time(record.Expires).tail(string(k)) }

func (t *tx) Record(kind string, scope store.ID, name string) store.Record {
	record := store.Record{Kind: kind, Scope: scope, Name: name}
	t.get(recordsBucket, scopeKey(kind, scope).tail(name), &record)
	return record
}

func (t *tx) PutRecord(record store.Record) {
	k := scopeKey(record.Kind, record.Scope).tail(record.Name)
	t.deleteRecords(k)
	if record.Data == nil {
		return
	}
	t.put(recordsBucket, k, record)
	if !record.Expires.IsZero() {
		t.set(expiryIndex, expiryKey(record, k), k)
	}
}

func (t *tx) deleteRecords(keys ...key) {
	for _, k := range keys {
		var old store.Record
		t.get(recordsBucket, k, &old)
		t.delete(recordsBucket, k)
		t.delete(expiryIndex, expiryKey(old, k))
	}
}

func (t *tx) Purge(order store.Purge) {
	t.deleteRecords(t.keys(recordsBucket, scopeKey(order.Kind, order.Scope))...)
}

func (t *tx) dropExpired() {
	keys, _ := t.due(expiryIndex, nil, expiredPerCommit, nil)
	for _, k := range keys {
		t.deleteRecords(key(k))
	}
}

// Record implements store.Store.
func (db *DB) Record(_ context.Context, kind string, scope store.ID, name string) (store.Record, error) {
	return read(db, func(t *tx) store.Record {
		if record := t.Record(kind, scope, name); !record.Expired() {
			return record
		}
		return store.Record{Kind: kind, Scope: scope, Name: name}
	})
}

// Records implements store.Store.
func (db *DB) Records(_ context.Context, kind string, scope store.ID) ([]store.Record, error) {
	return db.records(kind, scope, "", math.MaxInt)
}

// Page implements store.Store.
func (db *DB) Page(_ context.Context, kind string, scope store.ID, after string, limit int) ([]store.Record, error) {
	return db.records(kind, scope, after+"\x00", limit)
}

func (db *DB) records(kind string, scope store.ID, from string, limit int) ([]store.Record, error) {
	prefix := scopeKey(kind, scope)
	return read(db, func(t *tx) (records []store.Record) {
		for k, data := range t.scan(recordsBucket, prefix, prefix.tail(from)) {
			if len(records) == limit {
				break
			}
			record := store.Record{Kind: kind, Scope: scope, Name: string(k[len(prefix):])}
			t.decode(recordsBucket, data, &record)
			if !record.Expired() {
				records = append(records, record)
			}
		}
		return records
	})
}

// Scopes implements store.Store.
func (db *DB) Scopes(_ context.Context, kind string) ([]store.ID, error) {
	return read(db, func(t *tx) (scopes []store.ID) {
		for _, scope := range t.names(recordsBucket, named(kind)) {
			scopes = append(scopes, store.ID(scope))
		}
		return scopes
	})
}
