package render

import (
	"iter"
	"strings"
)

// style is a set of ways to show text.
type style uint8

const (
	bold style = 1 << iota
	italic
	struck
	spoiler
	code    // within a line
	fenced  // whole lines of code; one span is one block
	address // " (url)" after a link, for where the link itself cannot show
)

// span is a stretch of text with one look. A message is a list of spans in
// which bullets, indentation and line ends are text like any other.
type span struct {
	text string
	look
}

type look struct {
	style    style
	quoted   bool
	url      string
	language string // of fenced code
}

func (l look) is(s style) bool { return l.style&s != 0 }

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

// merged joins neighbours that look the same.
func merged(spans []span) []span {
	var out []span
	for l, run := range runs(spans, func(s span) look { return s.look }) {
		out = append(out, span{textOf(run), l})
	}
	return out
}

// linked drops each address whose link is there to carry it.
func linked(spans []span) []span {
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
