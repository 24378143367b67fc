package backup

import (
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"time"

	"magpie/store/bolt"
)

const (
	keepSnapshots = 3
	snapshotName  = "2006-01-02.db" // a layout of the day in UTC
	snapshotDraft = "draft"
	// spareRoom is what a snapshot leaves free on the disk.
	spareRoom = 200 << 20
)

// Snapshots lists the paths of a data folder's snapshots, newest first.
// Those that are dated in the future, by a clock that has since been set right, come last.
func Snapshots(dir string) []string {
	var past, future []string
	entries, _ := os.ReadDir(filepath.Join(dir, snapshotFolder)) // there may be none yet
	for _, entry := range slices.Backward(entries) {
		path := filepath.Join(dir, snapshotFolder, entry.Name())
		if day, err := time.Parse(snapshotName, entry.Name()); err == nil && day.After(time.Now()) {
			future = append(future, path)
		} else if err == nil {
			past = append(past, path)
		}
	}
	return append(past, future...)
}

// TakeSnapshot saves a verified copy of the store unless today's exists, and only then deletes the oldest.
// Those that would undo an erasure or a revocation go first, even if there is no room for a new one, unless the store is damaged.
func TakeSnapshot(dir string, db *bolt.DB) error {
	folder := filepath.Join(dir, snapshotFolder)
	_ = os.Remove(filepath.Join(folder, snapshotDraft)) // of a run that was killed
	if outdated := slices.DeleteFunc(Snapshots(dir), func(path string) bool { return !db.Outdates(path) }); len(outdated) > 0 {
		if err := db.Verify(); err != nil {
			return err
		}
		if err := removeEach(outdated); err != nil {
			return err
		}
	}
	path := filepath.Join(folder, time.Now().UTC().Format(snapshotName))
	if _, err := os.Stat(path); err == nil {
		return nil
	}
	info, err := os.Stat(filepath.Join(dir, StoreFile))
	if err := errors.Join(err, os.MkdirAll(folder, 0o700)); err != nil {
		return err
	}
	if err := checkRoom(dir, info.Size()+spareRoom); err != nil {
		return errors.Join(err, db.Verify())
	}
	draft, err := verifiedCopy(filepath.Join(folder, snapshotDraft), db.Snapshot)
	if err != nil {
		return err
	}
	if err := errors.Join(os.Rename(draft, path), syncFolder(os.Open(folder))); err != nil {
		return err
	}
	all := Snapshots(dir)
	return removeEach(all[min(keepSnapshots, len(all)):])
}

func removeEach(paths []string) (err error) {
	for _, path := range paths {
		err = errors.Join(err, os.Remove(path))
	}
	return err
}

// verifiedCopy writes a store durably to a path, which it returns, or leaves nothing there.
func verifiedCopy(path string, write func(io.Writer) error) (string, error) {
	_ = os.Remove(path) // of a run that was killed; if it stays, creating it fails and says so
	file, err := os.OpenFile(path, os.O_RDWR|os.O_CREATE|os.O_EXCL, 0o600)
	if err != nil {
		return "", err
	}
	if err = write(file); err == nil {
		err = bolt.Scrub(file)
	}
	if err := errors.Join(err, file.Sync(), file.Close()); err != nil {
		return "", errors.Join(err, os.Remove(path))
	}
	return path, nil
}

// Rollback puts a snapshot in the place of a data folder's store, and returns the folder to which the store has gone.
func Rollback(dir, snapshot string) (aside string, err error) {
	if err := CheckWhole(dir); err != nil {
		return "", err
	}
	path := filepath.Join(dir, StoreFile)
	if target, err := filepath.EvalSymlinks(path); err == nil {
		path = target
	}
	if bolt.InUse(path) {
		return "", ErrRunning
	}
	root, err := os.OpenRoot(filepath.Dir(path))
	if err != nil {
		return "", err
	}
	defer root.Close()
	lock, err := lockFolder(root)
	if err != nil {
		return "", err
	}
	defer lock.Close()
	top, err := os.Stat(dir)
	if err != nil {
		return "", err
	}
	draft, err := verifiedCopy(filepath.Join(root.Name(), compacting), func(to io.Writer) error { return bolt.Snapshot(snapshot, to) })
	if err != nil {
		return "", fmt.Errorf("%s cannot be used: %w", snapshot, ofCopy(err))
	}
	defer func() { _ = os.Remove(draft) }()
	r := restorer{root: root, owner: ownerOf(top)}
	name := r.vacant(asidePrefix + time.Now().Format("20060102-150405"))
	if err := errors.Join(r.owner.give(root, compacting), root.Mkdir(name, 0o700), r.owner.give(root, name)); err != nil {
		return "", err
	}
	// A link leaves no moment without a store, in which a daemon would start afresh.
	kept := filepath.Join(root.Name(), name, StoreFile)
	if err = os.Link(path, kept); err != nil {
		err = os.Rename(path, kept)
	}
	if errors.Is(err, fs.ErrNotExist) {
		err = root.Remove(name)
	} else {
		aside = filepath.Dir(kept)
	}
	if err != nil {
		return "", err
	}
	if err := errors.Join(os.Rename(draft, path), syncFolder(root.Open("."))); err != nil {
		return "", err
	}
	if bolt.InUse(kept) {
		return aside, errors.New("a Magpie has started on the old store meanwhile: restart it")
	}
	return aside, nil
}

// ofCopy words damage for a backup or a snapshot, where the advice for the store itself would mislead.
func ofCopy(err error) error {
	if damage, ok := errors.AsType[bolt.DamageError](err); ok {
		return fmt.Errorf("it is damaged (%s); take an earlier one", damage.What)
	}
	if errors.Is(err, bolt.ErrHeader) {
		return errors.New("one of its headers is damaged; take an earlier one")
	}
	return err
}
