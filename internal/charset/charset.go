// Package charset turns files, as people save them, into UTF-8.
package charset

import (
	"bytes"
	"unicode/utf8"

	"golang.org/x/text/encoding/simplifiedchinese"
	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"
)

// Decode reads UTF-8, UTF-16 with a byte order mark, or else GB18030, and ends lines with "\n".
// ok is false if the data is not text.
func Decode(data []byte) (text string, ok bool) {
	var unmarked transform.Transformer = transform.Nop
	if !utf8.Valid(data) {
		unmarked = simplifiedchinese.GB18030.NewDecoder()
	}
	decoded, _, err := transform.Bytes(unicode.BOMOverride(unmarked), data)
	if err != nil || bytes.IndexByte(decoded, 0) >= 0 {
		return "", false
	}
	return string(bytes.ReplaceAll(decoded, []byte("\r\n"), []byte("\n"))), true
}

// Head is the longest start of text that has at most limit bytes and ends between characters.
func Head(text string, limit int) string {
	if len(text) <= limit {
		return text
	}
	for limit > 0 && !utf8.RuneStart(text[limit]) {
		limit--
	}
	return text[:limit]
}
