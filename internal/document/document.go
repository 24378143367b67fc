// Package document turns the files that people send into text and pictures for a model.
//
// Plain text is decoded in this process. Every other format needs a parser, which runs in a
// sandboxed copy of this binary that gets the file on its standard input and nothing else.
// Start at Reader.Read, then parser.go for that process, and source.read for the formats.
package document

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"path"
	"slices"
	"strings"

	"magpie/internal/charset"
	"magpie/internal/lazyregexp"
	"magpie/internal/picture"
	"magpie/internal/sandbox"
)

const (
	maxFile = 100 << 20 // of a file to parse, and of what is unpacked from one
	maxText = 8 << 20   // of a result

	// maxUnconfinedPage is how much of a web page is parsed in this process, where there is no sandbox.
	maxUnconfinedPage = 1 << 20
)

// Options choose what to read of a file.
type Options struct {
	Member string // the file to read inside an archive; empty lists the archive
	Pages  string // of a PDF: "3", "3-7" or "3-"; empty is all
	Vision bool   // the model can see, so images and scanned pages come as Pictures
}

// Document is what a file holds.
type Document struct {
	Text     string   // a note in square brackets marks anything that was left out
	Pictures [][]byte // JPEG or PNG, of a size that providers accept; only with Options.Vision; not to be modified
}

// Reader reads documents. Its zero value works.
type Reader struct {
	Hidden []string // paths that a parser must not read, as in sandbox.Spec
}

// Read returns the content of a file of any kind, plain text included. The kind is detected from the bytes,
// and name only decides ambiguous cases. Recent results are cached by content.
func (r Reader) Read(ctx context.Context, file *os.File, name string, opts Options) (Document, error) {
	info, err := file.Stat()
	if err != nil {
		return Document{}, err
	}
	content := io.NewSectionReader(file, 0, info.Size())
	head, err := io.ReadAll(io.NewSectionReader(content, 0, SniffLen))
	if err != nil {
		return Document{}, err
	}
	k := kindOf(name, head)
	if err := k.check(opts); err != nil {
		return Document{}, err
	}
	if k == plainText {
		data, err := io.ReadAll(io.LimitReader(content, maxText+1))
		if err != nil {
			return Document{}, err
		}
		return readText(data)
	}
	if content.Size() > maxFile {
		return Document{}, fmt.Errorf("the file has more than %d MB, too much to parse: split it, or take what you need from it with the shell", maxFile>>20)
	}
	if err := sandbox.Check(); err != nil {
		return Document{}, fmt.Errorf("only plain text can be read here, since documents are parsed in the sandbox: %w", err)
	}
	return r.parse(ctx, request{Name: name, Options: opts}, content)
}

// HTML returns the article of a web page, or else the whole page, as Markdown with links resolved
// against url. contentType is the response's header. It works without a sandbox too, on less of the page.
func (r Reader) HTML(ctx context.Context, body []byte, contentType, url string) (markdown string, err error) {
	req := request{Page: &origin{ContentType: contentType, URL: url}}
	var doc Document
	if sandbox.Check() == nil {
		doc, err = r.parse(ctx, req, io.NewSectionReader(bytes.NewReader(body), 0, int64(len(body))))
	} else {
		doc, err = parseUnconfined(ctx, req, body)
	}
	return doc.Text, err
}

func parseUnconfined(ctx context.Context, req request, body []byte) (Document, error) {
	release, err := parsers.Acquire(ctx)
	if err != nil {
		return Document{}, err
	}
	defer release()
	doc, err := req.run(body[:min(len(body), maxUnconfinedPage)])
	if err == nil && len(body) > maxUnconfinedPage {
		doc.Text = fmt.Sprintf("[Only the first %d MB of the page was read.]\n\n%s", maxUnconfinedPage>>20, doc.Text)
	}
	return doc, err
}

func readText(data []byte) (Document, error) {
	text, ok := decode(data[:min(len(data), maxText)])
	if !ok {
		return Document{}, errUnknown
	}
	if len(data) > maxText || len(text) > maxText {
		text = truncate(text)
	}
	return Document{Text: text}, nil
}

// decode is charset.Decode, but treats a few stray NULs as damage, not as a sign of binary data.
// Database exports and the logs of a crash have them.
func decode(data []byte) (text string, ok bool) {
	if text, ok = charset.Decode(data); ok {
		return text, true
	}
	binary := func(b byte) bool { return b > 0 && b < '\a' || b > '\r' && b < '\x1a' }
	if bytes.Count(data, []byte{0})*20 > len(data) || slices.ContainsFunc(data, binary) {
		return "", false
	}
	return charset.Decode(bytes.ReplaceAll(data, []byte{0}, []byte(" ")))
}

