package render

import (
	"bytes"
	"fmt"
	"html"
	"net/url"
	"slices"
	"strconv"
	"strings"

	"github.com/clipperhouse/displaywidth"
	"github.com/yuin/goldmark/ast"
	east "github.com/yuin/goldmark/extension/ast"
	"github.com/yuin/goldmark/text"

	"magpie/internal/lazyregexp"
)

const (
	rule        = "──────────"
	innerQuote  = "│ " // no platform nests quotes
	maxInfo     = 80   // a longer opening fence line is taken for code
	maxLanguage = 20
)

// layout turns a syntax tree into lines of spans.
type layout struct {
	format
	source []byte
	spans  []span
	// budget is how many more bytes may be laid out. Reference links and table
	// headings repeat text, which could otherwise square the size of an answer.
	budget int

	quoted bool
	indent string // before each line
	lead   string // before the next line, in place of indent: it holds the bullets not yet written
	gap    bool   // a blank line comes before the next
}

// layOut parses source into spans. It fails if they would be far larger than the source.
func layOut(source string, f format) (spans []span, ok bool) {
	l := layout{format: f, source: []byte(source), budget: 16*len(source) + 1<<16}
	l.blocks(markdownParser().Parse(text.NewReader(l.source)))
	return l.spans, l.budget >= 0
}

func (l *layout) blocks(parent ast.Node) {
	for n := parent.FirstChild(); n != nil && l.budget >= 0; n = n.NextSibling() {
		l.gap = l.gap || needsBlankLine(n)
		switch n := n.(type) {
		case *ast.Paragraph, *ast.TextBlock:
			l.prose(l.inlines(nil, n, 0))
		case *ast.Heading:
			l.prose(l.inlines(nil, n, bold))
		case *ast.ThematicBreak:
			l.prose([]span{{text: rule}})
		case *ast.HTMLBlock:
			typed := string(n.Lines().Value(l.source))
			if n.HasClosure() {
				typed += string(n.ClosureLine.Value(l.source))
			}
			l.prose([]span{{text: strings.TrimRight(typed, "\n")}})
		case *ast.CodeBlock:
			l.code(string(n.Lines().Value(l.source)), "")
		case *ast.FencedCodeBlock:
			l.fence(n)
		case *ast.Blockquote:
			l.quote(n)
		case *ast.List:
			l.list(n)
		case *east.Table:
			l.table(n)
		}
	}
}

// needsBlankLine reports whether a blank line belongs before n: where the source has one, and where blocks would run together.
func needsBlankLine(n ast.Node) bool {
	before := n.PreviousSibling()
	if before == nil {
		return false
	}
	switch before.Kind() {
	case ast.KindBlockquote, east.KindTable:
		return true
	case ast.KindHeading, ast.KindFencedCodeBlock:
		return n.HasBlankPreviousLines() || n.Kind() == east.KindTable
	}
	return n.HasBlankPreviousLines() || n.Kind() == east.KindTable || n.Kind() == ast.KindParagraph || n.Kind() == ast.KindHeading
}

func (l *layout) quote(n ast.Node) {
	if l.quoted {
		l.nest(innerQuote, innerQuote, func() { l.blocks(n) })
		return
	}
	l.flushBullets()
	indent := l.indent
	l.quoted, l.indent, l.lead = true, "", ""
	l.blocks(n)
	l.quoted, l.indent, l.lead = false, indent, indent
}

// list puts blank lines between items only after the first blank line in the source,
// so that a later item cannot change how earlier ones show.
func (l *layout) list(n *ast.List) {
	followsBlank := func(n ast.Node) bool { return n.PreviousSibling() != nil && n.HasBlankPreviousLines() }
	number, loose := n.Start, false
	for item := n.FirstChild(); item != nil; item = item.NextSibling() {
		loose = loose || followsBlank(item)
		l.gap = l.gap || loose
		marker := l.bullet()
		if n.IsOrdered() {
			marker = strconv.Itoa(number) + string(n.Marker) + " "
			number++
		}
		l.nest(marker, strings.Repeat(" ", Length(marker)), func() { l.blocks(item) })
		for block := item.FirstChild(); block != nil; block = block.NextSibling() {
			loose = loose || followsBlank(block)
		}
	}
}

