package workspace

import (
	"bytes"
	"cmp"
	"crypto/sha256"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"path"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"magpie/internal/sandbox"
)

// File describes a file of a workspace.
type File struct {
	Path     string
	Size     int64
	Modified time.Time
}

// walk visits the regular files that are not hidden, nor in a hidden folder.
func (w *Workspace) walk(visit func(path string, entry fs.DirEntry) error) error {
	return Walk(w.own.root, ".", func(path string, entry fs.DirEntry, err error) error {
		hidden := path != "." && strings.HasPrefix(filepath.Base(path), ".")
		switch {
		case errors.Is(err, fs.ErrPermission), errors.Is(err, fs.ErrNotExist): // a command may lock or delete anything
			return nil
		case err != nil:
			return explain(path, err)
		case hidden && entry.IsDir():
			return fs.SkipDir
		case hidden || !entry.Type().IsRegular():
			return nil
		}
		return visit(path, entry)
	})
}

// Files lists the files, newest first.
func (w *Workspace) Files() (files []File, err error) {
	err = w.walk(func(path string, entry fs.DirEntry) error {
		if info, err := entry.Info(); err == nil {
			files = append(files, File{path, info.Size(), info.ModTime()})
		}
		return nil
	})
	slices.SortFunc(files, newestFirst)
	return files, err
}

func newestFirst(a, b File) int {
	return cmp.Or(b.Modified.Compare(a.Modified), cmp.Compare(a.Path, b.Path))
}

// Remove deletes a file or an empty folder at a person's own wish: the original goes too, even if the file is gone.
func (w *Workspace) Remove(path string) error {
	in, local, err := w.locateWritable(path)
	if err != nil {
		return err
	}
	err = w.remove(in, local)
	if in == w.own && (err == nil || errors.Is(err, fs.ErrNotExist)) {
		if forgot := w.forget(filepath.ToSlash(local)); !errors.Is(forgot, fs.ErrNotExist) {
			err = forgot
		}
	}
	return explain(path, err)
}

func (w *Workspace) remove(in *tree, local string) error {
	top, rest := w.split(in, local)
	root, err := in.root.OpenRoot(top)
	if err != nil {
		return err
	}
	defer root.Close()
	return root.Remove(rest)
}

// RemoveAll deletes a folder of the workspace's own, with all that it holds.
func (w *Workspace) RemoveAll(folder string) error {
	return explain(folder, sandbox.RemoveAllIn(w.own.root, folder))
}

// Adopt gives the workspace the files of another, which keeps them too, and their originals.
// Those whose paths are taken by other content go under folder. Unless all the files fit, none is copied.
func (w *Workspace) Adopt(other *Workspace, folder string) error {
	var wanted []string
	var growth int64
	moved := map[string]bool{}
	err := other.walk(func(from string, _ fs.DirEntry) error {
		_, err := w.own.root.Lstat(from)
		moved[from] = !errors.Is(err, fs.ErrNotExist) && !same(w.own.root, from, other.own.root, from)
		if moved[from] && !same(w.own.root, path.Join(folder, from), other.own.root, from) || errors.Is(err, fs.ErrNotExist) {
			wanted, growth = append(wanted, from), growth+sizeOf(other.own.root, from)
		}
		return nil
	})
	if err != nil {
		return err
	}
	if limit := w.quota.limit; limit > 0 && growth > 0 && measure(w.own.root)+growth > limit {
		return w.quota.refusal()
	}
	for _, from := range wanted {
		to := from
		if moved[from] {
			to = path.Join(folder, from)
		}
		source, info, err := openFile(other.own.root, from)
		if err != nil {
			return explain(from, err)
		}
		err = writeFile(w.own.root, to, io.LimitReader(source, info.Size()))
		source.Close()
		if err != nil {
			return explain(to, err)
		}
	}
	return w.adoptOriginals(other, folder, moved)
}

// pictures is the hidden folder of the copies that models are shown. They
// are named by content, so that a history keeps showing what it showed.
const pictures = ".pictures"

// KeepPicture stores a picture and returns its SHA-256.
func (w *Workspace) KeepPicture(data []byte) (string, error) {
	sum := fmt.Sprintf("%x", sha256.Sum256(data))
	return sum, w.Write(path.Join(pictures, sum), bytes.NewReader(data))
}

// Picture returns a kept picture, or nil if it is gone or was changed.
func (w *Workspace) Picture(sum string) []byte {
	data, err := w.ReadFile(path.Join(pictures, sum), 8<<20)
	if err != nil || fmt.Sprintf("%x", sha256.Sum256(data)) != sum {
		return nil
	}
	return data
}
