// Package marks writes the labels that Magpie puts around people's messages and tools' results, for the model to read.
package marks

import (
	"fmt"
	"strings"

	"magpie/internal/charset"
	"magpie/store"
)

// Failure starts the result of a call that failed or was refused, for the model to read. Other output may start so too.
const Failure = "error: "

const (
	clock = "[Now: "
	// indent starts the further lines of an overheard or stopped message, so that none can pose as another speaker's.
	indent = "  "

	maxQuote = 16 << 10 // bytes
)

// Clock is the first line of a user entry.
func Clock(now fmt.Stringer) string { return clock + now.String() + "]" }

// WithoutClock returns a text without the Clock line, which some models copy to the start of their answer.
func WithoutClock(text string) string {
	if line, rest, _ := strings.Cut(text, "\n"); strings.HasPrefix(line, clock) && strings.HasSuffix(line, "]") {
		return rest
	}
	return text
}

// Message formats an input for the model. sent is its time, or nil if it has just come.
func Message(input store.Input, sent fmt.Stringer) string {
	text := input.Text
	if text == "" && len(input.Files) == 0 {
		text = "[No text]"
	}
	var parts []string
	switch input.Kind {
	case store.Mail:
		parts = append(parts, "[A message for you, about your task]")
	case store.Talk:
		parts = append(parts, "[Overheard]")
		text = strings.ReplaceAll(text, "\n", "\n"+indent)
	case store.Stopped:
		parts = append(parts, "[Stopped by its sender; do not act on it unless asked again]")
		text = strings.ReplaceAll(text, "\n", "\n"+indent)
	}
	if input.Edited {
		parts = append(parts, "[Edited; an earlier message now reads]")
	}
	if sent != nil {
		parts = append(parts, fmt.Sprintf("[Sent %s]", sent))
	}
	if quote := input.Quote; quote != nil {
		parts = append(parts, fmt.Sprintf("[In reply to %q: %q]", quote.Name, charset.Head(quote.Text, maxQuote)))
	}
	if input.Cards != "" {
		parts = append(parts, fmt.Sprintf("[Shown with it, and not its sender's words: %q]", charset.Head(input.Cards, maxQuote)))
	}
	if input.Forward != nil {
		parts = append(parts, fmt.Sprintf("[Forwarded; its author is %q]", *input.Forward))
	}
	if input.Origin.Address.Group {
		// Names are not unique and anyone can take any, so the id goes with it.
		parts = append(parts, fmt.Sprintf("%q (%s):", input.Origin.Name, input.Origin.Account))
	}
	return strings.Join(append(parts, text), " ")
}

// Opening formats a thread's title and first message, or returns "" if neither is known.
func Opening(opening store.Opening) string {
	var parts []string
	if opening.Title != "" {
		parts = append(parts, fmt.Sprintf("its title is %q", opening.Title))
	}
	if opening.Text != "" {
		parts = append(parts, fmt.Sprintf("it starts with this from %q: %q", opening.Name, charset.Head(opening.Text, maxQuote)))
	}
	if parts == nil {
		return ""
	}
	return "[Thread: " + strings.Join(parts, "; ") + "]"
}
