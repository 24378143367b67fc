package memory

import (
	"context"
	"fmt"
	"path"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"sync"

	"magpie/agent/hook"
	"magpie/agent/marks"
	"magpie/agent/memory/recall"
	"magpie/agent/tools"
	"magpie/internal/charset"
	"magpie/internal/document"
	"magpie/store"
)

// Sizes in bytes.
const (
	maxPassage  = 700
	maxDocument = 2 << 20 // of its text
)

// toolResult is the category of an archived result. The others are named by their role.
const toolResult = "result"

// split cuts a text into passages, at the largest boundary in the second half of each.
func split(text string) (passages []string) {
	for text = strings.TrimSpace(text); text != ""; {
		end := len(charset.Head(text, maxPassage))
		for _, boundary := range []string{"\n\n", ".\n", "。", ". ", "\n", "，", " "} {
			if i := strings.LastIndex(text[:end], boundary); end < len(text) && i > end/2 {
				end = i + len(boundary)
				break
			}
		}
		end = max(end, 1) // bytes that are no characters may have no start
		passages, text = append(passages, strings.TrimSpace(text[:end])), strings.TrimSpace(text[end:])
	}
	return passages
}

// pageMark matches the lines by which package document parts pages, slides and sheets.
var pageMark = sync.OnceValue(func() *regexp.Regexp {
	return regexp.MustCompile(`(?m)^--- (Page|Slide|Sheet)( \d+| ".*").* ---$`)
})

func documentName(file string) string { return path.Clean(filepath.ToSlash(file)) }

// learn replaces the passages of a file.
func (m *Memory) learn(ctx context.Context, call *tools.Call, file string) (string, error) {
	text, err := m.readDocument(ctx, call, file)
	if err != nil {
		return "", err
	}
	name := documentName(strings.TrimPrefix(file, call.Workspace.Dir()+string(filepath.Separator)))
	var passages []Record
	page, from, remark := "", 0, ""
	add := func(text string) {
		for _, passage := range split(text) {
			r := Record{Text: passage, Kind: General, Source: Learned, Of: name, Page: page}
			r.ID = passageID(r)
			passages = append(passages, r)
		}
	}
	for _, at := range pageMark().FindAllStringSubmatchIndex(text, -1) {
		// The reader's own note says what it could not read, which the model must know.
		if before := text[from:at[0]]; from == 0 && strings.HasPrefix(before, "[") && len(before) < maxPassage {
			remark = " " + strings.TrimSpace(before)
		} else {
			add(before)
		}
		page, from = strings.ToLower(text[at[2]:at[3]])+text[at[4]:at[5]], at[1]
	}
	if add(text[from:]); len(passages) == 0 {
		return "", fmt.Errorf("%s has no text to learn%s", file, remark)
	}
	effects, err := m.write(ctx, call.Origin.Scope(), func(d *draft) error {
		d.dropPartsOf(name, Learned)
		for i, r := range slices.Backward(passages) { // of equal passages, the first stays
			r.At, r.Place = d.now, i
			d.put(r)
		}
		return nil
	})
	call.Add(effects)
	return fmt.Sprintf("Learned %s, in %d passages.%s", name, len(passages), remark), err
}

func (m *Memory) readDocument(ctx context.Context, call *tools.Call, name string) (string, error) {
	file, info, err := call.Workspace.Open(name)
	if err != nil {
		return "", err
	}
	defer file.Close()
	if info.IsDir() {
		return "", fmt.Errorf("%s is a folder; learn its files one by one", name)
	}
	doc, err := m.config.Documents.Read(ctx, file, name, document.Options{})
	if err == nil {
		doc.Text, err = m.clean(doc.Text, maxDocument)
	}
	if err != nil {
		return "", fmt.Errorf("%s: %w", name, err)
	}
	return doc.Text, nil
}

func conversationName(session store.SessionID, number int) string {
	return fmt.Sprintf("%s#%d", session, number)
}

// Archive implements hook.Memory.
func (m *Memory) Archive(ctx context.Context, part hook.Compaction) store.Effects {
	of := conversationName(part.Session, part.Conversation)
	passages := m.passagesOf(part.Entries, of)
	limit, _ := Archived.limit()
	effects, err := m.write(ctx, part.Origin.Scope(), func(d *draft) error {
		for _, item := range part.Items {
			d.note(Record{Text: charset.Head(oneLine(m.hide(item.Text)), maxFact), Kind: kindOf(item.Category), Category: item.Category, Source: Summarised, Of: of})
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
	for _, entry := range entries {
		if entry.Opens {
			turnBegan = len(passages)
		}
		text, category := entry.Text, string(entry.Role)
		switch {
		case entry.Withdraws:
			passages = passages[:turnBegan]
			continue
		case entry.Role == store.System, entry.Role == store.Tool && strings.HasPrefix(text, resultMark):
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
	twin, found := d.twin(r, func(a, b string) bool { return recall.Similarity(a, b) >= 0.75 })
	switch {
	case r.Text == "", found && twin.Text == r.Text:
	case found && twin.Source == Summarised && twin.Of == r.Of:
		r.ID = twin.ID
		d.put(r)
	case !found || !repeats(twin.Text, r.Text):
		d.put(r)
	}
}

// Deleted returns the writes that drop what was archived from a conversation.
func (m *Memory) Deleted(ctx context.Context, origin store.Origin, session store.SessionID, conversation int) (store.Effects, error) {
	return m.write(ctx, origin.Scope(), func(d *draft) error {
		d.dropPartsOf(conversationName(session, conversation), Archived, Summarised)
		return nil
	})
}
