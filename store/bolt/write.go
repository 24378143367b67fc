package bolt

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"go.etcd.io/bbolt"
	bbolterrors "go.etcd.io/bbolt/errors"

	"magpie/store/internal/crash"
)

// maxBatch bounds the work that one failing write makes the others repeat.
const maxBatch = 256

type write struct {
	do   func(*tx) error
	done chan error
}

// update runs do in a write transaction, which it shares with whichever writers
// are waiting. do may run more than once, so it must start from nothing each time.
func (db *DB) update(ctx context.Context, do func(*tx) error) error {
	if err := ctx.Err(); err != nil {
		return err
	}
	w := &write{do: do, done: make(chan error, 1)}
	select {
	case db.writes <- w:
		return <-w.done // no longer cancellable: the caller must learn whether it was written
	case <-ctx.Done():
		return ctx.Err()
	case <-db.closing:
		return bbolterrors.ErrDatabaseNotOpen
	}
}

func (db *DB) view(do func(*tx) error) error {
	return db.file.View(func(t *bbolt.Tx) error {
		return guard(func() error { return do(&tx{Tx: t}) })
	})
}

// writeLoop lets concurrent writers share an fsync. Unlike bbolt's Batch it never waits for company.
func (db *DB) writeLoop() {
	defer close(db.closed)
	for {
		select {
		case first := <-db.writes:
			db.commit(db.gather(first))
		case <-db.closing:
			return
		}
	}
}

func (db *DB) gather(first *write) []*write {
	batch := []*write{first}
	for len(batch) < maxBatch {
		select {
		case w := <-db.writes:
			batch = append(batch, w)
		default:
			return batch
		}
	}
	return batch
}

// commit writes a batch. A write that fails is told so, and the others run again without it.
func (db *DB) commit(batch []*write) {
	for len(batch) > 0 {
		var t tx
		failed := -1
		err := transact(db.file, func(raw *bbolt.Tx) error {
			t.Tx = raw
			for i, w := range batch {
				if err := guard(func() error { return w.do(&t) }); err != nil {
					failed = i
					return err
				}
			}
			if len(t.charged) > 0 {
				db.note(holdNote{Ended: t.charged, Tx: t.ID()})
			}
			return t.dropExpired()
		})
		if failed >= 0 {
			batch[failed].done <- err
			batch = slices.Delete(batch, failed, failed+1)
			continue
		}
		if err == nil {
			db.dropHolds(t.charged)
			db.watchers.Signal(t.touched)
		}
		for _, w := range batch {
			w.done <- err
		}
		return
	}
}

// transact makes one commit. An error that is not do's comes from the disk.
func transact(file *bbolt.DB, do func(*bbolt.Tx) error) error {
	crash.Point()
	defer crash.Point()
	var refusal error
	err := guard(func() error {
		return file.Update(func(t *bbolt.Tx) error { refusal = do(t); return refusal })
	})
	if err != nil && refusal == nil && !errors.Is(err, ErrDamaged) {
		return unwritable(err)
	}
	return err
}

func unwritable(err error) error {
	return fmt.Errorf("%w: see that data_dir's disk has room, and that this user can write to the folder and its files", err)
}
