package workspace

import (
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"magpie/internal/i18n"
)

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
		// Of folders within one another, the innermost says whether it may be written.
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

// split cuts a path from locateWritable after the first folder that holds no read-only grant, or else before its last name.
// The sandbox lets no command put a link in the first part, and from a root opened there no link in the rest reaches such a grant.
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
