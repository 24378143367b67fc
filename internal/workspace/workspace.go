// Package workspace keeps each person's and each group's files in a folder of their own.
// Every access goes through os.Root, so neither ".." nor a link leads out of it.
//
// Start at Workspace.Open and Write. paths.go says where a path leads, and originals.go keeps what people sent.
package workspace

import (
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"syscall"

	"magpie/internal/sandbox"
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
	return errors.Join(sandbox.RemoveAll(dir), sandbox.RemoveAll(dir+originalsSuffix), sandbox.RemoveAll(dir+peersSuffix))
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

// escape gives different ids different folder names, none of them empty or special.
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
	file, info, err := openFile(in.root, local)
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
	data, err := io.ReadAll(io.LimitReader(file, limit+1))
	if int64(len(data)) > limit {
		return nil, explain(path, ErrTooLarge)
	}
	return data, explain(path, err)
}

func openFile(root *os.Root, path string) (*os.File, fs.FileInfo, error) {
	// Without O_NONBLOCK, opening a named pipe would wait for a writer.
	file, err := root.OpenFile(path, os.O_RDONLY|syscall.O_NONBLOCK, 0)
	if err != nil {
		return nil, nil, err
	}
	info, err := file.Stat()
	if err == nil && !info.Mode().IsRegular() && !info.IsDir() {
		err = errors.New("not a regular file")
	}
	if err != nil {
		return nil, nil, errors.Join(err, file.Close())
	}
	return file, info, nil
}

// Write replaces or creates a file, with its folders. A crash leaves the old content or the new, except
// in a granted file whose owner cannot be kept otherwise than by writing in place.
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
	old := sizeOf(in.root, local)
	draft, err := writeDraft(in.root, filepath.Dir(local), w.quota.cut(content, old))
	if err != nil {
		return explain(path, err)
	}
	defer discard(in.root, draft)
	if err := w.quota.admit(in.root, draft, old); err != nil {
		return explain(path, err)
	}
	return explain(path, replace(in.root, draft, local))
}

func exists(root *os.Root, path string) bool {
	_, err := root.Lstat(path)
	return err == nil
}

// explain words an error without the host's paths or the names of system calls.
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
