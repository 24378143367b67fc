package bolt

import (
	"context"
	"errors"
	"slices"
	"time"

	"magpie/store"
)

// expiredPerCommit is how many expired records each commit deletes. It is more than
// a commit can add on average, so they stay bounded with no sweep on a timer.
const expiredPerCommit = 128

func scopeKey(kind string, scope store.ID) key { return named(kind).name(string(scope)) }

func expiryKey(record store.Record, k key) key { return key{}.time(record.Expires).tail(string(k)) }

func expired(record store.Record) bool {
	return !record.Expires.IsZero() && !record.Expires.After(time.Now())
}

// Record implements store.Store.
func (db *DB) Record(_ context.Context, kind string, scope store.ID, name string) (record store.Record, err error) {
	err = db.view(func(t *tx) error { return t.get(recordsBucket, scopeKey(kind, scope).tail(name), &record) })
	if expired(record) {
		record = store.Record{}
	}
	record.Kind, record.Scope, record.Name = kind, scope, name
	return record, err
}

// Records implements store.Store.
func (db *DB) Records(_ context.Context, kind string, scope store.ID) (records []store.Record, err error) {
	prefix := scopeKey(kind, scope)
	err = db.view(func(t *tx) error {
		records, err = list(t, recordsBucket, prefix, prefix, func(record *store.Record, k key) {
			record.Kind, record.Scope, record.Name = kind, scope, string(k[len(prefix):])
		})
		return err
	})
	return slices.DeleteFunc(records, expired), err
}

func (t *tx) putRecord(record store.Record) error {
	k := scopeKey(record.Kind, record.Scope).tail(record.Name)
	var old store.Record
	if err := t.get(recordsBucket, k, &old); err != nil {
		return err
	}
	visible := old.Version
	if expired(old) {
		visible = 0
	}
	if record.Version != store.AnyVersion && record.Version != visible {
		return store.ErrConflict
	}
	if err := t.deleteRecord(k, old); err != nil || record.Data == nil {
		return err
	}
	record.Version = old.Version + 1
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
	return each(keys, func(k string) error {
		var record store.Record
		return errors.Join(t.get(recordsBucket, key(k), &record), t.deleteRecord(key(k), record))
	})
}
