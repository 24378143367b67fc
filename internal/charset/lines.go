package charset

import (
	"bytes"
	"strings"
	"unicode/utf8"
)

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

// cutUTF8 reports whether a line's whole characters of three or four bytes, which GB18030 seldom forms, outweigh its broken ones.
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
