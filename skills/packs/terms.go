package packs

import (
	"hash/fnv"
	"slices"
	"strings"
	"sync"
	"unicode"
)

// term is the hash of a word's stem, or of two neighbouring characters in a script that has no spaces.
type term uint64

// particles are the Chinese characters that belong to no topic. They part words as spaces do.
const particles = "的了吗呢吧啊呀哦嗯哈啦我你您他她它们是很也就都把这那个请"

// filler is what greetings, small talk and descriptions of skills say whatever their topic.
var filler = sync.OnceValue(func() map[string]bool {
	words := map[string]bool{}
	for word := range strings.FieldsSeq(`
		about after afternoon again all also am an and any anything are as ask asks at be been before but by bye can
		could day did do does doing don done downloads evening fine for from get give go going good got great had has
		have he hello help her here hey hi him his how http https if in into is it its just know let like ll lol look
		make many me more morning much my need needs new nice night no not now of ok okay on one or our out please re
		really see she should show skill skills so some something sorry sure take tell than thank thanks that the
		their them then there these they thing things think this those to today too up us use used user users using
		ve very via want wants was we well were what when where which who why will with would www yes you your
		一下 一些 什么 怎么 么样 如何 可以 能不 不能 需要 想要 帮忙 帮助 使用 用户 用于 技能 支持 进行 今天 现在 最近
		谢谢 早上 上好 中午 下午 午好 晚上 晚安 早安 再见 没有 不错 知道 看看 大家 家好`) {
		words[word] = true
	}
	return words
})

// termsOf returns a text's terms, sorted and each once.
func termsOf(text string) []term {
	var terms []term
	add := func(word string) {
		if !filler()[word] {
			hash := fnv.New64a()
			_, _ = hash.Write([]byte(stem(word))) // a hash never fails
			terms = append(terms, term(hash.Sum64()))
		}
	}
	text = strings.ToLower(text)
	isParticle := func(r rune) bool { return unicode.Is(unicode.Hiragana, r) || strings.ContainsRune(particles, r) }
	for word := range strings.FieldsFuncSeq(text, func(r rune) bool { return unspaced(r) || !unicode.IsLetter(r) && !unicode.IsDigit(r) }) {
		if len(word) > 1 && strings.ContainsFunc(word, unicode.IsLetter) {
			add(word)
		}
	}
	for run := range strings.FieldsFuncSeq(text, func(r rune) bool { return !unspaced(r) || isParticle(r) }) {
		characters := []rune(run)
		for i := range len(characters) - 1 {
			add(string(characters[i : i+2]))
		}
	}
	slices.Sort(terms)
	return slices.Clone(slices.Compact(terms))
}

func unspaced(r rune) bool {
	return r > unicode.MaxLatin1 && (r == 'ー' || unicode.In(r, unicode.Han, unicode.Hiragana, unicode.Katakana))
}

// stem strips the commonest English endings, so that "plans", "planned" and "planning" meet.
func stem(word string) string {
	for _, ending := range []string{"ies", "ied", "ing", "ed", "es", "s", "e", "y"} {
		if rest, ok := strings.CutSuffix(word, ending); ok && len(rest) >= 3 {
			word = rest
			break
		}
	}
	if last := len(word) - 1; last >= 3 && (word[last] == word[last-1] || word[last] == 'y') {
		return word[:last]
	}
	return word
}

func holds(terms []term, t term) bool {
	_, ok := slices.BinarySearch(terms, t)
	return ok
}
