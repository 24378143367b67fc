package workspace

import (
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path"
	"path/filepath"
	"slices"
	"strings"
	"time"
)

// The originals of the files that people sent lie beside the workspace, out of every tool's reach.
const (
	originalsSuffix = ".originals" // escape leaves no dot in a workspace's name
	// copies holds each original under its file's path.
	copies = "copies"
	// marks holds, under the same path, an empty file dated when Sweep first found the file changed or gone.
	marks = "marks"
)

// ErrNoOriginal says that there is nothing to restore a file from.
var ErrNoOriginal = errors.New("no original of it is kept")

// originals opens the folder of the originals, which exists once a file has been sent.
func (w *Workspace) originals() (*os.Root, error) { return os.OpenRoot(w.Dir() + originalsSuffix) }

func (w *Workspace) createOriginals() (*os.Root, error) {
	if err := os.MkdirAll(w.Dir()+originalsSuffix, 0o700); err != nil {
		return nil, err
	}
	return w.originals()
}

// keep makes a file's present content its original.
func (w *Workspace) keep(kept *os.Root, file string) error {
	content, info, err := openFile(w.own.root, file)
	if err != nil {
		return err
	}
	defer content.Close()
	if err := writeFile(kept, path.Join(copies, file), io.LimitReader(content, info.Size())); err != nil {
		return err
	}
	w.settle(kept, file)
	return nil
}

// settle notes that a file equals its original, by giving both one time.
func (w *Workspace) settle(kept *os.Root, file string) {
	now := time.Now()
	_ = w.own.root.Chtimes(file, now, now) // without it, changed only takes longer
	_ = kept.Chtimes(path.Join(copies, file), now, now)
	discard(kept, path.Join(marks, file))
}

// changed reports whether a file is gone or differs from its original. It reads
// neither if their times are equal, which can only keep an original longer.
func (w *Workspace) changed(kept *os.Root, file string, original fs.FileInfo) bool {
	present, err := w.own.root.Lstat(file)
	if err == nil && present.Size() == original.Size() && present.ModTime().Equal(original.ModTime()) {
		return false
	}
	return !same(w.own.root, file, kept, path.Join(copies, file))
}

func eachOriginal(kept *os.Root, visit func(file string, original fs.FileInfo)) {
	eachFile(kept, copies, func(name string, info fs.FileInfo) {
		if !isDraft(name) {
			visit(strings.TrimPrefix(name, copies+"/"), info)
		}
	})
}

// Restorable lists the originals whose files have been changed or deleted, newest first.
func (w *Workspace) Restorable() (files []File) {
	kept, err := w.originals()
	if err != nil {
		return nil
	}
	defer kept.Close()
	eachOriginal(kept, func(file string, original fs.FileInfo) {
		if w.changed(kept, file, original) {
			files = append(files, File{file, original.Size(), original.ModTime()})
		}
	})
	slices.SortFunc(files, newestFirst)
	return files
}

// Restore makes a file what it was when a person sent it. Whatever
// else is in its place moves to a new path, which is returned.
func (w *Workspace) Restore(file string) (moved string, err error) {
	in, local, err := w.locate(file)
	if err != nil {
		return "", err
	}
	if in != w.own {
		return "", explain(file, ErrNoOriginal)
	}
	moved, err = w.restore(filepath.ToSlash(local))
	return moved, explain(file, err)
}

func (w *Workspace) restore(file string) (moved string, err error) {
	kept, err := w.originals()
	if err != nil {
		return "", ErrNoOriginal
	}
	defer kept.Close()
	original, info, err := openFile(kept, path.Join(copies, file))
	if err != nil {
		return "", ErrNoOriginal
	}
	defer original.Close()
	root := w.own.root
	if info.IsDir() {
		return "", ErrNoOriginal
	}
	if same(root, file, kept, path.Join(copies, file)) {
		return "", nil
	}
	draft, err := writeDraft(root, path.Dir(file), original)
	if err != nil {
		return "", err
	}
	defer discard(root, draft)
	if err := w.quota.admit(root, draft, 0); err != nil {
		return "", err
	}
	if exists(root, file) {
		if moved, err = w.moveAside(kept, file); err != nil {
			return "", err
		}
	}
	if err := replace(root, draft, file); err != nil {
		return moved, err
	}
	w.settle(kept, file)
	return moved, nil
}

func (w *Workspace) moveAside(kept *os.Root, file string) (string, error) {
	stem, extension := splitName(path.Base(file))
	for n := 1; ; n++ {
		aside := path.Join(path.Dir(file), numbered(stem+"-changed", n, extension))
		if !exists(w.own.root, aside) && !exists(kept, path.Join(copies, aside)) {
			return aside, w.own.root.Rename(file, aside)
		}
	}
}

// forget deletes a file's original. Without one it fails with fs.ErrNotExist.
func (w *Workspace) forget(file string) error {
	kept, err := w.originals()
	if err != nil {
		return err
	}
	defer kept.Close()
	if info, err := kept.Lstat(path.Join(copies, file)); err != nil || info.IsDir() {
		return fs.ErrNotExist
	}
	discard(kept, path.Join(marks, file))
	return kept.Remove(path.Join(copies, file))
}

// roomForOriginals bounds what sending and deleting can pile up within a week.
func (w *Workspace) roomForOriginals(kept *os.Root, size int64) error {
	if limit := 2 * w.quota.limit; limit > 0 && measure(kept)+size > limit {
		return fmt.Errorf("%w: the originals of changed and deleted files may take %s; delete some with /files delete PATH", ErrFull, Size(limit))
	}
	return nil
}

// adoptOriginals copies another workspace's originals. Those of the files that
// were moved, and those whose paths are taken by other originals, go under folder.
func (w *Workspace) adoptOriginals(other *Workspace, folder string, moved map[string]bool) (failed error) {
	theirs, err := other.originals()
	if errors.Is(err, fs.ErrNotExist) {
		return nil
	} else if err != nil {
		return err
	}
	defer theirs.Close()
	kept, err := w.createOriginals()
	if err != nil {
		return err
	}
	defer kept.Close()
	var growth int64
	eachOriginal(theirs, func(file string, original fs.FileInfo) {
		if name := path.Join(copies, file); !same(kept, name, theirs, name) {
			growth += original.Size()
		}
	})
	if err := w.roomForOriginals(kept, growth); err != nil {
		return err
	}
	eachOriginal(theirs, func(file string, _ fs.FileInfo) {
		from := path.Join(copies, file)
		to := from
		if moved[file] || exists(kept, to) && !same(kept, to, theirs, from) {
			to = path.Join(copies, folder, file)
		}
		original, err := theirs.Open(from)
		if err == nil {
			defer original.Close()
			err = writeFile(kept, to, original)
		}
		failed = errors.Join(failed, explain(file, err))
	})
	return failed
}
