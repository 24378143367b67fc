// Package charset turns files, as people save them, into UTF-8, and cuts and shows text without breaking
// or hiding a character. Start at Decode.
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

// damagedUTF8 tells UTF-8 with a few bad bytes from GB18030, in which few characters pass for UTF-8.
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
