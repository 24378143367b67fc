package components

import (
	"archive/tar"
	"bufio"
	"bytes"
	"crypto/sha256"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"syscall"
	"time"

	"magpie/internal/sandbox"
	"magpie/internal/workspace"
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

// begin readies the state for a run, and reports whether that run can be undone. After a crash it can be repeated.
func (u undo) begin(repeated bool) (undoable bool, err error) {
	if err := errors.Join(os.MkdirAll(u.state, 0o700), os.MkdirAll(u.folder, 0o700)); err != nil {
		return false, err
	}
	if err := u.restore(); err != nil {
		return false, fmt.Errorf("its state cannot be put back after an interrupted run: %w", err)
	}
	if repeated {
		// What cannot be packed is too large, or the program has made it unreadable.
		if sum := sha256.New(); pack(u.state, sum) == nil {
			return true, u.save(sum.Sum(nil))
		}
	}
	return false, sandbox.RemoveAll(u.folder)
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
	if err := os.Mkdir(u.state, 0o700); err != nil {
		return err
	}
	return unpack(packed, u.state)
}

// save leaves the archive alone in its folder. A state that has not changed costs only a new name.
func (u undo) save(sum []byte) error {
	var source string
	for _, name := range names(u.folder) {
		path := filepath.Join(u.folder, name)
		if source == "" && hasSum(path, sum) {
			source = path
		}
	}
	if source == "" {
		source = filepath.Join(u.folder, newID())
		if err := u.write(source); err != nil {
			return errors.Join(err, os.RemoveAll(source))
		}
	}
	if err := os.Rename(source, u.archive); err != nil {
		return err
	}
	for _, name := range names(u.folder) {
		if path := filepath.Join(u.folder, name); path != u.archive {
			_ = sandbox.RemoveAll(path) // what an old program still writes goes before a later run
		}
	}
	return nil
}

func hasSum(path string, want []byte) bool {
	f, err := os.Open(path)
	if err != nil {
		return false
	}
	defer f.Close()
	sum := sha256.New()
	_, err = io.Copy(sum, f)
	return err == nil && bytes.Equal(sum.Sum(nil), want)
}

// write packs the state durably into a new file.
func (u undo) write(path string) error {
	f, err := os.OpenFile(path, os.O_WRONLY|os.O_CREATE|os.O_EXCL, 0o600)
	if err != nil {
		return err
	}
	buffered := bufio.NewWriter(f)
	return errors.Join(pack(u.state, buffered), buffered.Flush(), f.Sync(), f.Close())
}

// pack archives a folder's files, folders and links. Pipes and sockets hold nothing to keep.
func pack(dir string, to io.Writer) error {
	root, err := os.OpenRoot(dir)
	if err != nil {
		return err
	}
	defer root.Close()
	archive := tar.NewWriter(to)
	index, size := 0, int64(0)
	err = workspace.Walk(root, ".", func(path string, entry fs.DirEntry, err error) error {
		if err != nil || path == "." {
			return err
		}
		info, err := entry.Info()
		if err != nil {
			return err
		}
		index += len(path) + entryCost // those of nested folders can outweigh any content
		if info.Mode().IsRegular() {
			size += info.Size()
		}
		if index > maxUndoIndex || size > maxUndoBytes {
			return errors.New("the state is too large")
		}
		return packEntry(archive, root, path, info)
	})
	return errors.Join(err, archive.Close())
}

func packEntry(archive *tar.Writer, root *os.Root, path string, info fs.FileInfo) (err error) {
	header := &tar.Header{Name: path, Mode: int64(info.Mode().Perm()), ModTime: info.ModTime(), Format: tar.FormatPAX}
	switch info.Mode().Type() {
	case fs.ModeDir:
		header.Typeflag = tar.TypeDir
		return archive.WriteHeader(header)
	case fs.ModeSymlink:
		header.Typeflag = tar.TypeSymlink
		if header.Linkname, err = root.Readlink(path); err != nil {
			return err
		}
		return archive.WriteHeader(header)
	case 0:
		f, err := root.OpenFile(path, os.O_RDONLY|syscall.O_NONBLOCK, 0) // should it have become a pipe
		if err != nil {
			return err
		}
		defer f.Close()
		header.Typeflag, header.Size = tar.TypeReg, info.Size()
		if err := archive.WriteHeader(header); err != nil {
			return err
		}
		_, err = io.CopyN(archive, f, header.Size)
		return err
	}
	return nil
}

// unpack fills an empty folder from what pack made.
func unpack(packed io.Reader, dir string) error {
	root, err := os.OpenRoot(dir)
	if err != nil {
		return err
	}
	defer root.Close()
	archive := tar.NewReader(packed)
	var made []*tar.Header
	for {
		header, err := archive.Next()
		if errors.Is(err, io.EOF) {
			break
		}
		if err == nil {
			err = unpackEntry(archive, root, header)
		}
		if err != nil {
			return err
		}
		if header.Typeflag != tar.TypeSymlink {
			made = append(made, header)
		}
	}
	// Modes and times come last, and a folder's after those of what it holds.
	for _, header := range slices.Backward(made) {
		err = errors.Join(err, root.Chtimes(header.Name, header.ModTime, header.ModTime), root.Chmod(header.Name, fs.FileMode(header.Mode)))
	}
	return err
}

func unpackEntry(archive *tar.Reader, root *os.Root, header *tar.Header) error {
	switch header.Typeflag {
	case tar.TypeDir:
		return root.Mkdir(header.Name, 0o700)
	case tar.TypeSymlink:
		return root.Symlink(header.Linkname, header.Name)
	}
	f, err := root.OpenFile(header.Name, os.O_WRONLY|os.O_CREATE|os.O_TRUNC, 0o600)
	if err != nil {
		return err
	}
	_, err = io.Copy(f, archive)
	return errors.Join(err, f.Close())
}
