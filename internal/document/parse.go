package document

import (
	"bytes"
	"compress/bzip2"
	"compress/gzip"
	"errors"
	"fmt"
	"strings"
)

// maxDepth bounds archives within archives, since one can contain itself.
const maxDepth = 3

// source is a file to parse: the one that was asked for, or one unpacked from it.
type source struct {
	name  string
	data  []byte
	depth int // how many archives it lies in
	Options
}

// run does a parser's work.
func (req request) run(data []byte) (doc Document, err error) {
	defer func() {
		if cause := recover(); cause != nil {
			doc, err = Document{}, damaged("file", fmt.Errorf("%v", cause))
		}
	}()
	if req.Page != nil {
		doc.Text, err = readHTML(data, *req.Page)
	} else {
		doc, err = source{name: req.Name, data: data, Options: req.Options}.read()
	}
	if len(doc.Text) > maxText {
		doc.Text = cut(doc.Text)
	}
	return doc, err
}

func (s source) read() (Document, error) {
	if s.depth > maxDepth {
		return Document{}, errors.New("the file is packed in too many layers of archives: unpack it with the shell")
	}
	k := kindOf(s.name, s.data)
	if err := k.refusal(s.Options); err != nil {
		return Document{}, err
	}
	switch k {
	case htmlPage:
		text, err := readHTML(s.data, origin{})
		return Document{Text: "[An HTML page, as Markdown. Set source to read it as written.]\n\n" + text}, err
	case pdfFile:
		return s.readPDF()
	case imageFile:
		return s.readImage()
	case tiffImage:
		return s.readTIFF()
	case zipFile:
		return s.readZip()
	case tarFile:
		return s.readArchive(tarMembers(bytes.NewReader(s.data)))
	case gzipFile:
		stream, err := gzip.NewReader(bytes.NewReader(s.data))
		if err != nil {
			return Document{}, damaged("archive", err)
		}
		return s.readCompressed(stream)
	case bzip2File:
		return s.readCompressed(bzip2.NewReader(bytes.NewReader(s.data)))
	case compoundFile:
		return Document{}, compoundError(s.data)
	}
	return readText(s.data)
}

// compoundError tells a file with a password, by the UTF-16 name of the stream that holds it, from an old one.
func compoundError(data []byte) error {
	if bytes.Contains(data, []byte(strings.Join(strings.Split("EncryptedPackage", ""), "\x00"))) {
		return errors.New("the Office file is protected by a password: ask for a copy without one")
	}
	return errors.New("the file is in an old binary Office format (.doc, .xls, .ppt or WPS): ask for it as .docx, .xlsx, .pptx or PDF, or convert it in the shell if LibreOffice is installed")
}
