package memory

import (
	"context"
	"crypto/rand"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"slices"
	"strings"
	"time"
	"unicode"

	"magpie/internal/charset"
	"magpie/internal/feature"
	"magpie/internal/i18n"
	"magpie/store"
)

// List returns up to limit of a scope's records after the first offset, newest first, and
// how many there are. If sources are given, only theirs count.
func (m *Memory) List(ctx context.Context, scope store.ID, offset, limit int, sources ...Source) (page []Record, total int, err error) {
	err = m.withCache(ctx, scope, func(c *contents) error {
		for _, r := range slices.Backward(c.records) {
			if r == nil || len(sources) > 0 && !slices.Contains(sources, r.Source) {
				continue
			}
			total++
			if total > offset && len(page) < limit {
				page = append(page, r.Record)
			}
		}
		return nil
	})
	return page, total, err
}

func unknown(id string) error {
	return i18n.Errorf("there is no memory %s", charset.Head(id, maxID))
}

// edit adds to a call the writes that change a record's text.
func (m *Memory) edit(ctx context.Context, call *feature.Call, scope store.ID, id, text string) error {
	text, err := m.clean(text, maxFact)
	if err != nil {
		return err
	}
	effects, err := m.revise(ctx, scope, func(d *draft) error {
		old := d.get(id)
		if old == nil {
			return unknown(id)
		}
		r := old.Record
		d.retract(r, text)
		r.Text = text
		if r.Of == "" {
			r.At = time.Time{} // a part keeps its place among its neighbours
		}
		d.put(r)
		return nil
	})
	call.Add(effects)
	return err
}

// forget adds to a call the deletion of the record that has an id, or else of the passages of the file that has that path.
func (m *Memory) forget(ctx context.Context, call *feature.Call, scope store.ID, id string) error {
	effects, err := m.revise(ctx, scope, func(d *draft) error {
		if old := d.get(id); old != nil {
			d.retract(old.Record, "")
			d.writes[id] = nil
		} else if d.dropPartsOf(documentName(id), Learned) == 0 {
			return unknown(id)
		}
		return nil
	})
	call.Add(effects)
	return err
}

// revise is write for a change that running conversations must see in their profile.
func (m *Memory) revise(ctx context.Context, scope store.ID, do func(*draft) error) (store.Effects, error) {
	effects, err := m.write(ctx, scope, do)
	if err == nil && !effects.Empty() {
		effects.Records = append(effects.Records, restamp(scope))
	}
	return effects, err
}

// restamp is the write that makes the conversations of a scope read its profile again.
func restamp(scope store.ID) store.Record { return stamps.Put(scope, "", rand.Text()) }

// has reports whether a scope has any record.
func (m *Memory) has(ctx context.Context, scope store.ID) (bool, error) {
	first, err := m.config.Store.Page(ctx, string(records), scope, "", 1)
	return len(first) > 0, err
}

// adopt copies the records of an account that is being linked to a person. The account keeps its own, as it does its files.
func (m *Memory) adopt(ctx context.Context, account, person store.ID) (store.Effects, error) {
	theirs, err := readAll(ctx, m.config.Store, account)
	if err != nil {
		return store.Effects{}, err
	}
	return m.revise(ctx, person, func(d *draft) error {
		d.unlimited = true
		for _, r := range theirs {
			// A new id is derived, so that linking again adds nothing.
			if old := d.get(r.ID); old != nil && !old.At.Equal(r.At) {
				r.ID = passageID(r.Record)
			}
			if d.get(r.ID) == nil {
				d.put(r.Record)
			}
		}
		return nil
	})
}

