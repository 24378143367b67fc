package document

import (
	"bytes"
	"errors"
	"path"
	"slices"
	"strings"

	"magpie/internal/lazyregexp"
	"magpie/internal/picture"
)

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

// isHTML takes a fragment for a page only if its name agrees, since Markdown and XML start with tags too.
// Many web applications export a bare table under the name of an Excel or Word file.
func isHTML(ext, text string) bool {
	if !strings.HasPrefix(text, "<") {
		return false
	}
	named := slices.Contains([]string{".html", ".htm", ".xls", ".doc"}, ext)
	return named && !strings.HasPrefix(text, "<?") || pageStart().MatchString(text)
}

// refusal says why a file of this kind cannot be read as asked, if that is plain without a parser.
func (k kind) refusal(opts Options) error {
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
