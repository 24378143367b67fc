// Package bolt keeps the store in one bbolt file, for one daemon.
// This file has the loop through which all commits go, and tx.go the layout. Package rules decides what they write.
package bolt

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"slices"
	"sync"
	"time"

	"go.etcd.io/bbolt"
	bbolterrors "go.etcd.io/bbolt/errors"

	"magpie/store"
	"magpie/store/internal/crash"
	"magpie/store/internal/rules"
)

// maxBatch bounds the work that one failing write makes the others repeat.
const maxBatch = 256

// ErrLocked means that another process has the file open.
var ErrLocked = errors.New("the store is in use by another Magpie")

// ErrDamaged means that the file is not as Magpie left it.
var ErrDamaged = errors.New("the file is damaged: stop Magpie and go back to its last daily snapshot with `magpie store rollback`, " +
	"put a backup in its place with `magpie restore --force FILE`, or move it away to start afresh")

// DB is a store.Store.
type DB struct {
	file *bbolt.DB

	writes  chan *write
	closing chan struct{}
	closed  chan struct{}
	close   sync.Once

	watchers store.Watchers
	holds    *holds
}

var _ store.Store = (*DB)(nil)

// Open opens or creates the store at path. Sessions that were held when it was last used count a crash, and holds are charged.
func Open(path string) (*DB, error) {
	file, err := openPrepared(path)
	if errors.Is(err, bbolterrors.ErrTimeout) {
		return nil, fmt.Errorf("%s: %w: stop that one, or give this one its own data_dir", path, ErrLocked)
	}
	if err != nil {
		return nil, fmt.Errorf("opening the store %s: %w", path, err)
	}
	db := &DB{
		file:    file,
		writes:  make(chan *write),
		closing: make(chan struct{}),
		closed:  make(chan struct{}),
		holds:   newHolds(path + HoldsSuffix),
	}
	go db.writeLoop()
	return db, nil
}

func openPrepared(path string) (file *bbolt.DB, err error) {
	// A file that was cut short may open, and fault only when a missing page is read.
	if err := inspect(path, func(*tx) {}); errors.Is(err, ErrDamaged) {
		return nil, err
	}
	err = guard(func() (err error) {
		file, err = bbolt.Open(path, 0o600, &bbolt.Options{Timeout: time.Second, FreelistType: bbolt.FreelistMapType})
		return err
	})
	if err != nil {
		if _, ok := errors.AsType[*fs.PathError](err); ok {
			err = unwritable(err)
		}
		return nil, err
	}
	for ready := false; !ready; {
		if _, err := transact(file, func(t *tx) {
			if ready = t.prepare(); ready {
				t.reclaimSessions()
				t.chargeLost(path + HoldsSuffix)
			}
		}); err != nil {
			return nil, errors.Join(err, file.Close())
		}
	}
	return file, nil
}

// Close implements store.Store.
func (db *DB) Close() error {
	db.close.Do(func() { close(db.closing) })
	<-db.closed
	db.holds.close()
	return db.file.Close()
}

// Watch implements store.Store.
func (db *DB) Watch(ctx context.Context, topic store.Topic) <-chan struct{} {
	return db.watchers.Watch(ctx, topic)
}

// Lead implements store.Store. The file's lock leaves no rival.
func (db *DB) Lead(ctx context.Context, _ string, work func(context.Context)) { work(ctx) }

// Accept implements store.Store.
func (db *DB) Accept(ctx context.Context, arrivals []store.Arrival, cursors []store.Record) error {
	return db.update(ctx, func(t *tx) { rules.Accept(t, arrivals, cursors) })
}

// Apply implements store.Store.
func (db *DB) Apply(ctx context.Context, effects store.Effects) error {
	return db.update(ctx, func(t *tx) { rules.Apply(t, effects) })
}

func (db *DB) view(do func(*tx)) error {
	return db.file.View(func(raw *bbolt.Tx) error { return (&tx{Tx: raw}).run(do) })
}

// read is view for a function that has a result.
func read[T any](db *DB, do func(*tx) T) (T, error) {
	var result, none T
	if err := db.view(func(t *tx) { result = do(t) }); err != nil {
		return none, err
	}
	return result, nil
}

type write struct {
	do   func(*tx)
	done chan error
}

// update runs do in a write transaction, which it shares with whichever writers
// are waiting. do may run more than once, so it must start from nothing each time.
func (db *DB) update(ctx context.Context, do func(*tx)) error {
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

// updateIfNeeded spares the commit if do writes nothing, which it learns by running do in a read-only transaction.
func (db *DB) updateIfNeeded(ctx context.Context, do func(*tx)) error {
	if err := db.view(do); !errors.Is(err, bbolterrors.ErrTxNotWritable) {
		return err
	}
	return db.update(ctx, do)
}

// writeLoop lets concurrent writers share an fsync. Unlike bbolt's Batch it never waits for more writers.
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
		failed := -1
		t, err := transact(db.file, func(t *tx) {
			failed = slices.IndexFunc(batch, func(w *write) bool { return t.run(w.do) != nil })
			t.dropExpired()
		})
		if failed >= 0 {
			batch[failed].done <- err
			batch = slices.Delete(batch, failed, failed+1)
			continue
		}
		if err == nil {
			db.holds.end(t.charged)
			db.watchers.Signal(t.topics)
		}
		for _, w := range batch {
			w.done <- err
		}
		return
	}
}

// transact makes one commit. An error that is not do's comes from the disk.
func transact(file *bbolt.DB, do func(*tx)) (*tx, error) {
	crash.Point()
	defer crash.Point()
	t := new(tx)
	err := guard(func() error {
		return file.Update(func(raw *bbolt.Tx) error {
			t.Tx = raw
			if t.run(do) == nil && len(t.charged) > 0 {
				t.put(metaBucket, key(chargedKey), t.charged)
			}
			return t.err
		})
	})
	if err != nil && t.err == nil && !errors.Is(err, ErrDamaged) {
		err = unwritable(err)
	}
	return t, err
}

func unwritable(err error) error {
	return fmt.Errorf("%w: see that data_dir's disk has room, and that this user can write to the folder and its files", err)
}
