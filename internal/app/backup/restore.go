package backup

import (
	"archive/tar"
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"time"

	"magpie/internal/workspace"
	"magpie/store/bolt"
)

// blockSize is what an entry may take on a disk beyond its content.
const blockSize = 4096

// ErrRunning means that a daemon works in the data folder.
var ErrRunning = errors.New("a Magpie is running on this data_dir: stop it, as with `sudo systemctl stop magpie`, and try again")

// Restore fills a data folder from an archive.
type Restore struct {
	Dir string
	// Config is the configuration's path. If it lies at the top of Dir it stays there, as the archive does.
	Config string
	// Force allows Dir to hold data, which is then moved aside.
	Force bool
	// Progress is told how far a stage has come. total is zero while it is not known.
	Progress func(stage string, done, total Count)
}

// Restored is what a Restore has done.
type Restored struct {
	Label
	Count
	Aside string // the folder with the data that was there, if there was any
}

// restorer is one run of a Restore.
type restorer struct {
	Restore
	root  *os.Root
	owner owner
	stay  []fs.FileInfo
}

// From checks the whole archive, unpacks it beside the data, and only then puts it in the data's place.
// It renames only within Dir, which may be a mount point. Whenever it is killed, Dir holds the old data
// or the new, or CheckWhole fails until it has run again.
func (r Restore) From(ctx context.Context, archive string) (done Restored, err error) {
	if bolt.InUse(filepath.Join(r.Dir, StoreFile)) {
		return done, ErrRunning
	}
	if info, err := os.Stat(archive); err == nil && !info.Mode().IsRegular() {
		return done, fmt.Errorf("%s must be a file, as it is read twice", archive)
	}
	file, err := os.Open(archive)
	if err != nil {
		return done, err
	}
	defer file.Close()
	var room int64
	done.Label, done.Count, err = r.read(ctx, file, "Checking", Count{}, func(_ string, header *tar.Header, content io.Reader) error {
		room += header.Size + blockSize
		if _, err := io.Copy(io.Discard, content); err != nil {
			return damaged(err)
		}
		return nil
	})
	if err != nil {
		return done, fmt.Errorf("%s is not restored: %w", archive, err)
	}

	if err := errors.Join(os.MkdirAll(filepath.Dir(r.Dir), 0o755), os.MkdirAll(r.Dir, 0o700)); err != nil {
		return done, fmt.Errorf("data_dir must be a folder that this user can write: %w", err)
	}
	run := &restorer{Restore: r, stay: statAll(archive, r.Config)}
	if run.root, err = os.OpenRoot(r.Dir); err != nil {
		return done, err
	}
	defer run.root.Close()
	lock, err := lockFolder(run.root)
	if err != nil {
		return done, err
	}
	defer lock.Close()
	if err := run.prepare(done.Owner, room); err != nil {
		return done, err
	}
	defer func() { _ = run.root.RemoveAll(unpacking) }()
	if err := run.unpack(ctx, file, done.Count); err != nil {
		return done, fmt.Errorf("%s is not restored: %w", archive, err)
	}
	done.Aside, err = run.swap(ctx)
	return done, err
}

// read goes through the archive from its start, as one stage of the progress.
func (r Restore) read(ctx context.Context, archive *os.File, stage string, total Count, take func(string, *tar.Header, io.Reader) error) (Label, Count, error) {
	if _, err := archive.Seek(0, io.SeekStart); err != nil {
		return Label{}, Count{}, err
	}
	from, err := newReader(archive)
	if err != nil {
		return Label{}, Count{}, err
	}
	m := &meter{ctx: ctx, report: func(done Count) { r.Progress(stage, done, total) }}
	err = from.each(m, take)
	if ctx.Err() != nil {
		err = errors.New("interrupted")
	}
	return from.Label, m.Count, err
}

// prepare makes sure that the folder may be filled, and decides whose the files will be: its owner's,
// but if it is root's and empty, as a new mount is, those of the user who had them.
func (r *restorer) prepare(formerOwner string, room int64) error {
	old, err := r.replaceable(r.Force || CheckWhole(r.Dir) != nil)
	if err != nil {
		return err
	}
	top, err := r.root.Stat(".")
	if err := errors.Join(err, r.root.RemoveAll(unpacking)); err != nil {
		return err
	}
	if err := checkRoom(r.Dir, room); err != nil {
		return err
	}
	r.owner = ownerOf(top)
	if r.owner.user == 0 && len(old) == 0 {
		r.owner = ownerNamed(formerOwner)
	}
	return r.owner.give(r.root, ".")
}

func checkRoom(dir string, need int64) error {
	if free, known := FreeSpace(dir); known && free < need {
		return fmt.Errorf("this needs %s in %s, which has %s free: make room there", workspace.Size(need), dir, workspace.Size(free))
	}
	return nil
}

// unpack writes the archive durably into a folder of its own.
func (r *restorer) unpack(ctx context.Context, archive *os.File, total Count) error {
	if err := r.root.Mkdir(unpacking, 0o700); err != nil {
		return err
	}
	into, err := r.root.OpenRoot(unpacking)
	if err != nil {
		return err
	}
	defer into.Close()
	folders := []string{"."}
	_, _, err = r.read(ctx, archive, "Unpacking", total, func(name string, header *tar.Header, content io.Reader) (err error) {
		mode := fs.FileMode(header.Mode).Perm()
		switch header.Typeflag {
		case tar.TypeDir:
			folders = append(folders, name)
			err = into.Mkdir(name, mode|0o700)
		case tar.TypeSymlink:
			err = into.Symlink(header.Linkname, name)
		default:
			err = create(into, name, mode, header.ModTime, content)
		}
		if err != nil {
			return err
		}
		return r.owner.give(into, name)
	})
	if err != nil {
		return err
	}
	if err := bolt.Check(filepath.Join(into.Name(), StoreFile)); err != nil {
		return fmt.Errorf("its store cannot be used: %w", ofCopy(err))
	}
	for _, name := range folders {
		err = errors.Join(err, syncFolder(into.Open(name)))
	}
	return errors.Join(err, r.owner.give(into, "."))
}

func create(root *os.Root, name string, mode fs.FileMode, modified time.Time, content io.Reader) error {
	file, err := root.OpenFile(name, os.O_WRONLY|os.O_CREATE|os.O_EXCL, 0o600)
	if err != nil {
		return err
	}
	_, err = io.Copy(file, content)
	return errors.Join(err, file.Chmod(mode), file.Sync(), file.Close(), root.Chtimes(name, modified, modified))
}
