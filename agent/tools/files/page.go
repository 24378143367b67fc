package files

import (
	"errors"
	"io"
	"strings"
	"unicode/utf8"

	"magpie/internal/charset"
	"magpie/internal/feature"
	"magpie/internal/redact"
)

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

// safeCut moves a cut to the start of its character, and then by steps until it parts no secret.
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
