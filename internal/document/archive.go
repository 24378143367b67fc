package document

import (
	"archive/tar"
	"archive/zip"
	"bufio"
	"bytes"
	"errors"
	"fmt"
	"io"
	"iter"
	"path"
	"slices"
	"strings"
	"unicode/utf8"

	"golang.org/x/text/encoding/simplifiedchinese"
	"golang.org/x/text/unicode/norm"

	"magpie/internal/safefs"
)

const (
	maxUnpacked = 512 << 20 // of a compressed tar file or a workbook, which are read as streams
	maxListed   = 10_000
)

// member is a regular file in an archive. Its name is never used as a path on disk.
type member struct {
	name string
	size uint64
	open func() (io.Reader, error) // valid until the next member is asked for
}

// bombError says that a file unpacks to more than so many bytes.
type bombError int64

func (e bombError) Error() string {
	return fmt.Sprintf("the file unpacks to more than %d MB, too much to read: ask for a smaller one, or stream a part of it through the shell", e>>20)
}

// unpackError explains a failure to unpack.
func unpackError(what string, err error) error {
	if bomb, ok := errors.AsType[bombError](err); ok {
		return bomb
	}
	return damaged(what, err)
}

// readUnpacked parses a file that was unpacked from s.
func (s source) readUnpacked(name string, content io.Reader) (Document, error) {
	data, err := io.ReadAll(safefs.Limit(content, maxFile, bombError(maxFile)))
	if err != nil {
		return Document{}, unpackError("archive", err)
	}
	return source{name, data, s.depth + 1, Options{Pages: s.Pages, Vision: s.Vision}}.read()
}

// readCompressed reads a decompressed stream: a tar file, or a single file, for which no member need be named.
func (s source) readCompressed(stream io.Reader) (Document, error) {
	buffered := bufio.NewReaderSize(stream, SniffLen)
	head, err := buffered.Peek(SniffLen)
	if err != nil && !errors.Is(err, io.EOF) {
		return Document{}, damaged("archive", err)
	}
	if kindOf("", head) == tarFile {
		return s.readArchive(tarMembers(safefs.Limit(buffered, maxUnpacked, bombError(maxUnpacked))))
	}
	return s.readUnpacked(strings.TrimSuffix(s.name, path.Ext(s.name)), buffered)
}

func (s source) readZip() (Document, error) {
	archive, err := zip.NewReader(bytes.NewReader(s.data), int64(len(s.data)))
	if err != nil {
		return Document{}, damaged("zip archive or Office file", err)
	}
	if s.Member == "" {
		if text, isOffice, err := readOffice(archive, s.data); isOffice {
			return Document{Text: text}, err
		}
	}
	return s.readArchive(zipMembers(archive))
}

func (s source) readArchive(members iter.Seq2[member, error]) (Document, error) {
	if s.Member == "" {
		return s.list(members)
	}
	want := cleanName(s.Member)
	for m, err := range members {
		if err != nil {
			return Document{}, unpackError("archive", err)
		}
		if m.name != want {
			continue
		}
		if m.size > maxFile {
			return Document{}, bombError(maxFile)
		}
		content, err := m.open()
		if err != nil {
			return Document{}, err
		}
		return s.readUnpacked(m.name, content)
	}
	return Document{}, fmt.Errorf("the archive has no file %q: read it without a member for a list", s.Member)
}

func (s source) list(members iter.Seq2[member, error]) (Document, error) {
	var lines strings.Builder
	count := 0
	for m, err := range members {
		if err != nil {
			return Document{}, unpackError("archive", err)
		}
		count++
		if count <= maxListed {
			fmt.Fprintf(&lines, "%s (%d bytes)\n", m.name, m.size)
		}
	}
	note := "To read one, give its name as member."
	if s.depth > 0 {
		note = "It lies in another archive: to read one, unpack it with the shell."
	}
	if count > maxListed {
		note += fmt.Sprintf(" The first %d are listed.", maxListed)
	}
	return Document{Text: fmt.Sprintf("[An archive. Files: %d. %s]\n%s", count, note, &lines)}, nil
}

func zipMembers(archive *zip.Reader) iter.Seq2[member, error] {
	return func(yield func(member, error) bool) {
		// A short GBK name can be valid UTF-8. So if any name is not, all names without the UTF-8 flag are read as GBK.
		const encrypted, markedUTF8 = 1 << 0, 1 << 11
		gbk := slices.ContainsFunc(archive.File, func(f *zip.File) bool { return !utf8.ValidString(f.Name) })
		for _, f := range archive.File {
			name := f.Name
			if gbk && f.Flags&markedUTF8 == 0 {
				name = fromGBK(name)
			}
			if !f.Mode().IsRegular() || strings.HasSuffix(name, `\`) || strings.HasPrefix(name, "__MACOSX/") {
				continue
			}
			open := func() (io.Reader, error) {
				if f.Flags&encrypted != 0 {
					return nil, errors.New("the archive is protected by a password: ask for a copy without one, or unpack it in the shell with the password")
				}
				content, err := f.Open()
				if err != nil {
					return nil, fmt.Errorf("the member cannot be unpacked (%w): try the shell, or ask for another copy", err)
				}
				return content, nil
			}
			if !yield(member{cleanName(name), f.UncompressedSize64, open}, nil) {
				return
			}
		}
	}
}

func tarMembers(stream io.Reader) iter.Seq2[member, error] {
	return func(yield func(member, error) bool) {
		archive := tar.NewReader(stream)
		for {
			header, err := archive.Next()
			if err != nil {
				if !errors.Is(err, io.EOF) {
					yield(member{}, err)
				}
				return
			}
			if header.Typeflag != tar.TypeReg && header.Typeflag != tar.TypeGNUSparse {
				continue
			}
			name := header.Name
			if !utf8.ValidString(name) {
				name = fromGBK(name)
			}
			if !yield(member{cleanName(name), uint64(header.Size), func() (io.Reader, error) { return archive, nil }}, nil) {
				return
			}
		}
	}
}

func fromGBK(name string) string {
	decoded, _ := simplifiedchinese.GB18030.NewDecoder().String(name) // it replaces what it cannot read
	return decoded
}

// cleanName normalises a member's name, whether Windows, macOS or a model wrote it.
func cleanName(name string) string {
	name = strings.NewReplacer(`\`, "/", "\n", " ", "\r", " ").Replace(name)
	return norm.NFC.String(path.Clean("/" + name)[1:])
}
