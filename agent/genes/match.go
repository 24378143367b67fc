package genes

import (
	"slices"
	"strings"
	"unicode/utf8"

	"magpie/agent/history"
	"magpie/internal/charset"
	"magpie/internal/feature"
	"magpie/internal/search"
	"magpie/store"
)

// maxRequest is how many bytes of a message are matched and learned from.
const maxRequest = 2000

// request is a message, ready to be matched.
type request struct {
	text  string
	terms []string
}

func newRequest(text string) request {
	text = search.Fold(charset.Head(text, maxRequest))
	return request{text, search.Terms(text)}
}

// has reports whether all of a trigger's words occur, in any order: English ones by their stems, and Chinese ones whole.
// A trigger of one character, or only of words such as "the", matches nothing.
func (r request) has(trigger string) bool {
	var parts []string
	for word := range strings.FieldsSeq(search.Fold(trigger)) {
		stems, found := []string{word}, strings.Contains(r.text, word)
		if !strings.ContainsFunc(word, search.IsUnspaced) {
			stems = search.Terms(word)
			found = !slices.ContainsFunc(stems, func(stem string) bool { return !slices.Contains(r.terms, stem) })
		}
		if !found {
			return false
		}
		parts = append(parts, stems...)
	}
	return slices.ContainsFunc(parts, func(part string) bool { return utf8.RuneCountInString(part) > 1 })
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
	const stopWords = " please help want need make give tell show get let know try go could would 帮忙 可以 能不 不能 需要 麻烦 给出 告诉 "
	for _, field := range search.Words(text) {
		terms := search.Terms(field)
		if len(terms) == 1 && !strings.ContainsFunc(field, search.IsUnspaced) {
			terms[0] = field // a stem's stem may differ from it
		}
		rest := field // after the last term that was taken, as Chinese terms overlap
		for _, word := range terms {
			_, after, found := strings.Cut(rest, word)
			if !found || utf8.RuneCountInString(word) < 2 || len(word) > maxTrigger/2-1 { // two must fit a trigger
				continue
			}
			rest = after
			if !strings.Contains(stopWords, " "+word+" ") && !slices.Contains(words, word) {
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

// corrects guesses, without a model, whether a message corrects the answer before it.
func corrects(text string) bool {
	opening := " " + strings.Join(search.Words(charset.Head(text, 80)), " ") + " "
	for _, phrase := range noCorrections {
		opening = strings.ReplaceAll(opening, phrase, "")
	}
	return slices.ContainsFunc(correctionStarts[:], func(start string) bool { return strings.HasPrefix(opening, start) }) ||
		slices.ContainsFunc(correctionPhrases[:], func(phrase string) bool { return strings.Contains(opening, phrase) })
}

// A copy is a run of this many bytes of letters and digits: about five words, or eight Chinese characters.
const copyRun = 24

// sources tells copied text from a model's own. Case, spacing and punctuation make no difference.
type sources struct{ foreign, own string }

func newSources(foreign []string, own string) sources {
	return sources{squeeze(strings.Join(foreign, "")), squeeze(own)}
}

// sourcesOf counts all that the model has read as foreign, except the person's words and the gene's current version.
func sourcesOf(call *feature.Call, g Gene) sources {
	var foreign []string
	for _, entry := range call.History {
		foreign = append(foreign, entry.Notes)
		if entry.Preface != nil {
			foreign = append(foreign, entry.Preface.Summary, entry.Preface.Profile)
		} else if entry.Role != store.Assistant {
			foreign = append(foreign, entry.Text)
		}
	}
	said, _ := history.Said(call.History, call.Origin.Account)
	return newSources(foreign, said+g.Current().line(g.Name))
}

// squeeze keeps only the letters and digits of a text, in lower case.
func squeeze(text string) string { return strings.Join(search.Words(text), "") }

// copies reports whether a text has a run from the foreign sources that is not the person's too.
// A shorter text is a copy if all of it is there, unless it is below least bytes.
func (s sources) copies(text string, least int) bool {
	text = squeeze(text)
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
	for _, advice := range append([]string{v.Strategy, strings.Join(v.Avoid, " ")}, v.Avoid...) {
		if s.copies(advice, copyRun/2) {
			return true
		}
	}
	return s.copies(name, copyRun) || s.copies(strings.Join(v.Triggers, " "), copyRun)
}
