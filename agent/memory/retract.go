package memory

import (
	"context"
	"crypto/rand"
	"hash/crc32"
	"regexp"
	"slices"
	"strings"
	"sync"
	"time"

	"magpie/agent/history"
	"magpie/internal/schema"
	"magpie/internal/search"
	"magpie/store"
)

const (
	tombstones = store.Kind[tombstone]("memory.tombstone")

	// retracted stands in for a sentence that stated a memory which is gone.
	retracted = "[Deleted from memory.]"
	// A sentence counts as repeating a memory if it contains this share of the memory's terms.
	// Removing a sentence from the store is permanent, so that needs a closer match than hiding it from the model.
	shownShare  = 0.75
	storedShare = 0.9
	// A memory of up to fewTerms terms has them in common with many sentences about other things.
	fewTerms = 2
	// maxSearched is how many of the closest passages, and of the closest facts, are searched for a memory that is deleted.
	maxSearched = 200
)

// tombstone recognises a memory that someone has deleted or changed, by checksums of its terms.
type tombstone struct {
	ID    string    `json:"id"`
	At    time.Time `json:"at"`
	Terms []uint32  `json:"terms"`
	Gone  []uint32  `json:"gone"` // those that its new text, if it has one, lacks
	// Spans is true of a memory of several sentences.
	Spans bool `json:"spans,omitempty"`
}

func checksum(term string) uint32 { return crc32.ChecksumIEEE([]byte(term)) }

// checksums is sorted, and holds each once.
func checksums(text string) (sums []uint32) {
	for _, term := range search.Terms(text) {
		sums = append(sums, checksum(term))
	}
	slices.Sort(sums)
	return slices.Compact(sums)
}

func countIn(sorted, sought []uint32) (count int) {
	for _, sum := range sought {
		if _, found := slices.BinarySearch(sorted, sum); found {
			count++
		}
	}
	return count
}

func without(sums, others []uint32) []uint32 {
	return slices.DeleteFunc(slices.Clone(sums), func(sum uint32) bool { return slices.Contains(others, sum) })
}

var sentence = sync.OnceValue(func() *regexp.Regexp { return regexp.MustCompile(`\S[^\n]*?(?:[。！？]|[.!?](?: |(?m:$))|(?m:$))`) })

// within reports whether a text's checksums hold a share of the memory's terms, and one that is gone.
func (t tombstone) within(sums []uint32, share float64) bool {
	return countIn(sums, t.Gone) > 0 && float64(countIn(sums, t.Terms)) >= share*float64(len(t.Terms))
}

// isSubjectOf reports whether a sentence that has the memory's terms is about it.
// If those are few, they must stand side by side, or be nearly all of the sentence.
func (t tombstone) isSubjectOf(sentence string) bool {
	if len(t.Terms) == 0 || len(t.Terms) > fewTerms {
		return true
	}
	terms := search.Terms(sentence)
	for i := 1; i < len(terms) && len(t.Terms) > 1; i++ {
		if pair := []uint32{checksum(terms[i-1]), checksum(terms[i])}; len(without(t.Terms, pair)) == 0 {
			return true
		}
	}
	return len(terms) <= len(t.Terms)+1
}

// scrub replaces the sentences of a text that state one of the memories, or else the line that does.
func scrub(text string, gone []tombstone, share float64) string {
	if len(gone) == 0 {
		return text
	}
	all := checksums(text)
	if gone = slices.DeleteFunc(slices.Clone(gone), func(t tombstone) bool { return !t.within(all, share) }); len(gone) == 0 {
		return text
	}
	check := func(part string, isLine bool) string {
		sums := checksums(part)
		states := func(t tombstone) bool {
			// A long line may hold all of a memory's terms by chance, and what is stored must not be lost for good.
			fits := !isLine || t.Spans || share == shownShare && len(sums) <= 3*len(t.Terms)
			return fits && t.within(sums, share) && t.isSubjectOf(part)
		}
		if slices.ContainsFunc(gone, states) {
			return retracted + part[len(strings.TrimRight(part, " ")):]
		}
		return part
	}
	lines := strings.Split(text, "\n")
	for i, line := range lines {
		lines[i] = sentence().ReplaceAllStringFunc(line, func(part string) string { return check(part, false) })
		if lines[i] == line && len(line) <= 2*maxFact {
			lines[i] = check(line, true)
		}
	}
	return strings.Join(lines, "\n")
}

// retract drafts the tombstone of a record that is deleted or given a new text, and scrubs it from what compaction has kept.
func (d *draft) retract(old Record, text string) {
	t := tombstone{ID: old.ID, At: d.now, Terms: checksums(old.Text), Spans: len(sentence().FindAllString(old.Text, 2)) > 1}
	if t.Gone = without(t.Terms, checksums(text)); len(t.Gone) == 0 {
		return
	}
	d.retracted = append(d.retracted, t)
	for _, hit := range slices.Concat(d.archive.search(old.Text, maxSearched), d.known.search(old.Text, maxSearched)) {
		r := d.records[hit.Position].Record
		if _, written := d.writes[r.ID]; written || r.ID == old.ID || r.Source != Archived && r.Source != Summarised {
			continue
		}
		switch scrubbed := scrub(r.Text, d.retracted, storedShare); {
		case scrubbed == r.Text:
		case r.Source == Summarised:
			d.writes[r.ID] = nil
		default:
			r.Text = scrubbed
			d.put(r)
		}
	}
}

