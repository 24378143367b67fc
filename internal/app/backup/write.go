package backup

import (
	"archive/tar"
	"bufio"
	"bytes"
	"compress/gzip"
	"context"
	"crypto/rand"
	"crypto/sha256"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"maps"
	"os"
	"path"
	"path/filepath"
	"slices"
	"time"

	"magpie/internal/safefs"
	"magpie/store/bolt"
)

// attempts is how often a file or the store is read if it changes meanwhile.
const attempts = 5

// Backup copies a data folder, in which a daemon may be working.
type Backup struct {
	Dir     string
	Version string
	// Snapshot writes the store as one bbolt file. It may be called more than once.
	Snapshot func(io.Writer) error
	Progress func(Count)
	// Warn is told of each path that is not saved as it should be, and why.
	Warn func(path, why string)
}

// writer is one run of a Backup.
type writer struct {
	Backup
	meter    meter
	entries  *tar.Writer
	manifest bytes.Buffer
	scratch  *safefs.Draft       // holds each file until its size is certain
	own      []fs.FileInfo       // the archive and its drafts, which may lie in Dir
	spooled  map[string]*os.File // by path; held open, since sending a file deletes it
}

// Write makes a private archive at a path, which appears whole or not at all. It replaces only an earlier backup.
func (b Backup) Write(ctx context.Context, archive string) (Count, error) {
	if err := CheckWhole(b.Dir); err != nil {
		return Count{}, err
	}
	if err := checkReplaceable(archive); err != nil {
		return Count{}, err
	}
	root, err := os.OpenRoot(b.Dir)
	if err != nil {
		return Count{}, fmt.Errorf("data_dir cannot be read: %w", err)
	}
	defer root.Close()
	w := &writer{Backup: b, meter: meter{ctx: ctx, report: b.Progress}, spooled: map[string]*os.File{}}
	defer func() {
		for _, file := range w.spooled {
			file.Close()
		}
	}()
	folder, err := os.OpenRoot(filepath.Dir(archive))
	if err != nil {
		return Count{}, fmt.Errorf("the backup needs a folder that exists: %w", err)
	}
	defer folder.Close()
	draft, err := newDraft(folder)
	if err != nil {
		return Count{}, err
	}
	defer draft.Discard()
	if w.scratch, err = newDraft(folder); err != nil {
		return Count{}, err
	}
	defer w.scratch.Discard()
	w.own = statAll(archive, draft.Name(), w.scratch.Name())

	buffered := bufio.NewWriterSize(draft, 1<<16)
	zipped := gzip.NewWriter(buffered)
	w.entries = tar.NewWriter(zipped)
	if err := w.addAll(root); err != nil {
		return Count{}, err
	}
	if err := errors.Join(w.entries.Close(), zipped.Close(), buffered.Flush()); err != nil {
		return Count{}, err
	}
	return w.meter.Count, draft.Replace(filepath.Base(archive))
}

func checkReplaceable(archive string) error {
	info, err := os.Lstat(archive)
	if err != nil || info.Mode().IsRegular() && info.Size() == 0 {
		return nil // any other problem shows when the archive is written
	}
	if info.Mode().IsRegular() {
		file, err := os.Open(archive)
		if err != nil {
			return err
		}
		defer file.Close()
		if _, err := newReader(file); !errors.Is(err, errNotBackup) {
			return nil
		}
	}
	return fmt.Errorf("%s exists and is not a backup; name a new file, such as magpie.tar.gz", archive)
}

func newDraft(folder *os.Root) (*safefs.Draft, error) {
	draft, err := safefs.NewDraft(folder, ".magpie-backup-"+rand.Text())
	if err != nil {
		return nil, fmt.Errorf("the backup needs a folder that this user can write, which %s is not: %w", folder.Name(), err)
	}
	return draft, nil
}

// statAll describes those of the paths that exist.
func statAll(paths ...string) (infos []fs.FileInfo) {
	for _, path := range paths {
		if info, err := os.Stat(path); err == nil {
			infos = append(infos, info)
		}
	}
	return infos
}

func containsFile(infos []fs.FileInfo, info fs.FileInfo) bool {
	return slices.ContainsFunc(infos, func(other fs.FileInfo) bool { return os.SameFile(info, other) })
}

// addAll takes the store first, so that no file is older than the history that refers to it.
func (w *writer) addAll(root *os.Root) error {
	top, err := root.Stat(".")
	if err != nil {
		return err
	}
	label, _ := json.Marshal(Label{format, w.Version, time.Now(), ownerOf(top).name()}) // it has only plain fields
	if err := w.addText(labelName, label); err != nil {
		return err
	}
	if err := w.snapshot(root); err != nil {
		return err
	}
	if err := w.addScratch(StoreFile, 0o600, time.Now()); err != nil {
		return err
	}
	if err := w.addTree(root); err != nil {
		return err
	}
	return w.addText(manifestName, w.manifest.Bytes())
}

