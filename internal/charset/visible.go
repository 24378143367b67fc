package charset

import (
	"fmt"
	"strings"
	"unicode"
)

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
