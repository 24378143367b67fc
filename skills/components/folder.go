package components

import (
	"crypto/sha256"
	"encoding/hex"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"magpie/internal/sandbox"
	"magpie/internal/workspace"
)

const (
	maxEntries     = 200
	maxFolderBytes = 16 << 20
	// coarsestClock is the longest tick of a file system's times. A file that is younger may change and keep its time.
	coarsestClock = 2 * time.Second
)

var errNoFolder = errors.New("its folder is gone")

type file struct {
	data       []byte
	executable bool
}

// content is a component's files, by their paths with slashes.
type content map[string]file

// version is a folder at one moment. If it cannot run, err says why and the rest is empty.
type version struct {
	manifest
	hash string
	err  error
}

// sighting is a version, with the stamp that the folder had just before it was read.
type sighting struct {
	version
	stamp string
}

func (c content) paths() []string { return slices.Sorted(maps.Keys(c)) }

func (c content) hash() string {
	sum := sha256.New()
	for _, path := range c.paths() {
		fmt.Fprintf(sum, "%q %t %d\n%s", path, c[path].executable, len(c[path].data), c[path].data)
	}
	return hex.EncodeToString(sum.Sum(nil))
}

func (r *Registry) versionOf(c content) version {
	if _, ok := c[manifestFile]; !ok {
		return version{err: errors.New(manifestFile + " is missing")}
	}
	m, err := r.parseManifest(c[manifestFile].data)
	if err != nil {
		return version{err: err}
	}
	return version{manifest: m, hash: c.hash()}
}

// look returns a folder's present version. It opens no file unless a name, size, mode or time has changed.
func (r *Registry) look(name string) version {
	var stamp strings.Builder
	settled := true
	err := walk(filepath.Join(r.Dir, name), func(_ *os.Root, path string, info fs.FileInfo) error {
		fmt.Fprintf(&stamp, "%q %d %d %d\n", path, info.Size(), info.Mode(), info.ModTime().UnixNano())
		settled = settled && time.Since(info.ModTime()).Abs() > coarsestClock
		return nil
	})
	if err != nil {
		r.sightings.Delete(name)
		return version{err: err}
	}
	if last, ok := r.sightings.Load(name); ok && last.(sighting).stamp == stamp.String() {
		return last.(sighting).version
	}
	_, v := r.read(name)
	if settled {
		r.sightings.Store(name, sighting{v, stamp.String()})
	}
	return v
}

// read returns a folder's files, and the version that exactly those make.
func (r *Registry) read(name string) (content, version) {
	c := content{}
	err := walk(filepath.Join(r.Dir, name), func(root *os.Root, path string, info fs.FileInfo) error {
		f, err := root.Open(path)
		if err != nil {
			return err
		}
		defer f.Close()
		data, err := io.ReadAll(io.LimitReader(f, info.Size()))
		c[path] = file{data, info.Mode()&0o100 != 0}
		return err
	})
	if err != nil {
		return nil, version{err: err}
	}
	return c, r.versionOf(c)
}

// walk visits a folder's files. It refuses links, whose targets no hash of the folder would cover.
func walk(dir string, visit func(root *os.Root, path string, info fs.FileInfo) error) error {
	if info, err := os.Lstat(dir); errors.Is(err, fs.ErrNotExist) {
		return errNoFolder
	} else if err == nil && !info.IsDir() {
		return errors.New("it is a link or a file, and must be a folder")
	}
	root, err := os.OpenRoot(dir)
	if err != nil {
		return err
	}
	defer root.Close()
	entries, size := 0, int64(0)
	return workspace.Walk(root, ".", func(path string, entry fs.DirEntry, err error) error {
		if err != nil || path == "." {
			return err
		}
		if entry.IsDir() && ignored(entry.Name()) {
			return fs.SkipDir
		}
		info, err := entry.Info()
		if err != nil {
			return err
		}
		entries++
		size += info.Size()
		if entries > maxEntries || size > maxFolderBytes {
			return fmt.Errorf("it has more than %d files and folders or %d MB; list libraries under dependencies", maxEntries, maxFolderBytes>>20)
		}
		if entry.IsDir() {
			return nil
		}
		if !info.Mode().IsRegular() {
			return fmt.Errorf("%s is a link or a special file; put a copy in its place", path)
		}
		return visit(root, path, info)
	})
}

// ignored reports whether a folder of this name is no part of a component: it is neither hashed nor copied.
func ignored(name string) bool { return name == ".git" || name == "__pycache__" }

// install makes dir hold the content and nothing else. A crash leaves the old folder, none or the new one.
func (c content) install(dir string) error {
	// No component's name starts with a dot, so a draft is never taken for one.
	draft := filepath.Join(filepath.Dir(dir), "."+filepath.Base(dir))
	if err := sandbox.RemoveAll(draft); err != nil {
		return err
	}
	for path, f := range c {
		if err := f.write(filepath.Join(draft, filepath.FromSlash(path))); err != nil {
			return errors.Join(err, sandbox.RemoveAll(draft))
		}
	}
	if err := sandbox.RemoveAll(dir); err != nil {
		return err
	}
	return os.Rename(draft, dir)
}

func (f file) write(path string) error {
	if err := os.MkdirAll(filepath.Dir(path), 0o700); err != nil {
		return err
	}
	mode := fs.FileMode(0o600)
	if f.executable {
		mode = 0o700
	}
	out, err := os.OpenFile(path, os.O_WRONLY|os.O_CREATE|os.O_EXCL, mode)
	if err != nil {
		return err
	}
	_, err = out.Write(f.data)
	return errors.Join(err, out.Sync(), out.Close())
}
