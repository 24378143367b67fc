package files

import (
	"bytes"
	"errors"
	"strings"
	"unicode/utf8"

	"golang.org/x/text/encoding"
	"golang.org/x/text/encoding/simplifiedchinese"
	"golang.org/x/text/encoding/unicode"

	"magpie/internal/charset"
)

const byteOrderMark = "\uFEFF"

// utf16Of returns the UTF-16 that data's byte order mark names, or nil. It treats the mark as a character.
func utf16Of(data []byte) encoding.Encoding {
	switch {
	case bytes.HasPrefix(data, []byte{0xFF, 0xFE}):
		return unicode.UTF16(unicode.LittleEndian, unicode.IgnoreBOM)
	case bytes.HasPrefix(data, []byte{0xFE, 0xFF}):
		return unicode.UTF16(unicode.BigEndian, unicode.IgnoreBOM)
	}
	return nil
}

// source is a text file that can be written back as it was saved.
type source struct {
	encoding encoding.Encoding
	mark     string // the byte order mark, or ""
	text     string // with the file's own line endings
}

// decodeSource reads data in the encoding that read_file takes it for.
func decodeSource(data []byte) (source, error) {
	shown, ok := charset.Decode(data)
	if !ok {
		return source{}, errors.New("it is not plain text; change it with a command or Python")
	}
	s := source{encoding: utf16Of(data)}
	switch {
	case s.encoding != nil:
	case bytes.HasPrefix(data, []byte(byteOrderMark)), shown == strings.ToValidUTF8(unixLines(string(data)), "\uFFFD"):
		s.encoding = encoding.Nop // which leaves damaged bytes as they are
	default:
		s.encoding = simplifiedchinese.GB18030
	}
	text, _ := s.encoding.NewDecoder().String(string(data)) // a failure shows in the round trip
	if s.text, ok = strings.CutPrefix(text, byteOrderMark); ok {
		s.mark = byteOrderMark
	}
	if again, err := s.encode(); err != nil || again != string(data) {
		return source{}, errors.New("its encoding is unknown or damaged, so saving it would change other text; use a command or Python")
	}
	return s, nil
}

func (s source) encode() (string, error) { return s.encoding.NewEncoder().String(s.mark + s.text) }

// takes reports whether text can go into the file. One that has bad bytes and
// nothing else beyond ASCII is in some other encoding, which UTF-8 must not be mixed into.
func (s source) takes(text string) bool {
	beyondASCII := func(r rune) bool { return r >= utf8.RuneSelf && r != utf8.RuneError }
	return !strings.ContainsFunc(text, beyondASCII) || utf8.ValidString(s.text) || strings.ContainsFunc(s.mark+s.text, beyondASCII)
}

func unixLines(text string) string { return strings.ReplaceAll(text, "\r\n", "\n") }
