package recall

import (
	"cmp"
	"slices"
)

// Fuse merges rankings, each best first, by reciprocal rank, so their scores need share no scale.
// A hit keeps the highest Match that any ranking gave it.
func Fuse(limit int, rankings ...[]Hit) []Hit {
	const damping = 60 // the customary constant: agreement counts for more than one first place
	var hits []Hit
	places := map[int]int{}
	for _, ranking := range rankings {
		for rank, hit := range ranking {
			i, ok := places[hit.Position]
			if !ok {
				i, places[hit.Position] = len(hits), len(hits)
				hits = append(hits, Hit{Position: hit.Position})
			}
			hits[i].Score += 1 / float64(damping+rank+1)
			hits[i].Match = max(hits[i].Match, hit.Match)
		}
	}
	return best(hits, limit)
}

// best sorts hits by score, the later doc first among equals, and keeps at most limit.
func best(hits []Hit, limit int) []Hit {
	slices.SortFunc(hits, func(a, b Hit) int {
		return cmp.Or(cmp.Compare(b.Score, a.Score), cmp.Compare(b.Position, a.Position))
	})
	return hits[:max(0, min(limit, len(hits)))]
}
