package workspace

import (
	"crypto/rand"
	"errors"
	"io"
	"os"
	"path/filepath"
	"strings"
)

// A file is written as a hidden draft and then renamed, so a crash leaves its old content or its new.
const (
	draftPrefix = ".draft-"
	draftRandom = 26 // the characters of a draft's name after the prefix
)

// isDraft tells our drafts from a person's ".draft-notes".
func isDraft(path string) bool {
	random, ok := strings.CutPrefix(filepath.Base(path), draftPrefix)
	return ok && len(random) == draftRandom && random == strings.ToUpper(random)
}

func writeFile(root *os.Root, path string, content io.Reader) error {
	draft, err := writeDraft(root, filepath.Dir(path), content)
	if err != nil {
		return err
	}
	defer discard(root, draft)
	return replace(root, draft, path)
}

// writeDraft puts content on disk in a new hidden file of a folder, and returns its path.
func writeDraft(root *os.Root, folder string, content io.Reader) (string, error) {
	if err := root.MkdirAll(folder, 0o700); err != nil {
		return "", err
	}
	draft := filepath.Join(folder, draftPrefix+rand.Text()[:draftRandom])
	file, err := root.OpenFile(draft, os.O_WRONLY|os.O_CREATE|os.O_EXCL, 0o600)
	if err != nil {
		return "", err
	}
	if _, err = io.Copy(file, content); err == nil {
		err = file.Sync()
	}
	if err = errors.Join(err, file.Close()); err != nil {
		discard(root, draft)
		return "", err
	}
	return draft, nil
}

// replace gives a draft a file's name and mode.
func replace(root *os.Root, draft, path string) error {
	if old, err := root.Stat(path); err == nil {
		if err := root.Chmod(draft, old.Mode().Perm()); err != nil {
			return err
		}
	}
	if err := root.Rename(draft, path); err != nil {
		return err
	}
	syncFolder(root, filepath.Dir(path))
	return nil
}

func discard(root *os.Root, draft string) { _ = root.Remove(draft) }

// syncFolder makes a new name survive a power cut, on the systems that can sync a folder.
func syncFolder(root *os.Root, folder string) {
	if dir, err := root.Open(folder); err == nil {
		_, _ = dir.Sync(), dir.Close()
	}
}
