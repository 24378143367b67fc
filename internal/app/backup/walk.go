package backup

import (
	"archive/tar"
	"errors"
	"io"
	"io/fs"
	"os"
	"path"
	"slices"
	"syscall"
)

// maxPath bounds the depth of the walk.
const maxPath = 4096

var errReplaced = errors.New("it is replaced again and again")

// unreadable is a failure to read one entry. People control their workspaces, so it must not cost everyone's backup.
type unreadable struct{ error }

// addFolder adds what a folder holds. Each is opened as a root of its own, so no link is followed, whenever it appears.
func (w *writer) addFolder(folder *os.Root, at string) error {
	list, err := folder.Open(".")
	if err != nil {
		return unreadable{err}
	}
	names, err := list.Readdirnames(0)
	if err := errors.Join(err, list.Close()); err != nil {
		return unreadable{err}
	}
	slices.Sort(names)
	for _, base := range names {
		name := path.Join(at, base)
		if at == "" && (transient(base) || base == snapshotFolder) {
			continue
		}
		if name == StoreFile || w.spooled[name] != nil { // these are added already
			continue
		}
		err := w.addEntry(folder, name)
		for try := 1; try < attempts && errors.Is(err, unreadable{errReplaced}); try++ {
			err = w.addEntry(folder, name)
		}
		if err == nil {
			continue
		}
		skipped, ok := errors.AsType[unreadable](err)
		if !ok {
			return err
		}
		if !errors.Is(skipped.error, fs.ErrNotExist) {
			w.Warn(name, "is left out: "+skipped.Error())
		}
	}
	return nil
}

// addEntry adds a file, a folder or a link. Sockets, pipes and devices hold nothing to keep.
func (w *writer) addEntry(folder *os.Root, name string) error {
	base := path.Base(name)
	info, err := folder.Lstat(base)
	if err != nil {
		return unreadable{err}
	}
	header := tar.Header{Name: path.Join(dataName, name), Mode: int64(info.Mode().Perm()), ModTime: info.ModTime()}
	switch {
	case len(name) > maxPath:
		return unreadable{errors.New("its path is too long")}
	case info.Mode().IsRegular() && !among(w.own, info):
		file, err := folder.OpenFile(base, os.O_RDONLY|syscall.O_NONBLOCK, 0) // it may be a pipe by now
		if err != nil {
			return unreadable{err}
		}
		defer file.Close()
		if opened, err := file.Stat(); err != nil || !os.SameFile(info, opened) || !opened.Mode().IsRegular() {
			return unreadable{errReplaced}
		}
		return w.addFile(name, file)
	case info.IsDir():
		inner, err := folder.OpenRoot(base + "/.") // the dot keeps a pipe from being opened
		if err != nil {
			return unreadable{err}
		}
		defer inner.Close()
		if opened, err := inner.Stat("."); err != nil || !os.SameFile(info, opened) {
			return unreadable{errReplaced}
		}
		header.Typeflag, header.Name = tar.TypeDir, header.Name+"/"
		if err := w.addHeader(header); err != nil {
			return err
		}
		if name == spoolFolder {
			if err := w.addSpooled(); err != nil {
				return err
			}
		}
		return w.addFolder(inner, name)
	case info.Mode()&fs.ModeSymlink != 0:
		header.Typeflag = tar.TypeSymlink
		if header.Linkname, err = folder.Readlink(base); err != nil {
			return unreadable{err}
		}
		if name == base {
			w.Warn(name, "is a link, and what it leads to is not saved")
		}
		return w.addHeader(header)
	}
	return nil
}

// addFile reads a file until it has stayed the same for a whole reading, or else keeps the last reading.
func (w *writer) addFile(name string, file *os.File) error {
	for try := 1; ; try++ {
		before, err := file.Stat()
		if err := errors.Join(err, w.clearScratch()); err != nil {
			return err
		}
		if _, err := io.Copy(w.scratch, io.NewSectionReader(file, 0, before.Size())); err != nil {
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
