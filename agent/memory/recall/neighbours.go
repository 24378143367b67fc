package recall

// A term counts for the docs around it too, since a conversation or a text names its subject once.
const (
	reach    = 8   // docs on either side
	forward  = 0.6 // its worth to the next doc
	backward = 0.5 // and to the one before
	decay    = 0.8 // with each further step
	question = 0.6 // its worth to a doc that only asks about it; the reply gets it in full
)

// spread scores each doc by the best of its own mark and what the nearest mark on either side lends it.
// A clue thus counts once for a doc, and docs where many clues meet come first.
func (s *search) spread(weight float32) {
	credit := func(position int32, strength float32) {
		if best := &s.best[position]; strength > best.strength {
			s.tallies[position].score += weight * (strength - best.strength)
			best.strength = strength
		}
	}
	for i, m := range s.marks {
		passage := s.docs[m.position].passage
		first, last := max(m.position-reach, passage), min(m.position+reach, int32(len(s.docs)-1))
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
		for j, lent := m.position-1, m.strength*backward; j >= first; j, lent = j-1, lent*decay {
			credit(j, lent)
		}
		for j, lent := m.position+1, m.strength*forward; j <= last && s.docs[j].passage == passage; j, lent = j+1, lent*decay {
			credit(j, lent)
		}
	}
	clear(s.best)
}
