package search

import (
	"cmp"
	"maps"
	"math"
	"slices"
	"time"
)

// A Hit is a doc that a search found.
type Hit struct {
	Position int
	Score    float64 // comparable only within one ranking
	// Match is how much of the query's informative weight the doc itself matches, from 0 to 1.
	// It is 0 for a doc that was found only through its neighbours or its time.
	Match float64
}

// Relevant is the least Match of a doc that is worth showing unasked.
const Relevant = 0.3

const (
	saturation = 1    // BM25's k1
	lengthBias = 0.25 // BM25's b; low, since a longer note says more and is not just wordier

	inexact = 0.5 // the weight of a near spelling, a sound or a near date

	speakerBoost = 0.5 // for a doc whose speaker the query names
	recencyBoost = 0.1 // for a doc saved today
	recencyDays  = 30  // the age at which that boost is halved

	maxClauses = 64 // only the rarest are scored
)

// Search returns at most limit docs for a query, best first and the later first among equals.
// Now, in the asker's zone, gives "yesterday" its meaning and docs their age.
func (x *Index) Search(query string, limit int, now time.Time) []Hit {
	if x.live == 0 || limit <= 0 {
		return nil
	}
	query = Fold(shorten(query))
	date, dateWords := findDate(query)
	recent, recentWords := findRecent(query, now)
	clauses, dateClauses := x.parseQuery(query, recentWords, dateWords)

	s := scorer{Index: x, scores: make([]docScore, len(x.docs)), scratch: make([]termMatch, len(x.docs))}
	s.scoreRarest(dateClauses)
	dateShare := s.total
	s.scoreRarest(clauses)
	if date.day == 0 {
		dateShare = 0 // a doc is not relevant just for being from the month or the year asked about
	}
	switch {
	case dateWords != "":
		s.scoreTime(func(doc span) span { return date.in(cmp.Or(date.year, doc.from.year())) }, dateShare)
	case recentWords != "":
		s.scoreTime(func(span) span { return recent }, 0)
	}
	for _, top := range s.top(1, dayOf(now)) {
		s.boostNeighbours(int32(top.Position))
	}
	return s.top(limit, dayOf(now))
}

// A scorer holds the state of one search.
type scorer struct {
	*Index
	scores  []docScore // by position
	total   float64    // the match of a doc that satisfies every clause
	scored  []weightedTerm
	scratch []termMatch // by position; all zero between clauses
	matches []termMatch // of the latest clause, in order of position
}

// weightedTerm is the term of a clause, and what it adds to a score.
type weightedTerm struct {
	term   term
	weight float32
}

// A docScore is a doc's score and match so far.
type docScore struct {
	score, match float32
	bySpeaker    bool // the query names the doc's speaker
}

// A termMatch says how well a doc satisfies a clause.
type termMatch struct {
	position int32
	strength float32
	role     role
	exact    bool
}

// idf is BM25's inverse document frequency.
func idf(docFreq, docs int) float64 {
	return math.Log(1 + (float64(docs-docFreq)+0.5)/(float64(docFreq)+0.5))
}

// smoothedIDF is a clause's weight in Match. A small index says little about which words are common,
// so it is treated as if it had a hundred more docs.
func (s *scorer) smoothedIDF(docFreq int) float64 { return idf(max(docFreq, 1), s.live+100) }

func (s *scorer) scoreRarest(clauses []clause) {
	slices.SortStableFunc(clauses, func(a, b clause) int { return len(s.postings[a.exact]) - len(s.postings[b.exact]) })
	scored := 0
	for _, c := range clauses {
		if scored < maxClauses && (c.exact != 0 || len(c.near) > 0) {
			s.scoreClause(c)
			scored++
		} else {
			s.total += c.share * s.smoothedIDF(min(len(s.postings[c.exact]), s.live))
		}
	}
}

// scoreClause credits the docs that satisfy a clause, and their neighbours.
func (s *scorer) scoreClause(c clause) {
	docFreq := s.findMatches(c)
	weight := float32(c.weight * idf(docFreq, s.live))
	share := c.share * s.smoothedIDF(docFreq)
	s.total += share
	for _, m := range s.matches {
		t := &s.scores[m.position]
		if m.exact {
			t.match += float32(share)
			t.bySpeaker = t.bySpeaker || m.role == speaker && c.share > 0.5 // not for one character of a name
		} else {
			t.match += float32(share * inexact)
		}
	}
	s.spread(weight)
	s.scored = append(s.scored, weightedTerm{c.exact, weight})
}

