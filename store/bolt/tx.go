package bolt

import (
	"bytes"
	"cmp"
	"encoding/binary"
	"encoding/json"
	"hash/crc32"
	"iter"
	"slices"
	"time"

	"go.etcd.io/bbolt"

	"magpie/store"
	"magpie/store/internal/rules"
)

type bucket string

// The layout. Values are JSON with a checksum, but those of an index are the bare key that it points to.
const (
	metaBucket     bucket = "meta"
	sessionsBucket bucket = "sessions" // session
	readyIndex     bucket = "ready"    // time, place
	heldIndex      bucket = "held"     // session
	inboxBucket    bucket = "inbox"    // session, sequence
	journalBucket  bucket = "journal"  // session, conversation, position
	earlierBucket  bucket = "earlier"  // session, conversation; those that are not current
	outboxBucket   bucket = "outbox"   // address, sequence
	dueIndex       bucket = "due"      // channel, time, sequence; the first message of each address
	tasksBucket    bucket = "jobs"     // task
	tasksDueIndex  bucket = "jobs.due" // time, task
	tasksOfIndex   bucket = "jobs.of"  // person or chat, time, task
	recordsBucket  bucket = "records"  // kind, scope, name
	expiryIndex    bucket = "expiry"   // time, record
)

var buckets = [...]bucket{
	metaBucket, sessionsBucket, readyIndex, heldIndex, inboxBucket, journalBucket, earlierBucket,
	outboxBucket, dueIndex, tasksBucket, tasksDueIndex, tasksOfIndex, recordsBucket, expiryIndex,
}

// The keys of metaBucket.
const (
	formatKey    = "format"
	loadingKey   = "loading"   // present from a load's first commit to its last
	migratingKey = "migrating" // how far the migration to the format has come, until it is done
	chargedKey   = "charged"   // the ids in the last commit that had charges; see holds
)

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

func (k key) time(t time.Time) key { return k.number(uint64(rules.Micros(t))) }

func (k key) lastNumber() uint64 { return binary.BigEndian.Uint64(k[len(k)-8:]) }

func (k key) timeAt(offset int) time.Time {
	return time.UnixMicro(int64(binary.BigEndian.Uint64(k[offset:])))
}

// tx is a rules.Tx. Once it has failed, its reads find nothing and its writes do nothing.
type tx struct {
	*bbolt.Tx
	err     error
	topics  store.Topic // to signal after the commit
	charged []string    // the holds to end then
}

func (t *tx) Fail(err error)           { t.err = cmp.Or(t.err, err) }
func (t *tx) Signal(topic store.Topic) { t.topics |= topic }

// run calls do, and returns the transaction's failure.
func (t *tx) run(do func(*tx)) error {
	t.Fail(guard(func() error { do(t); return nil }))
	return t.err
}

func (t *tx) in(b bucket) *bbolt.Bucket { return t.Bucket([]byte(b)) }

// get leaves value as it is if the key is absent.
func (t *tx) get(b bucket, k key, value any) {
	if t.err != nil {
		return
	}
	if data := t.in(b).Get(k); data != nil {
		t.decode(b, data, value)
	}
}

func (t *tx) decode(b bucket, data []byte, value any) {
	if err := json.Unmarshal(data, value); err != nil {
		t.Fail(damage("the store's %s hold a damaged entry (%v)", b, err))
	}
}

func (t *tx) put(b bucket, k key, value any) {
	data, err := json.Marshal(value)
	t.Fail(err)
	t.set(b, k, append(data, checksum(k, data)...))
}

func (t *tx) set(b bucket, k key, data []byte) {
	if t.err == nil {
		t.err = t.in(b).Put(k, data)
	}
}

func (t *tx) delete(b bucket, keys ...key) {
	for _, k := range keys {
		if t.err == nil {
			t.err = t.in(b).Delete(k)
		}
	}
}

// sequence returns n or, if that is 0, the bucket's next number. The bucket never gives out that number again.
func (t *tx) sequence(b bucket, n uint64) uint64 {
	last := t.in(b).Sequence()
	if n = cmp.Or(n, last+1); n > last {
		t.Fail(t.in(b).SetSequence(n))
	}
	return n
}

// spaces is the white space of JSON.
const spaces = " \t\n\r"

// checksum encodes the CRC of an entry as white space, so that the value with it is still the same JSON.
func checksum(k key, data []byte) []byte {
	sum, encoded := crc32.Update(crc32.ChecksumIEEE(k), crc32.IEEETable, data), make([]byte, 16)
	for i := range encoded {
		encoded[i] = spaces[sum>>(2*i)&3]
	}
	return encoded
}

// intact reports whether a value is JSON, and matches its checksum if it has one.
func intact(k key, value []byte) bool {
	data := bytes.TrimRight(value, spaces)
	return json.Valid(data) && (len(data) == len(value) || bytes.Equal(value[len(data):], checksum(k, data)))
}

// scan yields the pairs that have a prefix, from a key on. The bucket must not change meanwhile.
func (t *tx) scan(b bucket, prefix, from key) iter.Seq2[key, []byte] {
	return func(yield func(key, []byte) bool) {
		if t.err != nil {
			return
		}
		cursor := t.in(b).Cursor()
		for k, v := cursor.Seek(from); k != nil && bytes.HasPrefix(k, prefix); k, v = cursor.Next() {
			if !yield(k, v) || t.err != nil {
				return
			}
		}
	}
}

// keys lists the keys that have a prefix. The bucket may change afterwards.
func (t *tx) keys(b bucket, prefix key) (keys []key) {
	for k := range t.scan(b, prefix, prefix) {
		keys = append(keys, bytes.Clone(k))
	}
	return keys
}

// list decodes what scan yields. fill, if not nil, completes a value from its key.
func list[T any](t *tx, b bucket, prefix, from key, fill func(*T, key)) (values []T) {
	for k, data := range t.scan(b, prefix, from) {
		var value T
		t.decode(b, data, &value)
		if fill != nil {
			fill(&value, k)
		}
		values = append(values, value)
	}
	return values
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

// names lists, in order, the names that follow a prefix in a bucket's keys.
func (t *tx) names(b bucket, prefix key) (names []string) {
	cursor := t.in(b).Cursor()
	for k, _ := cursor.Seek(prefix); k != nil && bytes.HasPrefix(k, prefix); {
		length, n := binary.Uvarint(k[len(prefix):])
		end := len(prefix) + n + int(length)
		names = append(names, string(k[len(prefix)+n:end]))
		past := bytes.Clone(k[:end])
		for past[len(past)-1] == 0xff { // ends within the length, whose last byte is less
			past = past[:len(past)-1]
		}
		past[len(past)-1]++
		k, _ = cursor.Seek(past)
	}
	slices.Sort(names)
	return names
}
