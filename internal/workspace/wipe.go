package workspace

import (
	"errors"
	"io/fs"
	"os"
)

// Wipe deletes a scope's workspace, with its pictures and originals. Links are deleted, not followed.
func (f Folders) Wipe(scope string) error {
	w, err := f.Open(scope)
	if err != nil {
		return err
	}
	// A command may have left folders that cannot be written, as Go's module cache is.
	_ = fs.WalkDir(w.own.root.FS(), ".", func(path string, entry fs.DirEntry, err error) error {
		if err == nil && entry.IsDir() {
			_ = w.own.root.Chmod(path, 0o700) // if it matters, the removal fails and says so
		}
		return nil
	})
	w.Close()
	return errors.Join(os.RemoveAll(w.Dir()), os.RemoveAll(w.Dir()+originalsSuffix))
}
