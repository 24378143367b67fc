package render

import (
	"regexp"
	"strings"

	"magpie/internal/lazyregexp"
)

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
	for quoted, run := range runs(dropAddresses(spans), isQuoted) {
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
	// Code cannot be combined with other styles, and a spoiler or a link matters more.
	case s.is(code) && !s.is(spoiler) && s.url == "":
		tag("code", "")
	default:
		s.text = disableMentions(s.text, Telegram)
		if s.url != "" {
			tag("a", ` href="`+strings.ReplaceAll(s.url, "&", "&amp;")+`"`)
		}
		for _, t := range [...]struct {
			style style
			name  string
		}{{spoiler, "tg-spoiler"}, {strike, "s"}, {bold, "b"}, {italic, "i"}} {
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

// wordJoiner has no width, and keeps a platform from recognising the word that it is in.
const wordJoiner = "\u2060"

// webAddress matches a URL as far as every platform agrees that it is one.
const webAddress = `https?://[\w-]+(?:\.[\w-]+)+(?::\d+)?(?:[/?#][!#-;=?-_a-~]*)?`

var (
	// An @ that ends a word is part of a mail address or a command. One that
	// ends the text may be followed by a name in another style.
	telegramMentions = lazyregexp.New(webAddress + `|\b@|(@)(?:\b|$)|([tT][gG]:)//`)
	qqMentions       = lazyregexp.New(`(?i)(<)qqbot-|(@)everyone`)
	pathLike         = lazyregexp.New(webAddress + `|[\w./~@+-]*\.[\w./~@+-]*\w`)
)

// disableMentions keeps text from notifying anyone. Discord has a flag on each message for that instead.
func disableMentions(text string, d Dialect) string {
	if d != Telegram && d != QQ {
		return text
	}
	var b strings.Builder
	for line := range strings.Lines(text) {
		// The patterns are slow, and few lines need them.
		switch {
		case d == Telegram && (strings.Contains(line, "@") || strings.Contains(line, "g:/") || strings.Contains(line, "G:/")):
			line = joinAfterGroups(line, telegramMentions())
		case d == QQ && strings.ContainsAny(line, "<@"):
			line = joinAfterGroups(strings.ReplaceAll(line, "<@", "<"+wordJoiner+"@"), qqMentions())
		}
		b.WriteString(line)
	}
	return b.String()
}

// joinAfterGroups puts a joiner after what each of the pattern's groups matches.
func joinAfterGroups(text string, pattern *regexp.Regexp) string {
	var b strings.Builder
	done := 0
	for _, m := range pattern.FindAllStringSubmatchIndex(text, -1) {
		for i := 3; i < len(m); i += 2 {
			if m[i] >= 0 {
				b.WriteString(text[done:m[i]] + wordJoiner)
				done = m[i]
			}
		}
	}
	return b.String() + text[done:]
}

// fileNamesAsCode marks the file names that Telegram would take for domains. Code is never linked, and copies as it is.
func fileNamesAsCode(spans []span) []span {
	var out []span
	for _, s := range spans {
		done := 0
		if !s.is(code|fenced|address) && s.url == "" {
			for _, m := range pathLike().FindAllStringIndex(s.text, -1) {
				if isFileName(s.text[m[0]:m[1]]) {
					if m[0] > done {
						out = append(out, span{s.text[done:m[0]], s.attrs})
					}
					out = append(out, span{s.text[m[0]:m[1]], attrs{style: s.style | code, quoted: s.quoted}})
					done = m[1]
				}
			}
		}
		if done < len(s.text) {
			out = append(out, span{s.text[done:], s.attrs})
		}
	}
	return out
}

// isFileName reports whether word ends in a top-level domain that more often is a file's extension.
func isFileName(word string) bool {
	if strings.ContainsAny(word, ":@") || strings.HasPrefix(word, "www.") {
		return false
	}
	// A domain may come before a path: github.com/ann/setup.sh.
	if host, _, ok := strings.Cut(word, "/"); ok && strings.Contains(strings.Trim(host, "."), ".") {
		return false
	}
	switch strings.ToLower(word[strings.LastIndexByte(word, '.')+1:]) {
	case "cc", "java", "md", "mk", "ml", "mm", "mov", "pl", "pm", "ps", "pub", "py", "rs", "sh", "so", "tf", "zip":
		return true
	}
	return false
}
