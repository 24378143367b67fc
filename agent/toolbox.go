package agent

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strings"

	"magpie/agent/model"
	"magpie/internal/feature"
	"magpie/internal/schema"
	"magpie/store"
)

type loadArgs struct {
	Names []string `json:"names,omitempty"`
	Query string   `json:"query,omitempty" description:"Words to find tools by."`
}

// maxMenu is how many bytes of a request the summaries of unloaded tools may take. The rest must be searched for.
const maxMenu = 600

// toolbox is the tools that one turn may call.
type toolbox []feature.Tool

// toolbox gathers the turn's current tools. If called names one that is still starting, it waits for it.
// A tool from a hook cannot take the name of a built-in one.
func (t *turn) toolbox(ctx context.Context, called string) toolbox {
	all := append(t.Features.Tools(), t.Kind.Tools...)
	for hooks := range t.hooks() {
		if hooks.Tools == nil {
			continue
		}
		for _, tool := range hooks.Tools(ctx, t.Owner, called) {
			if !t.Features.Reserved(tool.Name) {
				all = append(all, tool)
			}
		}
	}
	return newToolbox(all, t.Off)
}

// Find implements feature.Loop.
func (t *turn) Find(ctx context.Context, name string) (feature.Tool, error) {
	return t.toolbox(ctx, name).find(name)
}

// newToolbox deletes the tools of the groups that are off, and adds the tool that loads the rarely used ones.
func newToolbox(all []feature.Tool, off []feature.Group) toolbox {
	box := toolbox(slices.DeleteFunc(all, func(tool feature.Tool) bool { return slices.Contains(off, tool.Group) }))
	menu := box.menu("", maxMenu)
	if menu == "" {
		return box
	}
	return append(box, feature.NewTool(feature.LoadTools, "Get more tools by their names: "+menu+".", feature.ReadOnly, box.load).Exclusively())
}

// load searches the on-demand tools, or checks the names to load. It changes nothing: listed finds its call in the history.
func (box toolbox) load(_ context.Context, call *feature.Call, args loadArgs) (string, error) {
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

func (box toolbox) find(name string) (feature.Tool, error) {
	if i := slices.IndexFunc(box, func(tool feature.Tool) bool { return tool.Name == name }); i >= 0 {
		return box[i], nil
	}
	var names []string
	for _, tool := range box[:min(len(box), 40)] {
		names = append(names, tool.Name)
	}
	return feature.Tool{}, fmt.Errorf("there is no tool %q for this person in this chat; there are %s", name, strings.Join(names, ", "))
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
			if call.Name == feature.LoadTools {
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
