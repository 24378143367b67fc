package components

import (
	"archive/tar"
	"bytes"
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

	"magpie/internal/safefs"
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

// cachedVersion is a version, with the names, sizes, modes and times that its files had just before they were read.
type cachedVersion struct {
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

// currentVersion returns a folder's present version. It opens no file unless a name, size, mode or time has changed.
func (r *Registry) currentVersion(name string) version {
	var stamp strings.Builder
	settled := true
	err := walk(filepath.Join(r.Dir, name), func(entry safefs.Entry) error {
		fmt.Fprintf(&stamp, "%q %d %d %d\n", entry.Path, entry.Size(), entry.Mode(), entry.ModTime().UnixNano())
		settled = settled && time.Since(entry.ModTime()).Abs() > coarsestClock
		return nil
	})
	if err != nil {
		r.versions.Delete(name)
		return version{err: err}
	}
	if last, ok := r.versions.Load(name); ok && last.(cachedVersion).stamp == stamp.String() {
		return last.(cachedVersion).version
	}
	_, v := r.read(name)
	if settled {
		r.versions.Store(name, cachedVersion{v, stamp.String()})
	}
	return v
}

// read returns a folder's files, and the version that exactly those make.
func (r *Registry) read(name string) (content, version) {
	c := content{}
	err := walk(filepath.Join(r.Dir, name), func(entry safefs.Entry) error {
		_, f, err := entry.Open()
		if err != nil {
			return err
		}
		defer f.Close()
		data, err := io.ReadAll(io.LimitReader(f, entry.Size()))
		c[entry.Path] = file{data, entry.Mode()&0o100 != 0}
		return err
	})
	if err != nil {
		return nil, version{err: err}
	}
	return c, r.versionOf(c)
}

// walk visits a folder's files. It refuses links, whose targets no hash of the folder would cover.
func walk(dir string, visit func(safefs.Entry) error) error {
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
	for entry, err := range safefs.Walk(root, func(e safefs.Entry) bool { return e.IsDir() && ignored(e.Name()) }) {
		if err != nil {
			return err
		}
		entries++
		size += entry.Size()
		switch {
		case entries > maxEntries || size > maxFolderBytes:
			return fmt.Errorf("it has more than %d files and folders or %d MB; list libraries under dependencies", maxEntries, maxFolderBytes>>20)
		case entry.Mode().IsRegular():
			if err := visit(entry); err != nil {
				return err
			}
		case !entry.IsDir():
			return fmt.Errorf("%s is a link or a special file; put a copy in its place", entry.Path)
		}
	}
	return nil
}

// ignored reports whether a folder of this name is no part of a component: it is neither hashed nor copied.
func ignored(name string) bool { return name == ".git" || name == "__pycache__" }

// install makes dir hold the content and nothing else. A crash leaves the old folder, none or the new one.
func (c content) install(dir string) error {
	// No component's name starts with a dot, so a draft is never taken for one.
	draft := filepath.Join(filepath.Dir(dir), "."+filepath.Base(dir))
	if err := safefs.RemoveAll(draft); err != nil {
		return err
	}
	if err := c.write(draft); err != nil {
		return errors.Join(err, safefs.RemoveAll(draft))
	}
	if err := safefs.RemoveAll(dir); err != nil {
		return err
	}
	return os.Rename(draft, dir)
}

func (c content) write(dir string) error {
	root, err := safefs.MkdirRoot(dir)
	if err != nil {
		return err
	}
	defer root.Close()
	out := safefs.Extractor{Root: root, Sync: true}
	for path, f := range c {
		header := &tar.Header{Name: path, Mode: 0o600}
		if f.executable {
			header.Mode = 0o700
		}
		if err := out.Extract(header, bytes.NewReader(f.data)); err != nil {
			return err
		}
	}
	return out.Finish()
}
