package safefs

import (
	"archive/tar"
	"errors"
	"io/fs"
	"iter"
	"os"
	"path"
	"slices"
	"syscall"
)

const (
	// maxPath bounds the depth of a walk, and with that its memory and its open folders.
	maxPath = 4096
	// attempts is how often an entry is opened if it is replaced meanwhile.
	attempts = 5
	// unmeasurable is larger than any limit, and still safe to add to.
	unmeasurable = 1 << 48
)

var errReplaced = errors.New("it keeps being replaced")

// Entry is a file, folder, link or special file that Walk has found.
type Entry struct {
	Path string // from the root, with slashes
	fs.FileInfo
	parent *os.Root
}

// Walk yields everything below a root in name order, each folder before its content. It leaves out the entries
// that vanish, and those for which skip, if not nil, is true, with all below them. An entry that cannot be read comes
// with an error and only its Path, which is "." for the root.
//
// Each folder is opened as a root of its own, so no link is followed, even one that appears during the walk.
// Unlike with fs.WalkDir, names need not be UTF-8: those from a Windows zip file often are not.
func Walk(root *os.Root, skip func(Entry) bool) iter.Seq2[Entry, error] {
	return func(yield func(Entry, error) bool) {
		names, err := readNames(root)
		if err != nil {
			yield(Entry{Path: "."}, err)
			return
		}
		w := walker{skip, yield}
		w.visitAll(root, ".", names)
	}
}

// walker is one run of Walk. Its methods report whether to go on.
type walker struct {
	skip  func(Entry) bool
	yield func(Entry, error) bool
}

func (w walker) visitAll(dir *os.Root, at string, names []string) bool {
	for _, name := range names {
		if !w.visit(dir, path.Join(at, name), attempts) {
			return false
		}
	}
	return true
}

func (w walker) visit(parent *os.Root, name string, attemptsLeft int) bool {
	info, err := parent.Lstat(path.Base(name))
	entry := Entry{name, info, parent}
	switch {
	case err != nil:
		return w.fail(name, err)
	case w.skip != nil && w.skip(entry):
		return true
	case len(name) > maxPath:
		return w.fail(name, syscall.ENAMETOOLONG)
	case !info.IsDir():
		return w.yield(entry, nil)
	}
	dir, names, err := openDir(parent, info.Name())
	if errors.Is(err, errReplaced) && attemptsLeft > 1 {
		return w.visit(parent, name, attemptsLeft-1)
	} else if err != nil {
		return w.fail(name, err)
	}
	defer dir.Close()
	return w.yield(entry, nil) && w.visitAll(dir, name, names)
}

func (w walker) fail(name string, err error) bool {
	return errors.Is(err, fs.ErrNotExist) || w.yield(Entry{Path: name}, err)
}

// openDir opens and lists a folder. It fails with errReplaced if a link has taken the folder's place.
func openDir(parent *os.Root, name string) (*os.Root, []string, error) {
	dir, err := parent.OpenRoot(name + "/.") // the dot keeps a pipe from being opened
	if err != nil {
		return nil, nil, err
	}
	if info, err := dir.Stat("."); err != nil || !isNamed(info, parent, name) {
		return nil, nil, errors.Join(errReplaced, dir.Close())
	}
	names, err := readNames(dir)
	if err != nil {
		return nil, nil, errors.Join(err, dir.Close())
	}
	return dir, names, nil
}

// isNamed reports whether an open file is the one that has a name, and not the target of a link there.
func isNamed(opened fs.FileInfo, parent *os.Root, name string) bool {
	named, err := parent.Lstat(name)
	return err == nil && os.SameFile(opened, named)
}

func readNames(dir *os.Root) ([]string, error) {
	list, err := dir.Open(".")
	if err != nil {
		return nil, err
	}
	defer list.Close()
	names, err := list.Readdirnames(0)
	slices.Sort(names)
	return names, err
}

// IsSpecial reports whether the entry is a pipe, a socket or a device, which hold nothing to copy.
func (e Entry) IsSpecial() bool { return e.Mode().Type()&^(fs.ModeDir|fs.ModeSymlink) != 0 }

// Open returns the entry's header for an archive or an Extractor, and its content if it is a regular file.
// Otherwise the file is nil, which is safe to close. Call it before the walk moves on.
func (e Entry) Open() (header *tar.Header, file *os.File, err error) {
	// The PAX format keeps times exactly.
	header = &tar.Header{Name: e.Path, Mode: int64(e.Mode().Perm()), ModTime: e.ModTime(), Format: tar.FormatPAX}
	switch e.Mode().Type() {
	case fs.ModeDir:
		header.Typeflag = tar.TypeDir
		return header, nil, nil
	case fs.ModeSymlink:
		header.Typeflag = tar.TypeSymlink
		header.Linkname, err = e.parent.Readlink(e.Name())
		return header, nil, err
	}
	for range attempts {
		file, info, err := Open(e.parent, e.Name())
		if err != nil {
			return nil, nil, err
		}
		if !info.IsDir() && isNamed(info, e.parent, e.Name()) {
			header.Typeflag, header.Size = tar.TypeReg, info.Size()
			return header, file, nil
		}
		file.Close()
	}
	return nil, nil, errReplaced
}

// Files yields the regular files below a root, and passes over whatever cannot be read.
func Files(root *os.Root) iter.Seq[Entry] {
	return func(yield func(Entry) bool) {
		for entry, err := range Walk(root, nil) {
			if err == nil && entry.Mode().IsRegular() && !yield(entry) {
				return
			}
		}
	}
}

// Size adds up the sizes of Files. A tree that is too deep to walk could hide anything, so it exceeds every limit.
func Size(root *os.Root) (bytes int64) {
	for entry, err := range Walk(root, nil) {
		if errors.Is(err, syscall.ENAMETOOLONG) {
			return unmeasurable
		}
		if err == nil && entry.Mode().IsRegular() {
			bytes += entry.Size()
		}
	}
	return bytes
}
