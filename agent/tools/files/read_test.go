package files

import (
	"archive/zip"
	"bytes"
	"image"
	"image/png"
	"io"
	"math/rand/v2"
	"strconv"
	"strings"
	"testing"

	"magpie/internal/sandbox"
)

const (
	secret     = "sk-very-secret"
	beijingGBK = "\xb1\xb1\xbe\xa9"
)

func TestReadFile(t *testing.T) {
	d := newDesk(t, "in/gbk.txt", beijingGBK+";42\r\n", "in/empty", "", "env", "KEY="+secret)
	d.Secrets.Add(secret)
	for want, with := range map[string]args{
		"北京;42\n":                            {"path": "in/gbk.txt"},
		"(empty file)":                       {"path": "in/empty"},
		"env\nin/":                           {"path": "."},
		"error: nope: file does not exist":   {"path": "nope"},
		"outside this chat's workspace":      {"path": "../ben/a"},
		"error: the offset must be below 10": {"path": "in/gbk.txt", "offset": 99},
		"not negative":                       {"path": "in/gbk.txt", "offset": -1},
		"京;42":                               {"path": "in/gbk.txt", "offset": 4},
		"redacted]":                          {"path": "env", "offset": 5},
	} {
		d.expect("read_file", with, want)
	}
}

// allPages follows a text's offsets to its end.
func (d desk) allPages(next func(offset int64) (string, error)) (text string) {
	d.Helper()
	for offset := int64(0); ; {
		result, err := next(offset)
		d.must(err)
		shown, hint, more := strings.Cut(result, " bytes in all; read on with offset ")
		if more {
			shown = shown[:strings.LastIndex(shown, "\n[")]
		}
		if len(shown) > d.MaxResult {
			d.Fatalf("a page has %d bytes", len(shown))
		}
		if text += shown; !more {
			return text
		}
		offset, err = strconv.ParseInt(strings.TrimSuffix(hint, "]"), 10, 64)
		d.must(err)
	}
}

func TestPagesLoseNothingAndPartNoSecret(t *testing.T) {
	d, random := newDesk(t), rand.New(rand.NewPCG(1, 2))
	d.Secrets.Add(secret)
	for _, words := range [][]string{{"北京", "a", "🙂", secret, "\n"}, {"北京", "a", secret}} {
		var text string
		for range 600 {
			text += words[random.IntN(len(words))]
		}
		d.MaxResult = 40 + random.IntN(200)
		file := io.NewSectionReader(strings.NewReader(text), 0, int64(len(text)))
		for name, next := range map[string]func(int64) (string, error){
			"loaded":   func(offset int64) (string, error) { return page(d.Call, text, offset) },
			"in place": func(offset int64) (string, error) { return pageInPlace(d.Call, file, offset) },
		} {
			if got := d.allPages(next); got != d.Secrets.Hide(text) {
				t.Errorf("%s: the pages add up to %q", name, got)
			}
		}
	}
}

func TestLargeTextIsReadInPlace(t *testing.T) {
	log := strings.Repeat(beijingGBK+" is sunny\r\n", maxWhole/10)
	d := newDesk(t, "big.log", log+"KEY="+secret+" end")
	d.Secrets.Add(secret)
	if first := d.expect("read_file", args{"path": "big.log"}, "北京 is sunny\n\n["+strconv.Itoa(len(log)+22)+" bytes in all"); len(first) > d.MaxResult+80 {
		t.Errorf("a page has %d bytes", len(first))
	}
	if got := d.expect("read_file", args{"path": "big.log", "offset": len(log) + 8}, ""); got != "[redacted] end" {
		t.Errorf("from inside a secret: %q", got)
	}
}

func TestDocumentsAreReadWithTheirOptions(t *testing.T) {
	if err := sandbox.Check(); err != nil {
		t.Skip(err)
	}
	var archive, picture bytes.Buffer
	d, zipped := newDesk(t), zip.NewWriter(&archive)
	member, err := zipped.Create("in/notes.txt")
	d.must(err)
	_, err = io.WriteString(member, "KEY="+secret)
	d.must(err)
	d.must(zipped.Close())
	d.must(png.Encode(&picture, image.NewGray(image.Rect(0, 0, 64, 64))))
	d.must(d.Workspace.Write("a.zip", &archive))
	d.must(d.Workspace.Write("a.png", &picture))
	d.Secrets.Add(secret)
	d.Vision = true

	d.expect("read_file", args{"path": "a.zip"}, "in/notes.txt")
	d.expect("read_file", args{"path": "a.zip", "member": "in/notes.txt"}, "KEY=[redacted]")
	if result := d.expect("read_file", args{"path": "a.png"}, ""); len(d.Pictures) != 1 || d.Workspace.Picture(d.Pictures[0].Sum) == nil {
		t.Errorf("got %q and the pictures %v", result, d.Pictures)
	}
}

func TestHTMLCanBeReadAsWritten(t *testing.T) {
	d := newDesk(t, "page.html", "<!doctype html><p class=a>hi", "a.bin", "\x00\x01")
	d.expect("read_file", args{"path": "page.html", "source": true}, "<p class=a>hi")
	d.expect("read_file", args{"path": "a.bin", "source": true}, "error: a.bin is not text")
}