// findMatches fills matches for a clause. It returns how many docs hold the clause's own term or, if none does, a near one.
func (s *scorer) findMatches(c clause) int {
	s.matches = s.appendMatches(s.matches[:0], c.exact, true)
	docFreq := len(s.matches)
	if len(c.near) == 0 {
		return docFreq
	}
	slices.Sort(c.near)
	for _, t := range slices.Compact(c.near) {
		s.matches = s.appendMatches(s.matches, t, false)
	}
	// Each doc keeps its exact match, or else its strongest. Passing through scratch sorts them by position.
	for _, m := range s.matches {
		if best := &s.scratch[m.position]; !best.exact && m.strength > best.strength {
			*best = m
		}
	}
	s.matches = s.matches[:0]
	for _, m := range s.scratch {
		if m.strength > 0 {
			s.matches = append(s.matches, m)
		}
	}
	clear(s.scratch)
	return cmp.Or(docFreq, len(s.matches))
}

// appendMatches adds a match for each doc that holds a term, with BM25's weight of its count there.
func (s *scorer) appendMatches(matches []termMatch, t term, exact bool) []termMatch {
	factor := float32(inexact)
	meanLength := float32(s.length) / float32(s.live)
	if exact {
		factor = 1
	}
	for _, p := range s.postings[t] {
		if doc := &s.docs[p.position]; !doc.removed {
			count := float32(p.count)
			length := 1 - lengthBias + lengthBias*float32(doc.length)/meanLength
			matches = append(matches, termMatch{p.position, factor * count * (saturation + 1) / (count + saturation*length), p.role, exact})
		}
	}
	return matches
}

// scoreTime credits the docs from the days asked about, as if they all held one more word of the query.
// The days depend on the doc, since a date with no year means that of any year.
func (s *scorer) scoreTime(days func(doc span) span, share float64) {
	s.matches = s.matches[:0]
	var nearness float32
	for i, doc := range s.docs {
		if i == 0 || doc.dated != s.docs[i-1].dated {
			nearness = days(doc.dated).nearness(doc.dated)
		}
		if nearness > 0 && !doc.removed {
			s.matches = append(s.matches, termMatch{position: int32(i), strength: nearness})
		}
	}
	weight := float32(idf(len(s.matches), s.live))
	for _, m := range s.matches {
		s.scores[m.position].score += weight * m.strength
		if m.strength == 1 {
			s.scores[m.position].match += float32(share)
		}
	}
}

func (s *scorer) top(limit int, today day) []Hit {
	var hits []Hit
	floor := 0.0 // the score to beat, once there are enough hits
	for i, t := range slices.Backward(s.scores) {
		if t.score == 0 || s.docs[i].removed {
			continue
		}
		age := float64(max(0, today-s.docs[i].saved))
		score := float64(t.score) * (1 + recencyBoost*recencyDays/(recencyDays+age))
		if t.bySpeaker {
			score *= 1 + speakerBoost
		}
		if score <= floor {
			continue
		}
		hit := Hit{Position: i, Score: score}
		if t.match > 0 {
			hit.Match = min(1, float64(t.match/float32(s.total)))
		}
		hits = append(hits, hit)
		if len(hits)/2 >= limit {
			hits = best(hits, limit)
			floor = hits[limit-1].Score
		}
	}
	return best(hits, limit)
}

// A term counts for the docs around it too, since a conversation or a text names its subject once.
const (
	reach    = 16   // docs on either side
	forward  = 0.6  // its weight for the next doc
	backward = 0.5  // and for the one before
	decay    = 0.8  // with each further step
	topic    = 0.25 // down to this going forward, since a subject holds until another is named
	question = 0.6  // its weight for a doc that only asks about it; the reply gets it in full
)

