package backup

import (
	"archive/tar"
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"os/user"
	"path"
	"path/filepath"
	"strconv"
	"time"

	"magpie/internal/backoff"
	"magpie/internal/safefs"
	"magpie/internal/workspace"
	"magpie/store/bolt"
)

// blockSize is the disk space that an entry may take beyond its content.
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
	stay  []fs.FileInfo // the archive and the configuration, which may lie in Dir
}

// From checks the whole archive, unpacks it beside the data, and only then puts it in the data's place.
// It renames only within Dir, which may be a mount point. After a kill, Dir holds the old data
// or the new, or else CheckWhole fails until the restore is run again.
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
	done.Label, done.Count, err = r.read(ctx, file, "Checking", Count{}, func(header *tar.Header, content io.Reader) error {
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
func (r Restore) read(ctx context.Context, archive *os.File, stage string, total Count, take func(*tar.Header, io.Reader) error) (Label, Count, error) {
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

// prepare checks that the folder may be filled, and decides who will own the files. That is the folder's
// owner, unless the folder is root's and empty, as a new mount is: then it is their former owner.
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
	return r.owner.chown(r.root, ".")
}

func checkRoom(dir string, need int64) error {
	if free, known := safefs.FreeSpace(dir); known && free < need {
		return fmt.Errorf("this needs %s in %s, which has %s free: make room there", workspace.FormatSize(need), dir, workspace.FormatSize(free))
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
	out := safefs.Extractor{Root: into, Sync: true}
	_, _, err = r.read(ctx, archive, "Unpacking", total, func(header *tar.Header, content io.Reader) error {
		if header.Typeflag == tar.TypeDir {
			header.Mode |= 0o700
		}
		if err := out.Extract(header, content); err != nil {
			return err
		}
		return r.owner.chown(into, header.Name)
	})
	if err != nil {
		return err
	}
	if err := bolt.Check(filepath.Join(into.Name(), StoreFile)); err != nil {
		return fmt.Errorf("its store cannot be used: %w", explainDamage(err))
	}
	return errors.Join(out.Finish(), r.owner.chown(into, "."))
}

// oldData is where the old data is moved first, so that a second run can finish what a killed one began.
const oldData = unfinished + "/old"

// CheckWhole fails if a restore has begun to move a data folder's content and has not ended.
// A daemon must call it once it holds the store's lock.
func CheckWhole(dir string) error {
	if _, err := os.Lstat(filepath.Join(dir, unfinished)); err == nil {
		return fmt.Errorf("a restore into %s has not finished: run `magpie restore` again", dir)
	}
	return nil
}

// dataIn lists the data in a folder of the root.
func (r *restorer) dataIn(folder string) (names []string, err error) {
	entries, err := fs.ReadDir(r.root.FS(), folder)
	for _, entry := range entries {
		info, _ := r.root.Stat(entry.Name()) // nil if the root has no such name
		if !transient(entry.Name()) && !containsFile(r.stay, info) {
			names = append(names, entry.Name())
		}
	}
	return names, err
}

// replaceable lists the data that is in the way, and fails unless it may be moved.
func (r *restorer) replaceable(force bool) ([]string, error) {
	if bolt.InUse(filepath.Join(r.Dir, StoreFile)) {
		return nil, ErrRunning
	}
	names, err := r.dataIn(".")
	if len(names) > 0 && !force {
		return nil, fmt.Errorf("%s holds data, such as %s: add --force to replace it; it is then kept aside", r.Dir, names[0])
	}
	return names, err
}

// swap puts what is unpacked in the place of the data, and returns where that has gone.
func (r *restorer) swap(ctx context.Context) (aside string, err error) {
	resumed := CheckWhole(r.Dir) != nil
	if err := r.moveOut(resumed); err != nil {
		if !resumed && r.moveUp(oldData) == nil {
			// If these stay, the daemon says so.
			_ = r.root.Remove(oldData)
			_ = r.root.Remove(unfinished)
		}
		return "", err
	}
	// A daemon that took the old store just now ends once it sees that the restore is unfinished.
	for bolt.InUse(filepath.Join(r.Dir, oldData, StoreFile)) {
		if !backoff.Sleep(ctx, 10*time.Millisecond) {
			return "", CheckWhole(r.Dir)
		}
	}
	if r.root.Remove(oldData) != nil { // it is not empty
		name := asideName(r.root)
		if err := r.root.Rename(oldData, name); err != nil {
			return "", errors.Join(err, CheckWhole(r.Dir))
		}
		aside = filepath.Join(r.Dir, name)
	}
	if err := errors.Join(r.moveUp(unpacking), safefs.SyncDir(r.root, ".")); err != nil {
		return aside, errors.Join(err, CheckWhole(r.Dir))
	}
	return aside, errors.Join(r.root.Remove(unfinished), safefs.SyncDir(r.root, "."))
}

// moveOut moves the data to oldData. It marks the restore as unfinished before it
// looks for a daemon, so that one which starts meanwhile is either seen or sees the mark.
func (r *restorer) moveOut(resumed bool) error {
	if err := errors.Join(r.root.MkdirAll(oldData, 0o700), r.owner.chown(r.root, unfinished), r.owner.chown(r.root, oldData), safefs.SyncDir(r.root, ".")); err != nil {
		return err
	}
	names, err := r.replaceable(r.Force || resumed)
	if err != nil {
		return err
	}
	for _, name := range names {
		if err := r.root.Rename(name, freeName(r.root, path.Join(oldData, name))); err != nil {
			return fmt.Errorf("%s cannot be moved aside; if it is a mount point, unmount it: %w", name, err)
		}
	}
	return safefs.SyncDir(r.root, oldData)
}

// moveUp moves the data in a folder to the top of the root.
func (r *restorer) moveUp(folder string) error {
	names, err := r.dataIn(folder)
	for _, name := range names {
		err = errors.Join(err, r.root.Rename(path.Join(folder, name), name))
	}
	return err
}

// freeName adds "~" to a name until it is not taken.
func freeName(root *os.Root, name string) string {
	for safefs.Exists(root, name) {
		name += "~"
	}
	return name
}

// asideName names a new folder for the data that a restore or a rollback replaces.
func asideName(root *os.Root) string {
	return freeName(root, asidePrefix+time.Now().Format("20060102-150405"))
}

// lockFolder keeps other restores and rollbacks out until its result is closed.
func lockFolder(root *os.Root) (*os.File, error) {
	folder, err := root.Open(".")
	if err == nil && !safefs.TryLock(folder) {
		return nil, errors.Join(errors.New("another restore into this data_dir is running"), folder.Close())
	}
	return folder, err
}

// owner is a file's user and group. The zero value is root.
type owner struct{ user, group int }

func ownerOf(info fs.FileInfo) (o owner) {
	o.user, o.group = safefs.Owner(info)
	return o
}

// ownerNamed is that user of this machine, or root if there is none.
func ownerNamed(name string) (o owner) {
	if found, err := user.Lookup(name); err == nil {
		o.user, _ = strconv.Atoi(found.Uid)
		o.group, _ = strconv.Atoi(found.Gid)
	}
	return o
}

func (o owner) name() string {
	if found, err := user.LookupId(strconv.Itoa(o.user)); err == nil {
		return found.Username
	}
	return ""
}

// chown gives a file to the owner, if this process runs as root.
func (o owner) chown(root *os.Root, name string) error {
	if os.Geteuid() != 0 {
		return nil
	}
	return root.Lchown(name, o.user, o.group)
}
