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
	"unicode/utf8"

	"magpie/internal/charset"
	"magpie/internal/document"
	"magpie/internal/feature"
	"magpie/internal/redact"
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

func (c Config) read(ctx context.Context, call *feature.Call, args readArgs) (string, error) {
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
	doc, err := c.Documents.Read(ctx, file, args.Path, document.Options{Member: args.Member, Pages: args.Pages, Vision: call.Vision})
	if err != nil {
		return "", fmt.Errorf("%s: %w", args.Path, err)
	}
	return documentPage(ctx, call, doc, args.Offset)
}

// documentPage returns a page of a document. Its pictures come with the first page only.
func documentPage(ctx context.Context, call *feature.Call, doc document.Document, offset int64) (string, error) {
	if offset == 0 {
		for _, picture := range doc.Pictures {
			if err := call.Show(ctx, bytes.NewReader(picture), int64(len(picture))); err != nil {
				return "", err
			}
		}
	}
	if doc.Text == "" {
		return "(no text)", nil
	}
	return page(call, doc.Text, offset)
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

// margin is how far pageInPlace looks to either side of a cut, and so the longest secret that it sees there.
const margin = 8 << 10

// page returns as much of a text as the model has room for, from an offset in the text with its secrets hidden.
func page(call *feature.Call, text string, offset int64) (string, error) {
	return feature.Page(call.Secrets.Hide(text), offset, call.MaxResult, "read on")
}

// pageInPlace is page for a text too large to load. Its offsets count the file's own bytes.
func pageInPlace(call *feature.Call, file *io.SectionReader, offset int64) (string, error) {
	if err := feature.CheckOffset(offset, file.Size()); err != nil {
		return "", err
	}
	base := max(offset-2*margin, 0)
	data, err := io.ReadAll(io.NewSectionReader(file, base, offset-base+int64(call.MaxResult)+2*margin))
	if err != nil {
		return "", err
	}
	window := string(data)
	start := safeCut(call.Secrets, window, min(int(offset-base), len(window)), -1)
	// Decoding and hiding can lengthen a text, so a page may need a second try.
	for room := call.MaxResult; ; room /= 2 {
		end := min(start+room, len(window))
		if line := strings.LastIndexByte(window[start:end], '\n'); end < len(window) && line >= room/2 {
			end = start + line + 1
		}
		end = safeCut(call.Secrets, window, end, +1)
		text, ok := charset.Decode([]byte(window[start:end]))
		if !ok {
			return "", errors.New("this part of the file is not text; try another offset, or a command")
		}
		text = call.Secrets.Hide(text)
		if len(text) <= call.MaxResult || room <= 2*utf8.UTFMax {
			return text + feature.ReadOn(base+int64(end), file.Size(), "read on"), nil
		}
	}
}

// safeCut moves a cut to the start of its character, and then by steps until it splits no secret.
func safeCut(secrets *redact.Secrets, text string, at, step int) int {
	for at = charset.Start(text, at); 0 < at && at < len(text); at += step {
		from := max(at-margin, 0)
		to := min(at+margin, len(text))
		if secrets.Hide(text[from:at])+secrets.Hide(text[at:to]) == secrets.Hide(text[from:to]) {
			break
		}
	}
	return at
}
