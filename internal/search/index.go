// Package search ranks short texts against a query with no model or service: BM25 over English stems and
// Chinese characters, helped by pinyin, near spellings, and a text's neighbours, speaker and date.
//
// terms.go splits a text into terms, and also serves callers that match without an index.
// Index.Add stores a text's terms. Index.Search parses a query into clauses (query.go) and scores the docs (rank.go).
package search

import (
	"math"
	"strings"
	"time"
	"unicode/utf8"
)

// A Doc is a text to be found.
type Doc struct {
	Text  string
	When  string    // free text such as "1:56 pm on 8 May, 2023"; may be empty
	At    time.Time // when it was saved; its zone decides on which day that was
	Group string    // docs added one after another with the same non-empty Group and the same When are neighbours
}

// An Index finds docs by their words, and does not keep their texts. The zero value is ready.
// Searches may run concurrently with each other, but not with Add or Remove.
type Index struct {
	vocabulary
	docs   []entry
	live   int // docs that are not removed
	length int // their total length

	group, when string       // of the latest doc
	whenDate    calendarDate // the date in when
}

// An entry is what ranking needs of a doc.
type entry struct {
	passage int32 // the position at which its run of neighbours starts
	length  int32 // in terms
	dated   span  // by When if that gives a year, or else by At
	saved   day
	removed bool
}

// Add indexes a doc and returns its position, from 0.
func (x *Index) Add(d Doc) int {
	position := int32(len(x.docs))
	saved := dayOf(d.At)
	doc := entry{passage: position, dated: span{saved, saved}, saved: saved}
	if d.When != x.when {
		x.whenDate, _ = findDate(Fold(d.When))
	} else if d.Group != "" && d.Group == x.group {
		doc.passage = x.docs[position-1].passage
	}
	x.group, x.when = d.Group, d.When

	add := func(text string, r role) { doc.length += x.addText(text, position, r) }
	if year := x.whenDate.year; year != 0 {
		doc.dated = x.whenDate.in(year)
	} else {
		add(Fold(d.When), stated)
	}
	name, text := cutSpeaker(Fold(d.Text))
	add(name, speaker)
	for text != "" {
		sentence, r := firstSentence(text)
		add(sentence, r)
		text = text[len(sentence):]
	}

	x.docs = append(x.docs, doc)
	x.live++
	x.length += int(doc.length)
	return int(position)
}

// cutSpeaker splits "name: text". It ignores the colon in a clock time or a URL.
func cutSpeaker(text string) (name, rest string) {
	const maxName = 24
	name, rest, _ = strings.Cut(text, ":")
	if len(name) > maxName || rest == "" || strings.ContainsAny(rest[:1], "/0123456789") {
		return "", text
	}
	return name, rest
}

func firstSentence(text string) (string, role) {
	for i, r := range text {
		switch r {
		case '?':
			return text[:i+1], asked
		case '.', '!', '。', '\n':
			return text[:i+utf8.RuneLen(r)], stated
		}
	}
	return text, stated
}

// Remove hides a doc from searches. Other docs keep their positions, and no memory is freed.
func (x *Index) Remove(position int) {
	if position < 0 || position >= len(x.docs) || x.docs[position].removed {
		return
	}
	x.docs[position].removed = true
	x.live--
	x.length -= int(x.docs[position].length)
}

// A term is the id of a stem, a character or a pair of characters. Zero is none.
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

// A posting is an entry of the inverted index: it says how often a doc holds a term.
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

// addText records the terms of a folded text for the latest doc, and returns how many there were.
func (v *vocabulary) addText(text string, position int32, r role) (count int32) {
	if v.postings == nil {
		*v = vocabulary{
			words: map[string]term{}, stems: map[string]term{}, spellings: map[byte][]spelling{},
			grams: map[gram]term{}, follows: map[rune][]rune{}, postings: make([][]posting, 1),
		}
	}
	add := func(t term) {
		v.addPosting(t, position, r)
		count++
	}
	for run, kind := range runs(text) {
		if kind != unspaced {
			if t := v.wordTerm(run); t != 0 {
				add(t)
			}
			continue
		}
		var previous rune
		for _, char := range run {
			if previous != 0 {
				add(v.gramTerm(gram{previous, char}))
			}
			add(v.gramTerm(gram{char}))
			previous = char
		}
	}
	return count
}

// wordTerm returns the term of a word's stem, which it creates if need be, or zero for a stop word.
func (v *vocabulary) wordTerm(word string) term {
	t, ok := v.words[word]
	if ok {
		return t
	}
	word = strings.Clone(word) // or the key would keep the whole text alive
	if !isStopWord(word) {
		root := stem(word)
		if t = v.stems[root]; t == 0 {
			t = v.newTerm()
			v.stems[root] = t
		}
		v.spellings[word[0]] = append(v.spellings[word[0]], spelling{word, root, t})
	}
	v.words[word] = t
	return t
}

func (v *vocabulary) gramTerm(g gram) term {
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

// addPosting records one occurrence of a term in the latest doc.
func (v *vocabulary) addPosting(t term, position int32, r role) {
	list := v.postings[t]
	if len(list) == 0 || list[len(list)-1].position != position {
		v.postings[t] = append(list, posting{position, 1, r})
		return
	}
	last := &list[len(list)-1]
	last.count = min(last.count, math.MaxUint16-1) + 1
	last.role = max(last.role, r)
}

// similar returns the terms of words that start with a word's stem or that it starts with, as "photo" and
// "photograph" do, and, if the word is unknown, of those that are one typo away.
// The first letter must agree: it is seldom mistyped, and "weather" is not "leather".
func (v *vocabulary) similar(word, stem string) []term {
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
