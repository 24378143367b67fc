// Package workspace keeps each person's and each group's files in a folder of their own.
// Every access goes through os.Root, so neither ".." nor a link leads out of it.
//
// Start at Workspace.Open and Write. paths.go decides where a path leads, downloads.go keeps
// what people sent, and limit.go bounds the disk that a workspace takes.
package workspace

import (
	"bytes"
	"cmp"
	"crypto/sha256"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"time"

	"magpie/internal/safefs"
)

// ErrTooLarge says that a file is over the limit given to ReadFile or Spool.Take.
var ErrTooLarge = errors.New("the file is over the chat's limit")

// Folders is the folder that holds all workspaces.
type Folders string

// Open opens a scope's workspace, creating it if need be.
func (f Folders) Open(scope string) (*Workspace, error) { return openDir(f.dirOf(scope)) }

// Has reports whether a scope's workspace has an entry of that name, without creating the workspace.
func (f Folders) Has(scope, name string) bool {
	_, err := os.Lstat(filepath.Join(f.dirOf(scope), name))
	return err == nil
}

// Wipe deletes a scope's workspace, with its pictures and originals. Links are deleted, not followed.
func (f Folders) Wipe(scope string) error {
	dir := f.dirOf(scope)
	return errors.Join(safefs.RemoveAll(dir), safefs.RemoveAll(dir+originalsSuffix), safefs.RemoveAll(dir+peersSuffix))
}

// dirOf gives the scope "telegram:1001" the folder telegram/1001.
func (f Folders) dirOf(scope string) string {
	channel, id, _ := strings.Cut(scope, ":")
	return filepath.Join(string(f), escape(channel), escape(id))
}

func openDir(dir string) (*Workspace, error) {
	if err := os.MkdirAll(dir, 0o700); err != nil {
		return nil, fmt.Errorf("creating the workspace: %w", err)
	}
	own, err := openTree(Folder{Path: dir, Writable: true})
	if err != nil {
		return nil, fmt.Errorf("opening the workspace: %w", err)
	}
	return &Workspace{own: own}, nil
}

// escape turns an id into a folder name that is unique to it, and is never empty or special.
func escape(id string) string {
	if id == "" {
		return "%"
	}
	var name strings.Builder
	for _, b := range []byte(id) {
		if b == '-' || b == '_' || '0' <= b && b <= '9' || 'a' <= b && b <= 'z' || 'A' <= b && b <= 'Z' {
			name.WriteByte(b)
		} else {
			fmt.Fprintf(&name, "%%%02X", b)
		}
	}
	return name.String()
}

// Workspace is one scope's folder, and the host's folders granted to it. Its errors name paths as the caller gave them.
type Workspace struct {
	own     *tree
	granted []*tree
	quota   quota
}

// Close frees the folders' handles.
func (w *Workspace) Close() {
	w.own.root.Close()
	for _, granted := range w.granted {
		granted.root.Close()
	}
}

// Dir is the folder's path on the host.
func (w *Workspace) Dir() string { return w.own.Path }

// Open opens a regular file or a folder for reading.
func (w *Workspace) Open(path string) (*os.File, fs.FileInfo, error) {
	in, local, err := w.locate(path)
	if err != nil {
		return nil, nil, err
	}
	file, info, err := safefs.Open(in.root, local)
	return file, info, explain(path, err)
}

// ReadFile reads a whole file, or fails with ErrTooLarge if that has more than limit bytes.
func (w *Workspace) ReadFile(path string, limit int64) ([]byte, error) {
	file, info, err := w.Open(path)
	if err != nil {
		return nil, err
	}
	defer file.Close()
	if info.IsDir() {
		return nil, fmt.Errorf("%s is a folder; give a file's name", path)
	}
	data, err := io.ReadAll(safefs.Limit(file, limit, ErrTooLarge))
	return data, explain(path, err)
}

// Write replaces or creates a file, with its folders. A crash leaves the old content or the new, unless the file
// is in a granted folder and has to be written in place to keep its owner.
// A link to a file of the same tree is followed, and any other link is replaced.
func (w *Workspace) Write(path string, content io.Reader) error {
	in, local, err := w.locateWritable(w.follow(path))
	if err != nil {
		return err
	}
	if info, err := in.root.Stat(local); err == nil && info.IsDir() {
		return fmt.Errorf("%s is a folder; give a file's name", path)
	}
	if in != w.own {
		return explain(path, w.writeGranted(in, local, content))
	}
	return explain(path, w.writeOwn(local, content))
}

