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

	"magpie/internal/safefs"
	"magpie/store/bolt"
)

const (
	keepSnapshots = 3
	snapshotName  = "2006-01-02.db" // a time layout, for the day in UTC
	snapshotDraft = "draft"
	// spareRoom is what a snapshot leaves free on the disk.
	spareRoom = 200 << 20
)

// Snapshots lists the paths of a data folder's snapshots, newest first.
// Any that a wrong clock has dated in the future come last.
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
// Snapshots from before an erasure or a revocation are deleted first, even if there
// is no room for a new one, but not while the store is damaged.
func TakeSnapshot(dir string, db *bolt.DB) error {
	folder, err := safefs.MkdirRoot(filepath.Join(dir, snapshotFolder))
	if err != nil {
		return err
	}
	defer folder.Close()
	_ = folder.Remove(snapshotDraft) // a killed run's draft may hold erased data too
	outdated := slices.DeleteFunc(Snapshots(dir), func(path string) bool { return !db.RevokedSince(path) })
	if len(outdated) > 0 {
		if err := db.Verify(); err != nil {
			return err
		}
		if err := removeEach(outdated); err != nil {
			return err
		}
	}
	name := time.Now().UTC().Format(snapshotName)
	if safefs.Exists(folder, name) {
		return nil
	}
	info, err := os.Stat(filepath.Join(dir, StoreFile))
	if err != nil {
		return err
	}
	if err := checkRoom(dir, info.Size()+spareRoom); err != nil {
		return errors.Join(err, db.Verify())
	}
	draft, err := verifiedCopy(folder, snapshotDraft, db.Snapshot)
	if err != nil {
		return err
	}
	defer draft.Discard()
	if err := draft.Replace(name); err != nil {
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

// verifiedCopy writes a store to a draft, checks it and flushes it to disk.
func verifiedCopy(root *os.Root, name string, write func(io.Writer) error) (*safefs.Draft, error) {
	_ = root.Remove(name) // left by a run that was killed; if it stays, NewDraft fails
	draft, err := safefs.NewDraft(root, name)
	if err != nil {
		return nil, err
	}
	if err = write(draft); err == nil {
		err = errors.Join(bolt.Scrub(draft.File), draft.Sync())
	}
	if err != nil {
		draft.Discard()
		return nil, err
	}
	return draft, nil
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
	draft, err := verifiedCopy(root, compacting, func(to io.Writer) error { return bolt.Snapshot(snapshot, to) })
	if err != nil {
		return "", fmt.Errorf("%s cannot be used: %w", snapshot, explainDamage(err))
	}
	defer draft.Discard()
	owner, name := ownerOf(top), asideName(root)
	if err := errors.Join(owner.chown(root, compacting), root.Mkdir(name, 0o700), owner.chown(root, name)); err != nil {
		return "", err
	}
	// Linking, unlike renaming, leaves no moment without a store, in which a daemon would start with an empty one.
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
	if err := draft.Replace(filepath.Base(path)); err != nil {
		return "", err
	}
	if bolt.InUse(kept) {
		return aside, errors.New("a Magpie has started on the old store meanwhile: restart it")
	}
	return aside, nil
}

// explainDamage rewords an error about a damaged backup or snapshot, for which the usual advice would mislead.
func explainDamage(err error) error {
	if damage, ok := errors.AsType[bolt.DamageError](err); ok {
		return fmt.Errorf("it is damaged (%s); take an earlier one", damage.What)
	}
	if errors.Is(err, bolt.ErrHeader) {
		return errors.New("one of its headers is damaged; take an earlier one")
	}
	return err
}

// Compact rewrites a data folder's store without its free pages, and returns its size before and after.
func Compact(dir string) (before, after int64, err error) {
	if err := CheckWhole(dir); err != nil {
		return 0, 0, err
	}
	path, err := filepath.EvalSymlinks(filepath.Join(dir, StoreFile))
	if err != nil {
		return 0, 0, fmt.Errorf("data_dir has no store to compact: %w", err)
	}
	old, err := os.Stat(path)
	if err != nil {
		return 0, 0, err
	}
	folder, err := os.OpenRoot(filepath.Dir(path))
	if err != nil {
		return 0, 0, err
	}
	defer folder.Close()
	err = bolt.Compact(path, filepath.Join(folder.Name(), compacting), func(draft *os.File) error {
		if os.Geteuid() != 0 {
			return nil
		}
		return draft.Chown(safefs.Owner(old))
	})
	if errors.Is(err, bolt.ErrLocked) {
		return 0, 0, ErrRunning
	} else if err != nil {
		return 0, 0, fmt.Errorf("the store is left as it was: %w", err)
	}
	fresh, err := os.Stat(path)
	if err != nil {
		return 0, 0, err
	}
	return old.Size(), fresh.Size(), safefs.SyncDir(folder, ".")
}
