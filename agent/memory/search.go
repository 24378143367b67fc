package memory

import (
	"context"

	"magpie/internal/charset"
	"magpie/internal/search"
	"magpie/store"
)

// maxQuery is how many bytes of a message or a query are searched for.
const maxQuery = 2000

// Hit is a record that a search has found.
type Hit struct {
	Record
	Score float64 `json:"score"`
	// relevant says that it is worth showing unasked.
	relevant bool
}

// Search returns the records of an origin's scope that suit a query, best first. An embedding is charged to the origin.
func (m *Memory) Search(ctx context.Context, origin store.Origin, query string, limit int) (hits []Hit, err error) {
	query = charset.Head(query, maxQuery)
	vector, depth := m.queryVector(ctx, origin, query), limit
	if vector != nil {
		depth = max(limit, search.BlendDepth)
	}
	err = m.use(ctx, origin.Scope(), func(c *contents) error {
		ranking := c.known.search(query, depth)
		archived := c.archive.search(query, depth)
		if vector != nil {
			ranking = search.Blend(3*limit, c.nearest(m.config.EmbedModel, vector, depth), ranking, archived)
		} else if len(archived) > 0 {
			ranking = search.Fuse(2*limit, ranking, archived)
		}
		var weak []Hit
		for _, found := range ranking {
			hit := Hit{c.records[found.Position].Record, found.Score, found.Match >= search.Relevant}
			if hit.relevant || len(archived) == 0 {
				hits = append(hits, hit)
			} else { // the best of one index may be poor beside the other's
				weak = append(weak, hit)
			}
		}
		hits = append(hits, weak...)
		return nil
	})
	return hits[:min(len(hits), max(limit, 0))], err
}
