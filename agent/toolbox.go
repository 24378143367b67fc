package agent

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strings"

	"magpie/agent/model"
	"magpie/agent/tools"
	"magpie/internal/schema"
	"magpie/store"
)

const loadTools = "load_tools"

type loadArgs struct {
	Names []string `json:"names,omitempty"`
	Query string   `json:"query,omitempty" description:"Words to find tools by."`
}

// maxMenu is how many bytes of a request the summaries of unloaded tools may take. The rest must be searched for.
const maxMenu = 600

// toolbox is the tools that one turn may call.
type toolbox []tools.Tool

// toolbox gathers the turn's tools as they are now. A built-in name cannot be taken.
func (t *turn) toolbox(ctx context.Context) toolbox {
	if t.own == nil {
		t.own = []tools.Tool{t.planTool(), t.delegateTool()}
	}
	all := slices.Concat(t.Tools, t.own)
	if t.Turn.Task != "" && t.Turn.Run.Parent == "" {
		all = append(all, tools.Notify())
	}
	for _, source := range t.Sources {
		for _, tool := range source(ctx, t.Turn.Origin, t.Owner) {
			if !t.BuiltIn(tool.Name) {
				all = append(all, tool)
			}
		}
	}
	return newToolbox(all, t.Off)
}

// toolboxFor is the toolbox once the source of a called tool has started.
func (t *turn) toolboxFor(ctx context.Context, name string) toolbox {
	if t.AwaitTool != nil {
		t.AwaitTool(ctx, name)
	}
	return t.toolbox(ctx)
}

// BuiltIn reports whether a name is that of one of the agent's own tools.
func (a *Agent) BuiltIn(name string) bool {
	return slices.Contains([]string{loadTools, "notify", planTool, delegateTool}, name) ||
		slices.ContainsFunc(a.Tools, func(tool tools.Tool) bool { return tool.Name == name })
}

// newToolbox leaves out the groups that are off, and adds the tool that loads the rarely used ones.
func newToolbox(all []tools.Tool, off []tools.Group) toolbox {
	box := toolbox(slices.DeleteFunc(slices.Clone(all), func(tool tools.Tool) bool { return slices.Contains(off, tool.Group) }))
	menu := box.menu("", maxMenu)
	if menu == "" {
		return box
	}
	return append(box, tools.New(loadTools, "Get more tools by their names: "+menu+".", tools.ReadOnly, box.load))
}

// load only checks the names: the call in the history is what makes them listed.
func (box toolbox) load(_ context.Context, call *tools.Call, args loadArgs) (string, error) {
	if len(args.Names) == 0 {
		return cmp.Or(box.menu(args.Query, call.MaxResult), "No tool has any of those words; without a query, all are listed."), nil
	}
	for _, name := range args.Names {
		if _, err := box.find(name); err != nil {
			return "", err
		}
	}
	return "Loaded.", nil
}

// menu describes, within a size, the on-demand tools that have any of a query's words.
func (box toolbox) menu(query string, size int) string {
	var entries []string
	words, more := strings.Fields(strings.ToLower(query)), 0
	for _, tool := range box {
		has := func(word string) bool {
			return strings.Contains(strings.ToLower(tool.Name+" "+tool.Summary+" "+tool.Doc), word)
		}
		if tool.Summary == "" || len(words) > 0 && !slices.ContainsFunc(words, has) {
			continue
		}
		entry := tool.Name + " (" + tool.Summary + ")"
		size -= len(entry) + 2
		if size < 0 {
			more++
		} else {
			entries = append(entries, entry)
		}
	}
	if more > 0 {
		entries = append(entries, fmt.Sprintf("%d more, to be found by query", more))
	}
	return strings.Join(entries, "; ")
}

func (box toolbox) find(name string) (tools.Tool, error) {
	if i := slices.IndexFunc(box, func(tool tools.Tool) bool { return tool.Name == name }); i >= 0 {
		return box[i], nil
	}
	var names []string
	for _, tool := range box[:min(len(box), 40)] {
		names = append(names, tool.Name)
	}
	return tools.Tool{}, fmt.Errorf("there is no tool %q for this person in this chat; there are %s", name, strings.Join(names, ", "))
}

// listed returns the tools to offer: the usual ones, and then those that the history has loaded or called,
// in that order, so that the list only ever grows at its end.
func (box toolbox) listed(history []store.Entry) (listed []model.Tool) {
	var names []string
	for _, tool := range box {
		if tool.Summary == "" {
			names = append(names, tool.Name)
		}
	}
	for _, entry := range history {
		for _, call := range entry.Calls {
			loaded := loadArgs{Names: []string{call.Name}}
			if call.Name == loadTools {
				loaded, _ = schema.Decode[loadArgs](call.Args) // a broken call loads nothing
			}
			names = append(names, loaded.Names...)
		}
	}
	for _, name := range names {
		if slices.ContainsFunc(listed, func(tool model.Tool) bool { return tool.Name == name }) {
			continue
		}
		if tool, err := box.find(name); err == nil {
			listed = append(listed, model.Tool{Name: tool.Name, Doc: tool.Doc, Schema: tool.Schema})
		}
	}
	return listed
}
