package workspace

import (
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path"
	"path/filepath"
	"slices"
	"strings"
	"time"
	"unicode"

	"magpie/internal/safefs"
)

const (
	downloads = "downloads"
	// maxName leaves room for a suffix within the 255 bytes that file systems allow.
	maxName = 240
)

// SaveDownload stores a file that a person sent, keeps its original for Restore, and returns its path. If another file
// has the name, a number is added. An identical file is reused, so fetching it again after a crash leaves no second copy.
func (w *Workspace) SaveDownload(name string, content io.Reader) (string, error) {
	return w.save(name, content, true)
}

// SaveFetched is SaveDownload without an original, for what can be fetched again.
func (w *Workspace) SaveFetched(name string, content io.Reader) (string, error) {
	return w.save(name, content, false)
}

func (w *Workspace) save(name string, content io.Reader, withOriginal bool) (string, error) {
	originals, err := safefs.MkdirRoot(w.originalsDir())
	if err != nil {
		return "", explain(name, err)
	}
	defer originals.Close()
	stem, extension := splitName(name)
	draft, err := safefs.WriteDraft(w.own.root, path.Join(downloads, stem), w.quota.limitReader(content, 0))
	if err != nil {
		return "", explain(name, err)
	}
	defer draft.Discard()
	for n := 1; ; n++ {
		target := path.Join(downloads, numbered(stem, n, extension))
		err := w.saveAs(originals, draft, target, withOriginal)
		if errors.Is(err, fs.ErrExist) {
			continue
		}
		if err == nil && withOriginal {
			err = w.keepOriginal(originals, target)
		}
		if err != nil {
			return "", explain(name, err)
		}
		return target, nil
	}
}

// saveAs gives target the draft's content, or fails with fs.ErrExist if it has other content. The name
// of a deleted file stays taken for as long as the file can be restored, so that a path has one original.
func (w *Workspace) saveAs(originals *os.Root, draft *safefs.Draft, target string, withOriginal bool) error {
	root, original := w.own.root, path.Join(copies, target)
	if safefs.Exists(originals, original) && !safefs.Equal(root, draft.Path(), originals, original) {
		return fs.ErrExist
	}
	if !safefs.Exists(root, target) {
		if err := w.quota.reserve(root, draft, 0); err != nil {
			return err
		}
		if withOriginal {
			if err := w.quota.checkOriginals(originals, sizeOf(root, draft.Path())); err != nil {
				return err
			}
		}
		if err := draft.Publish(target); !errors.Is(err, fs.ErrExist) {
			return err
		}
	}
	if !safefs.Equal(root, draft.Path(), root, target) {
		return fs.ErrExist
	}
	return nil
}

func numbered(stem string, n int, extension string) string {
	if n == 1 {
		return stem + extension
	}
	return fmt.Sprintf("%s-%d%s", stem, n, extension)
}

// splitName makes a sender's name for a file safe as one path element, and changes nothing else in it.
func splitName(name string) (stem, extension string) {
	name = strings.TrimSpace(strings.Map(func(r rune) rune {
		if r == '/' || r == '\\' || unicode.IsControl(r) {
			return '_'
		}
		return r
	}, name))
	if strings.Trim(name, ".") == "" {
		return "file", ""
	}
	extension = path.Ext(name)
	if len(extension) > 16 || extension == name {
		extension = ""
	}
	stem = strings.TrimSuffix(name, extension)
	return strings.ToValidUTF8(stem[:min(len(stem), maxName-len(extension))], ""), extension
}

// The originals of the files that people sent lie beside the workspace, out of every tool's reach.
const (
	originalsSuffix = ".originals" // escape leaves no dot in a workspace's name
	// copies holds each original under its file's path.
	copies = "copies"
	// marks holds, under the same path, an empty file dated when Sweep first found the file changed or gone.
	marks = "marks"
)

// ErrNoOriginal says that there is nothing to restore a file from.
var ErrNoOriginal = errors.New("no original of it is kept")

func (w *Workspace) originalsDir() string { return w.Dir() + originalsSuffix }

// openOriginals fails with fs.ErrNotExist until a file has been sent.
func (w *Workspace) openOriginals() (*os.Root, error) { return os.OpenRoot(w.originalsDir()) }

// listOriginals describes each original, under the path of its file.
func listOriginals(originals *os.Root) (list []File) {
	for entry := range safefs.Files(originals) {
		if file, ok := strings.CutPrefix(entry.Path, copies+"/"); ok && !safefs.IsDraft(file) {
			list = append(list, File{file, entry.Size(), entry.ModTime()})
		}
	}
	return list
}

// keepOriginal makes a file's present content its original.
func (w *Workspace) keepOriginal(originals *os.Root, file string) error {
	if err := safefs.CopyFile(w.own.root, file, originals, path.Join(copies, file)); err != nil {
		return err
	}
	w.markUnchanged(originals, file)
	return nil
}