// Export writes all that is remembered of an origin's scope as Markdown. It is empty if nothing is.
func (m *Memory) Export(ctx context.Context, origin store.Origin) (string, error) {
	var text strings.Builder
	profile, err := m.profile(ctx, origin)
	if err != nil || profile == "" {
		return "", err
	}
	fmt.Fprintf(&text, "# %s\n\n%s\n", origin.Scope(), profile)
	days, err := journal.List(ctx, m.config.Store, origin.Scope())
	if err != nil {
		return "", err
	}
	if len(days) > 0 {
		fmt.Fprintf(&text, "\n## Journal\n\n%s\n", showDays(days))
	}
	err = m.withCache(ctx, origin.Scope(), func(c *contents) error {
		for _, source := range []Source{Saved, Reflected, Summarised, Imported, Learned, Archived} {
			if c.counts[source] > 0 {
				fmt.Fprintf(&text, "\n## Source: %s\n\n", source)
			}
			for r := range c.all {
				if r.Source == source {
					fmt.Fprintf(&text, "- %s\n", m.line(origin, r.Record))
				}
			}
		}
		return nil
	})
	return text.String(), err
}

// MaxImport is the size of the largest file that Import takes.
const MaxImport = 64 << 20

// Sizes in bytes.
const (
	maxImportedText = 8000
	maxID           = 200
	maxWhen         = 200
)

// Import returns the writes that add JSON lines of id, text and when to a scope, and how many
// records those are. A record replaces the one that has its id. One bad line refuses them all.
func (m *Memory) Import(ctx context.Context, scope store.ID, file io.Reader) (effects store.Effects, count int, err error) {
	data, err := io.ReadAll(io.LimitReader(file, MaxImport+1))
	if err != nil {
		return effects, 0, err
	}
	if len(data) > MaxImport {
		return effects, 0, fmt.Errorf("the file has more than %d MB; split it", MaxImport>>20)
	}
	text, ok := charset.Decode(data)
	if !ok {
		return effects, 0, errors.New("the file is not text; save it as UTF-8")
	}
	var all []Record
	of := strings.ToLower(rand.Text()[:6])
	number := 0
	for line := range strings.SplitSeq(strings.ReplaceAll(text, "\r", "\n"), "\n") {
		number++
		line = strings.TrimSpace(strings.TrimPrefix(line, "\ufeff")) // joined files keep their marks
		if line == "" {
			continue
		}
		r, err := m.readLine(line)
		if err != nil {
			return effects, 0, fmt.Errorf("line %d: %w; nothing was imported", number, err)
		}
		r.Of = of
		all = append(all, r)
	}
	if len(all) == 0 {
		return effects, 0, errors.New("the file is empty")
	}
	effects, err = m.write(ctx, scope, func(d *draft) error {
		for _, r := range all {
			d.put(r)
		}
		count = len(d.writes)
		return nil
	})
	return effects, count, err
}

// scalar is a string, or a number as it was written.
type scalar string

func (s *scalar) UnmarshalJSON(data []byte) error {
	if data[0] == '-' || '0' <= data[0] && data[0] <= '9' {
		*s = scalar(data)
		return nil
	}
	return json.Unmarshal(data, (*string)(s))
}

func (m *Memory) readLine(line string) (Record, error) {
	var fields struct{ ID, Text, When scalar }
	if err := json.Unmarshal([]byte(line), &fields); err != nil {
		return Record{}, fmt.Errorf(`each line must be one JSON object such as {"id": "1", "text": "…", "when": "…"} (%w)`, err)
	}
	id := string(fields.ID)
	when := charset.OneLine(string(fields.When))
	switch {
	case strings.TrimSpace(id) == "":
		return Record{}, errors.New("the id is missing")
	case len(id) > maxID || strings.ContainsFunc(id, unicode.IsControl):
		return Record{}, fmt.Errorf("an id has at most %d bytes, on one line", maxID)
	case len(when) > maxWhen:
		return Record{}, fmt.Errorf("when has more than %d bytes", maxWhen)
	}
	text, err := m.clean(string(fields.Text), maxImportedText)
	return Record{ID: id, Text: text, When: m.hide(when), Kind: General, Source: Imported}, err
}
