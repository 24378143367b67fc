// Package document turns the files that people send into text and pictures for a model.
package document

import (
	"context"
	"errors"
	"os"
)

// Options choose what to read of a file.
type Options struct {
	Member string // the file to read inside an archive; empty lists the archive
	Pages  string // of a PDF: "3", "3-7" or "3-"; empty is all
	Vision bool   // the model can see, so images and scanned pages come as Pictures
}

// Document is what a file holds.
type Document struct {
	Text     string
	Pictures [][]byte // JPEG or PNG, already of a size that providers accept; only with Options.Vision
}

// Reader reads documents. Its zero value works.
type Reader struct {
	Hidden []string // paths that a parser must not read, as in sandbox.Spec
}

// SniffLen is how much of a file's start IsText needs.
const SniffLen = 4096

// IsText reports whether a file that starts with head is plain text, which Read only decodes.
func IsText(name string, head []byte) bool { return false }

// Main must be called early in main and in TestMain, after sandbox.Main. It returns unless this process is a parser.
func Main() {}

// Read returns the whole text of a file of any kind, plain text included.
func (r Reader) Read(ctx context.Context, file *os.File, name string, opts Options) (Document, error) {
	return Document{}, errors.ErrUnsupported
}

// HTML returns the article of a web page, or else the whole page, as Markdown.
func (r Reader) HTML(ctx context.Context, body []byte, contentType, url string) (markdown string, err error) {
	return "", errors.ErrUnsupported
}