// spread scores each doc by the best of its own match and a share of the nearest match on either side.
// A clause thus counts once for a doc, and docs near matches of many clauses come first.
func (s *scorer) spread(weight float32) {
	credit := func(position int32, strength float32) {
		if best := &s.scratch[position]; strength > best.strength {
			s.scores[position].score += weight * (strength - best.strength)
			best.strength = strength
		}
	}
	for i, m := range s.matches {
		passage := s.docs[m.position].passage
		first := max(m.position-reach, passage)
		last := min(m.position+reach, int32(len(s.docs)-1))
		if i > 0 {
			first = max(first, s.matches[i-1].position)
		}
		if i+1 < len(s.matches) {
			last = min(last, s.matches[i+1].position)
		}
		if m.role == asked {
			credit(m.position, m.strength*question)
			if m.position < last && s.docs[m.position+1].passage == passage {
				credit(m.position+1, m.strength)
			}
		} else {
			credit(m.position, m.strength)
		}
		share := m.strength * backward
		for j := m.position - 1; j >= first; j-- {
			credit(j, share)
			share *= decay
		}
		share = m.strength * forward
		for j := m.position + 1; j <= last && s.docs[j].passage == passage; j++ {
			credit(j, share)
			share = max(share*decay, m.strength*topic)
		}
	}
	clear(s.scratch)
}

// boostNeighbours credits the best doc's neighbours for the terms that it lacks. The best doc often only names
// the subject, and one that has the rest of the query holds the answer.
func (s *scorer) boostNeighbours(top int32) {
	const factor = 0.5
	passage := s.docs[top].passage
	for _, f := range s.scored {
		list := s.postings[f.term]
		find := func(position int32) (int, bool) {
			return slices.BinarySearchFunc(list, position, func(p posting, at int32) int { return int(p.position - at) })
		}
		if _, holds := find(top); holds {
			continue
		}
		first, _ := find(top - reach)
		end, _ := find(top + reach + 1)
		for _, p := range list[first:end] {
			if p.role != asked && s.docs[p.position].passage == passage {
				s.scores[p.position].score += factor * f.weight
			}
		}
	}
}

// Fuse merges rankings, each best first, by reciprocal rank, so their scores need share no scale.
// A hit keeps the highest Match that any ranking gave it.
func Fuse(limit int, rankings ...[]Hit) []Hit {
	const damping = 60 // the customary constant: agreement counts for more than one first place
	hits := map[int]Hit{}
	for _, ranking := range rankings {
		for rank, hit := range ranking {
			sum := hits[hit.Position]
			hits[hit.Position] = Hit{hit.Position, sum.Score + 1/float64(damping+rank+1), max(sum.Match, hit.Match)}
		}
	}
	return best(slices.Collect(maps.Values(hits)), limit)
}

// BlendDepth is how many hits each ranking should bring to Blend.
const BlendDepth = 100

// Blend merges a ranking by embeddings (meaning) with rankings by words, each best first. It adds their scores, since by
// rank alone a model's guesses would push out exact matches. A ranking by words that has a relevant hit
// counts four times as much as meaning, and any other counts the same. A hit keeps its highest Match.
func Blend(limit int, meaning []Hit, words ...[]Hit) []Hit {
	hits := map[int]Hit{}
	// add scales a ranking's scores, from low up, to run from 0 to weight.
	add := func(ranking []Hit, low, weight float64) {
		for _, hit := range ranking {
			share, sum := 1.0, hits[hit.Position]
			if high := ranking[0].Score; high > low {
				share = (hit.Score - low) / (high - low)
			}
			hits[hit.Position] = Hit{hit.Position, sum.Score + weight*share, max(sum.Match, hit.Match)}
		}
	}
	const guess = 0.25
	for _, ranking := range words {
		if slices.ContainsFunc(ranking, func(hit Hit) bool { return hit.Match >= Relevant }) {
			add(ranking, 0, 1)
		} else {
			add(ranking, 0, guess)
		}
	}
	if len(meaning) > 0 {
		add(meaning, meaning[len(meaning)-1].Score, guess) // each model has its own range
	}
	return best(slices.Collect(maps.Values(hits)), limit)
}

// best sorts hits by score, the later doc first among equals, and keeps at most limit.
func best(hits []Hit, limit int) []Hit {
	slices.SortFunc(hits, func(a, b Hit) int {
		return cmp.Or(cmp.Compare(b.Score, a.Score), cmp.Compare(b.Position, a.Position))
	})
	return hits[:max(0, min(limit, len(hits)))]
}
