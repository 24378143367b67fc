package recall

import "slices"

// A term counts for the docs around it too, since a conversation or a text names its subject once.
const (
	reach    = 16   // docs on either side
	forward  = 0.6  // its worth to the next doc
	backward = 0.5  // and to the one before
	decay    = 0.8  // with each further step
	topic    = 0.25 // down to this going forward, since a subject holds until another is named
	question = 0.6  // its worth to a doc that only asks about it; the reply gets it in full
)

// spread scores each doc by the best of its own mark and what the nearest mark on either side lends it.
// A clue thus counts once for a doc, and docs where many clues meet come first.
func (s *search) spread(weight float32) {
	credit := func(position int32, strength float32) {
		if best := &s.scratch[position]; strength > best.strength {
			s.tallies[position].score += weight * (strength - best.strength)
			best.strength = strength
		}
	}
	for i, m := range s.marks {
		passage := s.docs[m.position].passage
		first := max(m.position-reach, passage)
		last := min(m.position+reach, int32(len(s.docs)-1))
		if i > 0 {
			first = max(first, s.marks[i-1].position)
		}
		if i+1 < len(s.marks) {
			last = min(last, s.marks[i+1].position)
		}
		if m.role == asked {
			credit(m.position, m.strength*question)
			if m.position < last && s.docs[m.position+1].passage == passage {
				credit(m.position+1, m.strength)
			}
		} else {
			credit(m.position, m.strength)
		}
		lent := m.strength * backward
		for j := m.position - 1; j >= first; j-- {
			credit(j, lent)
			lent *= decay
		}
		lent = m.strength * forward
		for j := m.position + 1; j <= last && s.docs[j].passage == passage; j++ {
			credit(j, lent)
			lent = max(lent*decay, m.strength*topic)
		}
	}
	clear(s.scratch)
}

// complete credits the best doc's neighbours for the terms that it lacks. The best doc often only names
// the subject, and one that has the rest of the query holds the answer.
func (s *search) complete(leader int32) {
	const worth = 0.5
	passage := s.docs[leader].passage
	for _, f := range s.followed {
		list := s.postings[f.term]
		find := func(position int32) (int, bool) {
			return slices.BinarySearchFunc(list, position, func(p posting, at int32) int { return int(p.position - at) })
		}
		if _, holds := find(leader); holds {
			continue
		}
		first, _ := find(leader - reach)
		end, _ := find(leader + reach + 1)
		for _, p := range list[first:end] {
			if p.role != asked && s.docs[p.position].passage == passage {
				s.tallies[p.position].score += worth * f.weight
			}
		}
	}
}
