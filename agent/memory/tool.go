package memory

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"magpie/agent/tools"
	"magpie/internal/charset"
	"magpie/internal/search"
	"magpie/store"
)

// The tool is in every request, so each word of its description costs.
const toolDoc = "Remember facts for good. save with text (id: in place of that one; kind profile: about the person), search with query, forget an id or path, learn a file."

const (
	toolName  = "memory"
	forgotten = "Forgotten."
	maxFound  = 10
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

// Tool is the tool memory.
func (m *Memory) Tool() tools.Tool {
	return tools.New(toolName, toolDoc, tools.Keyed, func(ctx context.Context, call *tools.Call, args toolArgs) (string, error) {
		result, err := m.act(ctx, call, args)
		if err != nil {
			return "", err
		}
		return charset.Head(result, call.MaxResult), nil
	}).In(tools.Memory)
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

func (m *Memory) act(ctx context.Context, call *tools.Call, args toolArgs) (string, error) {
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
		effects, err := m.Forget(ctx, call.Origin.Scope(), target)
		call.Add(effects)
		return forgotten, err
	}
	return "", errors.New("give the action save with text, search with query, forget with id or path, or learn with path")
}

func (m *Memory) save(ctx context.Context, call *tools.Call, args toolArgs) (string, error) {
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
		others = slices.DeleteFunc(d.closeFacts(r.Text, 4), func(other Record) bool {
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
		lines = append(lines, m.line(call.Origin, other))
	}
	return strings.Join(lines, "\n"), err
}

func (m *Memory) find(ctx context.Context, call *tools.Call, query string) (string, error) {
	hits, err := m.Search(ctx, call.Origin, query, maxFound)
	if len(hits) == 0 {
		return "Nothing was found.", err
	}
	lines := []string{"Best first. Name the file and page of a passage that you use."}
	for _, hit := range hits {
		lines = append(lines, m.line(call.Origin, hit.Record))
	}
	return strings.Join(lines, "\n"), nil
}
