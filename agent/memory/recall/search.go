package recall

import (
	"cmp"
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

	inexact = 0.5 // the worth of a near spelling, a sound or a near date

	speakerBoost = 0.5 // for a doc whose speaker the query names
	recencyBoost = 0.1 // for a doc saved today
	recencyDays  = 30  // the age at which that boost is halved

	maxClues = 64 // the rarest that a search follows
)

// Search returns at most limit docs for a query, best first and the later first among equals.
// Now, in the asker's zone, gives "yesterday" its meaning and docs their age.
func (x *Index) Search(query string, limit int, now time.Time) []Hit {
	if x.live == 0 || limit <= 0 {
		return nil
	}
	query = fold(clip(query))
	date, dateWords := findDate(query)
	recent, recentWords := findRecent(query, now)
	clues, dateClues := x.cluesOf(query, recentWords, dateWords)

	s := search{Index: x, tallies: make([]tally, len(x.docs)), scratch: make([]mark, len(x.docs))}
	s.followRarest(dateClues)
	dateShare := s.total
	s.followRarest(clues)
	if date.day == 0 {
		dateShare = 0 // that a doc is from the month or the year asked about does not make it relevant
	}
	switch {
	case dateWords != "":
		s.followTime(func(doc span) span { return date.in(cmp.Or(date.year, doc.from.year())) }, dateShare)
	case recentWords != "":
		s.followTime(func(span) span { return recent }, 0)
	}
	for _, leader := range s.top(1, dayOf(now)) {
		s.complete(int32(leader.Position))
	}
	return s.top(limit, dayOf(now))
}

// A search is the working state of one query.
type search struct {
	*Index
	tallies  []tally // by position
	total    float64 // the match of a doc that satisfies every clue
	followed []weighted
	scratch  []mark // by position; all zero between clues
	marks    []mark // of the latest clue, in order of position
}

// weighted is the term of a clue, and what it adds to a score.
type weighted struct {
	term   term
	weight float32
}

// A tally is what a doc has gathered so far.
type tally struct {
	score, match float32
	spoken       bool // by someone whom the query names
}

// A mark says how well a doc satisfies a clue.
type mark struct {
	position int32
	strength float32
	role     role
	exact    bool
}

// rarity is BM25's inverse document frequency.
func rarity(holders, docs int) float64 {
	return math.Log(1 + (float64(docs-holders)+0.5)/(float64(holders)+0.5))
}

// information is a clue's rarity for Match. A few docs say little about which words are common,
// so it is reckoned as if there were a hundred more.
func (s *search) information(holders int) float64 { return rarity(max(holders, 1), s.live+100) }

func (s *search) followRarest(clues []clue) {
	slices.SortStableFunc(clues, func(a, b clue) int { return len(s.postings[a.exact]) - len(s.postings[b.exact]) })
	followed := 0
	for _, c := range clues {
		if followed < maxClues && (c.exact != 0 || len(c.near) > 0) {
			s.follow(c)
			followed++
		} else {
			s.total += c.share * s.information(min(len(s.postings[c.exact]), s.live))
		}
	}
}

// follow credits the docs that satisfy a clue, and their neighbours.
func (s *search) follow(c clue) {
	holders := s.mark(c)
	weight := float32(c.weight * rarity(holders, s.live))
	share := c.share * s.information(holders)
	s.total += share
	for _, m := range s.marks {
		t := &s.tallies[m.position]
		if m.exact {
			t.match += float32(share)
			t.spoken = t.spoken || m.role == speaker && c.share > 0.5 // not for one character of a name
		} else {
			t.match += float32(share * inexact)
		}
	}
	s.spread(weight)
	s.followed = append(s.followed, weighted{c.exact, weight})
}

// mark fills marks for a clue. It returns how many docs hold the clue's own term or, if none does, a near one.
func (s *search) mark(c clue) int {
	s.marks = s.appendMarks(s.marks[:0], c.exact, true)
	holders := len(s.marks)
	if len(c.near) == 0 {
		return holders
	}
	slices.Sort(c.near)
	for _, t := range slices.Compact(c.near) {
		s.marks = s.appendMarks(s.marks, t, false)
	}
	// Each doc keeps its exact mark, or else its strongest, and the scratch puts those in order.
	for _, m := range s.marks {
		if best := &s.scratch[m.position]; !best.exact && m.strength > best.strength {
			*best = m
		}
	}
	s.marks = s.marks[:0]
	for _, m := range s.scratch {
		if m.strength > 0 {
			s.marks = append(s.marks, m)
		}
	}
	clear(s.scratch)
	return cmp.Or(holders, len(s.marks))
}

// appendMarks adds one for each doc that holds a term, with BM25's weight of its count there.
func (s *search) appendMarks(marks []mark, t term, exact bool) []mark {
	worth := float32(inexact)
	meanLength := float32(s.length) / float32(s.live)
	if exact {
		worth = 1
	}
	for _, p := range s.postings[t] {
		if doc := &s.docs[p.position]; !doc.removed {
			count := float32(p.count)
			length := 1 - lengthBias + lengthBias*float32(doc.length)/meanLength
			marks = append(marks, mark{p.position, worth * count * (saturation + 1) / (count + saturation*length), p.role, exact})
		}
	}
	return marks
}

// followTime credits the docs from the days asked about, as a word that they all held would.
// The days depend on the doc, since a date with no year means that of any year.
func (s *search) followTime(days func(doc span) span, share float64) {
	s.marks = s.marks[:0]
	var nearness float32
	for i, doc := range s.docs {
		if i == 0 || doc.dated != s.docs[i-1].dated {
			nearness = days(doc.dated).nearness(doc.dated)
		}
		if nearness > 0 && !doc.removed {
			s.marks = append(s.marks, mark{position: int32(i), strength: nearness})
		}
	}
	weight := float32(rarity(len(s.marks), s.live))
	for _, m := range s.marks {
		s.tallies[m.position].score += weight * m.strength
		if m.strength == 1 {
			s.tallies[m.position].match += float32(share)
		}
	}
}

func (s *search) top(limit int, today day) []Hit {
	var hits []Hit
	floor := 0.0 // the score to beat, once there are enough hits
	for i, t := range slices.Backward(s.tallies) {
		if t.score == 0 || s.docs[i].removed {
			continue
		}
		age := float64(max(0, today-s.docs[i].saved))
		score := float64(t.score) * (1 + recencyBoost*recencyDays/(recencyDays+age))
		if t.spoken {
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
