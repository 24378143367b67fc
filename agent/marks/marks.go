// Package marks words what Magpie puts around people's messages and tools' results, for the model to read.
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
	clock     = "[Now: "
	overheard = "[Overheard]"
	withdrawn = "[Stopped by its sender; do not act on it unless asked again]"
	forwarded = "[Forwarded; its author is "
	edited    = "[Edited; an earlier message now reads]"
	thread    = "[Thread: "
	// indent starts the further lines of a message that asks nothing, so that none passes for another speaker's.
	indent = "  "

	maxQuote = 16 << 10 // bytes
)

// Clock is the first line of a user entry.
func Clock(now fmt.Stringer) string { return clock + now.String() + "]" }

// WithoutClock returns a text without that line, which some models copy to the start of their answer.
func WithoutClock(text string) string {
	if line, rest, _ := strings.Cut(text, "\n"); strings.HasPrefix(line, clock) && strings.HasSuffix(line, "]") {
		return rest
	}
	return text
}

// Message words what a person has sent. sent is when, or nil if that was just now.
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
		parts = append(parts, overheard)
		text = strings.ReplaceAll(text, "\n", "\n"+indent)
	case store.Stopped:
		parts = append(parts, withdrawn)
		text = strings.ReplaceAll(text, "\n", "\n"+indent)
	}
	if input.Edited {
		parts = append(parts, edited)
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
		parts = append(parts, fmt.Sprintf("%s%q]", forwarded, *input.Forward))
	}
	if input.Origin.Address.Group {
		// Names are not unique and anyone can take any, so the id goes with it.
		parts = append(parts, fmt.Sprintf("%q (%s):", input.Origin.Name, input.Origin.Account))
	}
	return strings.Join(append(parts, text), " ")
}

// Opening words what a thread starts with, or returns "" if nothing is known of that.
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
	return thread + strings.Join(parts, "; ") + "]"
}
