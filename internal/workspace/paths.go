package workspace

import (
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"syscall"

	"magpie/internal/i18n"
	"magpie/internal/safefs"
)

// Folder is a folder of the host that an owner has granted to a chat.
type Folder struct {
	Name, Path string
	Writable   bool
}

// Grant lets absolute paths lead into folders. One that cannot be opened is left out and
// named in the error; the others are granted. Call it before the workspace is shared.
func (w *Workspace) Grant(folders ...Folder) (failed error) {
	for _, folder := range folders {
		if !filepath.IsAbs(folder.Path) {
			failed = errors.Join(failed, fmt.Errorf("the granted folder %s needs an absolute path, not %q", folder.Name, folder.Path))
			continue
		}
		folder.Path = filepath.Clean(folder.Path)
		granted, err := openTree(folder)
		if err != nil {
			failed = errors.Join(failed, fmt.Errorf("opening the granted folder %s: %w", folder.Name, explain(folder.Path, err)))
			continue
		}
		w.granted = append(w.granted, granted)
	}
	return failed
}

// Granted lists the granted folders.
func (w *Workspace) Granted() (folders []Folder) {
	for _, granted := range w.granted {
		folders = append(folders, granted.Folder)
	}
	return folders
}

// tree is a folder that paths may lead into: the workspace's own, or a granted one.
type tree struct {
	Folder
	resolved string // Path without links, which is how commands print it
	root     *os.Root
}

func openTree(folder Folder) (*tree, error) {
	resolved, err := filepath.EvalSymlinks(folder.Path)
	if err != nil {
		return nil, err
	}
	root, err := os.OpenRoot(folder.Path)
	return &tree{folder, resolved, root}, err
}

// relative turns an absolute path into one from the top of the tree, if it lies within.
func (t *tree) relative(path string) (local string, ok bool) {
	for _, top := range []string{t.Path, t.resolved} {
		if local, err := filepath.Rel(top, path); err == nil && filepath.IsLocal(local) {
			return local, true
		}
	}
	return "", false
}

// locate finds the tree that a path leads into, and the path within it. A relative path
// starts at the workspace, and so does "~", since that is a command's HOME.
func (w *Workspace) locate(path string) (in *tree, local string, err error) {
	clean := filepath.Clean(path)
	if path == "~" || strings.HasPrefix(path, "~/") {
		clean = filepath.Clean("." + path[1:])
	}
	if filepath.IsLocal(clean) {
		return w.own, clean, nil
	}
	if local, ok := w.own.relative(clean); ok {
		return w.own, local, nil
	}
	for _, granted := range w.granted {
		// If granted folders are nested, the innermost decides whether the path is writable.
		if within, ok := granted.relative(clean); ok && (in == nil || len(granted.resolved) > len(in.resolved)) {
			in, local = granted, within
		}
	}
	if in == nil {
		return nil, "", w.outside(path)
	}
	return in, local, nil
}

func (w *Workspace) outside(path string) error {
	if len(w.granted) == 0 {
		return i18n.Errorf("%s is outside this chat's workspace; use a relative path such as downloads/report.pdf", path)
	}
	var paths []string
	for _, granted := range w.granted {
		paths = append(paths, granted.Path)
	}
	return fmt.Errorf("%s is outside this chat's workspace; use a relative path, or an absolute one in %s", path, strings.Join(paths, " or "))
}

// locateWritable is locate for a path that is about to change.
func (w *Workspace) locateWritable(path string) (*tree, string, error) {
	in, local, err := w.locate(path)
	if err != nil {
		return nil, "", err
	}
	if in != w.own && in.Writable { // a link on the way may lead into a folder within this one
		resolved, ok := resolveFolders(filepath.Join(in.resolved, local))
		if !ok {
			return nil, "", fmt.Errorf("%s leads through a broken link; give the path that is meant", path)
		}
		if _, ok := in.relative(resolved); !ok {
			return nil, "", fmt.Errorf("%s escapes from the folder %s through a link; give the path that is meant", path, in.Name)
		}
		if in, local, err = w.locate(resolved); err != nil {
			return nil, "", err
		}
	}
	if !in.Writable {
		return nil, "", fmt.Errorf("%s is in the read-only folder %s; write to the workspace instead", path, in.Name)
	}
	return in, local, nil
}

