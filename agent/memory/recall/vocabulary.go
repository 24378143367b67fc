package recall

import (
	"iter"
	"math"
	"strings"
)

// A term is the number of a stem, a character or a pair of characters. Zero is none.
type term int32

// A gram is two adjacent characters, or one and zero.
type gram [2]rune

// A role is the part of a doc that a term is in. Of several, the highest counts.
type role uint8

const (
	asked   role = iota // a question
	stated              // any other sentence
	speaker             // the name in "Name: text"
)

// A posting says that a doc holds a term.
type posting struct {
	position int32
	count    uint16
	role     role
}

// A spelling is a word as it was written.
type spelling struct {
	word, stem string
	term       term
}

// A vocabulary holds every term of an index, and where each occurs.
type vocabulary struct {
	words     map[string]term // as written, so that each is stemmed once
	stems     map[string]term
	spellings map[byte][]spelling // by first byte, to be scanned for near matches
	grams     map[gram]term
	follows   map[rune][]rune // the pairs in grams by first character, to be scanned for sounds
	postings  [][]posting     // by term, in order of position
}

// learn yields the terms of a folded text, and numbers those that are new.
func (v *vocabulary) learn(text string) iter.Seq[term] {
	if v.postings == nil {
		*v = vocabulary{
			words: map[string]term{}, stems: map[string]term{}, spellings: map[byte][]spelling{},
			grams: map[gram]term{}, follows: map[rune][]rune{}, postings: make([][]posting, 1),
		}
	}
	return func(yield func(term) bool) {
		for run, kind := range runs(text) {
			if kind != unspaced {
				if t := v.learnWord(run); t != 0 && !yield(t) {
					return
				}
				continue
			}
			var previous rune
			for _, char := range run {
				if previous != 0 && !yield(v.learnGram(gram{previous, char})) || !yield(v.learnGram(gram{char})) {
					return
				}
				previous = char
			}
		}
	}
}

func (v *vocabulary) learnWord(word string) term {
	t, ok := v.words[word]
	if ok {
		return t
	}
	word = strings.Clone(word) // or the key would keep the whole text alive
	root := stem(word)
	t = v.stems[root]
	if t == 0 && root != "" {
		t = v.newTerm()
		v.stems[root] = t
	}
	if t != 0 {
		v.spellings[word[0]] = append(v.spellings[word[0]], spelling{word, root, t})
	}
	v.words[word] = t
	return t
}

func (v *vocabulary) learnGram(g gram) term {
	t := v.grams[g]
	if t == 0 {
		t = v.newTerm()
		v.grams[g] = t
		if g[1] != 0 {
			v.follows[g[0]] = append(v.follows[g[0]], g[1])
		}
	}
	return t
}

func (v *vocabulary) newTerm() term {
	v.postings = append(v.postings, nil)
	return term(len(v.postings) - 1)
}

// post records one occurrence of a term in the latest doc.
func (v *vocabulary) post(t term, position int32, r role) {
	list := v.postings[t]
	if len(list) == 0 || list[len(list)-1].position != position {
		v.postings[t] = append(list, posting{position, 1, r})
		return
	}
	last := &list[len(list)-1]
	last.count = min(last.count, math.MaxUint16-1) + 1
	last.role = max(last.role, r)
}

// alike returns the terms of words that start with a word's stem or that it starts with, as "photo" and
// "photograph" do, and, if the word is unknown, of those that are one slip of the finger away.
// The first letter must agree: it is seldom mistyped, and "weather" is not "leather".
func (v *vocabulary) alike(word, stem string) []term {
	const minPrefix, minTypo = 4, 5 // shorter words resemble too many others
	mistyped := v.stems[stem] == 0 && len(word) >= minTypo
	var terms []term
	for _, s := range v.spellings[word[0]] {
		n := min(len(stem), len(s.stem))
		if n >= minPrefix && stem[:n] == s.stem[:n] && stem != s.stem || mistyped && oneEditApart(word, s.word) {
			terms = append(terms, s.term)
		}
	}
	return terms
}

// oneEditApart reports whether adding, dropping or changing a byte, or swapping two, turns a into b.
func oneEditApart(a, b string) bool {
	if len(a) < len(b) {
		a, b = b, a
	}
	for b != "" && a[0] == b[0] {
		a, b = a[1:], b[1:]
	}
	if len(a) != len(b) {
		return a[1:] == b
	}
	return a != "" && (a[1:] == b[1:] || a[0] == b[1] && a[1] == b[0] && a[2:] == b[2:])
}
