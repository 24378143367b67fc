// Package bolt keeps the store in one bbolt file, for one daemon.
// tx.go has the layout, and write.go the loop through which all commits go.
package bolt

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"strconv"
	"sync"
	"sync/atomic"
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

	holding sync.Mutex
	holds   map[string]store.Hold
	heldOn  map[store.ID]map[string]bool // the ids of each account's holds
	notes   *os.File
	noted   atomic.Int64
	syncDue atomic.Bool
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
		holds:   map[string]store.Hold{},
		heldOn:  map[store.ID]map[string]bool{},
	}
	_ = os.Remove(path + HoldsSuffix)
	db.notes, _ = os.OpenFile(path+HoldsSuffix, os.O_WRONLY|os.O_CREATE|os.O_EXCL|os.O_APPEND, 0o600) // a full disk must not keep the store shut
	go db.writeLoop()
	return db, nil
}

func openPrepared(path string) (file *bbolt.DB, err error) {
	// A file that was cut short may open, and fault only when a missing page is read.
	if err := inspect(path, func(*tx) error { return nil }); errors.Is(err, ErrDamaged) {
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
	if err := transact(file, func(t *bbolt.Tx) error { return (&tx{Tx: t}).prepare() }); err != nil {
		return nil, errors.Join(err, file.Close())
	}
	return file, nil
}

func (t *tx) prepare() error {
	formatKey := []byte("format")
	ours := strconv.Itoa(format)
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
	return errors.Join(t.reclaimSessions(), t.chargeLost(t.DB().Path()+HoldsSuffix))
}

// Close implements store.Store.
func (db *DB) Close() error {
	db.close.Do(func() { close(db.closing) })
	<-db.closed
	db.holding.Lock()
	defer db.holding.Unlock()
	if db.notes.Close() == nil && len(db.holds) == 0 {
		_ = os.Remove(db.notes.Name())
	}
	return db.file.Close()
}

// Watch implements store.Store.
func (db *DB) Watch(ctx context.Context, topic store.Topic) <-chan struct{} {
	return db.watchers.Watch(ctx, topic)
}
