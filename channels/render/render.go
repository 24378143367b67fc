// Package render turns text into messages that a platform accepts: in its markup and within its limit.
//
// Start at Markdown. A source is parsed (parse.go) and laid out as spans (layout.go); split.go cuts those
// into parts, and measures each by writing it in the dialect (telegram.go, markdown.go).
package render

import (
	"iter"
	"strings"
	"unicode"
	"unicode/utf16"

	"magpie/store"
)

// Dialect is a platform's markup.
type Dialect int

// The dialects.
const (
	Plain    Dialect = iota // no markup
	Telegram                // the Bot API's HTML
	Discord                 // Discord's Markdown
	QQ                      // QQ's Markdown
)

// Markdown renders a model's answer as messages of at most limit units each;
// a limit of zero is no limit. Every part is valid by itself, is not blank and pings nobody.
// A source that is too complex to parse quickly, or that would show nothing, shows as typed.
func Markdown(source string, d Dialect, limit int) []store.Part {
	source = sanitize(source)
	if source != "" && !tooComplex(source) {
		f := newFormat(d, limit)
		if spans, ok := layOut(source, f); ok {
			if parts := f.split(spans); len(parts) > 0 {
				return parts
			}
		}
	}
	return Literal(source, d, limit)
}

// Literal renders text so that it shows as typed, with the guarantees of Markdown.
func Literal(text string, d Dialect, limit int) []store.Part {
	return newFormat(d, limit).split([]span{{text: sanitize(text)}})
}

// Length counts UTF-16 code units, the unit of a limit.
func Length(s string) int {
	n := 0
	for _, r := range s {
		n += utf16.RuneLen(r)
	}
	return n
}

// format is the dialect and the length limit of a part.
type format struct {
	dialect Dialect
	limit   int
}

func newFormat(d Dialect, limit int) format {
	most := 1 << 28
	if d == Telegram {
		most = telegramBytes
	}
	if limit <= 0 || limit > most {
		limit = most
	}
	return format{d, limit}
}

// write makes one part of spans and reports whether the platform would accept it.
func (f format) write(spans []span) (part store.Part, fits bool) {
	plain := disableMentions(writeQuotes(spans, textOf), f.dialect)
	markup, fits := plain, true
	switch f.dialect {
	case Telegram:
		markup, fits = writeHTML(spans, f.limit)
	case Discord, QQ:
		markup = disableMentions(writeMarkdown(spans, f.dialect), f.dialect)
		fits = Length(markup) <= f.limit
	}
	return store.Part{Markup: markup, Plain: plain}, fits && Length(plain) <= f.limit
}

// sanitize makes s valid UTF-8 with Unix line ends and no other control character than the tab.
// Platforms drop or refuse those, and a terminal would obey them.
func sanitize(s string) string {
	return strings.Map(func(r rune) rune {
		switch {
		case r == '\r':
			return '\n'
		case unicode.IsControl(r) && r != '\n' && r != '\t':
			return -1
		}
		return r
	}, strings.ReplaceAll(s, "\r\n", "\n"))
}

// style is a set of ways to show text.
type style uint8

const (
	bold style = 1 << iota
	italic
	strike
	spoiler
	code    // within a line
	fenced  // whole lines of code; one span is one block
	address // " (url)" after a link, for where the link itself cannot show
)

// span is a piece of text with one set of attributes. A message is a list of spans, in
// which bullets, indentation and line ends are text like any other.
type span struct {
	text string
	attrs
}

type attrs struct {
	style    style
	quoted   bool
	url      string
	language string // of fenced code
}

func (a attrs) is(s style) bool { return a.style&s != 0 }

func textOf(spans []span) string {
	var b strings.Builder
	for _, s := range spans {
		b.WriteString(s.text)
	}
	return b.String()
}

// runs yields each longest run of spans that have the same key.
func runs[K comparable](spans []span, key func(span) K) iter.Seq2[K, []span] {
	return func(yield func(K, []span) bool) {
		for from, to := 0, 0; from < len(spans); from = to {
			k := key(spans[from])
			for to < len(spans) && key(spans[to]) == k {
				to++
			}
			if !yield(k, spans[from:to]) {
				return
			}
		}
	}
}

// mergeSpans joins neighbours that have the same attributes.
func mergeSpans(spans []span) []span {
	var out []span
	for shared, run := range runs(spans, func(s span) attrs { return s.attrs }) {
		out = append(out, span{textOf(run), shared})
	}
	return out
}

// dropAddresses removes the " (url)" after each link, for dialects that can show the link itself.
func dropAddresses(spans []span) []span {
	out := make([]span, 0, len(spans))
	for i, s := range spans {
		if !s.is(address) || i == 0 || spans[i-1].url == "" {
			out = append(out, s)
		}
	}
	return out
}

func isQuoted(s span) bool { return s.quoted }

// writeQuotes writes spans with "> " before each quoted line.
func writeQuotes(spans []span, write func([]span) string) string {
	var b strings.Builder
	for quoted, run := range runs(spans, isQuoted) {
		text := write(run)
		if quoted {
			text = "> " + strings.ReplaceAll(text, "\n", "\n> ")
		}
		b.WriteString(text)
	}
	return b.String()
}
