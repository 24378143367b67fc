package document

import (
	"archive/tar"
	"archive/zip"
	"bytes"
	"compress/gzip"
	"fmt"
	"image"
	"image/png"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"magpie/internal/sandbox"
)

func TestMain(m *testing.M) {
	sandbox.Main()
	Main()
	os.Exit(m.Run())
}

func must[T any](value T, err error) T {
	check(err)
	return value
}

func check(err error) {
	if err != nil {
		panic(err)
	}
}

// parsed does a parser's work in this process.
func parsed(name string, data []byte, opts Options) (Document, error) {
	return request{Name: name, Options: opts}.run(data)
}

func textOf(t *testing.T, data []byte, opts Options) string {
	t.Helper()
	doc, err := parsed("file", data, opts)
	if err != nil {
		t.Fatal(err)
	}
	return doc.Text
}

func fileOf(t *testing.T, data []byte) *os.File {
	path := filepath.Join(t.TempDir(), "file")
	check(os.WriteFile(path, data, 0o600))
	file := must(os.Open(path))
	t.Cleanup(func() { file.Close() })
	return file
}

// wantInOrder checks that text has each part, after the one before.
func wantInOrder(t *testing.T, text string, parts ...string) {
	t.Helper()
	rest := text
	for _, part := range parts {
		var found bool
		if _, rest, found = strings.Cut(rest, part); !found {
			t.Errorf("%q is missing or out of order in:\n%.3000s", part, text)
			return
		}
	}
}

func wantNone(t *testing.T, text string, parts ...string) {
	t.Helper()
	for _, part := range parts {
		if strings.Contains(text, part) {
			t.Errorf("%q is in:\n%.3000s", part, text)
		}
	}
}

func wantError(t *testing.T, err error, parts ...string) {
	t.Helper()
	if err == nil {
		t.Errorf("no error, want one with %q", parts)
		return
	}
	wantInOrder(t, err.Error(), parts...)
}

// zipOf takes names and contents in turn. Like Windows, it does not mark names as UTF-8.
func zipOf(files ...string) []byte {
	var b bytes.Buffer
	w := zip.NewWriter(&b)
	for i := 0; i < len(files); i += 2 {
		must(must(w.CreateHeader(&zip.FileHeader{Name: files[i], Method: zip.Deflate, NonUTF8: true})).Write([]byte(files[i+1])))
	}
	check(w.Close())
	return b.Bytes()
}

// zipClaiming ends with an empty member that has this header, true or not.
func zipClaiming(header zip.FileHeader, files ...string) []byte {
	var b bytes.Buffer
	w := zip.NewWriter(&b)
	for i := 0; i < len(files); i += 2 {
		must(must(w.Create(files[i])).Write([]byte(files[i+1])))
	}
	must(w.CreateRaw(&header))
	check(w.Close())
	return b.Bytes()
}

func tarOf(files ...string) []byte {
	var b bytes.Buffer
	w := tar.NewWriter(&b)
	check(w.WriteHeader(&tar.Header{Name: "link", Typeflag: tar.TypeSymlink, Linkname: "elsewhere"}))
	for i := 0; i < len(files); i += 2 {
		check(w.WriteHeader(&tar.Header{Name: files[i], Size: int64(len(files[i+1])), Format: tar.FormatGNU}))
		must(w.Write([]byte(files[i+1])))
	}
	check(w.Close())
	return b.Bytes()
}

func gzipOf(data []byte) []byte {
	var b bytes.Buffer
	w := gzip.NewWriter(&b)
	must(w.Write(data))
	check(w.Close())
	return b.Bytes()
}

func pngOf(m image.Image) []byte {
	var b bytes.Buffer
	check(png.Encode(&b, m))
	return b.Bytes()
}

// rels takes each link's id, type and target in turn.
func rels(fields ...string) string {
	var b strings.Builder
	for i := 0; i < len(fields); i += 3 {
		mode := ""
		if strings.Contains(fields[i+2], "://") {
			mode = ` TargetMode="External"`
		}
		fmt.Fprintf(&b, `<Relationship Id=%q Type="http://example.com/relationships/%s" Target=%q%s/>`, fields[i], fields[i+1], fields[i+2], mode)
	}
	return "<Relationships>" + b.String() + "</Relationships>"
}

// part wraps XML in a root element that declares the namespace of links.
func part(content string) string {
	return `<?xml version="1.0" encoding="UTF-8"?><root xmlns:r="http://schemas.openxmlformats.org/officeDocument/2006/relationships">` + content + `</root>`
}
