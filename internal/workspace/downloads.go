package workspace

import (
	"crypto/sha256"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"path"
	"strings"
	"unicode"
)

const (
	downloads = "downloads"
	// maxName leaves room for a suffix within the 255 bytes that file systems allow.
	maxName = 240
)

// SaveDownload stores a file that a person sent and returns its path. A name that is taken gets a suffix,
// unless by the same content, so that fetching it again after a crash leaves no second copy.
func (w *Workspace) SaveDownload(name string, content io.Reader) (string, error) {
	draft, err := writeDraft(w.root, downloads, content)
	if err != nil {
		return "", explain(name, err)
	}
	defer discard(w.root, draft)
	stem, extension := splitName(name)
	for n := 1; ; n++ {
		target := path.Join(downloads, stem+extension)
		if n > 1 {
			target = path.Join(downloads, fmt.Sprintf("%s-%d%s", stem, n, extension))
		}
		switch err := w.publish(draft, target); {
		case err == nil:
			syncFolder(w.root, downloads)
			return target, nil
		case !errors.Is(err, fs.ErrExist):
			return "", explain(name, err)
		case w.same(draft, target):
			return target, nil
		}
	}
}

// publish gives a draft a name that is free. A link cannot overwrite what another
// turn has just saved; a rename serves the file systems that have no links.
func (w *Workspace) publish(draft, target string) error {
	if err := w.root.Link(draft, target); err == nil {
		return nil
	}
	if _, err := w.root.Lstat(target); err == nil {
		return fs.ErrExist
	}
	return w.root.Rename(draft, target)
}

// same reports whether two files have the same content. It compares sizes
// first, since a chat may have sent a thousand files named image.png.
func (w *Workspace) same(a, b string) bool {
	infoA, errA := w.root.Stat(a)
	infoB, errB := w.root.Stat(b)
	if errA != nil || errB != nil || infoA.Size() != infoB.Size() {
		return false
	}
	sum := w.digest(a)
	return sum != "" && sum == w.digest(b)
}

// digest is a file's SHA-256, or "" if it cannot be read.
func (w *Workspace) digest(path string) string {
	file, _, err := w.Open(path)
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
	if extension = path.Ext(name); len(extension) > 16 || extension == name {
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
