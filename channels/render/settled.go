package render

import (
	"regexp"
	"strings"
	"sync"
	"unicode"
	"unicode/utf16"
	"unicode/utf8"
)

// endings are ways for an answer to go on that change how its start is written.
// Each matters only after the text that it needs.
var endings = [...]struct{ needs, text string }{
	// More prose or indented code.
	{"", "x"}, {"    ", "\t\t\tx"}, {"\t", "\t\t\tx"},
	// The end of a style, of code or of a link.
	{"*", "x* x** x* x**"}, {"_", "x_ x__ x_ x__"}, {"~~", "x~~"}, {"||", "x||"}, {"`", "x`"}, {"``", "x``"},
	{"[", "x](x) x](x)"}, {"](", ")))"}, {"](", `x")`},
	// Code that needs a longer fence.
	{"````", "\n```\nx"}, {"~~~", "\n```\nx"},
	// A partner for each lone marker, after a code block and outside one.
	{"```", "\n```\n\n*x* `x` ~~x~~ _ _"}, {"", "\n\n*x* `x` ~~x~~ _ _"},
}

// Settled returns, for the start of an answer, the markup that will stay a prefix of the first part
// of Markdown(answer, d, limit) however the answer ordinarily goes on. What reaches back over finished
// text, such as a late link definition or an underlined heading, can still prove it wrong.
// It may be shorter than for less of the answer. It is empty for every dialect but QQ.
func Settled(sofar string, d Dialect, limit int) string {
	if d != QQ {
		return ""
	}
	f := newFormat(d, limit)
	source := decided(clean(wholeRunes(sofar[:min(len(sofar), f.limit)])))
	if tangled(source) {
		return ""
	}
	markup := f.unsplit(source)
	for _, ending := range endings {
		if strings.Contains(source, ending.needs) {
			markup = commonPrefix(markup, f.unsplit(source+ending.text))
		}
	}
	return strings.TrimRightFunc(f.beforeAnyCut(markup), unicode.IsSpace)
}

// unsplit returns the markup of source as one part, however long.
func (f format) unsplit(source string) string {
	if spans, ok := layOut(source, f); ok {
		if parts := newFormat(f.dialect, 0).split(spans); len(parts) > 0 {
			return parts[0].Markup
		}
	}
	return ""
}

// openEnd matches markers, and the start of a character reference, a tag or a mention, at the end of a text.
var openEnd = sync.OnceValue(func() *regexp.Regexp {
	return regexp.MustCompile(`(?:[*_~|\x60\\!\[\]( \t]|[&<@][\w#-]*)+$`)
})

// decided drops the end of source whose meaning the next characters decide: a line
// that has only markers so far, the markers that end a line, and the rows of a table.
func decided(source string) string {
	start := strings.LastIndexByte(source, '\n') + 1
	line := openEnd().ReplaceAllString(source[start:], "")
	if strings.ContainsFunc(line, unicode.IsLetter) && !isRow(line) {
		return source[:start] + line
	}
	for start > 0 {
		above := strings.LastIndexByte(source[:start-1], '\n') + 1
		if !isRow(source[above:start]) {
			break
		}
		start = above
	}
	return source[:start]
}

func isRow(line string) bool { return strings.HasPrefix(strings.TrimLeft(line, " \t>"), "|") }

// beforeAnyCut returns the start of markup that the first part holds wherever it is cut.
// A cut leaves a part half full in bytes of text, so there must be room left for as many
// bytes again, at one unit each and a third more for their markup.
func (f format) beforeAnyCut(markup string) string {
	units := 0
	for i, r := range markup {
		units += utf16.RuneLen(r)
		if units+(i+utf8.RuneLen(r))*4/3 > f.limit {
			return markup[:i]
		}
	}
	return markup
}

func commonPrefix(a, b string) string {
	n := 0
	for n < len(a) && n < len(b) && a[n] == b[n] {
		n++
	}
	return wholeRunes(a[:n])
}

// wholeRunes drops a character that is cut short at the end of s.
func wholeRunes(s string) string {
	for i := max(0, len(s)-utf8.UTFMax+1); i < len(s); i++ {
		if !utf8.FullRuneInString(s[i:]) {
			return s[:i]
		}
	}
	return s
}
