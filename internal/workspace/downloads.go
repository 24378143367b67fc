package workspace

import (
	"crypto/sha256"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path"
	"strings"
	"unicode"
)

const (
	downloads = "downloads"
	// maxName leaves room for a suffix within the 255 bytes that file systems allow.
	maxName = 240
)

// SaveDownload stores a file that a person sent, keeps its original for Restore, and returns its path. A name that is
// taken gets a suffix, unless by the same content, so that fetching it again after a crash leaves no second copy.
func (w *Workspace) SaveDownload(name string, content io.Reader) (string, error) {
	return w.save(name, content, true)
}

// SaveFetched is SaveDownload without an original, for what can be fetched again.
func (w *Workspace) SaveFetched(name string, content io.Reader) (string, error) {
	return w.save(name, content, false)
}

func (w *Workspace) save(name string, content io.Reader, withOriginal bool) (string, error) {
	kept, err := w.createOriginals()
	if err != nil {
		return "", explain(name, err)
	}
	defer kept.Close()
	draft, err := writeDraft(w.own.root, downloads, w.quota.cut(content, 0))
	if err != nil {
		return "", explain(name, err)
	}
	defer discard(w.own.root, draft)
	stem, extension := splitName(name)
	for n := 1; ; n++ {
		target := path.Join(downloads, numbered(stem, n, extension))
		err := w.claim(kept, draft, target, withOriginal)
		if errors.Is(err, fs.ErrExist) {
			continue
		}
		if err == nil && withOriginal {
			err = w.keep(kept, target)
		}
		if err != nil {
			return "", explain(name, err)
		}
		return target, nil
	}
}

func numbered(stem string, n int, extension string) string {
	if n == 1 {
		return stem + extension
	}
	return fmt.Sprintf("%s-%d%s", stem, n, extension)
}

// claim gives target the draft's content, or fails with fs.ErrExist. A deleted
// file holds its name for as long as it can be restored, so that a path has one original.
func (w *Workspace) claim(kept *os.Root, draft, target string, withOriginal bool) error {
	root, original := w.own.root, path.Join(copies, target)
	if exists(kept, original) && !same(root, draft, kept, original) {
		return fs.ErrExist
	}
	if !exists(root, target) {
		if err := w.quota.admit(root, draft, 0); err != nil {
			return err
		}
		if withOriginal {
			if err := w.roomForOriginals(kept, sizeOf(root, draft)); err != nil {
				return err
			}
		}
		if err := publish(root, draft, target); !errors.Is(err, fs.ErrExist) {
			syncFolder(root, downloads)
			return err
		}
	}
	if !same(root, draft, root, target) {
		return fs.ErrExist
	}
	return nil
}

// publish gives a draft a name that is free. A link cannot overwrite what another
// turn has just saved; a rename serves the file systems that have no links.
func publish(root *os.Root, draft, target string) error {
	if err := root.Link(draft, target); err == nil {
		return nil
	}
	if exists(root, target) {
		return fs.ErrExist
	}
	return root.Rename(draft, target)
}

// same reports whether two files have the same content. It compares sizes
// first, since a chat may have sent a thousand files named image.png.
func same(rootA *os.Root, a string, rootB *os.Root, b string) bool {
	infoA, errA := rootA.Stat(a)
	infoB, errB := rootB.Stat(b)
	if errA != nil || errB != nil || infoA.Size() != infoB.Size() {
		return false
	}
	sum := digest(rootA, a)
	return sum != "" && sum == digest(rootB, b)
}

// digest is a file's SHA-256, or "" if it cannot be read.
func digest(root *os.Root, path string) string {
	file, _, err := openFile(root, path)
	if err != nil {
		return ""
	}
	defer file.Close()
	sum := sha256.New()
	if _, err := io.Copy(sum, file); err != nil {
		return ""
	}
	return string(sum.Sum(nil))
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

// Size writes a file's size for people, in the binary megabytes that platforms' limits use.
func Size(bytes int64) string {
	if bytes < 1<<20 {
		return fmt.Sprintf("%d KB", (bytes+1023)>>10)
	}
	return strings.TrimSuffix(fmt.Sprintf("%.1f", float64(bytes)/(1<<20)), ".0") + " MB"
}
