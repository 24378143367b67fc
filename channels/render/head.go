package render

import (
	"strings"
	"unicode"
	"unicode/utf16"
)

// Head returns the beginning of a Markdown source, at most limit long by Length. It ends with a
// paragraph, or else a line, a sentence or a word, and closes a code block that it leaves open.
func Head(markdown string, limit int) string {
	if Length(markdown) <= limit {
		return markdown
	}
	text := clean(markdown)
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

// Clip shortens text to at most limit by Length. Its last character then says so.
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
