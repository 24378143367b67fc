package files

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"slices"
	"strings"

	"magpie/internal/charset"
	"magpie/internal/document"
	"magpie/internal/feature"
)

// maxWhole is the size up to which a plain text is loaded whole for each page.
const maxWhole = 4 << 20

type readArgs struct {
	Path   string `json:"path"`
	Offset int64  `json:"offset,omitempty" description:"Where to go on in a long file."`
	Pages  string `json:"pages,omitempty" description:"Of a PDF: 3 or 3-7."`
	Member string `json:"member,omitempty" description:"A file in an archive."`
	Source bool   `json:"source,omitempty" description:"HTML as written."`
}

type reader struct{ documents document.Reader }

func (r reader) read(ctx context.Context, call *feature.Call, args readArgs) (string, error) {
	file, info, err := call.Workspace.Open(args.Path)
	if err != nil {
		return "", err
	}
	defer file.Close()
	switch {
	case info.IsDir():
		return listFolder(call, file, args.Offset)
	case info.Size() == 0:
		return "(empty file)", nil
	case args.Source:
		data, err := io.ReadAll(io.LimitReader(file, maxWhole+1))
		if text, ok := charset.Decode(data); ok && err == nil && len(data) <= maxWhole {
			return page(call, text, args.Offset)
		}
		return "", fmt.Errorf("%s is not text of up to %d MB; read it without source", args.Path, maxWhole>>20)
	case info.Size() > maxWhole && args.Member == "" && isByteText(file, args.Path):
		return pageInPlace(call, io.NewSectionReader(file, 0, info.Size()), args.Offset)
	}
	doc, err := r.documents.Read(ctx, file, args.Path, document.Options{Member: args.Member, Pages: args.Pages, Vision: call.Vision})
	if err != nil {
		return "", fmt.Errorf("%s: %w", args.Path, err)
	}
	return present(ctx, call, doc, args.Offset)
}

// present returns a page of a document. Its pictures come with the first page only.
func present(ctx context.Context, call *feature.Call, doc document.Document, offset int64) (string, error) {
	if offset == 0 {
		for _, picture := range doc.Pictures {
			if err := call.Show(ctx, bytes.NewReader(picture), int64(len(picture))); err != nil {
				return "", err
			}
		}
	}
	switch {
	case doc.Text != "":
		return page(call, doc.Text, offset)
	case len(call.Pictures) > 0:
		return "(shown as pictures)", nil
	}
	return "(no text)", nil
}

// isByteText reports whether a file is plain text in which a newline is one byte, so that it can be read from any line.
func isByteText(file io.ReaderAt, name string) bool {
	head := make([]byte, document.SniffLen)
	n, _ := file.ReadAt(head, 0) // a failure comes again when the file is read
	return document.IsText(name, head[:n]) && utf16Of(head) == nil
}

// maxEntries bounds the names that are read of one folder.
const maxEntries = 100_000

// entries returns a folder's entries by name.
func entries(folder *os.File) ([]os.DirEntry, error) {
	all, err := folder.ReadDir(maxEntries + 1)
	if err != nil && !errors.Is(err, io.EOF) {
		return nil, err
	}
	if len(all) > maxEntries {
		return nil, fmt.Errorf("the folder has over %d entries; list it with a command", maxEntries)
	}
	slices.SortFunc(all, func(a, b os.DirEntry) int { return strings.Compare(a.Name(), b.Name()) })
	return all, nil
}

func listFolder(call *feature.Call, folder *os.File, offset int64) (string, error) {
	all, err := entries(folder)
	if err != nil {
		return "", err
	}
	if len(all) == 0 {
		return "(empty folder)", nil
	}
	names := make([]string, len(all))
	for i, entry := range all {
		names[i] = entry.Name()
		if entry.IsDir() {
			names[i] += "/"
		}
	}
	return page(call, strings.Join(names, "\n"), offset)
}