func (l *layout) bullet() string {
	if l.dialect == Telegram {
		return "• "
	}
	return "- "
}

// nest runs inside with first before its first line and rest before the others.
func (l *layout) nest(first, rest string, inside func()) {
	indent := l.indent
	l.lead += first
	l.indent += rest
	inside()
	l.flushBullets()
	l.indent, l.lead = indent, indent
}

// flushBullets writes pending bullets on a line of their own, when no prose follows them.
func (l *layout) flushBullets() {
	if l.lead != l.indent {
		l.newLine()
		l.add(span{text: strings.TrimRight(l.lead, " ")})
		l.lead = l.indent
	}
}

func (l *layout) fence(n *ast.FencedCodeBlock) {
	body := string(n.Lines().Value(l.source))
	language := string(n.Language(l.source))
	if n.Info != nil && n.Info.Segment.Len() > maxInfo {
		body = string(n.Info.Segment.Value(l.source)) + "\n" + body
		language = ""
	}
	odd := func(r rune) bool { return !isAlnum(r) && !strings.ContainsRune("+-#._", r) }
	if len(language) > min(maxLanguage, l.limit/4) || strings.ContainsFunc(language, odd) {
		language = ""
	}
	l.code(body, language)
}

// code adds a block at the left edge, where it copies without a list's indentation.
func (l *layout) code(body, language string) {
	if strings.TrimSpace(body) == "" {
		return
	}
	l.flushBullets()
	l.newLine()
	l.add(span{strings.Trim(body, "\n"), attrs{style: fenced, language: language}})
}

func (l *layout) prose(spans []span) {
	if len(spans) == 0 {
		return
	}
	l.newLine()
	l.add(span{text: l.lead})
	l.lead = l.indent
	for _, s := range spans {
		for line := range strings.Lines(s.text) {
			line, ends := strings.CutSuffix(line, "\n")
			l.add(span{line, s.attrs})
			if ends {
				l.add(span{text: "\n" + l.indent})
			}
		}
	}
}

// newLine ends the last line. The break belongs to a quote only if both lines do.
func (l *layout) newLine() {
	if len(l.spans) > 0 {
		end := span{"\n", attrs{quoted: l.quoted && l.spans[len(l.spans)-1].quoted}}
		if l.gap {
			end.text = "\n\n"
		}
		l.spans = append(l.spans, end)
	}
	l.gap = false
}

func (l *layout) add(s span) {
	l.budget -= len(s.text)
	if s.text != "" && l.budget >= 0 {
		s.quoted = l.quoted
		l.spans = append(l.spans, s)
	}
}

// maxURL bounds a link's address, which Telegram counts only against its limit on raw bytes.
const maxURL = 2048

// inlines appends the content of parent to spans.
func (l *layout) inlines(spans []span, parent ast.Node, st style) []span {
	add := func(text string, st style) {
		if text != "" {
			spans = append(spans, span{text, attrs{style: st}})
		}
	}
	for n := parent.FirstChild(); n != nil && l.budget >= 0; n = n.NextSibling() {
		switch n := n.(type) {
		case *ast.Text:
			add(unescape(n.Value(l.source)), st)
			if n.SoftLineBreak() || n.HardLineBreak() {
				add("\n", st)
			}
		case *ast.String:
			add(string(n.Value), st)
		case *ast.CodeSpan:
			for c := n.FirstChild(); c != nil; c = c.NextSibling() {
				if t, ok := c.(*ast.Text); ok {
					add(strings.ReplaceAll(string(t.Value(l.source)), "\n", " "), st|code)
				}
			}
		case *styled:
			spans = l.inlines(spans, n, st|n.style)
		case *ast.Link:
			spans = l.link(spans, n, destination(n.Destination), st)
		case *ast.Image:
			spans = l.link(spans, n, destination(n.Destination), st)
		case *ast.AutoLink:
			add("<"+string(n.Label(l.source))+">", st)
		case *ast.RawHTML:
			add(string(n.Segments.Value(l.source)), st)
		case *east.TaskCheckBox:
			if n.IsChecked {
				add("☑ ", st)
			} else {
				add("☐ ", st)
			}
		}
	}
	return spans
}

