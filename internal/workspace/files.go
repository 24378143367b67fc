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
)

// File describes a file of a workspace.
type File struct {
	Path     string
	Size     int64
	Modified time.Time
}

// walk visits the regular files that are not hidden, nor in a hidden folder.
func (w *Workspace) walk(visit func(path string, entry fs.DirEntry) error) error {
	return fs.WalkDir(w.root.FS(), ".", func(path string, entry fs.DirEntry, err error) error {
		hidden := path != "." && strings.HasPrefix(filepath.Base(path), ".")
		switch {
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
	slices.SortFunc(files, func(a, b File) int { return cmp.Or(b.Modified.Compare(a.Modified), cmp.Compare(a.Path, b.Path)) })
	return files, err
}

// Remove deletes a file or an empty folder.
func (w *Workspace) Remove(path string) error {
	local, err := w.local(path)
	if err != nil {
		return err
	}
	return explain(path, w.root.Remove(local))
}

// Adopt gives the workspace the files of another, which keeps them too.
// Those whose paths are taken by other content go under folder.
func (w *Workspace) Adopt(other *Workspace, folder string) error {
	return other.walk(func(from string, _ fs.DirEntry) error {
		to := from
		if _, err := w.root.Lstat(to); !errors.Is(err, fs.ErrNotExist) {
			if w.digest(to) == other.digest(from) {
				return nil
			}
			to = path.Join(folder, from)
		}
		source, _, err := other.Open(from)
		if err != nil {
			return err
		}
		defer source.Close()
		return w.Write(to, source)
	})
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
	file, _, err := w.Open(path.Join(pictures, sum))
	if err != nil {
		return nil
	}
	defer file.Close()
	data, err := io.ReadAll(io.LimitReader(file, 8<<20))
	if err != nil || fmt.Sprintf("%x", sha256.Sum256(data)) != sum {
		return nil
	}
	return data
}
