package document

import (
	"archive/zip"
	"bytes"
	"fmt"
	"strings"
	"testing"

	"magpie/internal/safefs"
)

func TestArchives(t *testing.T) {
	files := []string{"./docs/a.csv", "\xb1\xb1\xbe\xa9,42\r\n", "\xb1\xa8\xb8\xe6\\\xb1\xb1\xbe\xa9.docx", string(sampleDOCX()), "../up.txt", "out"}
	for name, data := range map[string][]byte{"zip": zipOf(files...), "tar": tarOf(files...), "tar.gz": gzipOf(tarOf(files...))} {
		t.Run(name, func(t *testing.T) {
			wantInOrder(t, textOf(t, data, Options{}), "Files: 3.", "\ndocs/a.csv (9 bytes)", "\n报告/北京.docx", "\nup.txt")
			wantInOrder(t, textOf(t, data, Options{Member: "docs/a.csv"}), "北京,42\n")
			wantInOrder(t, textOf(t, data, Options{Member: "报告/北京.docx"}), "# 合同")
			_, err := parsed("file", data, Options{Member: "link"})
			wantError(t, err, "no file", "for a list")
		})
	}
}

func TestZipNames(t *testing.T) {
	// The GBK for 模 is valid UTF-8 as well.
	wantInOrder(t, textOf(t, zipOf("\xc4\xa3", "", "\xb1\xb1", ""), Options{}), "模", "北")
	mac := zipOf("dir/", "", "cafe\u0301 北.txt", "menu", "__MACOSX/._x", "")
	wantInOrder(t, textOf(t, mac, Options{}), "Files: 1.")
	wantInOrder(t, textOf(t, mac, Options{Member: "café 北.txt"}), "menu")
}

func TestCompressedFileIsReadLikeAnyOther(t *testing.T) {
	doc := must(parsed("page.html.gz", gzipOf([]byte("<h2>Hi</h2>")), Options{}))
	wantInOrder(t, doc.Text, "## Hi")
}

func TestBombs(t *testing.T) {
	deep := []byte("x")
	for range maxDepth + 1 {
		deep = gzipOf(deep)
	}
	claim := func(name string) zip.FileHeader { return zip.FileHeader{Name: name, UncompressedSize64: 1 << 40} }
	for name, c := range map[string]struct {
		data         []byte
		member, want string
	}{
		"layers": {deep, "", "too many layers"},
		"zip":    {zipClaiming(claim("a")), "a", "unpacks to more than 100 MB"},
		"docx":   {zipClaiming(claim("word/d.xml"), "_rels/.rels", rels("1", "officeDocument", "word/d.xml")), "", "unpacks to more than 100 MB"},
		"xlsx":   {zipClaiming(claim("xl/w.xml"), "_rels/.rels", rels("1", "officeDocument", "xl/w.xml")), "", "unpacks to more than 512 MB"},
	} {
		t.Run(name, func(t *testing.T) {
			_, err := parsed("file", c.data, Options{Member: c.member})
			wantError(t, err, c.want)
		})
	}
}

func TestTarStreamIsCapped(t *testing.T) {
	_, err := source{}.list(tarMembers(safefs.Limit(bytes.NewReader(tarOf("a", strings.Repeat("x", 2<<20))), 1<<20, bombError(1<<20))))
	wantError(t, err, "unpacks to more than 1 MB")
	wantNone(t, fmt.Sprint(err), "damaged")
}

func TestEncryptedZipIsListedButNotRead(t *testing.T) {
	data := zipClaiming(zip.FileHeader{Name: "pay.txt", Flags: 1})
	wantInOrder(t, textOf(t, data, Options{}), "pay.txt")
	_, err := parsed("file", data, Options{Member: "pay.txt"})
	wantError(t, err, "password")
}

func TestTruncatedFiles(t *testing.T) {
	long := strings.Repeat("0123456789", 2000)
	for name, data := range map[string][]byte{
		"docx": sampleDOCX(), "xlsx": sampleXLSX(), "pptx": samplePPTX(), "png": pngOf(lettering("A")),
		"zip": zipOf("a", long), "gz": gzipOf([]byte(long)), "tar": tarOf("a", long), "tar.gz": gzipOf(tarOf("a", long)),
	} {
		t.Run(name, func(t *testing.T) {
			for _, percent := range []int{30, 60, 85} {
				_, err := parsed("file", data[:len(data)*percent/100], Options{})
				wantError(t, err, "damaged")
			}
		})
	}
}
