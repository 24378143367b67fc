package components

import (
	"bytes"
	"strings"

	"magpie/internal/charset"
)

const (
	maxLine = 4000
	// maxRawLine is how much of a line is searched for secrets before it is cut to maxLine.
	maxRawLine = 64 << 10
)

// lineWriter hands a program's output on as lines that are valid text, bounded, not blank and free of secrets.
// The program's output is not read while take runs.
type lineWriter struct {
	hide    func(string) string
	take    func(lines []string)
	partial []byte
}

func (w *lineWriter) Write(p []byte) (int, error) {
	var lines []string
	for piece := range bytes.Lines(p) {
		w.partial = append(w.partial, piece[:min(len(piece), maxRawLine-len(w.partial))]...)
		if piece[len(piece)-1] != '\n' {
			break
		}
		line := strings.ToValidUTF8(w.hide(string(w.partial)), "\uFFFD")
		line = strings.TrimRight(line, " \t\r\n")
		if len(line) > maxLine {
			line = charset.Head(line, maxLine) + "…"
		}
		w.partial = w.partial[:0]
		if line != "" {
			lines = append(lines, line)
		}
	}
	if lines != nil {
		w.take(lines)
	}
	return len(p), nil
}

// flush ends a last line that has no line break.
func (w *lineWriter) flush() { _, _ = w.Write([]byte{'\n'}) }
