package genes

import (
	"slices"
	"strings"
	"unicode"
	"unicode/utf8"

	"golang.org/x/text/unicode/norm"

	"magpie/agent/memory/recall"
	"magpie/internal/charset"
)

const (
	maxRequest = 2000 // bytes of a message that are matched and learned from
	// A copy is a run of this many bytes of letters and digits: about five words, or eight Chinese characters.
	copyRun = 24
)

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

// has reports whether all of a trigger's words occur, in any order: English ones by their stems, and
// Chinese ones whole. A trigger of one character, or only of words such as "the", matches nothing.
func (r request) has(trigger string) bool {
	telling := false
	for word := range strings.FieldsSeq(fold(trigger)) {
		parts, found := []string{word}, func(part string) bool { return strings.Contains(r.text, part) }
		if !strings.ContainsFunc(word, unspaced) {
			parts, found = recall.Terms(word), func(part string) bool { return slices.Contains(r.terms, part) }
		}
		for _, part := range parts {
			if !found(part) {
				return false
			}
			telling = telling || utf8.RuneCountInString(part) > 1
		}
	}
	return telling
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
		for rest := field; len(terms) > 0 && len(words) < 3; terms = terms[1:] {
			word := terms[0]
			_, after, found := strings.Cut(rest, word) // Chinese terms overlap
			if found && utf8.RuneCountInString(word) > 1 && len(word) <= maxTrigger/2-1 {
				if rest = after; !strings.Contains(idle, " "+word+" ") && !slices.Contains(words, word) {
					words = append(words, word)
				}
			}
		}
	}
	return words
}

// corrects is the cheap test of whether a message may find fault with the answer before it.
func corrects(text string) bool {
	opening := " " + strings.Join(strings.FieldsFunc(fold(charset.Head(text, 80)), separates), " ") + " "
	opening = strings.NewReplacer("对不对", "", "我错了", "", "我搞错", "", "我弄错", "").Replace(opening)
	return slices.ContainsFunc([]string{" wrong ", " incorrect ", " no use ", " no not ", " 不对", " 错了"}, func(start string) bool { return strings.HasPrefix(opening, start) }) ||
		slices.ContainsFunc([]string{
			" that s wrong ", " that is wrong ", " that s incorrect ", " that is incorrect ", " that s not right ", " that is not right ",
			" not what i ", " i meant ", " i told you ", " i asked for ", " you forgot ", " you missed ", " you got it wrong ", " you re wrong ", " you are wrong ",
			"你错了", "搞错了", "弄错了", "算错了", "理解错", "说得不对", "说的不对", "这不对", "不是这样", "不是我要", "不是这个意思", "我说的是", "我要的是", "你漏了", "你忘了",
		}, func(phrase string) bool { return strings.Contains(opening, phrase) })
}

// sources tells copied text from a model's own. Case, spacing and punctuation make no difference.
type sources struct{ foreign, own string }

func newSources(foreign []string, own string) sources {
	return sources{bare(strings.Join(foreign, "")), bare(own)}
}

func bare(text string) string { return strings.Join(strings.FieldsFunc(fold(text), separates), "") }

// copies reports whether a text has a run from the foreign sources that is not the person's too.
// A shorter text is a copy if all of it is there, unless it is below least bytes.
func (s sources) copies(text string, least int) bool {
	text = bare(text)
	size := min(copyRun, len(text))
	for i := 0; size >= least && i+size <= len(text); i++ {
		if run := text[i : i+size]; strings.Contains(s.foreign, run) && !strings.Contains(s.own, run) {
			return true
		}
	}
	return false
}

// copied reports whether any part of a gene is a copy. A name or a trigger is a word or two, which any page may have.
func (s sources) copied(name string, v Version) bool {
	return slices.ContainsFunc(append([]string{v.Strategy, strings.Join(v.Avoid, " ")}, v.Avoid...), func(text string) bool { return s.copies(text, copyRun/2) }) ||
		s.copies(name, copyRun) || s.copies(strings.Join(v.Triggers, " "), copyRun)
}
