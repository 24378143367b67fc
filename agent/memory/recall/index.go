// Package recall ranks short texts against a query with no model or service: BM25 over English stems and
// Chinese characters, helped by pinyin, near spellings, and a text's neighbours, speaker and date.
//
// Index.Add turns a text into terms (terms.go, vocabulary.go). Index.Search turns a query into clues (query.go), and follows each.
package recall

import (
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
		x.whenDate, _ = findDate(fold(d.When))
	} else if d.Group != "" && d.Group == x.group {
		doc.passage = x.docs[position-1].passage
	}
	x.group, x.when = d.Group, d.When

	add := func(text string, r role) {
		for t := range x.learn(text) {
			x.post(t, position, r)
			doc.length++
		}
	}
	if year := x.whenDate.year; year != 0 {
		doc.dated = x.whenDate.in(year)
	} else {
		add(fold(d.When), stated)
	}
	name, text := cutSpeaker(fold(d.Text))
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

// cutSpeaker splits "name: text". The colon of a clock time or an address follows no name.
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
