package setup

import (
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"

	"magpie/internal/workspace"
)

// putData copies a trial's data folder to the service, unless that has a store.
func (m Machine) putData(ctx context.Context, dataDir string, uid, gid int) error {
	state := m.path(StateDir)
	if !Exists(dataDir) || dataDir == state {
		return nil // systemd makes the folder
	}
	if Exists(filepath.Join(state, storeFile)) {
		fmt.Fprintf(m.Out, "Kept the service's own data in %s, so nothing is copied from %s\n", StateDir, dataDir)
		return nil
	}
	if err := errors.Join(os.MkdirAll(state, 0o700), os.Chown(state, uid, gid)); err != nil {
		return err
	}
	// Workspaces hold what the model has made, and this runs as root: no link may lead out of either folder.
	from, err := os.OpenRoot(dataDir)
	if err != nil {
		return err
	}
	defer from.Close()
	to, err := os.OpenRoot(state)
	if err != nil {
		return err
	}
	defer to.Close()
	c := copier{from, to, uid, gid}
	err = workspace.Walk(from, ".", func(name string, _ fs.DirEntry, err error) error {
		if err := errors.Join(err, ctx.Err()); err != nil {
			return err
		}
		if name == "." || name == storeFile {
			return nil
		}
		return c.copy(name)
	})
	if err == nil && Exists(filepath.Join(dataDir, storeFile)) {
		err = c.copy(storeFile) // last, so that a copy that was cut short is taken up again
	}
	if err == nil {
		fmt.Fprintf(m.Out, "Copied %s to %s\n", dataDir, StateDir)
	}
	return err
}

type copier struct {
	from, to *os.Root
	uid, gid int
}

// copy passes over what is there already, and over sockets and the like.
func (c copier) copy(name string) error {
	info, err := c.from.Lstat(name)
	if err != nil {
		return err
	}
	_, missing := c.to.Lstat(name)
	switch {
	case missing == nil: // an earlier run may have stopped before it changed the owner
	case info.IsDir():
		err = c.to.Mkdir(name, 0o700)
	case info.Mode().IsRegular():
		err = c.copyFile(name, info)
	case info.Mode().Type() == fs.ModeSymlink:
		var target string
		if target, err = c.from.Readlink(name); err == nil {
			err = c.to.Symlink(target, name)
		}
	default:
		return nil
	}
	if err != nil {
		return err
	}
	return c.to.Lchown(name, c.uid, c.gid)
}

func (c copier) copyFile(name string, info fs.FileInfo) error {
	const draft = ".copying"
	in, err := c.from.Open(name)
	if err != nil {
		return err
	}
	defer in.Close()
	out, err := c.to.Create(draft)
	if err != nil {
		return err
	}
	_, err = io.Copy(out, in)
	if name == storeFile {
		err = errors.Join(err, out.Sync())
	}
	if err := errors.Join(err, out.Chmod(info.Mode().Perm()), out.Close(), c.to.Chtimes(draft, info.ModTime(), info.ModTime())); err != nil {
		return err
	}
	return c.to.Rename(draft, name)
}
