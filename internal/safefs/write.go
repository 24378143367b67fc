package safefs

import (
	"archive/tar"
	"crypto/rand"
	"errors"
	"io"
	"io/fs"
	"os"
	"path"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"syscall"
)

const (
	draftPrefix = ".draft-"
	draftRandom = 26 // characters after the prefix
)

// Draft is an open file under a temporary name. Replace or Publish flushes it to disk and gives it
// its real name, so a crash leaves the old content there or the new. Always defer Discard.
type Draft struct {
	*os.File
	root   *os.Root
	name   string
	finish func() error // flushes and closes the file, once
}

// NewDraft creates an empty, private draft under a name that must be free.
func NewDraft(root *os.Root, name string) (*Draft, error) {
	file, err := root.OpenFile(name, os.O_RDWR|os.O_CREATE|os.O_EXCL, 0o600)
	if err != nil {
		return nil, err
	}
	finish := sync.OnceValue(func() error { return errors.Join(file.Sync(), file.Close()) })
	return &Draft{file, root, name, finish}, nil
}

// WriteDraft copies content into a hidden draft beside a name, and creates the folders on the way.
func WriteDraft(root *os.Root, beside string, content io.Reader) (*Draft, error) {
	if len(beside) > maxPath { // no walk would reach it
		return nil, syscall.ENAMETOOLONG
	}
	dir := filepath.Dir(beside)
	if err := root.MkdirAll(dir, 0o700); err != nil {
		return nil, err
	}
	draft, err := NewDraft(root, filepath.Join(dir, draftPrefix+rand.Text()[:draftRandom]))
	if err != nil {
		return nil, err
	}
	if _, err := io.Copy(draft.File, content); err != nil {
		draft.Discard()
		return nil, err
	}
	return draft, nil
}

// IsDraft reports whether WriteDraft made a file. It is false for a person's ".draft-notes".
func IsDraft(name string) bool {
	random, ok := strings.CutPrefix(filepath.Base(name), draftPrefix)
	return ok && len(random) == draftRandom && random == strings.ToUpper(random)
}

// Path is the draft's name within its root.
func (d *Draft) Path() string { return d.name }

// Replace renames the draft to name, over whatever file has that.
func (d *Draft) Replace(name string) error {
	if err := d.finish(); err != nil {
		return err
	}
	if err := d.root.Rename(d.name, name); err != nil {
		return err
	}
	return SyncDir(d.root, filepath.Dir(name))
}

// Publish is Replace for a name that must be free. Otherwise it fails with fs.ErrExist, and can be tried with another.
func (d *Draft) Publish(name string) error {
	if err := d.finish(); err != nil {
		return err
	}
	// Unlike a rename, a link cannot overwrite what someone else has just saved.
	if d.root.Link(d.name, name) == nil {
		d.Discard()
		return SyncDir(d.root, filepath.Dir(name))
	}
	if Exists(d.root, name) {
		return fs.ErrExist
	}
	return d.Replace(name) // the file system has no links
}

// Discard closes the draft, and deletes it unless it has been given its real name.
func (d *Draft) Discard() {
	d.Close()
	_ = d.root.Remove(d.name)
}

// WriteFile creates or replaces a private file, with its folders, atomically.
func WriteFile(root *os.Root, name string, content io.Reader) error {
	draft, err := WriteDraft(root, name, content)
	if err != nil {
		return err
	}
	defer draft.Discard()
	return draft.Replace(name)
}

// CopyFile is WriteFile with the content of another file, of which it takes no more than was there at the start.
func CopyFile(from *os.Root, source string, to *os.Root, target string) error {
	file, info, err := Open(from, source)
	if err != nil {
		return err
	}
	defer file.Close()
	return WriteFile(to, target, io.LimitReader(file, info.Size()))
}

// CreateFile creates a private file at a trusted path, with its folders, atomically. It fails with fs.ErrExist if there is one.
func CreateFile(path string, content io.Reader) error {
	root, err := MkdirRoot(filepath.Dir(path))
	if err != nil {
		return err
	}
	defer root.Close()
	draft, err := WriteDraft(root, filepath.Base(path), content)
	if err != nil {
		return err
	}
	defer draft.Discard()
	return draft.Publish(filepath.Base(path))
}

// Extractor fills a folder with the entries of an archive or of a walk. It overwrites nothing.
type Extractor struct {
	Root *os.Root
	Sync bool // flush everything to disk
	dirs []*tar.Header
}

// Extract creates a folder, a link or else a file, with the folders above it.
// A folder stays private and writable until Finish.
func (x *Extractor) Extract(header *tar.Header, content io.Reader) error {
	if err := x.Root.MkdirAll(path.Dir(header.Name), 0o700); err != nil {
		return err
	}
	switch header.Typeflag {
	case tar.TypeDir:
		x.dirs = append(x.dirs, header)
		return x.Root.Mkdir(header.Name, 0o700)
	case tar.TypeSymlink:
		return x.Root.Symlink(header.Linkname, header.Name)
	}
	file, err := x.Root.OpenFile(header.Name, os.O_WRONLY|os.O_CREATE|os.O_EXCL, 0o600)
	if err != nil {
		return err
	}
	_, err = io.Copy(file, content)
	err = errors.Join(err, file.Chmod(fs.FileMode(header.Mode).Perm()))
	if x.Sync {
		err = errors.Join(err, file.Sync())
	}
	return errors.Join(err, file.Close(), x.Root.Chtimes(header.Name, header.ModTime, header.ModTime))
}

// Finish gives the extracted folders their modes and times, innermost first.
func (x *Extractor) Finish() (err error) {
	for _, dir := range slices.Backward(x.dirs) {
		if x.Sync {
			err = errors.Join(err, SyncDir(x.Root, dir.Name))
		}
		err = errors.Join(err, x.Root.Chtimes(dir.Name, dir.ModTime, dir.ModTime), x.Root.Chmod(dir.Name, fs.FileMode(dir.Mode).Perm()))
	}
	if x.Sync {
		err = errors.Join(err, SyncDir(x.Root, "."))
	}
	return err
}
