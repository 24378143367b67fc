package terminal

import (
	"strings"
	"unicode"

	"github.com/clipperhouse/displaywidth"
)

// Printable drops the control characters with which a model's text could command the terminal.
func Printable(text string) string {
	return strings.Map(func(r rune) rune {
		if unicode.IsControl(r) && r != '\n' && r != '\t' {
			return -1
		}
		return r
	}, text)
}

// OneLine is Printable for a text that must stay on one line.
func OneLine(text string) string { return strings.Join(strings.Fields(Printable(text)), " ") }

// Pad adds spaces until a text fills a number of columns.
func Pad(text string, columns int) string {
	return text + strings.Repeat(" ", max(0, columns-displaywidth.String(text)))
}

// wrap breaks a printable text into rows of at most width columns.
func wrap(text string, width int) (rows []string) {
	for line := range strings.SplitSeq(strings.ReplaceAll(text, "\t", "    "), "\n") {
		start, end, used := 0, 0, 0
		for g := displaywidth.StringGraphemes(line); g.Next(); {
			if used+g.Width() > width {
				rows, start, used = append(rows, line[start:end]), end, 0
			}
			end, used = end+len(g.Value()), used+g.Width()
		}
		rows = append(rows, line[start:])
	}
	return rows
}
