package memory

import (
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
		passages[i].Text = strike(r.Text, since(gone, r.At), storedShare)
	}
	limit, _ := Archived.limit()
	effects, err := m.write(ctx, part.Origin.Scope(), func(d *draft) error {
		for _, item := range part.Items {
			d.note(Record{Text: charset.Brief(m.hide(item.Text), maxFact), Kind: kindOf(item.Category), Category: item.Category, Source: Summarised, Of: of})
		}
		for _, r := range passages[max(0, len(passages)-limit):] {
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

func kindOf(category string) Kind {
	switch category {
	case "goal":
		return Project
	case "error", "open":
		return Issue
	}
	return General
}

// note drafts a summary's item. Each summary words the earlier items anew, so a loose likeness makes a repeat.
func (d *draft) note(r Record) {
	twin, found := d.twin(r, func(a, b string) bool { return search.Similarity(a, b) >= 0.75 })
	switch {
	case r.Text == "", found && twin.Text == r.Text:
	case found && twin.Source == Summarised && twin.Of == r.Of:
		r.ID = twin.ID
		d.put(r)
	case !found || !repeats(twin.Text, r.Text):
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
