package search

import (
	"slices"
	"strings"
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

// parse returns the clauses of a folded text, without those that it has returned before.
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
		c.near = append(c.near, p.pairsOf(soundOfSyllable(words[i-1]), soundOfSyllable(word))...)
	}
	if i+1 < len(words) {
		c.near = append(c.near, p.pairsOf(soundOfSyllable(word), soundOfSyllable(words[i+1]))...)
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
			c.near = p.pairsOf(soundOfChar(previous), soundOfChar(char))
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
