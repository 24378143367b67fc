package memory

import (
	"cmp"
	"context"
	"fmt"
	"math"
	"slices"
	"time"

	"magpie/internal/charset"
	"magpie/internal/feature"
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
	err = m.withCache(ctx, origin.Scope(), func(c *contents) error {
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

const (
	// queryTimeout is how long a search waits for its query's vector.
	queryTimeout = 2 * time.Second
	// embedPerTurn keeps a large import from using up a day's budget at once. Some providers take no more than embedBatch.
	embedPerTurn = 200
	embedBatch   = 10
	// A record is shown unasked if its cosine reaches minCosine and, as some
	// models find everything alike, lies minLead above the others' mean.
	minCosine = 0.5
	minLead   = 0.1
)

// queryVector returns nil if there is nothing to compare one with, or the model fails.
func (m *Memory) queryVector(ctx context.Context, origin store.Origin, query string) []byte {
	if m.config.Embed == nil {
		return nil
	}
	if embedded, _ := m.countVectors(ctx, origin); embedded == 0 {
		return nil
	}
	ctx, cancel := context.WithTimeout(ctx, queryTimeout)
	defer cancel()
	vectors, err := m.embed(ctx, origin, []string{m.hide(query)})
	if err != nil {
		m.config.Log.Warn("a search goes by words alone, as the embedding model has failed", "error", err)
		return nil
	}
	return vectors[0]
}

func (m *Memory) countVectors(ctx context.Context, origin store.Origin) (embedded, lacking int) {
	m.failed(ctx, origin, m.withCache(ctx, origin.Scope(), func(c *contents) error {
		embedded = c.vectors[m.config.EmbedModel]
		lacking = len(c.positions) - embedded
		return nil
	}))
	return embedded, lacking
}

// embed returns a vector for each text, scaled to fill a signed byte in each dimension.
func (m *Memory) embed(ctx context.Context, origin store.Origin, texts []string) (packed [][]byte, err error) {
	vectors, err := m.config.Embed(ctx, origin, texts)
	if err != nil {
		return nil, err
	}
	if len(vectors) != len(texts) {
		return nil, fmt.Errorf("the embedding model gave %d vectors for %d texts", len(vectors), len(texts))
	}
	for _, vector := range vectors {
		largest := math.SmallestNonzeroFloat32
		bytes := make([]byte, len(vector))
		for _, x := range vector {
			largest = max(largest, math.Abs(float64(x)))
		}
		for i, x := range vector {
			bytes[i] = byte(int8(math.Round(float64(x) / largest * math.MaxInt8)))
		}
		packed = append(packed, bytes)
	}
	return packed, nil
}

func cosine(a, b []byte) float64 {
	var ab, aa, bb int
	for i := range a {
		x, y := int(int8(a[i])), int(int8(b[i]))
		ab += x * y
		aa += x * x
		bb += y * y
	}
	return float64(ab) / max(1, math.Sqrt(float64(aa)*float64(bb)))
}

// nearest ranks the records that have a vector of a model.
func (c *contents) nearest(model string, query []byte, limit int) (hits []search.Hit) {
	if len(query) == 0 {
		return nil
	}
	var sum float64
	for position, r := range c.records {
		if r != nil && r.Model == model && len(r.Vector) == len(query) {
			score := cosine(query, r.Vector)
			hits = append(hits, search.Hit{Position: position, Score: score})
			sum += score
		}
	}
	others := float64(max(1, len(hits)-1))
	slices.SortFunc(hits, func(a, b search.Hit) int { return cmp.Compare(b.Score, a.Score) })
	hits = slices.DeleteFunc(hits[:min(limit, len(hits))], func(hit search.Hit) bool { return hit.Score <= 0 })
	for i, hit := range hits {
		if hit.Score >= max(minCosine, (sum-hit.Score)/others+minLead) {
			hits[i].Match = 1
		}
	}
	return hits
}

func embedChore(origin store.Origin) store.Input {
	input := feature.Queue(choreEmbed, origin, struct{}{})
	input.Key = choreEmbed // one that waits is enough
	return input
}

// embedRecords makes vectors for the newest records that have none.
func (m *Memory) embedRecords(ctx context.Context, _ feature.Ask, input store.Input) (store.Effects, error) {
	if m.config.Embed == nil {
		return store.Effects{}, nil // it was switched off since
	}
	var lacking, done []stored
	err := m.withCache(ctx, input.Origin.Scope(), func(c *contents) error {
		for _, r := range slices.Backward(c.records) {
			if r != nil && r.Model != m.config.EmbedModel && len(lacking) < embedPerTurn {
				lacking = append(lacking, *r)
			}
		}
		return nil
	})
	for batch := range slices.Chunk(lacking, embedBatch) {
		var (
			texts   []string
			vectors [][]byte
		)
		for _, r := range batch {
			texts = append(texts, charset.Head(r.Text, maxFact))
		}
		if vectors, err = m.embed(ctx, input.Origin, texts); err != nil {
			break
		}
		for i, r := range batch {
			r.Model, r.Vector = m.config.EmbedModel, vectors[i]
			done = append(done, r)
		}
	}
	if len(done) == 0 {
		return store.Effects{}, err
	}
	// What is paid for is kept. Each write holds the version that was read, so none undoes an edit.
	return m.write(ctx, input.Origin.Scope(), func(d *draft) error {
		for _, r := range done {
			if now := d.get(r.ID); now != nil && now.version == r.version {
				d.writes[r.ID] = &r
			}
		}
		return nil
	})
}
