package bolt

import (
	"bytes"
	"encoding/binary"
	"encoding/json"
	"hash/crc32"
	"iter"
	"slices"
	"time"

	"go.etcd.io/bbolt"

	"magpie/store"
)

type bucket string

// The layout. Values are JSON with a checksum, but those of an index are the bare key that it points to.
const (
	metaBucket     bucket = "meta"
	sessionsBucket bucket = "sessions" // session
	readyIndex     bucket = "ready"    // time, sequence
	heldIndex      bucket = "held"     // session
	inboxBucket    bucket = "inbox"    // session, sequence
	journalBucket  bucket = "journal"  // session, conversation, position
	earlierBucket  bucket = "earlier"  // session, conversation; those that are not current
	outboxBucket   bucket = "outbox"   // address, sequence
	dueIndex       bucket = "due"      // channel, time, sequence; the first letter of each address
	jobsBucket     bucket = "jobs"     // job
	jobsDueIndex   bucket = "jobs.due" // time, job
	jobsOfIndex    bucket = "jobs.of"  // person or chat, time, job
	recordsBucket  bucket = "records"  // kind, scope, name
	expiryIndex    bucket = "expiry"   // time, record
)

var buckets = [...]bucket{
	metaBucket, sessionsBucket, readyIndex, heldIndex, inboxBucket, journalBucket, earlierBucket,
	outboxBucket, dueIndex, jobsBucket, jobsDueIndex, jobsOfIndex, recordsBucket, expiryIndex,
}

// key is built of fields. Each method returns a new one, as bbolt keeps those it is given.
type key []byte

func named[S ~string](name S) key { return key{}.name(string(name)) }

// name adds a string with its length, so that no name is a prefix of another.
func (k key) name(s string) key {
	longer := slices.Grow(slices.Clip(k), binary.MaxVarintLen16+len(s))
	return append(binary.AppendUvarint(longer, uint64(len(s))), s...)
}

// tail adds a last field, which sorts by its bytes.
func (k key) tail(s string) key { return append(slices.Clip(k), s...) }

func (k key) number(n uint64) key { return binary.BigEndian.AppendUint64(slices.Clip(k), n) }

// time adds an instant. The zero time sorts first, so work that is due at once stays so if the clock is set back.
func (k key) time(t time.Time) key { return k.number(uint64(max(0, t.UnixMicro()))) }

func (k key) lastNumber() uint64 { return binary.BigEndian.Uint64(k[len(k)-8:]) }

func (k key) timeAt(offset int) time.Time {
	return time.UnixMicro(int64(binary.BigEndian.Uint64(k[offset:])))
}

// tx is a transaction, with the topics to signal once it has committed.
type tx struct {
	*bbolt.Tx
	touched store.Topic
	charged []string // the holds to drop then
}

func (t *tx) touch(topic store.Topic) { t.touched |= topic }

func (t *tx) in(b bucket) *bbolt.Bucket { return t.Bucket([]byte(b)) }

// get leaves value as it is if the key is absent.
func (t *tx) get(b bucket, k key, value any) error {
	if data := t.in(b).Get(k); data != nil {
		return decode(b, data, value)
	}
	return nil
}

func (t *tx) put(b bucket, k key, value any) error {
	data, err := json.Marshal(value)
	if err != nil {
		return err
	}
	return t.in(b).Put(k, append(data, checksum(k, data)...))
}

// spaces is the white space of JSON.
const spaces = " \t\n\r"

// checksum spells the CRC of an entry in white space, so that it can follow the value and leave it the same JSON.
func checksum(k key, data []byte) []byte {
	sum, spelled := crc32.Update(crc32.ChecksumIEEE(k), crc32.IEEETable, data), make([]byte, 16)
	for i := range spelled {
		spelled[i] = spaces[sum>>(2*i)&3]
	}
	return spelled
}

// intact reports whether a value is JSON, and matches its checksum if it has one.
func intact(k key, value []byte) bool {
	data := bytes.TrimRight(value, spaces)
	return json.Valid(data) && (len(data) == len(value) || bytes.Equal(value[len(data):], checksum(k, data)))
}

func decode(b bucket, data []byte, value any) error {
	if err := json.Unmarshal(data, value); err != nil {
		return damage("the store's %s hold a damaged entry (%v)", b, err)
	}
	return nil
}

// scan yields the pairs that have a prefix, from a key on. The bucket must not change meanwhile.
func (t *tx) scan(b bucket, prefix, from key) iter.Seq2[key, []byte] {
	return func(yield func(key, []byte) bool) {
		cursor := t.in(b).Cursor()
		for k, v := cursor.Seek(from); k != nil && bytes.HasPrefix(k, prefix); k, v = cursor.Next() {
			if !yield(k, v) {
				return
			}
		}
	}
}

// list decodes what scan yields. fill, if not nil, completes a value from its key.
func list[T any](t *tx, b bucket, prefix, from key, fill func(*T, key)) ([]T, error) {
	var values []T
	for k, data := range t.scan(b, prefix, from) {
		var value T
		if err := decode(b, data, &value); err != nil {
			return nil, err
		}
		if fill != nil {
			fill(&value, k)
		}
		values = append(values, value)
	}
	return values, nil
}

// due reads an index whose keys go on with a time after the prefix. It returns up to limit values whose
// time has come, other than those that skip, if not nil, picks, and the time of the next that it left, if there is one.
func (t *tx) due(index bucket, prefix key, limit int, skip func(string) bool) (values []string, next time.Time) {
	now := time.Now()
	for k, value := range t.scan(index, prefix, prefix) {
		if skip != nil && skip(string(value)) {
			continue
		}
		if at := k.timeAt(len(prefix)); at.After(now) || len(values) >= limit {
			return values, at
		}
		values = append(values, string(value))
	}
	return values, time.Time{}
}

func (t *tx) deleteAll(b bucket, prefix key) error {
	var keys [][]byte
	for k := range t.scan(b, prefix, prefix) {
		keys = append(keys, bytes.Clone(k))
	}
	return each(keys, t.in(b).Delete)
}
