package memory

import (
	"cmp"
	"context"
	"fmt"

	"magpie/agent/marks"
	"magpie/internal/charset"
	"magpie/internal/feature"
	"magpie/internal/search"
	"magpie/store"
)

// toolResult is the category of an archived result. The others are named by their role.
const toolResult = "result"

func conversationName(session store.SessionID, number int) string {
	return fmt.Sprintf("%s#%d", session, number)
}

// archive keeps a compaction's entries searchable, and its items.
func (m *Memory) archive(ctx context.Context, part feature.Compaction) store.Effects {
	of := conversationName(part.Session, part.Conversation)
	passages := m.passagesOf(part.Entries, of)
	gone, err := tombstones.List(ctx, m.config.Store, part.Origin.Scope())
	if m.failed(ctx, part.Origin, err) {
		return store.Effects{}
	}
	for i, r := range passages {
		passages[i].Text = scrub(r.Text, since(gone, r.At), storedShare)
	}
	effects, err := m.write(ctx, part.Origin.Scope(), func(d *draft) error {
		for _, item := range part.Items {
			kind := cmp.Or(itemKinds[item.Category], General)
			d.saveItem(Record{Text: charset.Brief(m.hide(item.Text), maxFact), Kind: kind, Category: item.Category, Source: Summarised, Of: of})
		}
		for _, r := range passages[max(0, len(passages)-limits[Archived]):] {
			if d.get(r.ID) == nil && d.writes[r.ID] == nil {
				d.put(r)
			}
		}
		return nil
	})
	m.failed(ctx, part.Origin, err)
	return effects
}

// passagesOf leaves out what came from memory, and withdrawn turns, which a provider may refuse again.
func (m *Memory) passagesOf(entries []store.Entry, of string) (passages []Record) {
	turnBegan := 0
	for i, entry := range entries {
		if entry.Opens {
			turnBegan = len(passages)
		}
		text, category := entry.Text, string(entry.Role)
		switch {
		case entry.Withdraws:
			passages = passages[:turnBegan]
			continue
		case entry.Role == store.System, isResult(entries, i):
			continue
		case entry.Role == store.Tool:
			category = toolResult
		default:
			text = marks.WithoutClock(text)
		}
		for _, passage := range split(m.hide(text)) {
			r := Record{Text: passage, Kind: General, Category: category, Source: Archived, Of: of, At: entry.At, Place: len(passages)}
			r.ID = passageID(r)
			passages = append(passages, r)
		}
	}
	return passages
}

// itemKinds gives the kind of a summary's item by its category, unless that is General.
var itemKinds = map[string]Kind{"goal": Project, "error": Issue, "open": Issue}

// saveItem drafts a summary's item. Each summary rewords the earlier items, so a loosely similar one counts as a repeat.
func (d *draft) saveItem(r Record) {
	duplicate, found := d.duplicate(r, func(a, b string) bool { return search.Similarity(a, b) >= 0.75 })
	switch {
	case r.Text == "", found && duplicate.Text == r.Text:
	case found && duplicate.Source == Summarised && duplicate.Of == r.Of:
		r.ID = duplicate.ID
		d.put(r)
	case !found || !repeats(duplicate.Text, r.Text):
		d.put(r)
	}
}

// deleted returns the writes that drop what was archived from a conversation.
func (m *Memory) deleted(ctx context.Context, origin store.Origin, session store.SessionID, conversation int) (store.Effects, error) {
	return m.write(ctx, origin.Scope(), func(d *draft) error {
		d.dropPartsOf(conversationName(session, conversation), Archived, Summarised)
		return nil
	})
}