// retractions is the writes that store tombstones, and scrub their memories from the journal and the relationship note.
func (m *Memory) retractions(ctx context.Context, scope store.ID, gone []tombstone) (writes []store.Record, err error) {
	if len(gone) == 0 {
		return nil, nil
	}
	for _, t := range gone {
		writes = append(writes, tombstones.Put(scope, rand.Text(), t))
	}
	days, err := journal.List(ctx, m.config.Store, scope)
	if err != nil {
		return nil, err
	}
	for _, d := range days {
		count := len(d.Lines)
		d.Lines = slices.DeleteFunc(d.Lines, func(line string) bool { return scrub(line, gone, storedShare) != line })
		if len(d.Lines) == 0 {
			writes = append(writes, journal.Delete(scope, d.Date))
		} else if len(d.Lines) < count {
			writes = append(writes, journal.Put(scope, d.Date, d).For(keepJournal))
		}
	}
	relation, _, err := relationships.Get(ctx, m.config.Store, scope, "")
	if scrubbed := scrub(relation.Text, gone, shownShare); scrubbed != relation.Text {
		relation.Text = scrubbed
		writes = append(writes, relationships.Put(scope, "", relation))
	}
	return append(writes, restamp(scope)), err
}

// since lists the tombstones that are not older than a time.
func since(all []tombstone, at time.Time) []tombstone {
	return slices.DeleteFunc(slices.Clone(all), func(t tombstone) bool { return t.At.Before(at) })
}

// retract returns a journal without the memories that were deleted or changed after it took them in.
func (m *Memory) retract(ctx context.Context, origin store.Origin, entries []store.Entry) []store.Entry {
	if len(entries) == 0 {
		return entries
	}
	gone, err := tombstones.List(ctx, m.config.Store, origin.Scope())
	if m.failed(ctx, origin, err) || len(gone) == 0 && !history.Cites(entries, string(records)) {
		return entries
	}
	turns := history.Turns(slices.Clone(entries))
	dropped := make([][]string, len(turns))
	m.failed(ctx, origin, m.withCache(ctx, origin.Scope(), func(c *contents) error {
		for i := range turns {
			turns[i] = history.Uncite(turns[i], string(records), func(cited store.Citation) bool {
				if r := c.get(cited.Name); r != nil && r.shownAs(cited) {
					return false
				}
				dropped[i] = append(dropped[i], cited.Name)
				return true
			})
		}
		return nil
	}))
	for i, turn := range turns {
		last := turn[len(turn)-1]
		running := i == len(turns)-1 && (last.Role != store.Assistant || len(last.Calls) > 0)
		scrubTurn(turn, since(gone, turn[0].At), dropped[i], running)
	}
	return slices.Concat(turns...)
}

// scrubTurn scrubs memories from what the model has written in a turn, and from its prefaces. recalled lists the
// ids of the stale records that it was shown. A running turn keeps its reasoning, and what came after a tombstone.
func scrubTurn(turn []store.Entry, gone []tombstone, recalled []string, running bool) {
	// An answer may give a recalled memory in a word, so any of its terms that the question lacks counts.
	answered := slices.Clone(gone)
	for _, t := range gone {
		if slices.Contains(recalled, t.ID) {
			answered = append(answered, tombstone{At: t.At, Gone: without(t.Gone, checksums(turn[0].Text))})
		}
	}
	touched := len(recalled) > 0
	for i, before := range turn {
		entry, gone, answered := &turn[i], gone, answered
		if running || entry.Preface != nil {
			gone, answered = since(gone, entry.At), since(answered, entry.At)
		}
		switch {
		case len(gone) == 0:
		case entry.Preface != nil:
			preface := *entry.Preface
			preface.Profile, preface.Summary = scrub(preface.Profile, gone, shownShare), scrub(preface.Summary, gone, shownShare)
			entry.Preface = &preface
		case entry.Role == store.Assistant:
			entry.Text, entry.Calls = scrub(entry.Text, answered, shownShare), scrubCalls(entry.Calls, gone)
		case isResult(turn, i):
			entry.Text = scrubReplaced(*entry, gone)
		}
		sameArgs := func(a, b store.Call) bool { return a.Args == b.Args }
		touched = touched || entry.Text != before.Text || !slices.EqualFunc(entry.Calls, before.Calls, sameArgs)
	}
	if touched && !running {
		for i := range turn {
			turn[i].Opaque = nil
		}
	}
}

func scrubCalls(calls []store.Call, gone []tombstone) []store.Call {
	calls = slices.Clone(calls)
	for i, call := range calls {
		if !isCall(call) {
			continue
		}
		changed := false
		args, err := schema.EditStrings(call.Args, func(key, text string) (string, error) {
			if key != "text" && key != "query" && key != "_intent" {
				return text, nil
			}
			scrubbed := scrub(text, gone, shownShare)
			changed = changed || scrubbed != text
			return scrubbed, nil
		})
		if err == nil && changed {
			calls[i].Args = args
		}
	}
	return calls
}

// scrubReplaced scrubs memories from the lines of a result, after its heading, that show no record: a save says what it has replaced.
func scrubReplaced(result store.Entry, gone []tombstone) string {
	lines := strings.Split(result.Text, "\n")
	for i, line := range lines {
		if i > 0 && !slices.ContainsFunc(result.Citations, func(c store.Citation) bool { return history.Shows(line, c) }) {
			lines[i] = scrub(line, gone, shownShare)
		}
	}
	return strings.Join(lines, "\n")
}