// snapshot copies the store to scratch, and opens the files that its outgoing messages need. If one was sent and deleted
// first, it tries again, as the next copy will not need it. A file that is missing twice was already lost.
func (w *writer) snapshot(root *os.Root) error {
	missing := map[string]bool{}
	for range attempts {
		w.openSpool(root)
		if err := errors.Join(w.clearScratch(), w.Snapshot(w.scratch)); err != nil {
			return fmt.Errorf("copying the store: %w", err)
		}
		w.openSpool(root)
		if err := bolt.Scrub(w.scratch.File); err != nil {
			return fmt.Errorf("the store is not saved, and any earlier backup is left as it was: %w", err)
		}
		needed, err := bolt.Spooled(w.scratch.Name())
		if err != nil {
			return fmt.Errorf("reading the copy of the store: %w", err)
		}
		complete := true
		for _, name := range needed {
			if w.spooled[path.Join(spoolFolder, name)] == nil && !missing[name] {
				complete, missing[name] = false, true
			}
		}
		if complete {
			return nil
		}
	}
	return errors.New("files are being sent faster than they can be saved; try again")
}

func (w *writer) openSpool(root *os.Root) {
	entries, _ := fs.ReadDir(root.FS(), spoolFolder) // addTree warns of what cannot be read
	for _, entry := range entries {
		if name := path.Join(spoolFolder, entry.Name()); w.spooled[name] == nil && entry.Type().IsRegular() {
			if file, err := root.Open(name); err == nil {
				w.spooled[name] = file
			}
		}
	}
}

// addTree adds the rest of the data folder. People control their workspaces,
// so an entry that cannot be read gives only a warning, and does not fail the whole backup.
func (w *writer) addTree(root *os.Root) error {
	for entry, err := range safefs.Walk(root, w.skips) {
		if entry.Path == "." {
			return err
		}
		var header *tar.Header
		var file *os.File
		if err == nil {
			header, file, err = entry.Open()
		}
		if err == nil {
			if err := w.addEntry(*header, file); err != nil {
				return err
			}
		} else if !errors.Is(err, fs.ErrNotExist) {
			w.Warn(entry.Path, "is left out: "+err.Error())
		}
	}
	return nil
}

// skips reports whether an entry does not belong in a backup, or is added apart from the walk.
func (w *writer) skips(entry safefs.Entry) bool {
	name := entry.Path
	if name == StoreFile || name == snapshotFolder || path.Dir(name) == "." && transient(name) {
		return true
	}
	return w.spooled[name] != nil || entry.IsSpecial() || containsFile(w.own, entry.FileInfo)
}

// addEntry adds a folder, a link or a file, which it closes.
func (w *writer) addEntry(header tar.Header, file *os.File) error {
	name := header.Name
	header.Name = path.Join(dataName, name)
	switch {
	case header.Typeflag == tar.TypeReg:
		defer file.Close()
		return w.addFile(name, file)
	case header.Typeflag == tar.TypeDir:
		header.Name += "/"
	case path.Dir(name) == ".":
		w.Warn(name, "is a link, and what it leads to is not saved")
	}
	if err := w.addHeader(header); err != nil || header.Typeflag != tar.TypeDir || name != spoolFolder {
		return err
	}
	for _, name := range slices.Sorted(maps.Keys(w.spooled)) {
		if err := w.addFile(name, w.spooled[name]); err != nil {
			return err
		}
	}
	return nil
}

// addFile reads a file again if it changed while it was read. If it keeps changing, the last copy is kept.
func (w *writer) addFile(name string, file *os.File) error {
	for try := 1; ; try++ {
		before, err := file.Stat()
		if err := errors.Join(err, w.clearScratch()); err != nil {
			return err
		}
		if _, err := io.Copy(w.scratch.File, io.NewSectionReader(file, 0, before.Size())); err != nil {
			return err
		}
		after, err := file.Stat()
		if err != nil {
			return err
		}
		if after.Size() != before.Size() || !after.ModTime().Equal(before.ModTime()) {
			if try < attempts {
				continue
			}
			w.Warn(name, "kept changing, so its copy may be inconsistent")
		}
		return w.addScratch(name, before.Mode(), before.ModTime())
	}
}

func (w *writer) clearScratch() error {
	_, err := w.scratch.Seek(0, io.SeekStart)
	return errors.Join(err, w.scratch.Truncate(0))
}

func (w *writer) addScratch(name string, mode fs.FileMode, modified time.Time) error {
	size, err := w.scratch.Seek(0, io.SeekEnd)
	if err != nil {
		return err
	}
	name = path.Join(dataName, name)
	if err := w.addHeader(tar.Header{Typeflag: tar.TypeReg, Name: name, Size: size, Mode: int64(mode.Perm()), ModTime: modified}); err != nil {
		return err
	}
	sum := sha256.New()
	w.meter.Files++
	_, err = io.Copy(io.MultiWriter(w.entries, sum, &w.meter), io.NewSectionReader(w.scratch, 0, size))
	w.manifest.WriteString(manifestLine(name, sum.Sum(nil)))
	return err
}

func (w *writer) addText(name string, text []byte) error {
	if err := w.addHeader(tar.Header{Typeflag: tar.TypeReg, Name: name, Size: int64(len(text)), Mode: 0o600, ModTime: time.Now()}); err != nil {
		return err
	}
	_, err := w.entries.Write(text)
	return err
}

func (w *writer) addHeader(header tar.Header) error {
	header.Format = tar.FormatPAX // it keeps exact times, by which a workspace tells what has changed
	return errors.Join(w.meter.ctx.Err(), w.entries.WriteHeader(&header))
}
