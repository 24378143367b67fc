package store

import (
	"context"
	"crypto/rand"
	"encoding/json"
	"fmt"
	"time"
)

// AnyVersion is the version that writes a record or task whatever is stored.
const AnyVersion = -1

// Record is anything kept that is not queue work: a cursor, an alias, a setting.
type Record struct {
	Kind  string `json:"-"`
	Scope ID     `json:"-"` // may be empty
	Name  string `json:"-"`
	// Version grows with each write. To write, give the version that was read.
	Version int64           `json:"version"`
	Expires time.Time       `json:"expires,omitzero"` // zero is never
	Data    json.RawMessage `json:"data"`
}

// If makes a write fail with ErrConflict unless the stored version is this one.
func (r Record) If(version int64) Record {
	r.Version = version
	return r
}

// For makes a record expire.
func (r Record) For(life time.Duration) Record {
	r.Expires = time.Now().Add(life)
	return r
}

// Expired reports whether a record's time is over.
func (r Record) Expired() bool { return !r.Expires.IsZero() && !r.Expires.After(time.Now()) }

// Purge deletes all records of a kind and scope.
type Purge struct {
	Kind  string
	Scope ID
}

// Kind is a kind of record whose data is a T.
type Kind[T any] string

// Get reads a record's value and version. Both are zero if there is none.
func (k Kind[T]) Get(ctx context.Context, s Store, scope ID, name string) (value T, version int64, err error) {
	record, err := s.Record(ctx, string(k), scope, name)
	if err != nil || record.Version == 0 {
		return value, 0, err
	}
	value, err = k.Decode(record)
	return value, record.Version, err
}

// List reads the values of a scope's records, by name.
func (k Kind[T]) List(ctx context.Context, s Store, scope ID) ([]T, error) {
	records, err := s.Records(ctx, string(k), scope)
	if err != nil {
		return nil, err
	}
	values := make([]T, len(records))
	for i, record := range records {
		if values[i], err = k.Decode(record); err != nil {
			return nil, err
		}
	}
	return values, nil
}

// Put is the write that saves a value.
func (k Kind[T]) Put(scope ID, name string, value T) Record {
	return Record{Kind: string(k), Scope: scope, Name: name, Version: AnyVersion, Data: encode(value)}
}

// Update reads a value, which is zero if there is none, changes it, and adds the write to effects.
// That write fails with ErrConflict if the record has changed in the meantime.
func (k Kind[T]) Update(ctx context.Context, s Store, effects *Effects, scope ID, name string, change func(*T)) error {
	value, version, err := k.Get(ctx, s, scope, name)
	if err == nil {
		change(&value)
		effects.Records = append(effects.Records, k.Put(scope, name, value).If(version))
	}
	return err
}

func encode(value any) json.RawMessage {
	data, err := json.Marshal(value)
	if err != nil {
		panic(fmt.Sprintf("store: a %T cannot be encoded: %v", value, err))
	}
	return data
}

// Delete is the write that removes a record.
func (k Kind[T]) Delete(scope ID, name string) Record {
	return Record{Kind: string(k), Scope: scope, Name: name, Version: AnyVersion}
}

// Purge is the write that removes all of a scope's records.
func (k Kind[T]) Purge(scope ID) Purge { return Purge{string(k), scope} }

// Decode reads the value of a record of this kind.
func (k Kind[T]) Decode(record Record) (value T, err error) {
	if err := json.Unmarshal(record.Data, &value); err != nil {
		return value, fmt.Errorf("reading the %s record %q: %w", k, record.Name, err)
	}
	return value, nil
}

// Revocations has one record, named LastRevocation, which gets a new random value whenever a right is taken away
// or a person's data is erased. Running turns then check their rights again, and older snapshots are deleted.
const (
	Revocations    = Kind[string]("revocation")
	LastRevocation = "last"
)

// MarkRevocation is the write that goes with a revocation or an erasure.
func MarkRevocation() Record { return Revocations.Put("", LastRevocation, rand.Text()) }
