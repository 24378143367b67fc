package bolt

import (
	"bytes"
	"encoding/binary"
	"encoding/json"
	"errors"
	"fmt"
	"strconv"

	"magpie/store/internal/upgrade"
)

// migrations take a file from each format to the next, beginning with format 1. Each does a part of its work in one
// commit, and keeps its place under migratingKey until it is done. The file has the new format from the first of those
// commits, so that no earlier version opens it halfway.
// A change to the layout in tx.go, or to the JSON of package store, needs one if an earlier version would misread it.
var migrations = [...]func(*tx){toFormat2}

// format is the number of the format that this version writes.
const format = 1 + len(migrations)

// migratePerCommit bounds the memory of a migration, in bytes of values.
const migratePerCommit = 4 << 20

// prepare creates the buckets of a new file, or does the next part of an older one's migration.
func (t *tx) prepare() (ready bool) {
	found, migrating := format, false
	if meta := t.in(metaBucket); meta != nil {
		var err error
		found, err = readableFormat(meta.Get(key(formatKey)))
		t.Fail(err)
		if meta.Get(key(loadingKey)) != nil {
			t.Fail(errHalfLoaded)
		}
		migrating = meta.Get(key(migratingKey)) != nil
	}
	for _, name := range buckets {
		_, err := t.CreateBucketIfNotExists([]byte(name))
		t.Fail(err)
	}
	if t.err != nil {
		return false
	}
	if !migrating && found < format {
		found, migrating = found+1, true
	}
	t.set(metaBucket, key(formatKey), []byte(strconv.Itoa(found)))
	if migrating {
		migrations[found-2](t)
	}
	return !migrating
}

// readableFormat parses a file's format, and fails unless this version can read that.
func readableFormat(stored []byte) (int, error) {
	found, _ := strconv.Atoi(string(stored))
	if found < 1 {
		return 0, errors.New("it is no Magpie's")
	}
	if found > format {
		return 0, fmt.Errorf("it has format %d and this Magpie reads format %d: run the newer Magpie that wrote it", found, format)
	}
	return found, nil
}

func toFormat2(t *tx) {
	var at struct {
		Table   int
		From    key // the first that is left
		Upgrade upgrade.Format2
	}
	t.get(metaBucket, key(migratingKey), &at)
	table := upgrade.Tables()[at.Table]
	b, from, size := bucket(table), at.From, 0
	rewritten := map[string]json.RawMessage{}
	at.From = nil
	for k, data := range t.scan(b, nil, from) {
		if size >= migratePerCommit {
			at.From = bytes.Clone(k)
			break
		}
		size += len(data)
		session := k
		if b != sessionsBucket {
			length, n := binary.Uvarint(k)
			session = k[n:][:length]
		}
		if !intact(k, data) {
			continue // a new checksum would hide the damage
		}
		if value := at.Upgrade.Rewrite(table, string(session), data); value != nil {
			rewritten[string(k)] = value
		}
	}
	for k, value := range rewritten {
		t.put(b, key(k), value)
	}
	if at.From == nil {
		at.Table++
	}
	if at.Table < len(upgrade.Tables()) {
		t.put(metaBucket, key(migratingKey), at)
	} else {
		t.delete(metaBucket, key(migratingKey))
	}
}