// truncate fits text into maxText. Its note comes first, where someone who reads only the start sees it.
func truncate(text string) string {
	note := fmt.Sprintf("[Only the first %d MB of the text follows. Use the shell or python for the rest.]\n", maxText>>20)
	return note + charset.Head(text, maxText-len(note))
}

// damaged is the error for a file that its parser gave up on.
func damaged(what string, cause error) error {
	return fmt.Errorf("the %s is damaged or incomplete (%w): ask for another copy", what, cause)
}

// SniffLen is how much of a file's start IsText needs.
const SniffLen = 4096

// kind is a file's format, as far as its start tells.
type kind int

const (
	unknown kind = iota
	plainText
	htmlPage
	pdfFile
	imageFile
	tiffImage
	zipFile // which DOCX, XLSX and PPTX files are too
	tarFile
	gzipFile
	bzip2File
	compoundFile // the container of Office 97-2003, and of any Office file with a password
	otherArchive
	otherImage
)

var errUnknown = errors.New("the file is neither text nor a PDF, DOCX, XLSX, PPTX, image or archive: examine it with the shell, or ask for one of these formats")

// IsText reports whether a file that starts with head is plain text, which Read only decodes.
// An HTML page is not: Read turns it into Markdown.
func IsText(name string, head []byte) bool { return kindOf(name, head) == plainText }

func kindOf(name string, data []byte) kind {
	head := data[:min(len(data), SniffLen)]
	ext := strings.ToLower(path.Ext(name))
	has := func(at int, magics ...string) bool {
		return slices.ContainsFunc(magics, func(m string) bool { return bytes.HasPrefix(head[min(at, len(head)):], []byte(m)) })
	}
	switch {
	case has(257, "ustar\x00", "ustar  \x00"): // first, since a tar file starts with any name
		return tarFile
	case has(0, "PK\x03\x04", "PK\x05\x06", "PK\x07\x08"):
		return zipFile
	case has(0, "\x1f\x8b"):
		return gzipFile
	case has(0, "BZh") && has(4, "1AY&SY"):
		return bzip2File
	case has(0, "%PDF-"), ext == ".pdf" && bytes.Contains(head, []byte("%PDF-")):
		return pdfFile
	case picture.Is(head):
		return imageFile
	case has(0, "II*\x00", "MM\x00*"):
		return tiffImage
	case has(0, "\xd0\xcf\x11\xe0"):
		return compoundFile
	case has(0, "Rar!\x1a", "7z\xbc\xaf", "\xfd7zXZ", "\x28\xb5\x2f\xfd"):
		return otherArchive
	case has(0, "\x00") && has(4, "ftyphei", "ftypmif1", "ftypavif"):
		return otherImage
	}
	text, ok := decode(head)
	switch {
	case !ok:
		return unknown
	case isHTML(ext, strings.TrimSpace(text)):
		return htmlPage
	}
	return plainText
}

var pageStart = lazyregexp.New(`(?is)^(?:<\?xml[^>]*>\s*|<!--.*?-->\s*)*<(?:!doctype\s+html|html[\s>])`)

// isHTML accepts a fragment as a page only if its file name agrees, since Markdown and XML start with tags too.
// Many web applications export a bare table under the name of an Excel or Word file.
func isHTML(ext, text string) bool {
	if !strings.HasPrefix(text, "<") {
		return false
	}
	named := slices.Contains([]string{".html", ".htm", ".xls", ".doc"}, ext)
	return named && !strings.HasPrefix(text, "<?") || pageStart().MatchString(text)
}

// check returns why a file of this kind cannot be read as asked, if that is known without parsing it.
func (k kind) check(opts Options) error {
	switch k {
	case unknown:
		return errUnknown
	case otherArchive:
		return errors.New("RAR, 7z, xz and zstd archives cannot be read: unpack it with the shell, or ask for a zip file")
	case otherImage:
		return errors.New("HEIC and AVIF images cannot be read: ask for a JPEG or PNG")
	case zipFile, tarFile, gzipFile, bzip2File:
		return nil
	}
	if opts.Member != "" {
		return errors.New("the file is not an archive: read it without a member")
	}
	return nil
}
