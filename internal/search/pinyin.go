package search

import (
	_ "embed"
	"math/bits"
	"strings"
	"sync"
)

//go:generate go run pinyin_gen.go

//go:embed pinyin.txt
var pinyinTable string

// syllables maps each toneless syllable to the characters that are read so. The strings point into the
// embedded table, so only the map of some 400 entries is on the heap.
var syllables = sync.OnceValue(func() map[string]string {
	table := map[string]string{}
	for line := range strings.Lines(pinyinTable) {
		if syllable, chars, _ := strings.Cut(strings.TrimSpace(line), " "); syllable != "#" {
			table[syllable] = chars
		}
	}
	return table
})

// The table covers the basic CJK block.
const firstHan, lastHan = '一', '鿿'

// A sound is the set of characters that one syllable of a query may stand for.
type sound [(lastHan-firstHan)/64 + 1]uint64

func (s *sound) add(chars string) *sound {
	for _, char := range chars {
		s[(char-firstHan)/64] |= 1 << ((char - firstHan) % 64)
	}
	return s
}

func (s *sound) has(char rune) bool {
	return firstHan <= char && char <= lastHan && s[(char-firstHan)/64]>>((char-firstHan)%64)&1 != 0
}

func soundOfSyllable(syllable string) *sound { return new(sound).add(syllables()[syllable]) }

func soundOfInitial(letter byte) *sound {
	s := new(sound)
	for syllable, chars := range syllables() {
		if syllable[0] == letter {
			s.add(chars)
		}
	}
	return s
}

func soundOfChar(char rune) *sound {
	s, text := new(sound), string(char)
	for _, chars := range syllables() {
		if strings.Contains(chars, text) {
			s.add(chars)
		}
	}
	return s
}

// pairsOf returns the terms of the indexed pairs of characters that have two sounds.
func (v *vocabulary) pairsOf(first, second *sound) []term {
	var terms []term
	for i, set := range first {
		for ; set != 0; set &= set - 1 {
			char := firstHan + rune(i*64+bits.TrailingZeros64(set))
			for _, next := range v.follows[char] {
				if second.has(next) {
					terms = append(terms, v.grams[gram{char, next}])
				}
			}
		}
	}
	return terms
}

// readings returns a few ways to split a word into syllables, longest syllables first:
// "henan" is hen-an or he-nan.
func readings(word string) [][]string {
	const maxSyllable, maxReadings = len("zhuang"), 4
	from := make([][][]string, len(word)+1) // the readings of word[i:]
	from[len(word)] = [][]string{nil}
	for i := len(word) - 1; i >= 0; i-- {
		for end := min(i+maxSyllable, len(word)); end > i; end-- {
			for _, rest := range from[end] {
				if len(from[i]) < maxReadings && syllables()[word[i:end]] != "" {
					from[i] = append(from[i], append([]string{word[i:end]}, rest...))
				}
			}
		}
	}
	return from[0]
}

// pinyinPairs reads a word as pinyin, or as initials if it has no vowel. For each pair of adjacent
// syllables it returns the terms that the pair may stand for.
func (v *vocabulary) pinyinPairs(word string) [][]term {
	const maxInitials = 6
	if len(word) <= maxInitials && strings.Trim(word, "bcdfghjklmnpqrstwxyz") == "" {
		pairs := make([][]term, len(word)-1)
		for i := range pairs {
			pairs[i] = v.pairsOf(soundOfInitial(word[i]), soundOfInitial(word[i+1]))
		}
		return pairs
	}
	var pairs [][]term
	for _, reading := range readings(word) {
		if len(pairs) == 0 {
			pairs = make([][]term, len(reading)-1)
		}
		for i := range min(len(pairs), len(reading)-1) {
			pairs[i] = append(pairs[i], v.pairsOf(soundOfSyllable(reading[i]), soundOfSyllable(reading[i+1]))...)
		}
	}
	return pairs
}
