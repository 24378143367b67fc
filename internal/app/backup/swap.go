package backup

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path"
	"path/filepath"
	"time"

	"magpie/store"
	"magpie/store/bolt"
)

// leaving is where the old data gathers, so that a second run adds to what a killed one has moved.
const leaving = unfinished + "/old"

// CheckWhole fails if a restore has begun to move a data folder's content and has not ended.
// A daemon must call it once it holds the store's lock.
func CheckWhole(dir string) error {
	if _, err := os.Lstat(filepath.Join(dir, unfinished)); err == nil {
		return fmt.Errorf("a restore into %s has not finished: run `magpie restore` again", dir)
	}
	return nil
}

// content lists the data in a folder of the root.
func (r *restorer) content(folder string) (names []string, err error) {
	entries, err := fs.ReadDir(r.root.FS(), folder)
	for _, entry := range entries {
		if !transient(entry.Name()) && !r.stays(entry.Name()) {
			names = append(names, entry.Name())
		}
	}
	return names, err
}

func (r *restorer) stays(name string) bool {
	info, err := r.root.Stat(name)
	return err == nil && among(r.stay, info)
}

// replaceable lists the data that is in the way, and fails unless it may be moved.
func (r *restorer) replaceable(force bool) ([]string, error) {
	if bolt.InUse(filepath.Join(r.Dir, StoreFile)) {
		return nil, ErrRunning
	}
	names, err := r.content(".")
	if len(names) > 0 && !force {
		return nil, fmt.Errorf("%s holds data, such as %s: add --force to replace it; it is then kept aside", r.Dir, names[0])
	}
	return names, err
}

// swap puts what is unpacked in the place of the data, and returns where that has gone.
func (r *restorer) swap(ctx context.Context) (aside string, err error) {
	resumed := CheckWhole(r.Dir) != nil
	if err := r.moveOut(resumed); err != nil {
		if !resumed && r.moveUp(leaving) == nil {
			// If these stay, the daemon says so.
			_ = r.root.Remove(leaving)
			_ = r.root.Remove(unfinished)
		}
		return "", err
	}
	// A daemon that took the old store just now ends once it sees that the restore is unfinished.
	for bolt.InUse(filepath.Join(r.Dir, leaving, StoreFile)) {
		if !store.Sleep(ctx, 10*time.Millisecond) {
			return "", CheckWhole(r.Dir)
		}
	}
	if r.root.Remove(leaving) != nil { // it is not empty
		name := r.vacant(asidePrefix + time.Now().Format("20060102-150405"))
		if err := r.root.Rename(leaving, name); err != nil {
			return "", errors.Join(err, CheckWhole(r.Dir))
		}
		aside = filepath.Join(r.Dir, name)
	}
	if err := errors.Join(r.moveUp(unpacking), syncFolder(r.root.Open("."))); err != nil {
		return aside, errors.Join(err, CheckWhole(r.Dir))
	}
	return aside, errors.Join(r.root.Remove(unfinished), syncFolder(r.root.Open(".")))
}

// moveOut marks the restore as unfinished before it looks for a daemon, so one that starts meanwhile is seen or sees the mark.
func (r *restorer) moveOut(resumed bool) error {
	if err := errors.Join(r.root.MkdirAll(leaving, 0o700), r.owner.give(r.root, unfinished), r.owner.give(r.root, leaving), syncFolder(r.root.Open("."))); err != nil {
		return err
	}
	names, err := r.replaceable(r.Force || resumed)
	if err != nil {
		return err
	}
	for _, name := range names {
		if err := r.root.Rename(name, r.vacant(path.Join(leaving, name))); err != nil {
			return fmt.Errorf("%s cannot be moved aside; if it is a mount point, unmount it: %w", name, err)
		}
	}
	return syncFolder(r.root.Open(leaving))
}

func (r *restorer) moveUp(folder string) error {
	names, err := r.content(folder)
	for _, name := range names {
		err = errors.Join(err, r.root.Rename(path.Join(folder, name), name))
	}
	return err
}

// vacant lengthens a name until nothing has it.
func (r *restorer) vacant(name string) string {
	if _, err := r.root.Lstat(name); err == nil {
		return r.vacant(name + "~")
	}
	return name
}