// markUnchanged records that a file equals its original, by giving both the same time.
func (w *Workspace) markUnchanged(originals *os.Root, file string) {
	now := time.Now()
	_ = w.own.root.Chtimes(file, now, now) // if this fails, changed compares the contents instead
	_ = originals.Chtimes(path.Join(copies, file), now, now)
	_ = originals.Remove(path.Join(marks, file)) // there may be none
}

// changed reports whether a file is gone or differs from its original. Equal sizes
// and times count as unchanged, which at worst keeps an original for longer.
func (w *Workspace) changed(originals *os.Root, original File) bool {
	present, err := w.own.root.Lstat(original.Path)
	if err == nil && present.Size() == original.Size && present.ModTime().Equal(original.Modified) {
		return false
	}
	return !safefs.Equal(w.own.root, original.Path, originals, path.Join(copies, original.Path))
}

// Restorable lists the originals whose files have been changed or deleted, newest first.
func (w *Workspace) Restorable() []File {
	originals, err := w.openOriginals()
	if err != nil {
		return nil
	}
	defer originals.Close()
	files := slices.DeleteFunc(listOriginals(originals), func(original File) bool { return !w.changed(originals, original) })
	slices.SortFunc(files, newestFirst)
	return files
}

// Restore makes a file what it was when a person sent it. Whatever
// else is in its place moves to a new path, which is returned.
func (w *Workspace) Restore(file string) (moved string, err error) {
	in, local, err := w.locate(file)
	if err != nil {
		return "", err
	}
	if in != w.own {
		return "", explain(file, ErrNoOriginal)
	}
	moved, err = w.restore(filepath.ToSlash(local))
	return moved, explain(file, err)
}

func (w *Workspace) restore(file string) (moved string, err error) {
	originals, err := w.openOriginals()
	if err != nil {
		return "", ErrNoOriginal
	}
	defer originals.Close()
	original, info, err := safefs.Open(originals, path.Join(copies, file))
	if err != nil {
		return "", ErrNoOriginal
	}
	defer original.Close()
	root := w.own.root
	if info.IsDir() {
		return "", ErrNoOriginal
	}
	if safefs.Equal(root, file, originals, path.Join(copies, file)) {
		return "", nil
	}
	draft, err := safefs.WriteDraft(root, file, original)
	if err != nil {
		return "", err
	}
	defer draft.Discard()
	if err := w.quota.reserve(root, draft, 0); err != nil {
		return "", err
	}
	if safefs.Exists(root, file) {
		if moved, err = w.moveAside(originals, file); err != nil {
			return "", err
		}
	}
	if err := draft.Replace(file); err != nil {
		return moved, err
	}
	w.markUnchanged(originals, file)
	return moved, nil
}

func (w *Workspace) moveAside(originals *os.Root, file string) (string, error) {
	stem, extension := splitName(path.Base(file))
	for n := 1; ; n++ {
		aside := path.Join(path.Dir(file), numbered(stem+"-changed", n, extension))
		if !safefs.Exists(w.own.root, aside) && !safefs.Exists(originals, path.Join(copies, aside)) {
			return aside, w.own.root.Rename(file, aside)
		}
	}
}

// removeOriginal deletes a file's original. Without one it fails with fs.ErrNotExist.
func (w *Workspace) removeOriginal(file string) error {
	originals, err := w.openOriginals()
	if err != nil {
		return err
	}
	defer originals.Close()
	if info, err := originals.Lstat(path.Join(copies, file)); err != nil || info.IsDir() {
		return fs.ErrNotExist
	}
	_ = originals.Remove(path.Join(marks, file)) // there may be none
	return originals.Remove(path.Join(copies, file))
}

// adoptOriginals copies another workspace's originals. Those of the files that
// were moved, and those whose paths are taken by other originals, go under folder.
func (w *Workspace) adoptOriginals(other *Workspace, folder string, moved map[string]bool) (failed error) {
	theirs, err := other.openOriginals()
	if errors.Is(err, fs.ErrNotExist) {
		return nil
	} else if err != nil {
		return err
	}
	defer theirs.Close()
	originals, err := safefs.MkdirRoot(w.originalsDir())
	if err != nil {
		return err
	}
	defer originals.Close()
	targets, growth := planCopies(theirs, originals, copies, listOriginals(theirs), folder, moved)
	if err := w.quota.checkOriginals(originals, growth); err != nil {
		return err
	}
	for file, target := range targets {
		failed = errors.Join(failed, explain(file, safefs.CopyFile(theirs, path.Join(copies, file), originals, target)))
	}
	return failed
}

// expireOriginal deletes an original a week after its file was first seen changed or gone.
// The week starts then, and not at the change, so a long gap between sweeps cannot shorten it.
func (w *Workspace) expireOriginal(originals *os.Root, original File) error {
	mark := path.Join(marks, original.Path)
	if !w.changed(originals, original) {
		_ = originals.Remove(mark) // there may be none
		return nil
	}
	switch marked, err := originals.Stat(mark); {
	case err != nil:
		return errors.Join(safefs.WriteFile(originals, mark, strings.NewReader("")), originals.Chtimes(mark, time.Now(), time.Now()))
	case time.Since(marked.ModTime()) > week:
		return w.removeOriginal(original.Path)
	}
	return nil
}
