package bolt

import (
	"errors"
	"io"
	"os"
	"runtime"
	"syscall"
	"time"

	"go.etcd.io/bbolt"
	bbolterrors "go.etcd.io/bbolt/errors"

	"magpie/store"
)

// lockGrace is longer than the time for which Open waits for a file's lock.
const lockGrace = 1500 * time.Millisecond

// Snapshot writes the store as it is now, as a whole file. A write that makes the store grow waits for it.
func (db *DB) Snapshot(to io.Writer) error { return db.view(func(t *tx) { t.copyTo(to) }) }

// Snapshot is DB.Snapshot for a store that is not open, which it leaves untouched. It fails with ErrLocked otherwise.
func Snapshot(path string, to io.Writer) error {
	return inspect(path, func(t *tx) {
		t.Fail(t.checkHeaders()) // the copy gets new ones, which would hide the damage
		t.copyTo(to)
	})
}

func (t *tx) copyTo(to io.Writer) {
	if t.err == nil {
		_, t.err = t.WriteTo(to)
	}
}

// RevokedSince reports whether the store has had a revocation or an erasure that a snapshot
// lacks. A snapshot that cannot be read lacks them all.
func (db *DB) RevokedSince(snapshot string) bool {
	type marks struct {
		revocation  string
		withdrawals int64 // format 1 marked an erasure only by this record's version
	}
	last := func(t *tx) marks {
		return marks{string(t.Record(string(store.Revocations), "", store.LastRevocation).Data), t.Record("withdrawal", "", "").Version}
	}
	now, err := read(db, last)
	if err != nil || now == (marks{}) {
		return false
	}
	var then marks
	err = inspect(snapshot, func(t *tx) { then = last(t) })
	return err != nil || now != then
}

// InUse reports whether a Magpie has the store open.
func InUse(path string) bool {
	return errors.Is(inspect(path, func(*tx) {}), ErrLocked)
}

// Spooled lists the files of the spool that a store's outbox needs. The store must not be open.
func Spooled(path string) (names []string, err error) {
	err = inspect(path, func(t *tx) {
		if t.in(outboxBucket) == nil {
			return
		}
		for _, message := range list[store.Outgoing](t, outboxBucket, nil, nil, nil) {
			if message.File != nil {
				names = append(names, message.File.Copy)
			}
		}
	})
	return names, err
}

func inspect(path string, do func(*tx)) error {
	file, err := openExisting(path, true)
	if err != nil {
		return err
	}
	return errors.Join(file.View(func(t *bbolt.Tx) error {
		if info, err := os.Stat(path); err == nil && info.Size() < t.Size() {
			return damage("it has %d of its %d bytes", info.Size(), t.Size())
		}
		return (&tx{Tx: t}).run(do)
	}), file.Close())
}

// openExisting neither creates the file nor waits for its lock.
func openExisting(path string, readOnly bool) (*bbolt.DB, error) {
	file, err := bbolt.Open(path, 0, &bbolt.Options{ReadOnly: readOnly, Timeout: time.Nanosecond,
		OpenFile: func(name string, flag int, mode os.FileMode) (*os.File, error) {
			return os.OpenFile(name, flag&^os.O_CREATE, mode)
		}})
	var errno syscall.Errno
	switch {
	case errors.Is(err, bbolterrors.ErrTimeout):
		err = ErrLocked
	case err != nil && !errors.As(err, &errno): // not the system's, so it is about what the file holds
		err = damage("%v", err)
	}
	return file, err
}

// Compact replaces a store that is not open by a copy without its free pages, or leaves it as it was.
// The copy is made at draft, on the same file system, and given to adopt before it is written.
func Compact(path, draft string, adopt func(*os.File) error) error {
	if err := Check(path); err != nil {
		return err
	}
	old, err := openExisting(path, false)
	if err != nil {
		return err
	}
	defer func() { _ = old.Close() }()
	_ = os.Remove(draft) // of a run that was killed; if it stays, creating it fails and says so
	defer func() { _ = os.Remove(draft) }()
	fresh, err := bbolt.Open(draft, 0o600, &bbolt.Options{NoSync: true, NoGrowSync: true,
		OpenFile: func(name string, flag int, mode os.FileMode) (*os.File, error) {
			file, err := os.OpenFile(name, flag|os.O_EXCL, mode)
			if err == nil {
				err = adopt(file)
			}
			return file, err
		}})
	if err != nil {
		return err
	}
	if err := errors.Join(bbolt.Compact(fresh, old, 16<<20), fresh.Sync(), fresh.Close()); err != nil {
		return err
	}
	if runtime.GOOS == "windows" { // which replaces no file that anyone has open
		return errors.Join(old.Close(), os.Rename(draft, path))
	}
	if err := os.Rename(draft, path); err != nil {
		return err
	}
	// A daemon that already waits for the old file's lock must give up, or it would write to a file that is gone.
	time.Sleep(lockGrace)
	return nil
}
