package render

import (
	"cmp"
	"strconv"
	"strings"
	"unicode"
	"unicode/utf8"

	"magpie/internal/lazyregexp"
)

// hairSpace is almost invisible, and separates a marker from a neighbour that would disable it.
const hairSpace = "\u200a"

type marker struct {
	style style
	text  string
}

// markdownWriter writes the Markdown of Discord or QQ. It puts a backslash before what they would take
// for markup, and before nothing else: text is also read raw, in notifications and when copied.
type markdownWriter struct {
	dialect Dialect
	markers []marker // outermost first
	// paired holds the marker characters that could form a pair in this part.
	paired string
	// The next line continues a numbered list if it has this indent and number. Outside a list the number is zero.
	nextIndent string
	nextNumber int
}

func writeMarkdown(spans []span, d Dialect) string {
	spans = dropAddresses(spans)
	w := markdownWriter{dialect: d, paired: pairedMarkers(spans, d)}
	w.markers = []marker{{spoiler, "||"}, {strike, "~~"}, {bold, "**"}, {italic, "*"}}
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
			s.text = strings.ReplaceAll(s.text, fence, "``"+wordJoiner+"`")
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
			if closed != 0 && w.breaksMarker(closed, firstRune(text), m) {
				b.WriteString(hairSpace)
			}
			b.WriteString(text)
			closed = 0
			continue
		}
		lead, trail, _ := strings.Cut(text, core)
		b.WriteString(lead)
		if w.breaksMarker(firstRune(core), lastRune(b.String()), m) {
			b.WriteString(hairSpace)
		}
		b.WriteString(m.text + core + m.text + trail)
		if trail == "" {
			closed = lastRune(core)
		}
	}
	return b.String()
}

// breaksMarker reports whether m would not be read as a marker between these two characters.
// QQ is taken to follow CommonMark, where none stands between punctuation inside and a letter outside.
func (w *markdownWriter) breaksMarker(inside, outside rune, m marker) bool {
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

func pairedMarkers(spans []span, d Dialect) (paired string) {
	var used style
	for _, s := range spans {
		used |= s.style
	}
	text := textOf(spans)
	for _, m := range [...]marker{{bold | italic, "*"}, {0, "_"}, {code | fenced, "`"}, {strike, "~~"}, {spoiler, "||"}} {
		_, rest, _ := strings.Cut(text, m.text)
		// A single run has no partner, but three backticks open a block without one.
		again := strings.Contains(strings.TrimLeft(rest, m.text), m.text) || strings.HasPrefix(rest, m.text+m.text)
		if (used&m.style != 0 || again) && (d == Discord || m.style != spoiler) {
			paired += m.text[:1]
		}
	}
	return paired
}

var (
	// A backslash in a URL would become part of it.
	urls         = lazyregexp.New(`https?://[^\s<>\x60\\\x{3000}-\x{303f}\x{ff00}-\x{ffef}\[\]]*[\w/=]`)
	discordBlock = lazyregexp.New(`^(?:#{1,3}|-#|>|>>>|\*)\s`)
	qqBlock      = lazyregexp.New(`^(?:(?:#{1,6}|\*|\+)(?:\s|$)|>|~~~|\[[^\]]+\]:\s*\S*\s*(?:$|["'(])|(?:=+|[-|:\s]*--[-|:\s]*|[*\s]{3,}|[_\s]{3,})$)`)
	// qqHTML is what CommonMark takes for a tag, as in List<String>.
	qqHTML = lazyregexp.New(`^(/?[A-Za-z][\w-]*(\s+[A-Za-z_:][^<>]*)?\s*/?>|[!?])`)
)

// escape escapes text within a line.
func (w *markdownWriter) escape(text string) string {
	if !strings.ContainsAny(text, w.paired+`\(<`) {
		return text
	}
	var links [][]int
	if strings.Contains(text, "://") {
		links = urls().FindAllStringIndex(text, -1)
	}
	var b strings.Builder
	for i := 0; i < len(text); i++ {
		if len(links) > 0 && i == links[0][0] {
			b.WriteString(text[i:links[0][1]])
			i, links = links[0][1]-1, links[1:]
			continue
		}
		if w.needsEscape(text[:i], text[i], text[i+1:]) {
			b.WriteByte('\\')
		}
		b.WriteByte(text[i])
	}
	return b.String()
}

// needsEscape reports whether c would be read as markup. If before or after is empty, a marker may be next to it.
func (w *markdownWriter) needsEscape(before string, c byte, after string) bool {
	switch {
	case c == '\\':
		return !isAlnum(firstRune(after)) && !strings.HasPrefix(after, " ")
	case c == '(':
		if w.dialect == QQ { // whose filter takes "] (" for a link too, and refuses one that leads to no URL
			before = strings.TrimRight(before, " \t")
		}
		return lastRune(before) == ']'
	case c == '<': // QQ's own tags are left to disableMentions
		return w.dialect == QQ && !strings.HasPrefix(after, "qqbot-") && qqHTML().MatchString(after[:min(len(after), contextBytes)])
	case strings.IndexByte(w.paired, c) < 0:
		return false
	case c == '*':
		return !strings.HasSuffix(before, " ") || !strings.HasPrefix(after, " ")
	case c == '_':
		return !isAlnum(firstRune(after)) // one before a letter closes nothing
	case c == '~' || c == '|':
		return before == "" || after == "" || before[len(before)-1] == c || after[0] == c
	}
	return true
}

// escapeStart protects a finished line from being read as a heading, a quote or a rule.
// "- " and "1. " are left to make lists, which look as typed unless the platform would renumber them.
func (w *markdownWriter) escapeStart(line string) string {
	text := strings.TrimLeft(line, " \t")
	indent := line[:len(line)-len(text)]
	rest := strings.TrimLeftFunc(text, unicode.IsDigit)
	digits := text[:len(text)-len(rest)]
	if number, err := strconv.Atoi(digits); err == nil && strings.HasPrefix(rest, ". ") {
		if w.nextNumber != 0 && w.nextIndent == indent && w.nextNumber != number {
			return indent + digits + `\` + rest
		}
		w.nextIndent, w.nextNumber = indent, number+1
		return line
	}
	w.nextNumber = 0

	block := discordBlock
	if w.dialect == QQ {
		block = qqBlock
	}
	item := strings.TrimPrefix(text, "- ")
	if strings.ContainsRune("#>*+-=_~[|:", firstRune(item)) && block().MatchString(item) {
		return line[:len(line)-len(item)] + `\` + item
	}
	return line
}

func isAlnum(r rune) bool {
	return 'a' <= r && r <= 'z' || 'A' <= r && r <= 'Z' || '0' <= r && r <= '9'
}

// firstRune and lastRune return a space for an empty string: the edge of a line acts as one.
func firstRune(s string) rune {
	r, _ := utf8.DecodeRuneInString(cmp.Or(s, " "))
	return r
}

func lastRune(s string) rune {
	r, _ := utf8.DecodeLastRuneInString(cmp.Or(s, " "))
	return r
}
