package workspace

import (
	"errors"
	"fmt"
	"path/filepath"
)

// Folder is a folder of the host that an owner has granted to a chat.
type Folder struct {
	Name, Path string
	Writable   bool
}

// Grant lets absolute paths lead into folders. One that cannot be opened is left out and
// named in the error; the others are granted. Call it before the workspace is shared.
func (w *Workspace) Grant(folders ...Folder) (failed error) {
	for _, folder := range folders {
		if !filepath.IsAbs(folder.Path) {
			failed = errors.Join(failed, fmt.Errorf("the granted folder %s needs an absolute path, not %q", folder.Name, folder.Path))
			continue
		}
		folder.Path = filepath.Clean(folder.Path)
		granted, err := openTree(folder)
		if err != nil {
			failed = errors.Join(failed, fmt.Errorf("opening the granted folder %s: %w", folder.Name, explain(folder.Path, err)))
			continue
		}
		w.granted = append(w.granted, granted)
	}
	return failed
}

// Granted lists the granted folders.
func (w *Workspace) Granted() (folders []Folder) {
	for _, granted := range w.granted {
		folders = append(folders, granted.Folder)
	}
	return folders
}
