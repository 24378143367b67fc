package render

import (
	"strings"
	"unicode"
)

// hairSpace is all but invisible, and sets a marker apart from a neighbour that would disable it.
const hairSpace = "\u200a"

type marker struct {
	style style
	text  string
}

// markdownWriter writes the Markdown of Discord or QQ.
type markdownWriter struct {
	escaper
	markers []marker // outermost first
}

func writeMarkdown(spans []span, d Dialect) string {
	spans = linked(spans)
	w := markdownWriter{newEscaper(spans, d), []marker{{spoiler, "||"}, {struck, "~~"}, {bold, "**"}, {italic, "*"}}}
	if d == QQ {
		w.markers = w.markers[1:]
	}
	return writeQuotes(spans, w.blocks)
}

func (w *markdownWriter) blocks(spans []span) string {
	var b strings.Builder
	for isFenced, run := range runs(spans, func(s span) bool { return s.is(fenced) }) {
		if isFenced {
			b.WriteString(w.fence(run[0]))
			continue
		}
		lines := strings.Split(w.styles(run, w.markers), "\n")
		for i, line := range lines {
			lines[i] = w.escapeStart(line)
		}
		b.WriteString(strings.Join(lines, "\n"))
	}
	return b.String()
}

func (w *markdownWriter) fence(s span) string {
	fence := "```"
	if w.dialect == Discord {
		// Discord knows no longer fence, so the backticks inside must not touch.
		for strings.Contains(s.text, fence) {
			s.text = strings.ReplaceAll(s.text, fence, "``"+joiner+"`")
		}
	} else {
		for run := range strings.FieldsFuncSeq(s.text, func(r rune) bool { return r != '`' }) {
			if len(run) >= len(fence) {
				fence = run + "`"
			}
		}
	}
	return fence + s.language + "\n" + s.text + "\n" + fence
}

// styles writes spans with each of markers around the runs that have its style.
func (w *markdownWriter) styles(spans []span, markers []marker) string {
	if len(markers) == 0 {
		return w.links(spans)
	}
	m := markers[0]
	var b strings.Builder
	var closed rune // what stands before the closing marker that was written last
	for on, run := range runs(spans, func(s span) bool { return s.is(m.style) }) {
		text := w.styles(run, markers[1:])
		core := strings.TrimSpace(text)
		if !on || core == "" {
			if closed != 0 && w.clash(closed, firstRune(text), m) {
				b.WriteString(hairSpace)
			}
			b.WriteString(text)
			closed = 0
			continue
		}
		lead, trail, _ := strings.Cut(text, core)
		b.WriteString(lead)
		if w.clash(firstRune(core), lastRune(b.String()), m) {
			b.WriteString(hairSpace)
		}
		b.WriteString(m.text + core + m.text + trail)
		if trail == "" {
			closed = lastRune(core)
		}
	}
	return b.String()
}

// clash reports whether m would not be read as a marker between these two characters.
// QQ is taken to follow CommonMark, where none stands between punctuation inside and a letter outside.
func (w *markdownWriter) clash(inside, outside rune, m marker) bool {
	punctuation := func(r rune) bool { return unicode.IsPunct(r) || unicode.IsSymbol(r) }
	return outside == rune(m.text[0]) ||
		w.dialect == QQ && punctuation(inside) && !punctuation(outside) && !unicode.IsSpace(outside)
}

func (w *markdownWriter) links(spans []span) string {
	var b strings.Builder
	for url, run := range runs(spans, func(s span) string { return s.url }) {
		if url != "" {
			if lastRune(b.String()) == '!' {
				b.WriteString(hairSpace) // or it would be an image
			}
			b.WriteByte('[')
		}
		for isCode, run := range runs(run, func(s span) bool { return s.is(code) }) {
			b.WriteString(w.text(textOf(run), isCode))
		}
		if url != "" {
			b.WriteString("](" + url + ")")
		}
	}
	return b.String()
}

func (w *markdownWriter) text(text string, isCode bool) string {
	switch {
	case !isCode || strings.Contains(text, "``"): // the three backticks that this needs would open a block
		return w.escape(text)
	case strings.Contains(text, "`"):
		return "`` " + text + " ``"
	}
	return "`" + text + "`"
}
