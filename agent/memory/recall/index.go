// Package recall ranks short texts against a query with no model or service.
package recall

import (
	"strings"
	"time"
)

// A Doc is a text to be found.
type Doc struct {
	Text  string
	When  string    // free text such as "1:56 pm on 8 May, 2023"; may be empty
	At    time.Time // when it was saved
	Group string    // docs added one after another with the same non-empty Group are neighbours
}

// An Index finds docs by their words. The zero value is ready.
type Index struct {
	postings map[string][]int
	removed  []bool
}

// A Hit is a doc that a search found.
type Hit struct {
	Position int
	Score    float64
	Match    float64
}

// Relevant is the least Match of a doc worth showing unasked.
const Relevant = 0.25

// Add indexes a doc and returns its position, from 0.
func (x *Index) Add(d Doc) int {
	if x.postings == nil {
		x.postings = map[string][]int{}
	}
	for term := range termSet(d.Text) {
		term = strings.Clone(term)
		x.postings[term] = append(x.postings[term], len(x.removed))
	}
	x.removed = append(x.removed, false)
	return len(x.removed) - 1
}

// Remove hides a doc from searches.
func (x *Index) Remove(position int) { x.removed[position] = true }

// Len is the number of docs added, removed ones included: the next position.
func (x *Index) Len() int { return len(x.removed) }

// Search returns the best docs for a query, best first.
func (x *Index) Search(query string, limit int, _ time.Time) []Hit {
	terms := termSet(query)
	shared := map[int]float64{}
	for term := range terms {
		for _, position := range x.postings[term] {
			shared[position]++
		}
	}
	var hits []Hit
	for position, n := range shared {
		if !x.removed[position] {
			hits = append(hits, Hit{position, n, n / float64(len(terms))})
		}
	}
	return best(hits, limit)
}
