package memory

import (
	"cmp"
	"context"
	"slices"
	"strings"
	"sync"
	"time"

	"magpie/internal/search"
	"magpie/store"
)

// Every commit that writes records also adds a change, under a random name, and makes that name the
// scope's head. So one read tells whether a cache is current, and no order of commits can hide one.
const (
	records = store.Kind[stored]("memory")
	changes = store.Kind[change]("memory.change")
	heads   = store.Kind[string]("memory.head")

	// keepChanges leaves a wide margin over idleTime, for slow commits and daemons' differing clocks.
	keepChanges = 30 * time.Minute
	idleTime    = 10 * time.Minute
	pageSize    = 2000
)

// stored is a record as the store holds it, by its id.
type stored struct {
	Record
	Model  string `json:"model,omitempty"`
	Vector []byte `json:"vector,omitempty"` // by Model, a signed byte for each dimension

	version int64
}

// change lists the records that a commit has written or deleted. If it lists none, any may have changed.
type change struct {
	IDs []string `json:"ids,omitempty"`
}

// cache is a scope's records in memory, with their index.
type cache struct {
	mu   sync.Mutex
	idle *time.Timer
	contents
}

type contents struct {
	head    string
	checked time.Time
	seen    map[string]bool // the changes that are applied

	// The archive is ranked apart, or a question that was asked many times would crowd out its answer.
	known, archive index

	records   []*stored // oldest first; nil if removed
	positions map[string]int
	profile   []*stored
	counts    map[Source]int
	vectors   map[string]int // how many records have one, by model; under "" those that lack one
}

// index ranks some of a cache's records.
type index struct {
	docs      search.Index
	positions []int // of each doc among the records, so ascending
}

func (x *index) search(query string, limit int) []search.Hit {
	if len(x.positions) == 0 {
		return nil
	}
	hits := x.docs.Search(query, limit, time.Now())
	for i, hit := range hits {
		hits[i].Position = x.positions[hit.Position]
	}
	return hits
}

func (c *contents) indexOf(r *stored) *index {
	if r.Source == Archived {
		return &c.archive
	}
	return &c.known
}

// withCache calls do with a scope's records as the store has them now. It must keep only copies, and not block.
func (m *Memory) withCache(ctx context.Context, scope store.ID, do func(*contents) error) error {
	head, _, err := heads.Get(ctx, m.config.Store, scope, "")
	if err != nil {
		return err
	}
	if head == "" {
		return do(new(contents))
	}
	cached := m.cache(scope)
	cached.mu.Lock()
	defer cached.mu.Unlock()
	if cached.head != head {
		if err := cached.update(ctx, m.config, scope, head); err != nil {
			cached.contents = contents{}
			return err
		}
	}
	cached.checked = time.Now().Round(0) // the wall clock, by which changes expire
	return do(&cached.contents)
}

func (m *Memory) cache(scope store.ID) *cache {
	m.mu.Lock()
	defer m.mu.Unlock()
	cached := m.caches[scope]
	if cached == nil {
		cached = &cache{idle: time.AfterFunc(idleTime, func() { m.drop(scope) })}
		m.caches[scope] = cached
	}
	cached.idle.Reset(idleTime)
	return cached
}

func (m *Memory) drop(scope store.ID) {
	m.mu.Lock()
	defer m.mu.Unlock()
	if cached := m.caches[scope]; cached != nil {
		cached.idle.Stop()
		delete(m.caches, scope)
	}
}

// update reads the head, the changes and the records in that order, so what it misses has moved the head again.
func (c *contents) update(ctx context.Context, config Config, scope store.ID, head string) error {
	db := config.Store
	log, err := db.Records(ctx, string(changes), scope)
	if err != nil {
		return err
	}
	seen, ids := map[string]bool{}, []string(nil)
	mostlyRemoved := len(c.records) > 2*len(c.positions)+pageSize
	reload := mostlyRemoved || time.Since(c.checked) > idleTime // and so some changes may have expired
	for _, record := range log {
		seen[record.Name] = true
		if reload || c.seen[record.Name] {
			continue
		}
		entry, err := changes.Decode(record)
		ids = append(ids, entry.IDs...)
		reload = err != nil || entry.IDs == nil
	}
	var found []*stored
	if reload || !seen[head] {
		*c = contents{positions: map[string]int{}, counts: map[Source]int{}, vectors: map[string]int{}}
		found, err = readAll(ctx, db, scope)
	} else {
		found, err = c.reread(ctx, db, scope, ids)
	}
	slices.SortFunc(found, func(a, b *stored) int {
		return cmp.Or(a.At.Compare(b.At), strings.Compare(a.Of, b.Of), a.Place-b.Place)
	})
	for _, r := range found {
		c.add(r, config.Zone)
	}
	c.head, c.seen = head, seen
	return err
}

func readAll(ctx context.Context, db store.Store, scope store.ID) (all []*stored, err error) {
	for after := ""; ; {
		page, err := db.Page(ctx, string(records), scope, after, pageSize)
		if err != nil {
			return nil, err
		}
		for _, record := range page {
			r, err := records.Decode(record)
			if err != nil {
				return nil, err
			}
			r.version, after = record.Version, record.Name
			all = append(all, &r)
		}
		if len(page) < pageSize {
			return all, nil
		}
	}
}

// reread brings some records up to date, and returns those that must be indexed anew.
func (c *contents) reread(ctx context.Context, db store.Store, scope store.ID, ids []string) (found []*stored, err error) {
	slices.Sort(ids)
	for _, id := range slices.Compact(ids) {
		r, version, err := records.Get(ctx, db, scope, id)
		if err != nil {
			return nil, err
		}
		r.version = version
		if old := c.get(id); old != nil && old.Text == r.Text && old.At.Equal(r.At) { // it has only got its vector
			c.vectors[old.Model]--
			c.vectors[r.Model]++
			*old = r
			continue
		}
		c.remove(id)
		if version != 0 {
			found = append(found, &r)
		}
	}
	return found, nil
}

func (c *contents) get(id string) *stored {
	if position, ok := c.positions[id]; ok {
		return c.records[position]
	}
	return nil
}

func (c *contents) add(r *stored, zone *time.Location) {
	doc := search.Doc{Text: r.Text, When: r.When, At: r.At.In(zone), Group: r.Of}
	if r.Name != "" {
		doc.Text = r.Name + ": " + r.Text
	}
	x, position := c.indexOf(r), len(c.records)
	x.docs.Add(doc)
	x.positions = append(x.positions, position)
	c.records = append(c.records, r)
	c.positions[r.ID] = position
	c.counts[r.Source]++
	c.vectors[r.Model]++
	if r.Kind == Profile {
		c.profile = append(c.profile, r)
	}
}

func (c *contents) remove(id string) {
	r := c.get(id)
	if r == nil {
		return
	}
	x := c.indexOf(r)
	doc, _ := slices.BinarySearch(x.positions, c.positions[id])
	x.docs.Remove(doc)
	c.records[c.positions[id]] = nil
	delete(c.positions, id)
	c.counts[r.Source]--
	c.vectors[r.Model]--
	c.profile = slices.DeleteFunc(c.profile, func(other *stored) bool { return other == r })
}

// all yields the records, oldest first.
func (c *contents) all(yield func(*stored) bool) {
	for _, r := range c.records {
		if r != nil && !yield(r) {
			return
		}
	}
}
