package memory

import (
	"cmp"
	"context"
	"crypto/rand"
	"crypto/sha256"
	"encoding/base32"
	"maps"
	"slices"
	"strings"
	"time"
	"unicode"

	"magpie/internal/charset"
	"magpie/internal/i18n"
	"magpie/internal/search"
	"magpie/store"
)

// maxListed is how many ids a change lists. After a larger one it is cheaper to read all records.
const maxListed = 1000

// draft is the changes to a scope's records that one commit will make.
type draft struct {
	*contents
	now    time.Time
	place  int                // of the next record
	writes map[string]*stored // by id; nil deletes
	// unlimited lets a scope pass its limits.
	unlimited bool
	retracted []tombstone
}

// write returns the effects of what do has drafted. They are unconditional, unless do has set a version.
func (m *Memory) write(ctx context.Context, scope store.ID, do func(*draft) error) (effects store.Effects, err error) {
	d := &draft{now: time.Now(), writes: map[string]*stored{}}
	err = m.withCache(ctx, scope, func(c *contents) error {
		d.contents = c
		if err := do(d); err != nil || d.unlimited {
			return err
		}
		return d.keepLimits()
	})
	if err != nil || len(d.writes) == 0 {
		return effects, err
	}
	ids := slices.Sorted(maps.Keys(d.writes)) // a B-tree takes many keys fastest in order
	for _, id := range ids {
		if r := d.writes[id]; r == nil {
			effects.Records = append(effects.Records, records.Delete(scope, id))
		} else {
			effects.Records = append(effects.Records, records.Put(scope, id, *r).If(r.version))
		}
	}
	if len(ids) > maxListed {
		ids = nil
	}
	effects.Records = append(effects.Records, logChange(scope, ids)...)
	retractions, err := m.retractions(ctx, scope, d.retracted)
	effects.Records = append(effects.Records, retractions...)
	return effects, err
}

// logChange tells every daemon's cache that some records have changed or, with nil, that any may have.
func logChange(scope store.ID, ids []string) []store.Record {
	name := rand.Text()
	return []store.Record{changes.Put(scope, name, change{ids}).For(keepChanges), heads.Put(scope, "", name)}
}

// put drafts a record, which replaces any with its id, and returns that id.
func (d *draft) put(r Record) string {
	for r.ID == "" {
		if id := strings.ToLower(rand.Text()[:6]); d.get(id) == nil && d.writes[id] == nil {
			r.ID = id
		}
	}
	if r.At.IsZero() {
		r.At = d.now
		r.Place = d.place
		d.place++
	}
	d.writes[r.ID] = &stored{Record: r, version: store.AnyVersion}
	return r.ID
}

// passageID is the same for the same words of one file or conversation, so that they are kept once.
func passageID(r Record) string {
	sum := sha256.Sum256([]byte(r.Of + "\x00" + r.Text))
	return strings.ToLower(base32.StdEncoding.EncodeToString(sum[:5]))
}

// dropPartsOf drafts the deletion of what came from a file or a conversation, and counts it.
func (d *draft) dropPartsOf(of string, sources ...Source) (count int) {
	for r := range d.all {
		if r.Of == of && slices.Contains(sources, r.Source) {
			d.writes[r.ID] = nil
			count++
		}
	}
	return count
}

// keepLimits drafts the deletion of the oldest records of each source that has grown too large, or else refuses.
func (d *draft) keepLimits() error {
	growth := map[Source]int{}
	for id, r := range d.writes {
		if old := d.get(id); old != nil {
			growth[old.Source]--
		}
		if r != nil {
			growth[r.Source]++
		}
	}
	for source, more := range growth {
		excess := d.counts[source] + more - limits[source]
		if more <= 0 || excess <= 0 {
			continue
		}
		for r := range d.all {
			if !source.evicts() || excess == 0 {
				break
			}
			if _, written := d.writes[r.ID]; r.Source == source && r.Kind != Profile && !written {
				d.writes[r.ID] = nil
				excess--
			}
		}
		if excess > 0 {
			return i18n.Errorf("memory holds at most %d records from the source %q; forget some first", limits[source], source)
		}
	}
	return nil
}

// similarFacts returns the facts that have most in common with a text.
func (c *contents) similarFacts(text string, limit int) (facts []Record) {
	const searched = 100 // documents' passages rank among them
	for _, hit := range c.known.search(charset.Head(text, maxQuery), searched) {
		if r := c.records[hit.Position]; r.isFact() && len(facts) < limit {
			facts = append(facts, r.Record)
		}
	}
	return facts
}

// duplicate returns a fact, stored or drafted, that is alike to a new one.
func (d *draft) duplicate(r Record, alike func(a, b string) bool) (Record, bool) {
	known := slices.DeleteFunc(d.similarFacts(r.Text, 10), func(old Record) bool {
		_, written := d.writes[old.ID]
		return written
	})
	if len(search.Terms(r.Text)) == 0 { // no search finds such a text
		for old := range d.all {
			if old.Text == r.Text && old.isFact() {
				known = append(known, old.Record)
			}
		}
	}
	for _, drafted := range d.writes {
		if drafted != nil && drafted.isFact() {
			known = append(known, drafted.Record)
		}
	}
	for _, old := range known {
		if old.Speaker == r.Speaker && (old.Text == r.Text || alike(old.Text, r.Text)) {
			return old, true
		}
	}
	return Record{}, false
}

// repeats reports whether two texts state one fact. Taking two facts for one would lose the first, so they
// must begin alike and agree in their numbers, and differ only at the end or in a tenth of their words.
func repeats(a, b string) bool {
	short, long := search.Terms(a), search.Terms(b)
	if len(short) > len(long) {
		short, long = long, short
	}
	if len(short) == 0 || short[0] != long[0] || digits(a) != digits(b) {
		return false
	}
	likeness := search.Similarity(a, b)
	return likeness >= 0.9 && len(short) >= 10 || likeness >= 0.8 && slices.Equal(short, long[:len(short)])
}

func digits(text string) string {
	return strings.Join(strings.FieldsFunc(text, func(r rune) bool { return !unicode.IsDigit(r) }), " ")
}

// save drafts a fact in the place of the one whose id it has, or else of one that it repeats. That one is returned.
func (d *draft) save(r Record) (id string, replaced Record) {
	duplicate, repeated := d.duplicate(r, repeats)
	if old := d.get(r.ID); old != nil {
		replaced = old.Record
		if repeated {
			d.writes[duplicate.ID] = nil
		}
	} else if repeated {
		replaced, r.ID = duplicate, duplicate.ID
	}
	r.Kind = cmp.Or(r.Kind, replaced.Kind, General)
	r.Category = cmp.Or(r.Category, replaced.Category)
	if replaced.Source == Saved {
		r.Source = Saved // it was asked for, so it is never evicted
	}
	return d.put(r), replaced
}

// fact is a new record of something that was said in a chat.
func (m *Memory) fact(origin store.Origin, source Source, text string, kind Kind, category string) (Record, error) {
	text, err := m.clean(text, maxFact)
	r := Record{Text: text, Kind: kind, Category: charset.Brief(m.hide(category), maxCategory), Source: source}
	if origin.Address.Group {
		r.Speaker, r.Name = origin.Account, origin.Name
	}
	return r, err
}
