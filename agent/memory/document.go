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

	"magpie/agent/tools"
	"magpie/internal/charset"
	"magpie/internal/document"
)

// Sizes in bytes.
const (
	maxPassage  = 700
	maxDocument = 2 << 20 // of its text
)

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
		passages = append(passages, strings.TrimSpace(text[:end]))
		text = strings.TrimSpace(text[end:])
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
	passages, remark := splitDocument(name, text)
	if len(passages) == 0 {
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

// splitDocument cuts a document's text into passages that name their page.
// remark is the reader's own note on what it could not read, if it made one, after a space.
func splitDocument(name, text string) (passages []Record, remark string) {
	page, from := "", 0
	add := func(text string) {
		for _, passage := range split(text) {
			r := Record{Text: passage, Kind: General, Source: Learned, Of: name, Page: page}
			r.ID = passageID(r)
			passages = append(passages, r)
		}
	}
	for _, at := range pageMark().FindAllStringSubmatchIndex(text, -1) {
		before := text[from:at[0]]
		unit := text[at[2]:at[3]]
		number := text[at[4]:at[5]]
		if from == 0 && strings.HasPrefix(before, "[") && len(before) < maxPassage {
			remark = " " + strings.TrimSpace(before)
		} else {
			add(before)
		}
		page = strings.ToLower(unit) + number
		from = at[1]
	}
	add(text[from:])
	return passages, remark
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
