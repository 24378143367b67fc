package render

import (
	"slices"
	"sort"
	"strings"
	"unicode"
	"unicode/utf16"
	"unicode/utf8"

	"github.com/clipperhouse/uax29/v2/graphemes"

	"magpie/internal/charset"
	"magpie/store"
)

// splitter cuts a text into parts. It measures a candidate by writing it, so no
// markup goes uncounted, and never looks further ahead than one part can reach.
type splitter struct {
	format
	spans []span
	text  string // of all spans
	ends  []int  // where each span ends in text
}

func (f format) split(spans []span) []store.Part {
	spans = mergeSpans(spans)
	if f.dialect == Telegram {
		spans = fileNamesAsCode(spans)
	}
	s := splitter{format: f, spans: spans, text: textOf(spans)}
	end := 0
	for _, sp := range spans {
		end += len(sp.text)
		s.ends = append(s.ends, end)
	}

	var parts []store.Part
	for from := s.start(0); from < len(s.text); {
		part, to := s.next(from)
		if strings.ContainsFunc(s.text[from:to], visible) {
			parts = append(parts, part)
		}
		from = s.start(to)
	}
	return parts
}

func visible(r rune) bool { return !unicode.IsSpace(r) && !unicode.Is(unicode.Cf, r) }

// start skips the white space after a cut. It keeps a line's indentation if that leaves room for text.
func (s *splitter) start(at int) int {
	first := len(s.text) - len(strings.TrimLeftFunc(s.text[at:], unicode.IsSpace))
	line := len(strings.TrimRight(s.text[:first], " \t"))
	if first < len(s.text) && line >= at && first-line < s.limit && (line == 0 || s.text[line-1] == '\n') {
		return line
	}
	return first
}

// next returns the part that begins at from, and where it ends.
func (s *splitter) next(from int) (store.Part, int) {
	const bytesPerUnit = 3
	reach := s.runeStart(from + bytesPerUnit*s.limit + utf8.UTFMax)
	if reach == len(s.text) {
		if part, fits := s.write(s.slice(from, reach)); fits {
			return part, reach
		}
	}
	most := from + sort.Search(reach-from, func(n int) bool {
		_, fits := s.write(s.slice(from, s.runeStart(from+n+1)))
		return !fits
	})
	// Less text can need more markup, so the chosen cut is measured too.
	for most = s.runeStart(most); most > from; {
		to := s.cut(from, most)
		if part, fits := s.write(s.slice(from, to)); fits {
			return part, to
		}
		most = s.runeStart(to - 1)
	}
	// The limit leaves no room for markup around even one character.
	_, size := utf8.DecodeRuneInString(s.text[from:])
	part, _ := s.write([]span{{text: s.text[from : from+size]}})
	return part, from + size
}

// cut chooses the best end in (from, most]. A better kind of boundary wins
// only if it leaves the part half full, since platforms limit the number of messages.
func (s *splitter) cut(from, most int) int {
	half := from + (most-from)/2
	line := half
	if s.spanAt(most).is(fenced) {
		line = from
	}
	for _, kind := range []struct {
		after int
		marks []string
	}{
		{half, []string{"\n\n"}},
		{line, []string{"\n"}},
		{half, []string{". ", "! ", "? ", "。", "！", "？"}},
		{half, []string{" ", "\t", "，", "；", "、"}},
		{from, []string{" ", "\n"}},
	} {
		best := 0
		for _, mark := range kind.marks {
			best = max(best, s.lastMark(kind.after, most, mark))
		}
		if best > 0 {
			return best
		}
	}
	to := from
	for g := graphemes.FromString(s.text[from:s.runeStart(most+utf8.UTFMax)]); g.Next() && to+len(g.Value()) <= most; {
		to += len(g.Value())
	}
	if to == from {
		return most
	}
	return to
}

// lastMark returns the end of the last mark in text[from:to] that is not within a link, or 0.
func (s *splitter) lastMark(from, to int, mark string) int {
	for {
		i := strings.LastIndex(s.text[from:to], mark)
		if i < 0 {
			return 0
		}
		to = from + i
		if sp := s.spanAt(to); sp.url == "" && !sp.is(address) {
			return to + len(mark)
		}
	}
}

// slice returns the spans of text[from:to], without the white space at its end.
func (s *splitter) slice(from, to int) []span {
	to = from + len(strings.TrimRightFunc(s.text[from:to], unicode.IsSpace))
	if to == from {
		return nil
	}
	first, last := s.index(from), s.index(to-1)
	spans := slices.Clone(s.spans[first : last+1])
	spans[0].text = s.text[from:s.ends[first]]
	end := &spans[last-first]
	end.text = end.text[:len(end.text)-(s.ends[last]-to)]
	return spans
}

func (s *splitter) index(at int) int { return sort.SearchInts(s.ends, at+1) }

func (s *splitter) spanAt(at int) span { return s.spans[s.index(min(at, len(s.text)-1))] }

// runeStart moves back to the start of a character, or to the end of the text.
func (s *splitter) runeStart(at int) int { return len(charset.Head(s.text, at)) }

// Head returns the beginning of a Markdown source, at most limit long by Length. It ends with a
// paragraph, or else a line, a sentence or a word, and closes a code block that it leaves open.
func Head(markdown string, limit int) string {
	if Length(markdown) <= limit {
		return markdown
	}
	text := sanitize(markdown)
	s := splitter{text: text, spans: []span{{text: text}}, ends: []int{len(text)}}
	for room := limit; room > 0; {
		end := len(text)
		if most := bytesWithin(text, room); most < end {
			end = s.cut(0, most)
		}
		head := closeFence(strings.TrimRightFunc(text[:end], unicode.IsSpace))
		if Length(head) <= limit {
			return head
		}
		room -= Length(head) - limit
	}
	return ""
}

// Clip shortens text to at most limit by Length, ending it with an ellipsis.
func Clip(text string, limit int) string {
	if Length(text) <= limit {
		return text
	}
	return text[:bytesWithin(text, limit-1)] + "…"
}

// bytesWithin returns the size of the longest start of text that is at most units long.
func bytesWithin(text string, units int) int {
	for i, r := range text {
		units -= utf16.RuneLen(r)
		if units < 0 {
			return i
		}
	}
	return len(text)
}

// closeFence closes the code block that source ends in, or drops it if it has no code yet.
func closeFence(source string) string {
	var fence, margin string
	opened, at := 0, 0
	for line := range strings.Lines(source) {
		text := strings.TrimLeft(line, " \t>")
		if fence == "" {
			text = strings.TrimLeft(text, " \t>-+*.)0123456789") // a block may open on a bullet's line
		}
		mark := "`"
		if strings.HasPrefix(text, "~") {
			mark = "~"
		}
		info := strings.TrimLeft(text, mark)
		run := text[:len(text)-len(info)]
		switch {
		case fence == "" && len(run) >= 3 && (mark == "~" || !strings.Contains(info, mark)):
			fence, margin, opened = run, line[:len(line)-len(text)], at
		case fence != "" && strings.HasPrefix(run, fence) && strings.TrimSpace(info) == "":
			fence = ""
		}
		at += len(line)
	}
	switch {
	case fence == "":
		return source
	case !strings.Contains(source[opened:], "\n"):
		return strings.TrimRightFunc(source[:opened], unicode.IsSpace)
	}
	return source + "\n" + strings.Map(blankBullet, margin) + fence
}

func blankBullet(r rune) rune {
	if r == '>' || r == '\t' {
		return r
	}
	return ' '
}
