package workspace

import (
	"errors"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"syscall"
)

// writeGranted is writeFile for a folder that the host's users and programs use too. A replaced
// file keeps its mode, owner and group, and what is new takes after the folder that it is in.
func (w *Workspace) writeGranted(in *tree, local string, content io.Reader) error {
	top, path := w.split(in, local)
	if _, err := makeFolders(in.root, top); err != nil {
		return err
	}
	root, err := in.root.OpenRoot(top)
	if err != nil {
		return err
	}
	defer root.Close()
	folder, err := makeFolders(root, filepath.Dir(path))
	if err != nil {
		return err
	}
	name, err := writeDraft(root, filepath.Dir(path), content)
	if err != nil {
		return err
	}
	defer discard(root, name)
	draft, _, err := openFile(root, name)
	if err != nil {
		return err
	}
	if old, err := root.Lstat(path); err != nil || old.Mode().Type() == fs.ModeSymlink {
		takeAfter(draft, folder, fileMode(folder))
	} else if !takeAfter(draft, old, old.Mode().Perm()) {
		defer draft.Close()
		return overwrite(root, path, draft)
	}
	draft.Close()
	if err := root.Rename(name, path); err != nil {
		return err
	}
	syncFolder(root, filepath.Dir(path))
	return nil
}

// fileMode is the mode of a new file in a folder. In a sticky one, people are not meant to change each other's files.
func fileMode(folder fs.FileInfo) fs.FileMode {
	if folder.Mode()&fs.ModeSticky != 0 {
		return folder.Mode() & 0o644
	}
	return folder.Mode() & 0o666
}

// makeFolders creates what is missing of a folder's path, and describes the folder.
func makeFolders(root *os.Root, path string) (fs.FileInfo, error) {
	info, err := root.Stat(path)
	if !errors.Is(err, fs.ErrNotExist) || path == "." {
		return info, err
	}
	parent, err := makeFolders(root, filepath.Dir(path))
	if err != nil {
		return nil, err
	}
	if err := root.Mkdir(path, 0o700); errors.Is(err, fs.ErrExist) {
		return root.Stat(path)
	} else if err != nil {
		return nil, err
	}
	folder, _, err := openFile(root, path)
	if err != nil {
		return nil, err
	}
	defer folder.Close()
	takeAfter(folder, parent, parent.Mode())
	return folder.Stat()
}

// takeAfter gives a file a mode and, as far as it may, another's owner and group, and reports whether it has both.
// It goes by the open file, since a command could put a link in a name's place.
func takeAfter(file *os.File, model fs.FileInfo, mode fs.FileMode) bool {
	user, group := ownerOf(model)
	_ = file.Chown(-1, group) // an ordinary user may be able to set the group alone
	_ = file.Chmod(mode)      // some file systems have no modes
	_ = file.Chown(user, -1)
	info, err := file.Stat()
	if err != nil {
		return false
	}
	gotUser, gotGroup := ownerOf(info)
	return gotUser == user && gotGroup == group
}

// overwrite changes a file in place, so a crash can leave it half written.
func overwrite(root *os.Root, path string, content io.Reader) error {
	file, err := root.OpenFile(path, os.O_WRONLY|syscall.O_NONBLOCK, 0)
	if err != nil {
		return err
	}
	// Truncating first also refuses whatever is not a regular file.
	if err = file.Truncate(0); err == nil {
		_, err = io.Copy(file, content)
	}
	return errors.Join(err, file.Sync(), file.Close())
}
