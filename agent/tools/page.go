package tools

import (
	"fmt"
	"strings"

	"magpie/internal/charset"
)

// Page is the part of a text that starts at offset and has at most size bytes, in whole lines if they
// fill half of it, and then ReadOn. Secrets must be hidden before, as one that is cut in two is not recognised.
func Page(text string, offset int64, size int, how string) (string, error) {
	if err := CheckOffset(offset, int64(len(text))); err != nil {
		return "", err
	}
	start := charset.Start(text, int(offset))
	shown := charset.Head(text[start:], size)
	if line := strings.LastIndexByte(shown, '\n'); start+len(shown) < len(text) && line > size/2 {
		shown = shown[:line+1]
	}
	return shown + ReadOn(int64(start+len(shown)), int64(len(text)), how), nil
}

// CheckOffset refuses an offset that lies outside a text of a size.
func CheckOffset(offset, size int64) error {
	if offset < 0 || offset >= size {
		return fmt.Errorf("the offset must be below %d, and not negative", size)
	}
	return nil
}

// ReadOn is the last line of a page that ends before its text does. how says what to do, as in "read on".
func ReadOn(end, size int64, how string) string {
	if end >= size {
		return ""
	}
	return fmt.Sprintf("\n[%d bytes in all; %s with offset %d]", size, how, end)
}
