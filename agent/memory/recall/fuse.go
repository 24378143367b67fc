package recall

import (
	"cmp"
	"maps"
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

// BlendDepth is how many hits each ranking should bring to Blend.
const BlendDepth = 100

// Blend merges a ranking by meaning with rankings by words, each best first. It adds their scores, since by
// rank alone a model's guesses would push out exact matches. Words that have found something relevant
// count four times as much as meaning, and otherwise the same. A hit keeps its highest Match.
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
