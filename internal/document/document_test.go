package document

import (
	"bytes"
	"context"
	"errors"
	"os"
	"strings"
	"testing"
	"time"
	"unicode/utf8"

	"magpie/internal/sandbox"
)

func needSandbox(t *testing.T) {
	if err := sandbox.Check(); err != nil {
		t.Skipf("no sandbox: %v", err)
	}
}

func TestIsText(t *testing.T) {
	for _, c := range []struct {
		name, head string
		want       bool
	}{
		{"empty", "", true},
		{"named.pdf", "just words", true},
		{"cars.csv", "BMW,3\nPK,4\nBZh,5\n", true},
		{"notes.md", "<p align=center>A PDF starts with %PDF-", true},
		{"feed.xml", `<?xml version="1.0"?><rss>`, true},
		{"utf16.txt", "\xff\xfea\x00b\x00", true},
		{"export.csv", "name,city\nAnn\x00,Oslo\nBen,Rome\n", true},
		{"page", "\xef\xbb\xbf\n<!-- saved -->\n<!DOCTYPE HTML>", false},
		{"fragment.HTM", "<p>hi", false},
		{"export.xls", "<table><tr><td>1", false},
		{"named.txt", "%PDF-1.7\n", false},
		{"named.csv", string(zipOf("a", "b")), false},
		{"program", "\x7fELF\x02\x01\x01\x00\x00", false},
	} {
		if got := IsText(c.name, []byte(c.head)); got != c.want {
			t.Errorf("%s: got %v", c.name, got)
		}
	}
}

func TestReadText(t *testing.T) {
	for _, data := range []string{"北京,42\r\n", "\xef\xbb\xbf北京,42\n", "\xb1\xb1\xbe\xa9,42\r\n", "\xff\xfe\x17\x53\xac\x4e,\x004\x002\x00\n\x00"} {
		if doc, err := (Reader{}).Read(t.Context(), fileOf(t, []byte(data)), "a.csv", Options{}); err != nil || doc.Text != "北京,42\n" {
			t.Errorf("%q: got %q, %v", data, doc.Text, err)
		}
	}
}

func TestLongTextIsCutAndSaysSo(t *testing.T) {
	doc, err := Reader{}.Read(t.Context(), fileOf(t, bytes.Repeat([]byte("x"), maxText+1)), "a", Options{})
	if err != nil || len(doc.Text) > maxText || !utf8.ValidString(doc.Text) || !strings.HasPrefix(doc.Text, "[Only the first 8 MB") {
		t.Errorf("got %d bytes, %.50q, %v", len(doc.Text), doc.Text, err)
	}
}

func TestRefusals(t *testing.T) {
	const compound = "\xd0\xcf\x11\xe0\xa1\xb1\x1a\xe1\x00"
	for data, want := range map[string]string{
		compound: "old binary Office",
		compound + "E\x00n\x00c\x00r\x00y\x00p\x00t\x00e\x00d\x00P\x00a\x00c\x00k\x00a\x00g\x00e\x00": "password",
		"Rar!\x1a\x07\x00":         "ask for a zip",
		"\x00\x00\x00\x18ftypheic": "HEIC",
		"\x7fELF\x00\x00":          "neither text nor",
		string(zipOf("_rels/.rels", rels("1", "officeDocument", "xl/workbook.bin"))): ".xlsb",
	} {
		_, err := parsed("file", []byte(data), Options{})
		wantError(t, err, want)
	}
	_, err := Reader{}.Read(t.Context(), fileOf(t, []byte("words")), "a", Options{Member: "b"})
	wantError(t, err, "not an archive")

	huge := fileOf(t, zipOf())
	check(os.Truncate(huge.Name(), maxFile+1))
	_, err = Reader{}.Read(t.Context(), huge, "a", Options{})
	wantError(t, err, "more than 100 MB")
}

func TestReadInTheSandbox(t *testing.T) {
	needSandbox(t)
	book := zipOf("q3/book.xlsx", string(sampleXLSX()), "photo", string(pngOf(lettering("A"))))
	doc, err := Reader{}.Read(t.Context(), fileOf(t, book), "a.zip", Options{Member: "q3/book.xlsx"})
	check(err)
	wantInOrder(t, doc.Text, "北京")

	doc, err = Reader{}.Read(t.Context(), fileOf(t, book), "a.zip", Options{Member: "photo", Vision: true})
	if err != nil || len(doc.Pictures) != 1 {
		t.Errorf("got %d pictures, %v", len(doc.Pictures), err)
	}
	_, err = Reader{}.Read(t.Context(), fileOf(t, book[:len(book)/2]), "a.zip", Options{})
	wantError(t, err, "damaged or incomplete", "another copy")
}

func TestHTMLInTheSandbox(t *testing.T) {
	needSandbox(t)
	got, err := Reader{}.HTML(t.Context(), []byte("<a href=b>\x93\x8c\x8b\x9e</a>"), "text/html; charset=Shift_JIS", "https://example.com/a/")
	if want := "[東京](https://example.com/a/b)"; err != nil || got != want {
		t.Errorf("got %q, %v", got, err)
	}
}

func TestUnconfinedPageIsCapped(t *testing.T) {
	body := "<p>start</p><!--" + strings.Repeat("x", maxUnconfinedPage) + "--><p>finish</p>"
	doc, err := parseUnconfined(t.Context(), request{Page: &origin{}}, []byte(body))
	check(err)
	wantInOrder(t, doc.Text, "Only the first 1 MB", "start")
	wantNone(t, doc.Text, "finish")
}

// With all slots taken, only what was parsed before can be answered.
func TestAParserWaitsAndRecentResultsNeedNone(t *testing.T) {
	needSandbox(t)
	archive := zipOf("a.txt", "first", "b.txt", "second")
	must(Reader{}.Read(t.Context(), fileOf(t, archive), "a.zip", Options{Member: "a.txt"}))
	for range 3 {
		defer must(parsers.Acquire(t.Context()))()
	}
	read := func(data []byte, member string) (Document, error) {
		ctx, cancel := context.WithTimeout(t.Context(), 20*time.Millisecond)
		defer cancel()
		return Reader{}.Read(ctx, fileOf(t, data), "a.zip", Options{Member: member})
	}
	if doc, err := read(archive, "a.txt"); err != nil || doc.Text != "first" {
		t.Errorf("the same again: got %q, %v", doc.Text, err)
	}
	if _, err := read(archive, "b.txt"); !errors.Is(err, context.DeadlineExceeded) {
		t.Errorf("another member: got %v", err)
	}
	if _, err := read(zipOf("a.txt", "other"), "a.txt"); !errors.Is(err, context.DeadlineExceeded) {
		t.Errorf("other content: got %v", err)
	}
}

func TestReplyIsBoundedAgain(t *testing.T) {
	doc := must(decodeReply([]byte(`{"Pictures":[` + strings.Repeat(`"AA==",`, 99) + `"AA=="]}`)))
	if len(doc.Pictures) != maxPictures {
		t.Errorf("got %d pictures", len(doc.Pictures))
	}
	_, err := decodeReply([]byte(`{"Text":"cut sh`))
	wantError(t, err, "damaged")
}
