package memory

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"path"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"sync"

	"magpie/internal/charset"
	"magpie/internal/document"
	"magpie/internal/feature"
	"magpie/internal/search"
	"magpie/store"
)

// The tool is in every request, so each word of its description costs.
const toolDoc = "Remember facts for good. save with text (id: in place of that one; kind profile: about the person), search with query, forget an id or path, learn a file."

const (
	toolName = "memory"
	maxFound = 10
)

type toolArgs struct {
	Action   string `json:"action" enum:"save,search,forget,learn"`
	Text     string `json:"text,omitempty" meant:"*"`
	Query    string `json:"query,omitempty" meant:"*"`
	ID       string `json:"id,omitempty"`
	Path     string `json:"path,omitempty"`
	Kind     Kind   `json:"kind,omitempty" enum:"profile,project,issue,general"`
	Category string `json:"category,omitempty"`
}

func (m *Memory) tool() feature.Tool {
	return feature.NewTool(toolName, toolDoc, feature.Keyed, func(ctx context.Context, call *feature.Call, args toolArgs) (string, error) {
		result, err := m.act(ctx, call, args)
		if err != nil {
			return "", err
		}
		return charset.Head(result, call.MaxResult), nil
	}).In(feature.Memory)
}

// isResult reports whether the entry at an index is a result of the tool, or of a plan that has it as a step.
func isResult(entries []store.Entry, i int) bool {
	result := entries[i]
	if result.Role != store.Tool {
		return false
	}
	for _, reply := range slices.Backward(entries[:i]) {
		if reply.Role == store.Assistant && result.Answers < len(reply.Calls) {
			return isCall(reply.Calls[result.Answers])
		}
	}
	return false
}

func isCall(call store.Call) bool {
	return call.Name == toolName || call.Name == "plan" && strings.Contains(call.Args, `"`+toolName+`"`)
}

// show returns a record's line for a call's result.
func (m *Memory) show(call *feature.Call, r Record) string {
	call.Citations = append(call.Citations, m.cite(call.Origin, r, ""))
	return m.line(call.Origin, r)
}

func (m *Memory) act(ctx context.Context, call *feature.Call, args toolArgs) (string, error) {
	target := cmp.Or(args.ID, args.Path)
	if call.Origin.Address.Group && !call.Owner && target != "" {
		old, _, err := records.Get(ctx, m.config.Store, call.Origin.Scope(), target)
		if err != nil {
			return "", err
		}
		if old.isAboutAnother(call.Origin.Account) {
			return "", errors.New("that is what another member has said about themselves; only they can change it, or an admin with /memory")
		}
	}
	switch {
	case args.Action == "save" && args.Text != "":
		return m.save(ctx, call, args)
	case args.Action == "search" && args.Query != "":
		return m.find(ctx, call, args.Query)
	case args.Action == "learn" && args.Path != "":
		return m.learn(ctx, call, args.Path)
	case args.Action == "forget" && target != "":
		return "Forgotten.", m.forget(ctx, call, call.Origin.Scope(), target)
	}
	return "", errors.New("give the action save with text, search with query, forget with id or path, or learn with path")
}

func (m *Memory) save(ctx context.Context, call *feature.Call, args toolArgs) (string, error) {
	if args.Kind != "" && !args.Kind.valid() {
		return "", fmt.Errorf("there is no kind %q; there are profile, project, issue and general", args.Kind)
	}
	r, err := m.fact(call.Origin, Saved, args.Text, args.Kind, args.Category)
	if err != nil {
		return "", err
	}
	var (
		replaced Record
		others   []Record
	)
	effects, err := m.write(ctx, call.Origin.Scope(), func(d *draft) error {
		if old := d.get(args.ID); old != nil { // models make up an id for a new fact
			d.retract(old.Record, r.Text)
			r.ID = args.ID
		}
		r.ID, replaced = d.save(r)
		others = slices.DeleteFunc(d.similarFacts(r.Text, 4), func(other Record) bool {
			_, written := d.writes[other.ID]
			return written || search.Similarity(other.Text, r.Text) < 0.25
		})
		return nil
	})
	call.Add(effects)
	lines := []string{fmt.Sprintf("Saved as %s.", r.ID)}
	if args.ID != "" && args.ID != r.ID {
		lines = append(lines, "No memory had the id that you gave.")
	}
	if r.Text != strings.TrimSpace(args.Text) {
		lines = append(lines, "Secrets are not kept, so tell the person that it reads: "+r.Text)
	}
	if replaced.ID != "" && replaced.Text != r.Text {
		lines = append(lines, "It replaces: "+replaced.Statement())
	}
	if len(others) > 0 {
		lines = append(lines, "If it contradicts or repeats one of these, forget that one:")
	}
	for _, other := range others {
		lines = append(lines, m.show(call, other))
	}
	return strings.Join(lines, "\n"), err
}

func (m *Memory) find(ctx context.Context, call *feature.Call, query string) (string, error) {
	hits, err := m.Search(ctx, call.Origin, query, maxFound)
	if len(hits) == 0 {
		return "Nothing was found.", err
	}
	lines := []string{"Best first. Name the file and page of a passage that you use."}
	for _, hit := range hits {
		lines = append(lines, m.show(call, hit.Record))
	}
	return strings.Join(lines, "\n"), nil
}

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
func (m *Memory) learn(ctx context.Context, call *feature.Call, file string) (string, error) {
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

func (m *Memory) readDocument(ctx context.Context, call *feature.Call, name string) (string, error) {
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
