package recall

import (
	"iter"
	"slices"
	"strings"
	"unicode"
	"unicode/utf8"

	"github.com/kljensen/snowball/english"
	"golang.org/x/text/unicode/norm"
)

// maxWord is the most bytes of a word that count; the rest of a hash or a blob tells nothing more.
const maxWord = 40

// fold makes full-width, half-width and upper-case forms equal to the plain ones.
func fold(text string) string {
	return strings.ToLower(norm.NFKC.String(text))
}

// A script is a kind of character; a run ends where it changes.
type script int

const (
	blank script = iota
	letters
	digits
	unspaced // Chinese, Japanese and Korean, which are matched by characters and their pairs
)

func scriptOf(r rune) script {
	switch {
	case 'a' <= r && r <= 'z':
		return letters
	case '0' <= r && r <= '9':
		return digits
	case r < utf8.RuneSelf:
		return blank
	case '一' <= r && r <= '鿿', r == 'ー', unicode.In(r, unicode.Han, unicode.Hiragana, unicode.Katakana, unicode.Hangul):
		return unspaced
	case unicode.In(r, unicode.Letter, unicode.Mark) && !unicode.Is(unicode.Variation_Selector, r):
		return letters
	case unicode.IsDigit(r):
		return digits
	}
	return blank
}

// runs yields the words, numbers and unspaced stretches of a folded text. A negative contraction is "not".
func runs(text string) iter.Seq2[string, script] {
	return func(yield func(string, script) bool) {
		for text != "" {
			first, _ := utf8.DecodeRuneInString(text)
			kind := scriptOf(first)
			end := strings.IndexFunc(text, func(r rune) bool { return scriptOf(r) != kind })
			if end < 0 {
				end = len(text)
			}
			run := text[:end]
			text = text[end:]
			if strings.HasSuffix(run, "n") && (strings.HasPrefix(text, "'t") || strings.HasPrefix(text, "’t")) {
				run = "not"
			}
			if kind != unspaced && len(run) > maxWord {
				run = strings.ToValidUTF8(run[:maxWord], "")
			}
			if kind != blank && !yield(run, kind) {
				return
			}
		}
	}
}

// stem returns what a word shares with its other forms, or "" for a stop word.
func stem(word string) string {
	if english.IsStopWord(word) || slices.Contains(fillers(), word) {
		return ""
	}
	if base, ok := irregular()[word]; ok {
		word = base
	}
	return english.Stem(word, true)
}

// Terms returns a text's English stems, numbers and Chinese bigrams, in order and without stop words.
// A character that stands alone between stop words is a term too.
func Terms(text string) []string {
	var terms []string
	for run, kind := range runs(askers().Replace(fold(text))) {
		if kind != unspaced {
			if term := stem(run); term != "" {
				terms = append(terms, term)
			}
			continue
		}
		for part := range strings.FieldsFuncSeq(run, isParticle) {
			chars := []rune(part)
			for i := range max(1, len(chars)-1) {
				terms = append(terms, string(chars[i:min(i+2, len(chars))]))
			}
		}
	}
	return terms
}

// Similarity is the share of their terms that two texts have in common, from 0 to 1 (Dice's coefficient).
// A negation counts as a term, so a fact is never the same as its denial.
func Similarity(a, b string) float64 {
	first, second := termSet(a), termSet(b)
	if len(first)+len(second) == 0 && a != "" && fold(a) == fold(b) {
		return 1
	}
	shared := 0
	for term := range first {
		if second[term] {
			shared++
		}
	}
	return 2 * float64(shared) / float64(max(1, len(first)+len(second)))
}

func termSet(text string) map[string]bool {
	set := map[string]bool{}
	for _, term := range Terms(text) {
		set[term] = true
	}
	for word := range runs(fold(text)) {
		if word == "not" || word == "no" {
			set["not"] = true
		}
	}
	return set
}
