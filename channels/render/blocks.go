package render

import (
	"strconv"
	"strings"

	"github.com/yuin/goldmark/ast"
	east "github.com/yuin/goldmark/extension/ast"
	"github.com/yuin/goldmark/text"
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
	// room is how many more bytes may be laid out. Reference links and table
	// headings repeat text, which could otherwise square the size of an answer.
	room int

	quoted bool
	indent string // before each line
	lead   string // before the next line, in place of indent: it holds the bullets not yet written
	gap    bool   // a blank line comes before the next
}

// layOut parses source. It fails if the result would be out of all proportion.
func layOut(source string, f format) (spans []span, ok bool) {
	l := layout{format: f, source: []byte(source), room: 16*len(source) + 1<<16}
	l.blocks(markdownParser().Parse(text.NewReader(l.source)))
	return l.spans, l.room >= 0
}

func (l *layout) blocks(parent ast.Node) {
	for n := parent.FirstChild(); n != nil && l.room >= 0; n = n.NextSibling() {
		l.gap = l.gap || standsApart(n)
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

// standsApart reports whether a blank line belongs before n: where the source has one, and where blocks would run together.
func standsApart(n ast.Node) bool {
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

// list sets items apart only from its first blank line on, so that a later item cannot change how earlier ones show.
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

// flushBullets gives a line of their own to bullets that no prose follows.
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
	l.add(span{strings.Trim(body, "\n"), look{style: fenced, language: language}})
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
			l.add(span{line, s.look})
			if ends {
				l.add(span{text: "\n" + l.indent})
			}
		}
	}
}

// newLine ends the last line. The break belongs to a quote only if both lines do.
func (l *layout) newLine() {
	if len(l.spans) > 0 {
		end := span{"\n", look{quoted: l.quoted && l.spans[len(l.spans)-1].quoted}}
		if l.gap {
			end.text = "\n\n"
		}
		l.spans = append(l.spans, end)
	}
	l.gap = false
}

func (l *layout) add(s span) {
	l.room -= len(s.text)
	if s.text != "" && l.room >= 0 {
		s.quoted = l.quoted
		l.spans = append(l.spans, s)
	}
}
