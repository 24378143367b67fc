package render

import (
	"bytes"
	"slices"
	"strings"

	"github.com/clipperhouse/displaywidth"
	"github.com/yuin/goldmark/ast"
	east "github.com/yuin/goldmark/extension/ast"
)

const (
	phoneWidth = 36 // the columns of monospace text that an upright phone shows
	gutter     = "  "
)

type cell = []span

func (l *layout) table(n *east.Table) {
	var rows [][]cell
	for row := n.FirstChild(); row != nil; row = row.NextSibling() {
		var cells []cell
		for c := row.FirstChild(); c != nil; c = c.NextSibling() {
			cells = append(cells, l.inlines(nil, c, 0))
		}
		if extra := l.surplus(row); extra != "" {
			cells[len(cells)-1] = append(cells[len(cells)-1], span{text: " | " + extra})
		}
		rows = append(rows, cells)
	}
	if l.dialect == Telegram || l.dialect == Discord {
		if text, ok := grid(rows, n.Alignments); ok {
			l.code(text, "")
			return
		}
	}
	l.records(rows[0], rows[1:])
}

// surplus returns the cells that the parser drops from a row longer than the heading.
func (l *layout) surplus(row ast.Node) string {
	last := row.LastChild()
	if last == nil || last.Lines().Len() == 0 {
		return ""
	}
	rest, _, _ := bytes.Cut(l.source[last.Lines().At(0).Stop:], []byte("\n"))
	return string(bytes.Trim(rest, "| \t"))
}

// grid aligns rows as monospace text. It fails if they are too wide for a phone or hold what code cannot show.
func grid(rows [][]cell, alignments []east.Alignment) (text string, ok bool) {
	needsMarkup := func(s span) bool { return s.url != "" || s.is(spoiler|struck) || strings.ContainsAny(s.text, "\n\t") }
	widths := make([]int, len(alignments))
	for _, row := range rows {
		for i, c := range row {
			if slices.ContainsFunc(c, needsMarkup) {
				return "", false
			}
			widths[i] = max(widths[i], displaywidth.String(textOf(c)))
		}
	}
	rules := make([]string, len(widths))
	for i, w := range widths {
		rules[i] = strings.Repeat("-", w)
	}
	underline := strings.Join(rules, gutter)
	if len(underline) > phoneWidth {
		return "", false
	}

	var lines []string
	for _, row := range rows {
		padded := make([]string, len(row))
		for i, c := range row {
			value := textOf(c)
			spare, left := widths[i]-displaywidth.String(value), 0
			switch alignments[i] {
			case east.AlignRight:
				left = spare
			case east.AlignCenter:
				left = spare / 2
			}
			padded[i] = strings.Repeat(" ", left) + value + strings.Repeat(" ", spare-left)
		}
		lines = append(lines, strings.TrimRight(strings.Join(padded, gutter), " "))
	}
	return strings.Join(slices.Insert(lines, 1, underline), "\n"), true
}

// records lays each row out as a paragraph of "heading: value" lines.
// An empty value is left out, except in the first row, so that every heading shows.
func (l *layout) records(headings []cell, rows [][]cell) {
	for _, heading := range headings {
		for i := range heading {
			heading[i].style |= bold
		}
		if len(rows) == 0 {
			l.prose(heading)
		}
	}
	for r, row := range rows {
		l.gap = l.gap || r > 0
		for i, value := range row {
			switch {
			case l.room < 0:
				return
			case len(headings[i]) == 0:
				l.prose(value)
			case len(value) > 0 || r == 0:
				l.prose(slices.Concat(headings[i], cell{{text: ": "}}, value))
			}
		}
	}
}
