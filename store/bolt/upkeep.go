package bolt

import (
	"bytes"
	"context"
	"errors"
	"time"

	"magpie/store"
)

// Lead implements store.Store. The file's lock leaves no rival.
func (db *DB) Lead(ctx context.Context, _ string, work func(context.Context)) { work(ctx) }

// Backlog implements store.Store.
func (db *DB) Backlog(context.Context) (b store.Backlog, err error) {
	err = db.view(func(t *tx) error {
		count := func(in bucket) int { return t.in(in).Stats().KeyN }
		b = store.Backlog{Running: count(heldIndex), Letters: count(outboxBucket), Jobs: count(jobsBucket)}
		for k := range t.scan(readyIndex, nil, nil) {
			if k.timeAt(0).After(time.Now()) {
				break
			}
			b.Waiting++
		}
		return nil
	})
	return b, err
}

// Prune implements store.Store.
func (db *DB) Prune(ctx context.Context, id store.SessionID, before time.Time) error {
	// Looking first spares a commit for the many sessions that have nothing so old.
	var old []stale
	err := db.view(func(t *tx) (err error) {
		old, err = t.stale(id, before)
		return err
	})
	if err != nil || len(old) == 0 {
		return err
	}
	return db.update(ctx, func(t *tx) error {
		old, err := t.stale(id, before)
		return errors.Join(err, each(old, func(s stale) error { return t.in(s.bucket).Delete(s.key) }))
	})
}

type stale struct {
	bucket bucket
	key    key
}

func (t *tx) stale(id store.SessionID, before time.Time) (old []stale, err error) {
	s, err := t.session(id)
	earlier, listErr := list[store.History](t, earlierBucket, named(id), named(id), nil)
	if err := errors.Join(err, listErr); err != nil {
		return nil, err
	}
	for _, c := range append(earlier, s.Current) {
		prefix := conversationKey(id, c.Number)
		whole := c.Number != s.Current.Number && c.Updated.Before(before)
		if whole {
			old = append(old, stale{earlierBucket, prefix})
		}
		for k, data := range t.scan(journalBucket, prefix, prefix) {
			var entry store.Entry
			if err := decode(journalBucket, data, &entry); err != nil {
				return nil, err
			}
			if !whole && (k.lastNumber() >= c.From || !entry.At.Before(before)) {
				break
			}
			old = append(old, stale{journalBucket, bytes.Clone(k)})
		}
	}
	return old, nil
}
