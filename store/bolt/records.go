package bolt

import (
	"bytes"
	"context"
	"errors"
	"math"

	"magpie/store"
)

// expiredPerCommit is how many expired records each commit deletes. It is more than
// a commit can add on average, so they stay bounded with no sweep on a timer.
const expiredPerCommit = 128

func scopeKey(kind string, scope store.ID) key { return named(kind).name(string(scope)) }

func expiryKey(record store.Record, k key) key { return key{}.time(record.Expires).tail(string(k)) }

// Record implements store.Store.
func (db *DB) Record(_ context.Context, kind string, scope store.ID, name string) (record store.Record, err error) {
	err = db.view(func(t *tx) error { return t.get(recordsBucket, scopeKey(kind, scope).tail(name), &record) })
	if record.Expired() {
		record = store.Record{}
	}
	record.Kind, record.Scope, record.Name = kind, scope, name
	return record, err
}

// Records implements store.Store.
func (db *DB) Records(ctx context.Context, kind string, scope store.ID) ([]store.Record, error) {
	return db.records(ctx, kind, scope, "", math.MaxInt)
}

// Page implements store.Store.
func (db *DB) Page(ctx context.Context, kind string, scope store.ID, after string, limit int) ([]store.Record, error) {
	return db.records(ctx, kind, scope, after+"\x00", limit)
}

func (db *DB) records(_ context.Context, kind string, scope store.ID, from string, limit int) (records []store.Record, err error) {
	prefix := scopeKey(kind, scope)
	err = db.view(func(t *tx) error {
		for k, data := range t.scan(recordsBucket, prefix, prefix.tail(from)) {
			record := store.Record{Kind: kind, Scope: scope, Name: string(k[len(prefix):])}
			if err := decode(recordsBucket, data, &record); err != nil || len(records) == limit {
				return err
			}
			if !record.Expired() {
				records = append(records, record)
			}
		}
		return nil
	})
	return records, err
}

// Scopes implements store.Store.
func (db *DB) Scopes(_ context.Context, kind string) (scopes []store.ID, err error) {
	err = db.view(func(t *tx) error {
		for _, scope := range t.names(recordsBucket, named(kind)) {
			scopes = append(scopes, store.ID(scope))
		}
		return nil
	})
	return scopes, err
}

func (t *tx) purge(order store.Purge) error {
	prefix := scopeKey(order.Kind, order.Scope)
	var keys []key
	for k := range t.scan(recordsBucket, prefix, prefix) {
		keys = append(keys, bytes.Clone(k))
	}
	return each(keys, t.dropRecord)
}

func (t *tx) dropRecord(k key) error {
	var record store.Record
	return errors.Join(t.get(recordsBucket, k, &record), t.deleteRecord(k, record))
}

func (t *tx) putRecord(record store.Record) error {
	k := scopeKey(record.Kind, record.Scope).tail(record.Name)
	var old store.Record
	if err := t.get(recordsBucket, k, &old); err != nil {
		return err
	}
	visible := old.Version
	if old.Expired() {
		visible = 0
	}
	if record.Version != store.AnyVersion && record.Version != visible {
		return store.ErrConflict
	}
	if err := t.deleteRecord(k, old); err != nil || record.Data == nil {
		return err
	}
	record.Version = old.Version + 1
	return t.saveRecord(k, record)
}

func (t *tx) saveRecord(k key, record store.Record) error {
	if err := t.put(recordsBucket, k, record); err != nil || record.Expires.IsZero() {
		return err
	}
	return t.in(expiryIndex).Put(expiryKey(record, k), k)
}

func (t *tx) deleteRecord(k key, stored store.Record) error {
	return errors.Join(t.in(recordsBucket).Delete(k), t.in(expiryIndex).Delete(expiryKey(stored, k)))
}

func (t *tx) dropExpired() error {
	keys, _ := t.due(expiryIndex, nil, expiredPerCommit, nil)
	return each(keys, func(k string) error { return t.dropRecord(key(k)) })
}
