package render

import (
	"strings"
	"unicode/utf16"

	"magpie/store"
)

// Markdown renders a model's answer as messages of at most limit units each.
func Markdown(source string, d Dialect, limit int) []store.Part {
	return Literal(source, d, limit)
}

// Literal renders text that shows exactly as typed.
func Literal(text string, d Dialect, limit int) []store.Part {
	if strings.TrimSpace(text) == "" {
		return nil
	}
	var parts []store.Part
	for runes := []rune(text); len(runes) > 0; {
		n := min(len(runes), max(1, limit/2))
		part := store.Part{Markup: string(runes[:n]), Plain: string(runes[:n])}
		if d == Telegram {
			part.Markup = strings.NewReplacer("&", "&amp;", "<", "&lt;", ">", "&gt;").Replace(part.Plain)
		}
		parts, runes = append(parts, part), runes[n:]
	}
	return parts
}

// Length counts UTF-16 code units, the unit of a limit.
func Length(s string) int {
	n := 0
	for _, r := range s {
		n += utf16.RuneLen(r)
	}
	return n
}
