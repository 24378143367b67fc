package bolt

import (
	"bytes"
	"context"
	"encoding/binary"
	"errors"
	"slices"
	"time"

	"magpie/store"
)

const (
	// loadingKey is in metaBucket from a load's first commit to its last.
	loadingKey = "loading"
	// loadPerCommit bounds the memory of a load.
	loadPerCommit = 2048
)

var errHalfLoaded = errors.New("a copy into it did not finish: delete the file and copy again")

// Dump implements store.Store.
func (db *DB) Dump(ctx context.Context, emit func(store.Item) error) error {
	return db.view(func(t *tx) error {
		for _, part := range []struct {
			bucket bucket
			names  int // at the start of its keys
		}{{sessionsBucket, 0}, {earlierBucket, 1}, {journalBucket, 1}, {inboxBucket, 1}, {outboxBucket, 1}, {jobsBucket, 0}, {recordsBucket, 2}} {
			err := t.walk(part.bucket, nil, nil, part.names, func(names []string, rest key, data []byte) error {
				item, err := itemOf(part.bucket, names, rest, data)
				if err := errors.Join(err, ctx.Err()); err != nil || item.Record != nil && item.Record.Expired() {
					return err
				}
				return emit(item)
			})
			if err != nil {
				return err
			}
		}
		return nil
	})
}

// walk visits the pairs whose keys go on from a prefix with some names, in the order of those names' bytes.
func (t *tx) walk(b bucket, prefix key, names []string, depth int, visit func(names []string, rest key, data []byte) error) error {
	if len(names) < depth {
		return each(t.names(b, prefix), func(name string) error {
			return t.walk(b, prefix.name(name), append(names, name), depth, visit)
		})
	}
	for k, data := range t.scan(b, prefix, prefix) {
		if err := visit(names, k[len(prefix):], data); err != nil {
			return err
		}
	}
	return nil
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

func itemOf(b bucket, names []string, rest key, data []byte) (item store.Item, err error) {
	switch b {
	case sessionsBucket:
		var s session
		err = decode(b, data, &s)
		item.Session = &store.SessionItem{ID: store.SessionID(rest), Turn: s.Turn, Crashes: s.Crashes, Current: s.Current, Last: s.Last, Place: s.Token}
		if s.Ready != nil {
			item.Session.Due, item.Session.Place = s.Ready.timeAt(0).UnixMicro(), s.Ready.lastNumber()
		}
	case earlierBucket:
		item.Earlier = &store.EarlierItem{Session: store.SessionID(names[0])}
		err = decode(b, data, &item.Earlier.History)
	case journalBucket:
		item.Entry = &store.EntryItem{Session: store.SessionID(names[0]), Conversation: int(rest[:8].lastNumber()), Position: int(rest.lastNumber())}
		err = decode(b, data, &item.Entry.Entry)
	case inboxBucket:
		item.Input = &store.Input{Session: store.SessionID(names[0]), Seq: rest.lastNumber()}
		err = decode(b, data, item.Input)
	case outboxBucket:
		item.Letter = &store.Letter{Seq: rest.lastNumber()}
		err = decode(b, data, item.Letter)
	case jobsBucket:
		err = decode(b, data, &item.Job)
	default:
		item.Record = &store.Record{Kind: names[0], Scope: store.ID(names[1]), Name: string(rest)}
		err = decode(b, data, item.Record)
	}
	return item, err
}

// Load implements store.Store. It takes many commits, and Open refuses a file that lacks the last.
func (db *DB) Load(ctx context.Context, dump store.Dump) error {
	err := db.update(ctx, func(t *tx) error {
		for _, b := range buckets {
			if k, _ := t.in(b).Cursor().First(); k != nil && b != metaBucket {
				return store.ErrNotEmpty
			}
		}
		return t.put(metaBucket, key(loadingKey), true)
	})
	if err != nil {
		return err
	}
	var items []store.Item
	write := func(t *tx) error { return each(items, t.load) }
	finish := func(t *tx) error { return t.in(metaBucket).Delete(key(loadingKey)) }
	err = dump(ctx, func(item store.Item) error {
		items = append(items, item)
		if len(items) < loadPerCommit {
			return nil
		}
		defer func() { items = nil }()
		return db.update(ctx, write)
	})
	if err == nil {
		err = db.update(ctx, func(t *tx) error { return errors.Join(write(t), finish(t)) })
	}
	if err == nil {
		return nil
	}
	return errors.Join(err, db.update(context.WithoutCancel(ctx), func(t *tx) error {
		for _, b := range buckets {
			if err := t.DeleteBucket([]byte(b)); err != nil {
				return err
			}
		}
		return t.prepare()
	}))
}

func (t *tx) load(item store.Item) error {
	// used keeps a bucket from giving out a number again.
	used := func(b bucket, seq uint64) error { return t.in(b).SetSequence(max(t.in(b).Sequence(), seq)) }
	switch {
	case item.Session != nil:
		from := item.Session
		s := &session{id: from.ID, Turn: from.Turn, Crashes: from.Crashes, Current: from.Current, Last: from.Last}
		if from.Place == 0 {
			return t.saveSession(s)
		}
		// Sessions that were held may share a place with others, so the id keeps their keys apart.
		s.Ready = key{}.time(time.UnixMicro(from.Due)).number(from.Place).tail(string(s.id)).number(from.Place)
		t.touch(store.SessionReady)
		return errors.Join(used(readyIndex, from.Place), t.in(readyIndex).Put(s.Ready, []byte(s.id)), t.saveSession(s))
	case item.Earlier != nil:
		return t.put(earlierBucket, conversationKey(item.Earlier.Session, item.Earlier.Number), item.Earlier.History)
	case item.Entry != nil:
		return t.put(journalBucket, conversationKey(item.Entry.Session, item.Entry.Conversation).number(uint64(item.Entry.Position)), item.Entry.Entry)
	case item.Input != nil:
		return errors.Join(used(inboxBucket, item.Input.Seq), t.put(inboxBucket, inputKey(*item.Input), item.Input))
	case item.Letter != nil:
		put := func(*store.Letter) error { return t.put(outboxBucket, letterKey(*item.Letter), item.Letter) }
		return errors.Join(used(outboxBucket, item.Letter.Seq), t.changeQueue(item.Letter.To, put))
	case item.Job != nil:
		return t.saveJob(*item.Job)
	default:
		return t.saveRecord(scopeKey(item.Record.Kind, item.Record.Scope).tail(item.Record.Name), *item.Record)
	}
}
