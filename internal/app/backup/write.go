package backup

import (
	"archive/tar"
	"bufio"
	"bytes"
	"compress/gzip"
	"context"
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

	"magpie/store/bolt"
)

// attempts is how often something that changes while it is read is read.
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
	scratch  *os.File            // holds each file until its size is certain
	own      []fs.FileInfo       // the archive and its drafts, which may lie in Dir
	spooled  map[string]*os.File // by path; open, so that sending them does not take them away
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
	draft, err := draftBeside(archive)
	if err != nil {
		return Count{}, err
	}
	defer discard(draft)
	if w.scratch, err = draftBeside(archive); err != nil {
		return Count{}, err
	}
	defer discard(w.scratch)
	w.own = statAll(archive, draft.Name(), w.scratch.Name())

	buffered := bufio.NewWriterSize(draft, 1<<16)
	zipped := gzip.NewWriter(buffered)
	w.entries = tar.NewWriter(zipped)
	if err := w.addAll(root); err != nil {
		return Count{}, err
	}
	if err := errors.Join(w.entries.Close(), zipped.Close(), buffered.Flush(), draft.Sync(), draft.Close()); err != nil {
		return Count{}, err
	}
	if err := os.Rename(draft.Name(), archive); err != nil {
		return Count{}, err
	}
	return w.meter.Count, syncFolder(os.Open(filepath.Dir(archive)))
}

func checkReplaceable(archive string) error {
	info, err := os.Lstat(archive)
	if err != nil || info.Mode().IsRegular() && info.Size() == 0 {
		return nil // writing says what else is wrong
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

func draftBeside(archive string) (*os.File, error) {
	file, err := os.CreateTemp(filepath.Dir(archive), ".magpie-backup-*")
	if err != nil {
		return nil, fmt.Errorf("the backup needs a folder that exists and that this user can write: %w", err)
	}
	return file, nil
}

func discard(file *os.File) {
	file.Close()
	_ = os.Remove(file.Name())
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

func among(infos []fs.FileInfo, info fs.FileInfo) bool {
	return slices.ContainsFunc(infos, func(other fs.FileInfo) bool { return os.SameFile(info, other) })
}

// addAll takes the store first, so that no file is older than the history that speaks of it.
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
	if err := w.addFolder(root, ""); err != nil {
		return err
	}
	return w.addText(manifestName, w.manifest.Bytes())
}

// snapshot puts the store into scratch, and holds the files that its letters need. If one was sent and deleted
// before it could be held, a later snapshot no longer needs it. One that two snapshots lack was lost before.
func (w *writer) snapshot(root *os.Root) error {
	lacked := map[string]bool{}
	for range attempts {
		w.holdSpool(root)
		if err := errors.Join(w.clearScratch(), w.Snapshot(w.scratch)); err != nil {
			return fmt.Errorf("copying the store: %w", err)
		}
		w.holdSpool(root)
		if err := bolt.Scrub(w.scratch); err != nil {
			return fmt.Errorf("the store is not saved, and any earlier backup is left as it was: %w", err)
		}
		needed, err := bolt.Spooled(w.scratch.Name())
		if err != nil {
			return fmt.Errorf("reading the copy of the store: %w", err)
		}
		whole := true
		for _, name := range needed {
			if w.spooled[path.Join(spoolFolder, name)] == nil && !lacked[name] {
				whole, lacked[name] = false, true
			}
		}
		if whole {
			return nil
		}
	}
	return errors.New("files are being sent faster than they can be saved; try again")
}

func (w *writer) holdSpool(root *os.Root) {
	entries, _ := fs.ReadDir(root.FS(), spoolFolder) // addFolder warns of what cannot be read
	for _, entry := range entries {
		if name := path.Join(spoolFolder, entry.Name()); w.spooled[name] == nil && entry.Type().IsRegular() {
			if file, err := root.Open(name); err == nil {
				w.spooled[name] = file
			}
		}
	}
}

func (w *writer) addSpooled() error {
	for _, name := range slices.Sorted(maps.Keys(w.spooled)) {
		if err := w.addFile(name, w.spooled[name]); err != nil {
			return err
		}
	}
	return nil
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
	header.Format = tar.FormatPAX // which keeps times exactly, and by them a workspace tells what has changed
	return errors.Join(w.meter.ctx.Err(), w.entries.WriteHeader(&header))
}
