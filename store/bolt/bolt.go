// Package bolt keeps the store in one bbolt file, for one daemon.
package bolt

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"runtime/debug"
	"strconv"
	"sync"
	"time"

	"go.etcd.io/bbolt"
	bbolterrors "go.etcd.io/bbolt/errors"

	"magpie/store"
)

// format is the number of the layout in tx.go and of the JSON in package store. A change that
// an earlier version would misread raises it, and brings a migration that copies the file aside first.
const format = 1

// ErrLocked means that another process has the file open.
var ErrLocked = errors.New("the store is in use by another Magpie")

// ErrDamaged means that the file is not as Magpie left it.
var ErrDamaged = errors.New("the file is damaged: put a backup in its place with `magpie restore --force FILE`, or move it away to start afresh")

// DB is a store.Store.
type DB struct {
	file *bbolt.DB

	writes  chan *write
	closing chan struct{}
	closed  chan struct{}
	close   sync.Once

	mu       sync.Mutex
	watchers map[chan struct{}]store.Topic

	holding sync.Mutex
	holds   map[string]store.Charge
	heldOn  map[store.ID]map[string]bool // the ids of each account's holds
}

var _ store.Store = (*DB)(nil)

// Open opens or creates the store at path. Sessions that were held when it was last used count a crash.
func Open(path string) (*DB, error) {
	file, err := openPrepared(path)
	if errors.Is(err, bbolterrors.ErrTimeout) {
		return nil, fmt.Errorf("%s: %w: stop that one, or give this one its own data_dir", path, ErrLocked)
	}
	if err != nil {
		return nil, fmt.Errorf("opening the store %s: %w", path, err)
	}
	db := &DB{
		file:     file,
		writes:   make(chan *write),
		closing:  make(chan struct{}),
		closed:   make(chan struct{}),
		watchers: map[chan struct{}]store.Topic{},
		holds:    map[string]store.Charge{},
		heldOn:   map[store.ID]map[string]bool{},
	}
	go db.writeLoop()
	return db, nil
}

func openPrepared(path string) (file *bbolt.DB, err error) {
	// A file that was cut short may open, and fault only when a missing page is read.
	if err := inspect(path, func(*tx) error { return nil }); errors.Is(err, ErrDamaged) {
		return nil, err
	}
	defer debug.SetPanicOnFault(debug.SetPanicOnFault(true))
	defer func() {
		if cause := recover(); cause != nil { // as bbolt does at a page that is not what it should be
			file, err = nil, fmt.Errorf("%v: %w", cause, ErrDamaged)
		}
	}()
	if file, err = bbolt.Open(path, 0o600, &bbolt.Options{Timeout: time.Second, FreelistType: bbolt.FreelistMapType}); err != nil {
		if _, ok := errors.AsType[*fs.PathError](err); ok {
			err = unwritable(err)
		}
		return nil, err
	}
	if err := transact(file, func(t *bbolt.Tx) error { return (&tx{Tx: t}).prepare() }); err != nil {
		return nil, errors.Join(err, file.Close())
	}
	return file, nil
}

func (t *tx) prepare() error {
	formatKey, ours := []byte("format"), strconv.Itoa(format)
	if meta := t.in(metaBucket); meta != nil {
		if found := string(meta.Get(formatKey)); found != ours {
			return fmt.Errorf("it has format %s and this Magpie reads format %s: run the newer Magpie that wrote it", found, ours)
		}
		if meta.Get([]byte(loadingKey)) != nil {
			return errHalfLoaded
		}
	}
	for _, name := range buckets {
		if _, err := t.CreateBucketIfNotExists([]byte(name)); err != nil {
			return err
		}
	}
	if err := t.in(metaBucket).Put(formatKey, []byte(ours)); err != nil {
		return err
	}
	return t.reclaimSessions()
}

// Close implements store.Store.
func (db *DB) Close() error {
	db.close.Do(func() { close(db.closing) })
	<-db.closed
	return db.file.Close()
}

// Watch implements store.Store.
func (db *DB) Watch(ctx context.Context, topic store.Topic) <-chan struct{} {
	signal := make(chan struct{}, 1)
	db.mu.Lock()
	defer db.mu.Unlock()
	db.watchers[signal] = topic
	context.AfterFunc(ctx, func() {
		db.mu.Lock()
		defer db.mu.Unlock()
		delete(db.watchers, signal)
	})
	return signal
}

func (db *DB) signal(topics topicSet) {
	db.mu.Lock()
	defer db.mu.Unlock()
	for signal, topic := range db.watchers {
		if topics.has(topic) {
			store.Nudge(signal)
		}
	}
}

// Accept implements store.Store.
func (db *DB) Accept(ctx context.Context, arrivals []store.Arrival, cursors []store.Record) error {
	return db.update(ctx, func(t *tx) error {
		for _, arrival := range arrivals {
			err := t.putRecord(arrival.Seen())
			if errors.Is(err, store.ErrConflict) {
				continue
			}
			if err != nil {
				return err
			}
			if err := t.apply(arrival.Effects); err != nil {
				return err
			}
		}
		return each(cursors, t.putRecord)
	})
}

// Apply implements store.Store.
func (db *DB) Apply(ctx context.Context, effects store.Effects) error {
	return db.update(ctx, func(t *tx) error { return t.apply(effects) })
}

// apply goes on after an error, which is harmless: any error rolls the transaction back.
func (t *tx) apply(e store.Effects) error {
	return errors.Join(
		each(e.Interrupts, t.interrupt),
		each(e.Deletions, t.deleteConversation),
		each(e.Decisions, t.decide),
		each(e.Inbox, t.addInput),
		each(e.Outbox, t.addLetter),
		each(e.Reachable, t.reach),
		each(e.Jobs, t.putJob),
		each(e.Purges, t.purge),
		each(e.Records, t.putRecord),
		each(e.Charges, t.charge),
	)
}

func each[T any](items []T, do func(T) error) error {
	for _, item := range items {
		if err := do(item); err != nil {
			return err
		}
	}
	return nil
}