// destination reads the target of a link, which may be a path.
func destination(source []byte) string {
	if keepsBackslashes(string(source)) {
		return string(source)
	}
	return unescape(source)
}

// link appends the label of n and its address. The label becomes a link only where that is safe and fits.
func (l *layout) link(spans []span, n ast.Node, target string, st style) []span {
	l.budget -= len(target)
	first := len(spans)
	spans = l.inlines(spans, n, st)
	label := textOf(spans[first:])
	switch {
	case target == "" || target == label || target == "mailto:"+label:
		return spans
	case !strings.ContainsFunc(label, visible):
		return append(spans, span{target, attrs{style: st}})
	}
	// Discord refuses a label that looks like an address, and has no way to escape brackets in one.
	plainLabel := !strings.Contains(label, "://") && (l.dialect == Telegram || !strings.ContainsAny(label, "[]"))
	if href := linkable(target); href != "" && len(href) <= min(maxURL, l.limit/2) && plainLabel {
		for i := first; i < len(spans); i++ {
			spans[i].url = href
			spans[i].style &^= address // an image in a link keeps its own address in sight
		}
		st |= address
	}
	return append(spans, span{" (" + target + ")", attrs{style: st}})
}

// linkable returns target in a form that no dialect misreads, or "" unless it is a web or mail address.
// A host without a dot is none: Telegram would drop the link, and the address with it.
func linkable(target string) string {
	u, err := url.Parse(target)
	if err != nil {
		return ""
	}
	web := (u.Scheme == "http" || u.Scheme == "https") && strings.Contains(u.Host, ".")
	mail := u.Scheme == "mailto" && u.Opaque != ""
	if !web && !mail {
		return ""
	}
	var b strings.Builder
	for _, c := range []byte(target) {
		if c <= ' ' || strings.IndexByte("\"<>()\\`*|", c) >= 0 {
			fmt.Fprintf(&b, "%%%02X", c)
		} else {
			b.WriteByte(c)
		}
	}
	return b.String()
}

var escapes = lazyregexp.New(`\\[[:punct:]]|&(#\d{1,7}|#[xX][[:xdigit:]]{1,6}|[[:alnum:]]{2,32});`)

// unescape resolves backslash escapes and character references, in one pass so that neither feeds the other.
func unescape(source []byte) string {
	s := string(source)
	if !strings.ContainsAny(s, `\&`) {
		return s
	}
	return escapes().ReplaceAllStringFunc(s, func(m string) string {
		if m[0] == '\\' {
			return m[1:]
		}
		// HTML would also resolve the start of an unknown name, as in &notes;.
		if resolved := html.UnescapeString(m); resolved == ";" || !strings.HasSuffix(resolved, ";") {
			return sanitize(resolved)
		}
		return m
	})
}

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
		if extra := l.extraCells(row); extra != "" {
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

// extraCells returns the cells that the parser drops from a row longer than the heading.
func (l *layout) extraCells(row ast.Node) string {
	last := row.LastChild()
	if last == nil || last.Lines().Len() == 0 {
		return ""
	}
	rest, _, _ := bytes.Cut(l.source[last.Lines().At(0).Stop:], []byte("\n"))
	return string(bytes.Trim(rest, "| \t"))
}

// grid aligns rows as monospace text. It fails if they are too wide for a phone or hold what code cannot show.
func grid(rows [][]cell, alignments []east.Alignment) (text string, ok bool) {
	needsMarkup := func(s span) bool { return s.url != "" || s.is(spoiler|strike) || strings.ContainsAny(s.text, "\n\t") }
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
			case l.budget < 0:
				return
			case len(headings[i]) == 0:
				l.prose(value)
			case len(value) > 0 || r == 0:
				l.prose(slices.Concat(headings[i], cell{{text: ": "}}, value))
			}
		}
	}
}
