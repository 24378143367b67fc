//go:build unix

package backup

import (
	"archive/tar"
	"bytes"
	"io"
	"os"
	"path/filepath"
	"strings"
	"testing"
)

// FuzzArchive crafts archives with true checksums, which no mutation of bytes would keep, from lines of a kind and a name.
func FuzzArchive(f *testing.F) {
	f.Add("5data/a\n0data/a/b\n2data/c")
	f.Add("2data/a\n0data/a/b")
	f.Add("5data/a/\n0data/a/../../b")
	f.Fuzz(func(t *testing.T, listing string) {
		entries := []entry{{tar.TypeReg, labelName, `{"format": 1}`}, {tar.TypeReg, dataName + "/" + StoreFile, "store"}}
		for line := range strings.SplitSeq(listing, "\n") {
			if len(line) > 1 && tar.NewWriter(io.Discard).WriteHeader(&tar.Header{Typeflag: line[0], Name: line[1:], Linkname: "..", Mode: 0o600}) == nil {
				entries = append(entries, entry{line[0], line[1:], ".."})
			}
		}
		data, err := os.ReadFile(craft(t, entries...))
		must(t, err)
		r, err := newReader(bytes.NewReader(data))
		must(t, err)
		taken := map[string]byte{".": tar.TypeDir}
		_ = r.each(&meter{ctx: t.Context(), report: func(Count) {}}, func(header *tar.Header, content io.Reader) error {
			name := header.Name
			if !filepath.IsLocal(name) || taken[filepath.Clean(name)] != 0 || taken[filepath.Dir(name)] != tar.TypeDir {
				t.Errorf("%q is outside, there twice, or behind what is no folder", name)
			}
			taken[filepath.Clean(name)] = header.Typeflag
			_, err := io.Copy(io.Discard, content)
			return err
		})
	})
}
