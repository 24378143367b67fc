package render

import "strings"

// Telegram's limits beside the one on visible text.
const (
	telegramBytes    = 32768
	telegramEntities = 90 // it starts to drop styles at about 100
)

var htmlEscaper = strings.NewReplacer("<", "&lt;", ">", "&gt;", "&", "&amp;")

// htmlWriter writes the Bot API's HTML and counts what Telegram limits.
type htmlWriter struct {
	strings.Builder
	length   int // of the visible text
	entities int
}

func writeHTML(spans []span, limit int) (markup string, fits bool) {
	var w htmlWriter
	for quoted, run := range runs(linked(spans), isQuoted) {
		if quoted {
			w.open("blockquote", "")
		}
		for _, s := range run {
			w.span(s)
		}
		if quoted {
			w.WriteString("</blockquote>")
		}
	}
	return w.String(), w.length <= limit && w.entities <= telegramEntities && w.Len() <= telegramBytes
}

func (w *htmlWriter) span(s span) {
	var closing string
	tag := func(name, attribute string) {
		w.open(name, attribute)
		closing = "</" + name + ">" + closing
	}
	switch {
	case s.is(fenced):
		tag("pre", "")
		if s.language != "" {
			tag("code", ` class="language-`+s.language+`"`)
		}
	// Code can have no other style. It gives way to those that matter more.
	case s.is(code) && !s.is(spoiler) && s.url == "":
		tag("code", "")
	default:
		s.text = defuse(s.text, Telegram)
		if s.url != "" {
			tag("a", ` href="`+strings.ReplaceAll(s.url, "&", "&amp;")+`"`)
		}
		for _, t := range [...]struct {
			style style
			name  string
		}{{spoiler, "tg-spoiler"}, {struck, "s"}, {bold, "b"}, {italic, "i"}} {
			if s.is(t.style) {
				tag(t.name, "")
			}
		}
	}
	w.length += Length(s.text)
	w.WriteString(htmlEscaper.Replace(s.text) + closing)
}

func (w *htmlWriter) open(name, attribute string) {
	w.entities++
	w.WriteString("<" + name + attribute + ">")
}
