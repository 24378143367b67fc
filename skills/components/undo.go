package components

import (
	"archive/tar"
	"bufio"
	"crypto/sha256"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"time"

	"magpie/internal/safefs"
)

const (
	// A state that passes either of these is not copied, so its runs cannot be undone.
	maxUndoBytes = int64(4 << 30)
	maxUndoIndex = 16 << 20 // of paths, each with entryCost
	entryCost    = 100

	undoSuffix = ".undo"
)

// undo takes back what an interrupted run did to a watcher's state.
//
// Before a run the state is copied to an archive, which is named for the start of the last run that the store has
// a record of. The commit that stores a run's events changes that time, and with it the name. So an archive under
// the present name is that of a run whose events were never stored.
type undo struct {
	state   string
	folder  string // beside the state, and out of the program's reach
	archive string
}

func undoOf(state string, lastRun time.Time) undo {
	folder := state + undoSuffix
	return undo{state, folder, filepath.Join(folder, lastRun.UTC().Format("20060102T150405.000000000")+".tar")}
}

// begin readies the state for a run, and reports whether that run can be undone, which only a
// periodic watcher's can. It is safe to call again after a crash.
func (u undo) begin(periodic bool) (undoable bool, err error) {
	if err := errors.Join(os.MkdirAll(u.state, 0o700), os.MkdirAll(u.folder, 0o700)); err != nil {
		return false, err
	}
	if err := u.restore(); err != nil {
		return false, fmt.Errorf("its state cannot be put back after an interrupted run: %w", err)
	}
	if periodic {
		// What cannot be packed is too large, or the program has made it unreadable.
		if sum := sha256.New(); pack(u.state, sum) == nil {
			return true, u.save(string(sum.Sum(nil)))
		}
	}
	return false, safefs.RemoveAll(u.folder)
}

// restore puts the state back if the last run was interrupted.
func (u undo) restore() error {
	packed, err := os.Open(u.archive)
	if errors.Is(err, fs.ErrNotExist) {
		return nil
	} else if err != nil {
		return err
	}
	defer packed.Close()
	// The interrupted program may outlive its daemon. The sandbox's grant follows the
	// folder and not its path, so what the program still writes cannot reach the new one.
	_ = os.Chmod(u.state, 0o700) // moving a folder needs the right to write it
	if err := os.Rename(u.state, filepath.Join(u.folder, newID())); err != nil {
		return err
	}
	return unpack(packed, u.state)
}

// save makes the archive hold the state, whose packed form has a SHA-256 of sum, and deletes all else in its folder.
// If the state has not changed, the last archive is only renamed.
func (u undo) save(sum string) error {
	folder, err := os.OpenRoot(u.folder)
	if err != nil {
		return err
	}
	defer folder.Close()
	archive, old := filepath.Base(u.archive), names(u.folder)
	if i := slices.IndexFunc(old, func(name string) bool { return safefs.Sum(folder, name) == sum }); i >= 0 {
		err = folder.Rename(old[i], archive)
	} else {
		err = u.write(folder, archive)
	}
	if err != nil {
		return err
	}
	for _, name := range old {
		if name != archive {
			_ = safefs.RemoveAllIn(folder, name) // if an old program still writes there, a later run deletes it
		}
	}
	return nil
}

// write packs the state into a file, atomically.
func (u undo) write(folder *os.Root, name string) error {
	draft, err := safefs.NewDraft(folder, newID())
	if err != nil {
		return err
	}
	defer draft.Discard()
	buffered := bufio.NewWriter(draft)
	if err := errors.Join(pack(u.state, buffered), buffered.Flush()); err != nil {
		return err
	}
	return draft.Replace(name)
}

// pack archives a folder's files, folders and links.
func pack(dir string, to io.Writer) error {
	root, err := os.OpenRoot(dir)
	if err != nil {
		return err
	}
	defer root.Close()
	archive := tar.NewWriter(to)
	index, size := 0, int64(0)
	for entry, err := range safefs.Walk(root, safefs.Entry.IsSpecial) {
		if err != nil {
			return err
		}
		index += len(entry.Path) + entryCost // the paths of nested folders can outweigh any content
		if entry.Mode().IsRegular() {
			size += entry.Size()
		}
		if index > maxUndoIndex || size > maxUndoBytes {
			return errors.New("the state is too large")
		}
		if err := packEntry(archive, entry); err != nil {
			return err
		}
	}
	return archive.Close()
}

func packEntry(archive *tar.Writer, entry safefs.Entry) error {
	header, file, err := entry.Open()
	if err != nil {
		return err
	}
	defer file.Close()
	if err := archive.WriteHeader(header); err != nil {
		return err
	}
	_, err = io.CopyN(archive, file, header.Size)
	return err
}

// unpack fills a new folder from what pack made.
func unpack(packed io.Reader, dir string) error {
	root, err := safefs.MkdirRoot(dir)
	if err != nil {
		return err
	}
	defer root.Close()
	out := safefs.Extractor{Root: root}
	for archive := tar.NewReader(packed); ; {
		header, err := archive.Next()
		if errors.Is(err, io.EOF) {
			return out.Finish()
		} else if err != nil {
			return err
		}
		if err := out.Extract(header, archive); err != nil {
			return err
		}
	}
}
