package recall

import (
	"slices"
	"strings"
)

// maxQuery is the most bytes of a query that are read.
const maxQuery = 1000

// clip keeps both ends of a long query, where the request is, and drops what was pasted between them.
func clip(query string) string {
	if len(query) <= maxQuery {
		return query
	}
	return query[:maxQuery/2] + " " + query[len(query)-maxQuery/2:]
}

// A clue is one word, character or pair of characters in a query, and the terms that satisfy it.
type clue struct {
	exact  term
	near   []term  // other spellings, and characters of the same sound
	weight float64 // in Score, before rarity
	share  float64 // in Match, before rarity
}

// A reader turns a query into clues, one for each word or gram however often that is repeated.
type reader struct {
	*vocabulary
	clues []clue
	seen  map[string]bool
}

// read returns the clues of a folded text, without those that it has returned before.
func (r *reader) read(text string) []clue {
	r.clues = nil
	var words []string
	for run := range runs(askers().Replace(text)) {
		words = append(words, run)
	}
	for i, word := range words {
		if chars := []rune(word); scriptOf(chars[0]) == unspaced {
			r.readChars(chars)
		} else {
			r.readWord(words, i)
		}
	}
	return r.clues
}

func (r *reader) isNew(key string) bool {
	seen := r.seen[key]
	r.seen[key] = true
	return !seen
}

func (r *reader) readWord(words []string, i int) {
	word, root := words[i], stem(words[i])
	if root == "" || !r.isNew(root) {
		return
	}
	c := clue{exact: r.stems[root], weight: 1, share: 1}
	if scriptOf([]rune(word)[0]) == letters {
		c.near = r.alike(word, root)
	}
	if len(r.follows) == 0 { // no Chinese, so no use for pinyin
		r.clues = append(r.clues, c)
		return
	}
	if i > 0 { // "hang zhou"
		c.near = append(c.near, r.sounding(soundOfSyllable(words[i-1]), soundOfSyllable(word))...)
	}
	if i+1 < len(words) {
		c.near = append(c.near, r.sounding(soundOfSyllable(word), soundOfSyllable(words[i+1]))...)
	}
	pairs := r.spelledOut(word)
	if len(pairs) == 0 {
		r.clues = append(r.clues, c)
	}
	for _, terms := range pairs { // together they weigh as much as the word
		part := 1 / float64(len(pairs))
		r.clues = append(r.clues, clue{c.exact, slices.Concat(c.near, terms), part, part})
	}
}

// readChars makes a clue of each character and each pair. A character among others is usually half
// a word. A pair with a particle is usually no word, though it may be (吉他), so it only helps to rank.
func (r *reader) readChars(chars []rune) {
	for i, char := range chars {
		if !isParticle(char) && r.isNew(string(char)) {
			r.clues = append(r.clues, clue{exact: r.grams[gram{char}], weight: 1, share: 0.5})
		}
		if i == 0 || !r.isNew(string(chars[i-1:i+1])) {
			continue
		}
		previous := chars[i-1]
		c := clue{exact: r.grams[gram{previous, char}], weight: 1, share: 1}
		switch {
		case isParticle(previous) && isParticle(char):
			continue
		case isParticle(previous) || isParticle(char):
			c.weight, c.share = 0.5, 0
		case c.exact == 0: // perhaps the input method picked the wrong characters
			c.near = r.sounding(soundOfChar(previous), soundOfChar(char))
		}
		r.clues = append(r.clues, c)
	}
}

// cluesOf returns the clues of a folded query, with those of its date apart. The words for a recent time,
// such as "today", have no share in Match, since they meant another day when a doc was written.
func (v *vocabulary) cluesOf(query, recent, date string) (others, dated []clue) {
	r := reader{vocabulary: v, seen: map[string]bool{}}
	for _, words := range []string{recent, date} {
		if words != "" {
			query = strings.ReplaceAll(query, words, " ")
		}
	}
	others, dated = r.read(query), r.read(date)
	for _, c := range r.read(recent) {
		c.share = 0
		others = append(others, c)
	}
	return others, dated
}
