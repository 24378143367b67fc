// Package charset decodes text files to UTF-8, cuts text between characters, and makes invisible characters visible.
package charset

import (
	"bytes"
	"strings"
	"unicode/utf8"

	"golang.org/x/text/encoding/simplifiedchinese"
	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"
)

// Decode reads UTF-8, UTF-16 with a byte order mark, or else GB18030, and ends lines with "\n".
// A damaged character becomes U+FFFD. ok is false if the data is not text.
func Decode(data []byte) (text string, ok bool) {
	var unmarked transform.Transformer = transform.Nop
	if !utf8.Valid(data) && !damagedUTF8(data) {
		unmarked = simplifiedchinese.GB18030.NewDecoder()
	}
	decoded, _, err := transform.Bytes(unicode.BOMOverride(unmarked), data)
	if err != nil || bytes.IndexByte(decoded, 0) >= 0 {
		return "", false
	}
	return strings.ToValidUTF8(strings.ReplaceAll(string(decoded), "\r\n", "\n"), "\uFFFD"), true
}

// damagedUTF8 reports whether data is UTF-8 with a few bad bytes, rather than GB18030, of which little is valid UTF-8.
func damagedUTF8(data []byte) bool {
	var good, bad int
	for _, r := range string(data) {
		if r == utf8.RuneError {
			bad++
		} else if r >= utf8.RuneSelf {
			good++
		}
	}
	if good > 4*bad {
		return true
	}
	other, _ := simplifiedchinese.GB18030.NewDecoder().Bytes(data) // it replaces what it cannot read
	return bad <= bytes.Count(other, []byte("\uFFFD"))
}

// DecodeLines is Decode for a program's output, in which each line may come from another
// source, or be cut within a character. A line that is valid UTF-8 stays as it is.
func DecodeLines(data []byte) (text string, ok bool) {
	if utf8.Valid(data) || bytes.HasPrefix(data, []byte("\xff\xfe")) || bytes.HasPrefix(data, []byte("\xfe\xff")) {
		return Decode(data)
	}
	if bytes.IndexByte(data, 0) >= 0 {
		return "", false
	}
	var lines strings.Builder
	for line := range bytes.Lines(data) {
		if utf8.Valid(line) || cutUTF8(line) {
			line = bytes.ToValidUTF8(line, []byte("\uFFFD"))
		}
		decoded, ok := Decode(line)
		if !ok {
			return "", false
		}
		lines.WriteString(decoded)
	}
	return lines.String(), true
}

// cutUTF8 reports whether a line is UTF-8 that was cut within a character. That is so if its whole characters
// of three or four bytes, which GB18030 seldom forms, outnumber its broken ones.
func cutUTF8(line []byte) bool {
	var whole, cut, stray int
	for len(line) > 0 {
		r, size := utf8.DecodeRune(line)
		switch {
		case size > 2:
			whole++
		case r != utf8.RuneError:
		case !utf8.FullRune(line[:1]) && line[0] >= 0xe0:
			cut++
			for size < len(line) && !utf8.RuneStart(line[size]) && !utf8.FullRune(line[:size+1]) {
				size++
			}
		default:
			stray++
		}
		line = line[size:]
	}
	return whole > stray && whole >= cut+stray
}
