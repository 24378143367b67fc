package backup

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"

	"magpie/store/bolt"
)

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
	folder := filepath.Dir(path)
	err = bolt.Compact(path, filepath.Join(folder, compacting), func(draft *os.File) error {
		if os.Geteuid() != 0 {
			return nil
		}
		o := ownerOf(old)
		return draft.Chown(o.user, o.group)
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
	return old.Size(), fresh.Size(), syncFolder(os.Open(folder))
}
