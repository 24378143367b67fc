package control

import (
	"encoding/json"
	"slices"
	"strings"
	"unicode"

	"magpie/store"
)

// canonical gives arguments in one spelling, without the intent, which is only for show.
func canonical(args string) string {
	var fields map[string]any // any tool's, so they have no type
	decoder := json.NewDecoder(strings.NewReader(args))
	decoder.UseNumber()
	if decoder.Decode(&fields) != nil {
		return args
	}
	delete(fields, "_intent")
	var text strings.Builder
	encoder := json.NewEncoder(&text)
	encoder.SetEscapeHTML(false)
	_ = encoder.Encode(fields) // what was decoded can be encoded
	return strings.TrimSpace(text.String())
}

// stable is a result without what differs at each run of the same work: durations, and the path in a digest.
func stable(result store.Entry) string {
	text := result.Text
	if result.Whole != "" {
		text = strings.ReplaceAll(text, result.Whole, "")
	}
	var kept strings.Builder
	from := 0
	for i := 0; i < len(text); i++ {
		if !isDigit(text[i]) {
			continue
		}
		start := i
		for i < len(text) && (isDigit(text[i]) || text[i] == '.') {
			i++
		}
		// A number within a word is none, unless it goes on from a duration, as in 1m30s.
		if n := timeUnit(text[i:]); n > 0 && (start == from || !isLetter(text[start-1])) {
			kept.WriteString(text[from:start])
			from = i + n
		}
	}
	return kept.String() + text[from:]
}

// timeUnit is the length of the unit of time that text starts with, or 0.
func timeUnit(text string) int {
	start := len(text) - len(strings.TrimPrefix(text, " "))
	end := start
	for end < len(text) && (isLetter(text[end]) || strings.IndexByte("µ", text[end]) >= 0) {
		end++
	}
	switch text[start:end] {
	case "ns", "us", "µs", "ms", "s", "sec", "secs", "second", "seconds", "m", "min", "h":
		return end
	}
	return 0
}

func isDigit(b byte) bool  { return '0' <= b && b <= '9' }
func isLetter(b byte) bool { return 'a' <= b|0x20 && b|0x20 <= 'z' }

// foundNothing reports whether a result says only that there is nothing. A command's "(no output)"
// does not: silence is how most commands succeed.
func foundNothing(result string) bool {
	if len(result) > 100 {
		return false
	}
	result = strings.ToLower(strings.TrimSpace(result))
	return slices.Contains([]string{"", "[]", "{}", "null", "(empty file)", "(empty folder)", "(no text)"}, result) ||
		strings.HasSuffix(result, "found nothing; try other words.") ||
		slices.ContainsFunc([]string{"nothing found", "nothing was found", "no results", "no match", "no skill matches"},
			func(start string) bool { return strings.HasPrefix(result, start) })
}

// words is the set of a text's words, without those that hold a digit, which are mostly ids and positions.
type words map[string]bool

func wordsOf(text string) words {
	set := words{}
	for word := range strings.FieldsFuncSeq(text, func(r rune) bool { return !unicode.IsLetter(r) && !unicode.IsDigit(r) }) {
		if !strings.ContainsFunc(word, unicode.IsDigit) {
			set[word] = true
		}
	}
	return set
}

// failure is a failed call, as words.
type failure struct {
	tool         string
	args, result words
}

func failureOf(a attempt) failure {
	return failure{a.tool, wordsOf(strings.ReplaceAll(a.args, `\n`, " ")), wordsOf(a.result)}
}

// explains reports whether f's error says all that the other's does, but for what that quotes from its arguments.
func (f failure) explains(other failure) bool {
	for word := range other.result {
		if !f.result[word] && !other.args[word] {
			return false
		}
	}
	return true
}

func (f failure) alike(other failure) bool {
	return f.tool == other.tool && f.explains(other) && other.explains(f)
}

// near reports whether the two calls share at least half of their arguments' words.
func (f failure) near(other failure) bool {
	shared := 0
	for word := range f.args {
		if other.args[word] {
			shared++
		}
	}
	return 4*shared >= len(f.args)+len(other.args)
}
