package charset

import (
	"fmt"
	"strings"
	"unicode"
	"unicode/utf8"
)

// Head returns the longest prefix of text that has at most limit bytes and splits no character.
func Head(text string, limit int) string { return text[:Start(text, min(limit, len(text)))] }

// Tail returns the longest suffix of text that has at most limit bytes and splits no character.
func Tail(text string, limit int) string {
	from := max(0, len(text)-limit)
	for from < len(text) && !utf8.RuneStart(text[from]) {
		from++
	}
	return text[from:]
}

// Start moves an index that is inside a UTF-8 character to its start.
func Start(text string, at int) int {
	for i := at; i < len(text) && i >= 0 && at-i < utf8.UTFMax; i-- {
		if utf8.RuneStart(text[i]) {
			if _, size := utf8.DecodeRuneInString(text[i:]); i+size > at {
				return i
			}
			break
		}
	}
	return at
}

// OneLine trims a text, and makes each run of white space in it one space.
func OneLine(text string) string { return strings.Join(strings.Fields(text), " ") }

// Brief returns a text as one line of at most limit bytes.
func Brief(text string, limit int) string { return Head(OneLine(text), limit) }

// Visible spells out the characters that a reader would miss or that reorder what they see, as in ⟨U+202E⟩,
// for a text that someone is to approve. That bracket is spelled out too, so no two texts come out alike.
func Visible(text string) string {
	const blankBraille = '\u2800'
	var shown strings.Builder
	for _, c := range text {
		blank := c == blankBraille || unicode.In(c, unicode.Other_Default_Ignorable_Code_Point, unicode.Variation_Selector)
		if c == '\n' || c == '\t' || unicode.IsPrint(c) && !blank && c != '⟨' {
			shown.WriteRune(c)
		} else {
			fmt.Fprintf(&shown, "⟨%U⟩", c)
		}
	}
	return shown.String()
}

// VisibleLine is Visible for a text that must stay one line.
func VisibleLine(text string) string { return strings.ReplaceAll(Visible(text), "\n", "⟨U+000A⟩") }
