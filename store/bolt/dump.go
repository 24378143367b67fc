package bolt

import (
	"context"
	"errors"

	"magpie/store"
	"magpie/store/internal/rules"
)

// loadPerCommit bounds the memory of a load.
const loadPerCommit = 2048

var errHalfLoaded = errors.New("a copy into it did not finish: delete the file and copy again")

// Dump implements store.Store.
func (db *DB) Dump(ctx context.Context, emit func(store.Item) error) error {
	return db.view(func(t *tx) {
		for _, part := range []struct {
			bucket bucket
			names  int // at the start of its keys
		}{{sessionsBucket, 0}, {earlierBucket, 1}, {journalBucket, 1}, {inboxBucket, 1}, {outboxBucket, 1}, {tasksBucket, 0}, {recordsBucket, 2}} {
			t.walk(part.bucket, nil, nil, part.names, func(names []string, rest key, data []byte) {
				item := t.item(part.bucket, names, rest, data)
				t.Fail(ctx.Err())
				if t.err == nil && (item.Record == nil || !item.Record.Expired()) {
					t.Fail(emit(item))
				}
			})
		}
	})
}

// walk visits the pairs whose keys go on from a prefix with some names, in the order of those names' bytes.
func (t *tx) walk(b bucket, prefix key, names []string, depth int, visit func(names []string, rest key, data []byte)) {
	if len(names) < depth {
		for _, name := range t.names(b, prefix) {
			t.walk(b, prefix.name(name), append(names, name), depth, visit)
		}
		return
	}
	for k, data := range t.scan(b, prefix, prefix) {
		visit(names, k[len(prefix):], data)
	}
}

func (t *tx) item(b bucket, names []string, rest key, data []byte) (item store.Item) {
	switch b {
	case sessionsBucket:
		item.Session = t.Session(store.SessionID(rest)).Item()
	case earlierBucket:
		item.Earlier = &store.EarlierItem{Session: store.SessionID(names[0])}
		t.decode(b, data, &item.Earlier.History)
	case journalBucket:
		item.Entry = &store.EntryItem{Session: store.SessionID(names[0]), Conversation: int(rest[:8].lastNumber()), Position: int(rest.lastNumber())}
		t.decode(b, data, &item.Entry.Entry)
	case inboxBucket:
		item.Input = &store.Input{Session: store.SessionID(names[0]), Seq: rest.lastNumber()}
		t.decode(b, data, item.Input)
	case outboxBucket:
		item.Message = &store.Outgoing{Seq: rest.lastNumber()}
		t.decode(b, data, item.Message)
	case tasksBucket:
		t.decode(b, data, &item.Task)
	default:
		item.Record = &store.Record{Kind: names[0], Scope: store.ID(names[1]), Name: string(rest)}
		t.decode(b, data, item.Record)
	}
	return item
}

// Load implements store.Store. It takes many commits, and Open refuses a file that lacks the last.
func (db *DB) Load(ctx context.Context, dump store.Dump) error {
	err := db.update(ctx, func(t *tx) {
		for _, b := range buckets {
			if k, _ := t.in(b).Cursor().First(); k != nil && b != metaBucket {
				t.Fail(store.ErrNotEmpty)
			}
		}
		t.put(metaBucket, key(loadingKey), true)
	})
	if err != nil {
		return err
	}
	var items []store.Item
	write := func(t *tx) {
		for _, item := range items {
			rules.Load(t, item)
		}
	}
	err = dump(ctx, func(item store.Item) error {
		items = append(items, item)
		if len(items) < loadPerCommit {
			return nil
		}
		defer func() { items = nil }()
		return db.update(ctx, write)
	})
	if err == nil {
		err = db.update(ctx, func(t *tx) {
			write(t)
			t.delete(metaBucket, key(loadingKey))
			t.Signal(store.EveryTopic)
		})
	}
	if err == nil {
		return nil
	}
	return errors.Join(err, db.update(context.WithoutCancel(ctx), func(t *tx) {
		for _, b := range buckets {
			t.Fail(t.DeleteBucket([]byte(b)))
		}
		t.prepare()
	}))
}
