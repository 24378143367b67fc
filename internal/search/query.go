package search

import (
	_ "embed"
	"slices"
	"strings"
	"sync"
)

// maxQuery is the most bytes of a query that are read.
const maxQuery = 1000

// shorten keeps both ends of a long query, where the request is, and drops what was pasted between them.
func shorten(query string) string {
	if len(query) <= maxQuery {
		return query
	}
	return query[:maxQuery/2] + " " + query[len(query)-maxQuery/2:]
}

// A clause is one word, character or pair of characters in a query, and the terms that satisfy it.
type clause struct {
	exact  term
	near   []term  // other spellings, and characters of the same sound
	weight float64 // in Score, before IDF
	share  float64 // in Match, before IDF
}

// A parser turns a query into clauses, one for each word or gram however often that is repeated.
type parser struct {
	*vocabulary
	clauses []clause
	seen    map[string]bool
}

// parse returns the clauses of a folded text, except those that an earlier call has returned.
func (p *parser) parse(text string) []clause {
	p.clauses = nil
	var words []string
	for run := range runs(questionWords().Replace(text)) {
		words = append(words, run)
	}
	for i, word := range words {
		if chars := []rune(word); scriptOf(chars[0]) == unspaced {
			p.parseChars(chars)
		} else {
			p.parseWord(words, i)
		}
	}
	return p.clauses
}

func (p *parser) isNew(key string) bool {
	seen := p.seen[key]
	p.seen[key] = true
	return !seen
}

func (p *parser) parseWord(words []string, i int) {
	word, root := words[i], stem(words[i])
	if isStopWord(word) || !p.isNew(root) {
		return
	}
	c := clause{exact: p.stems[root], weight: 1, share: 1}
	if scriptOf([]rune(word)[0]) == letters {
		c.near = p.similar(word, root)
	}
	if len(p.follows) == 0 { // no Chinese, so no use for pinyin
		p.clauses = append(p.clauses, c)
		return
	}
	if i > 0 { // "hang zhou"
		c.near = append(c.near, p.pairsOf(syllables()[words[i-1]], syllables()[word])...)
	}
	if i+1 < len(words) {
		c.near = append(c.near, p.pairsOf(syllables()[word], syllables()[words[i+1]])...)
	}
	pairs := p.pinyinPairs(word)
	if len(pairs) == 0 {
		p.clauses = append(p.clauses, c)
	}
	for _, terms := range pairs { // together they weigh as much as the word
		part := 1 / float64(len(pairs))
		p.clauses = append(p.clauses, clause{c.exact, slices.Concat(c.near, terms), part, part})
	}
}

// parseChars makes a clause of each character and each pair. A character among others is usually half
// a word. A pair with a particle is usually no word, though it may be (吉他), so it only helps to rank.
func (p *parser) parseChars(chars []rune) {
	for i, char := range chars {
		if !isParticle(char) && p.isNew(string(char)) {
			p.clauses = append(p.clauses, clause{exact: p.grams[gram{char}], weight: 1, share: 0.5})
		}
		if i == 0 || !p.isNew(string(chars[i-1:i+1])) {
			continue
		}
		previous := chars[i-1]
		c := clause{exact: p.grams[gram{previous, char}], weight: 1, share: 1}
		switch {
		case isParticle(previous) && isParticle(char):
			continue
		case isParticle(previous) || isParticle(char):
			c.weight, c.share = 0.5, 0
		case c.exact == 0: // perhaps the input method picked the wrong characters
			c.near = p.pairsOf(homophones(previous), homophones(char))
		}
		p.clauses = append(p.clauses, c)
	}
}

// parseQuery returns the clauses of a folded query, with those of its date apart. The words for a recent time,
// such as "today", have no share in Match, since they meant another day when a doc was written.
func (v *vocabulary) parseQuery(query, recent, date string) (others, dated []clause) {
	p := parser{vocabulary: v, seen: map[string]bool{}}
	for _, words := range []string{recent, date} {
		if words != "" {
			query = strings.ReplaceAll(query, words, " ")
		}
	}
	others, dated = p.parse(query), p.parse(date)
	for _, c := range p.parse(recent) {
		c.share = 0
		others = append(others, c)
	}
	return others, dated
}

//go:generate go run pinyin_gen.go

//go:embed pinyin.txt
var pinyinTable string

// syllables maps each toneless syllable to the characters that have that reading. The strings point into the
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

// charsWhere returns the characters of all syllables that match.
func charsWhere(match func(syllable, chars string) bool) string {
	var all strings.Builder
	for syllable, chars := range syllables() {
		if match(syllable, chars) {
			all.WriteString(chars)
		}
	}
	return all.String()
}

// withInitial returns the characters whose syllable starts with a letter.
func withInitial(message byte) string {
	return charsWhere(func(syllable, _ string) bool { return syllable[0] == message })
}

// homophones returns the characters that can be read like char.
func homophones(char rune) string {
	return charsWhere(func(_, chars string) bool { return strings.ContainsRune(chars, char) })
}

// pairsOf returns the terms of the indexed pairs that have one character of first and then one of second.
func (v *vocabulary) pairsOf(first, second string) (terms []term) {
	wanted := map[rune]bool{}
	for _, char := range second {
		wanted[char] = true
	}
	for _, char := range first {
		for _, next := range v.follows[char] {
			if wanted[next] {
				terms = append(terms, v.grams[gram{char, next}])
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
			pairs[i] = v.pairsOf(withInitial(word[i]), withInitial(word[i+1]))
		}
		return pairs
	}
	var pairs [][]term
	for _, reading := range readings(word) {
		if len(pairs) == 0 {
			pairs = make([][]term, len(reading)-1)
		}
		for i := range min(len(pairs), len(reading)-1) {
			pairs[i] = append(pairs[i], v.pairsOf(syllables()[reading[i]], syllables()[reading[i+1]])...)
		}
	}
	return pairs
}
