package search

import (
	"cmp"
	"iter"
	"slices"
	"strings"
	"sync"
	"unicode"
	"unicode/utf8"

	"github.com/kljensen/snowball/english"
	"golang.org/x/text/unicode/norm"
)

// maxWord is the most bytes of a word that count; the rest of a hash or a blob tells nothing more.
const maxWord = 40

// Fold makes full-width, half-width and upper-case forms equal to the plain ones.
func Fold(text string) string {
	return strings.ToLower(norm.NFKC.String(text))
}

// Words returns the folded words of a text: its runs of letters and digits, in any script.
func Words(text string) []string { return strings.FieldsFunc(Fold(text), IsSeparator) }

// IsSeparator reports whether a character is neither a letter nor a digit.
func IsSeparator(r rune) bool { return !unicode.IsLetter(r) && !unicode.IsDigit(r) }

// IsUnspaced reports whether a character is Chinese, Japanese or Korean.
func IsUnspaced(r rune) bool { return scriptOf(r) == unspaced }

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

func isStopWord(word string) bool {
	return english.IsStopWord(word) || slices.Contains(extraStopWords(), word)
}

// stem returns what a word shares with its other forms.
func stem(word string) string {
	return english.Stem(cmp.Or(irregular()[word], word), true)
}

// Terms returns a text's English stems, numbers and Chinese bigrams, in order and without stop words.
// A character that stands alone between stop words is a term too.
//
// Checksums of terms are stored, so the terms of a text must stay the same from release to release.
func Terms(text string) []string {
	return Tokenize(questionWords().Replace(Fold(text)), isStopWord, isParticle)
}

// Tokenize is Terms for a folded text and the caller's own stop words. isStop is asked about each word,
// before it is stemmed, and about each bigram. isParticle gives the characters that separate words as spaces do.
func Tokenize(text string, isStop func(word string) bool, isParticle func(rune) bool) (terms []string) {
	for run, kind := range runs(text) {
		if kind != unspaced {
			if !isStop(run) {
				terms = append(terms, stem(run))
			}
			continue
		}
		for part := range strings.FieldsFuncSeq(run, isParticle) {
			chars := []rune(part)
			for i := range max(1, len(chars)-1) {
				if bigram := string(chars[i:min(i+2, len(chars))]); !isStop(bigram) {
					terms = append(terms, bigram)
				}
			}
		}
	}
	return terms
}

// Similarity is the share of their terms that two texts have in common, from 0 to 1 (Dice's coefficient).
// A negation counts as a term, so a fact is never the same as its denial.
func Similarity(a, b string) float64 {
	first, second := termSet(a), termSet(b)
	if len(first)+len(second) == 0 && a != "" && Fold(a) == Fold(b) {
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
	for word := range runs(Fold(text)) {
		if word == "not" || word == "no" {
			set["not"] = true
		}
	}
	return set
}

// extraStopWords are the stop words that Snowball's list lacks: modals, the ends of contractions, and small talk.
var extraStopWords = sync.OnceValue(func() []string {
	return strings.Fields(`would could might must shall also ever many much d ll m re ve
		hi hello hey bye ok okay yes yeah oh wow please thanks thank`)
})

// irregular maps the English forms that no suffix rule reaches to their base.
// Forms that are as often another word ("left", "rose", "bit") are not listed.
var irregular = sync.OnceValue(func() map[string]string {
	const families = `become became, begin began begun, break broke broken, bring brought, build built, buy bought,
		catch caught, choose chose chosen, come came, dig dug, draw drew drawn, drink drank drunk, drive drove driven,
		eat ate eaten, fall fell fallen, feed fed, feel felt, fight fought, find found, fly flew flown,
		forget forgot forgotten, freeze froze frozen, get got gotten, give gave given, go goes went gone,
		grow grew grown, hang hung, hear heard, hide hid hidden, hold held, keep kept, know knew known, lead led,
		learn learnt, lend lent, lose lost, make made, mean meant, meet met, pay paid, ride rode ridden, run ran,
		say said, see saw seen, seek sought, sell sold, send sent, shoot shot, show shown, sing sang sung, sit sat,
		sleep slept, speak spoke spoken, spend spent, stand stood, steal stole stolen, swim swam swum, take took taken,
		teach taught, tell told, think thought, throw threw thrown, understand understood, wake woke woken,
		wear wore worn, win won, write wrote written,
		child children, foot feet, knife knives, man men, mouse mice, tooth teeth, wife wives, woman women`
	bases := map[string]string{}
	for family := range strings.SplitSeq(families, ",") {
		forms := strings.Fields(family)
		for _, form := range forms[1:] {
			bases[form] = forms[0]
		}
	}
	return bases
})

// questionWords blanks the Chinese and Japanese words that ask or greet, and so say nothing of the subject.
// A word comes before any that it starts with.
var questionWords = sync.OnceValue(func() *strings.Replacer {
	var pairs []string
	for word := range strings.FieldsSeq(`什么时候 为什么 什么样 什么 什麼 怎么样 怎么 怎麼 怎样 如何 为何 何时 多少 多久 是否
		哪一 哪个 哪些 哪里 哪儿 哪天 哪年 哪位 哪种 哪 几点 谁 誰 啥 请问 一下 你好 您好 谢谢 好的
		こんにちは ありがとう ですか ますか です ます いつ どこ`) {
		pairs = append(pairs, word, " ")
	}
	return strings.NewReplacer(pairs...)
})

// isParticle reports whether a character is a pronoun or a piece of grammar, which means nothing by itself.
func isParticle(r rune) bool {
	return strings.ContainsRune("的了是在有和与及也就把被我你您他她它们这那个吗么呢吧啊呀嗯哦のはがをにへとでもか", r)
}