// split divides a path from locateWritable in two. top ends at the first folder that holds no read-only grant, or else
// before the last name. The sandbox lets no command put a link in top. So if top is opened as a root, no link in rest
// can lead into a read-only grant.
func (w *Workspace) split(in *tree, local string) (top, rest string) {
	for top, rest = ".", local; ; {
		first, below, ok := strings.Cut(rest, string(filepath.Separator))
		if !ok || !slices.ContainsFunc(w.granted, func(granted *tree) bool {
			within, err := filepath.Rel(filepath.Join(in.resolved, top), granted.resolved)
			return !granted.Writable && err == nil && filepath.IsLocal(within)
		}) {
			return top, rest
		}
		top, rest = filepath.Join(top, first), below
	}
}

// resolveFolders follows the links among a path's folders, as far as those exist.
// It fails at a link to nothing, whose target a write would create.
func resolveFolders(path string) (resolved string, ok bool) {
	folder, name := filepath.Dir(path), filepath.Base(path)
	if folder == path {
		return path, true
	}
	resolved, err := filepath.EvalSymlinks(folder)
	if err == nil {
		return filepath.Join(resolved, name), true
	}
	if _, err := os.Readlink(folder); err == nil {
		return "", false
	}
	resolved, ok = resolveFolders(folder)
	return filepath.Join(resolved, name), ok
}

// follow returns the path of the file that links lead to, if that is in their own tree, and otherwise path.
func (w *Workspace) follow(path string) string {
	in, local, err := w.locate(path)
	if err != nil {
		return path
	}
	if _, err := in.root.Stat(local); err != nil {
		return path
	}
	named := filepath.Join(in.resolved, local)
	if target, err := filepath.EvalSymlinks(named); err == nil && target != named && filepath.IsAbs(target) {
		return target
	}
	return path
}

// writeGranted writes in a folder that the host's users and programs use too. A replaced
// file keeps its mode, owner and group, and a new file or folder inherits those of its folder.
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
	draft, err := safefs.WriteDraft(root, path, content)
	if err != nil {
		return err
	}
	defer draft.Discard()
	if old, err := root.Lstat(path); err != nil || old.Mode().Type() == fs.ModeSymlink {
		inherit(draft.File, folder, fileMode(folder))
	} else if !inherit(draft.File, old, old.Mode().Perm()) {
		return overwrite(root, path, draft.File)
	}
	return draft.Replace(path)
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
	folder, _, err := safefs.Open(root, path)
	if err != nil {
		return nil, err
	}
	defer folder.Close()
	inherit(folder, parent, parent.Mode())
	return folder.Stat()
}

// inherit gives a file a mode and, if permitted, the owner and group of model. It reports whether the file has both.
// It takes an open file, since a command could replace a name with a link.
func inherit(file *os.File, model fs.FileInfo, mode fs.FileMode) bool {
	user, group := safefs.Owner(model)
	_ = file.Chown(-1, group) // an ordinary user may be able to set the group alone
	_ = file.Chmod(mode)      // some file systems have no modes
	_ = file.Chown(user, -1)
	info, err := file.Stat()
	if err != nil {
		return false
	}
	gotUser, gotGroup := safefs.Owner(info)
	return gotUser == user && gotGroup == group
}

// overwrite changes a file in place, so a crash can leave it half written.
func overwrite(root *os.Root, path string, content io.ReadSeeker) error {
	if _, err := content.Seek(0, io.SeekStart); err != nil {
		return err
	}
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
