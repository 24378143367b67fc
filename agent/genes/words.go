package genes

import (
	"slices"
	"strings"
	"sync"
	"unicode"
	"unicode/utf8"

	"golang.org/x/text/unicode/norm"

	"magpie/agent/memory/recall"
	"magpie/internal/charset"
)

// maxRequest is how many bytes of a message are matched and learned from.
const maxRequest = 2000

func fold(text string) string { return strings.ToLower(norm.NFKC.String(text)) }

func unspaced(r rune) bool {
	return unicode.In(r, unicode.Han, unicode.Hiragana, unicode.Katakana, unicode.Hangul)
}

func separates(r rune) bool { return !unicode.IsLetter(r) && !unicode.IsDigit(r) }

// request is a message, ready to be matched.
type request struct {
	text  string
	terms []string
}

func newRequest(text string) request {
	text = fold(charset.Head(text, maxRequest))
	return request{text, recall.Terms(text)}
}

// needs is what a trigger asks of a request: English words by their stems, and Chinese ones whole.
type needs struct{ stems, phrases []string }

func needsOf(trigger string) (n needs) {
	for word := range strings.FieldsSeq(fold(trigger)) {
		if strings.ContainsFunc(word, unspaced) {
			n.phrases = append(n.phrases, word)
		} else {
			n.stems = append(n.stems, recall.Terms(word)...)
		}
	}
	return n
}

// builtInNeeds spares each message the stemming of the triggers that every scope has.
var builtInNeeds = sync.OnceValue(func() map[string]needs {
	all := map[string]needs{}
	for _, gene := range builtIn() {
		for _, trigger := range gene.Triggers {
			all[trigger] = needsOf(trigger)
		}
	}
	return all
})

// has reports whether all of a trigger's words occur, in any order.
// A trigger of one character, or only of words such as "the", matches nothing.
func (r request) has(trigger string) bool {
	n, known := builtInNeeds()[trigger]
	if !known {
		n = needsOf(trigger)
	}
	lacksStem := func(stem string) bool { return !slices.Contains(r.terms, stem) }
	lacksPhrase := func(phrase string) bool { return !strings.Contains(r.text, phrase) }
	if slices.ContainsFunc(n.stems, lacksStem) || slices.ContainsFunc(n.phrases, lacksPhrase) {
		return false
	}
	telling := func(part string) bool { return utf8.RuneCountInString(part) > 1 }
	return slices.ContainsFunc(n.stems, telling) || slices.ContainsFunc(n.phrases, telling)
}

// hits counts the triggers that match.
func (r request) hits(triggers []string) (n int) {
	for _, trigger := range triggers {
		if r.has(trigger) {
			n++
		}
	}
	return n
}

// keywords returns the first three words of a request that may say what it is about.
func keywords(text string) (words []string) {
	const idle = " please help want need make give tell show get let know try go could would 帮忙 可以 能不 不能 需要 麻烦 给出 告诉 "
	for _, field := range strings.FieldsFunc(fold(text), separates) {
		terms := recall.Terms(field)
		if len(terms) == 1 && !strings.ContainsFunc(field, unspaced) {
			terms[0] = field // a stem's stem may differ from it
		}
		rest := field // after the last term that was taken, as Chinese terms overlap
		for _, word := range terms {
			_, after, found := strings.Cut(rest, word)
			if !found || utf8.RuneCountInString(word) < 2 || len(word) > maxTrigger/2-1 { // two must fit a trigger
				continue
			}
			rest = after
			if !strings.Contains(idle, " "+word+" ") && !slices.Contains(words, word) {
				words = append(words, word)
			}
			if len(words) == 3 {
				return words
			}
		}
	}
	return words
}

// How a correction begins, what it holds near its start, and what only looks like one. English words have a space on either side.
var (
	correctionStarts  = [...]string{" wrong ", " incorrect ", " no use ", " no not ", " 不对", " 错了"}
	correctionPhrases = [...]string{
		" that s wrong ", " that is wrong ", " that s incorrect ", " that is incorrect ", " that s not right ", " that is not right ",
		" not what i ", " i meant ", " i told you ", " i asked for ", " you forgot ", " you missed ", " you got it wrong ", " you re wrong ", " you are wrong ",
		"你错了", "搞错了", "弄错了", "算错了", "理解错", "说得不对", "说的不对", "这不对", "不是这样", "不是我要", "不是这个意思", "我说的是", "我要的是", "你漏了", "你忘了",
	}
	noCorrections = [...]string{"对不对", "我错了", "我搞错", "我弄错"}
)

// corrects is the cheap test of whether a message may find fault with the answer before it.
func corrects(text string) bool {
	opening := " " + strings.Join(strings.FieldsFunc(fold(charset.Head(text, 80)), separates), " ") + " "
	for _, phrase := range noCorrections {
		opening = strings.ReplaceAll(opening, phrase, "")
	}
	return slices.ContainsFunc(correctionStarts[:], func(start string) bool { return strings.HasPrefix(opening, start) }) ||
		slices.ContainsFunc(correctionPhrases[:], func(phrase string) bool { return strings.Contains(opening, phrase) })
}