// writeOwn writes within the limit. A file that is replaced keeps its mode.
func (w *Workspace) writeOwn(name string, content io.Reader) error {
	root := w.own.root
	oldSize := sizeOf(root, name)
	draft, err := safefs.WriteDraft(root, name, w.quota.limitReader(content, oldSize))
	if err != nil {
		return err
	}
	defer draft.Discard()
	if err := w.quota.reserve(root, draft, oldSize); err != nil {
		return err
	}
	if old, err := root.Stat(name); err == nil {
		if err := draft.Chmod(old.Mode().Perm()); err != nil {
			return err
		}
	}
	return draft.Replace(name)
}

// File describes a file of a workspace.
type File struct {
	Path     string
	Size     int64
	Modified time.Time
}

// Files lists the regular files, newest first, except hidden ones and those in hidden folders.
func (w *Workspace) Files() (files []File, err error) {
	hidden := func(entry safefs.Entry) bool { return strings.HasPrefix(entry.Name(), ".") }
	for entry, err := range safefs.Walk(w.own.root, hidden) {
		switch {
		case errors.Is(err, fs.ErrPermission), errors.Is(err, syscall.ENAMETOOLONG): // a command can cause either
		case err != nil:
			return nil, explain(entry.Path, err)
		case entry.Mode().IsRegular():
			files = append(files, File{entry.Path, entry.Size(), entry.ModTime()})
		}
	}
	slices.SortFunc(files, newestFirst)
	return files, nil
}

func newestFirst(a, b File) int {
	return cmp.Or(b.Modified.Compare(a.Modified), cmp.Compare(a.Path, b.Path))
}

// Remove deletes a file or an empty folder because a person asked. It deletes the original too, even if the file is gone.
func (w *Workspace) Remove(path string) error {
	in, local, err := w.locateWritable(path)
	if err != nil {
		return err
	}
	err = w.remove(in, local)
	if in == w.own && (err == nil || errors.Is(err, fs.ErrNotExist)) {
		if originalErr := w.removeOriginal(filepath.ToSlash(local)); !errors.Is(originalErr, fs.ErrNotExist) {
			err = originalErr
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
	return explain(folder, safefs.RemoveAllIn(w.own.root, folder))
}

// Adopt copies the files and originals of another workspace into this one. A file whose path
// is taken by other content goes under folder. Unless all the files fit, none is copied.
func (w *Workspace) Adopt(other *Workspace, folder string) error {
	files, err := other.Files()
	if err != nil {
		return err
	}
	ours, theirs := w.own.root, other.own.root
	moved := map[string]bool{}
	targets, growth := planCopies(theirs, ours, ".", files, folder, moved)
	if limit := w.quota.limit; limit > 0 && growth > 0 && measure(ours)+growth > limit {
		return w.quota.errFull()
	}
	for source, target := range targets {
		if err := safefs.CopyFile(theirs, source, ours, target); err != nil {
			return explain(target, err)
		}
	}
	return w.adoptOriginals(other, folder, moved)
}

// planCopies maps the files that to lacks to their new paths, and adds up their sizes. In both roots, paths start at dir.
// A file goes under folder if it is in moved. It is added to moved if its path is taken by other content.
func planCopies(from, to *os.Root, dir string, files []File, folder string, moved map[string]bool) (targets map[string]string, growth int64) {
	targets = map[string]string{}
	for _, file := range files {
		source := path.Join(dir, file.Path)
		target := source
		if _, err := to.Lstat(target); moved[file.Path] || !errors.Is(err, fs.ErrNotExist) && !safefs.Equal(to, target, from, source) {
			target, moved[file.Path] = path.Join(dir, folder, file.Path), true
		}
		if !safefs.Equal(to, target, from, source) {
			targets[file.Path] = target
			growth += file.Size
		}
	}
	return targets, growth
}

// pictures is the hidden folder of the copies that models are shown. They
// are named by content, so a history always shows the same picture.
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

// explain rewrites an error to name path, and leave out the host's paths and the names of system calls.
func explain(path string, err error) error {
	if err == nil {
		return nil
	}
	if errors.Is(err, fs.ErrNotExist) {
		return fmt.Errorf("%s: %w", path, fs.ErrNotExist)
	}
	if errno, ok := errors.AsType[syscall.Errno](err); ok {
		err = errno
	} else if failed, ok := errors.AsType[*fs.PathError](err); ok {
		err = failed.Err
	}
	return fmt.Errorf("%s: %w", path, err)
}
