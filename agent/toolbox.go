package agent

import (
	"context"
	"encoding/json"
	"fmt"
	"slices"
	"strings"

	"magpie/agent/model"
	"magpie/agent/tools"
	"magpie/store"
)

const loadTools = "load_tools"

type loadArgs struct {
	Names []string `json:"names"`
}

// toolbox is the tools that one turn may call.
type toolbox []tools.Tool

// newToolbox leaves out the groups that are off, and adds the tool that loads the rarely used ones.
func newToolbox(all []tools.Tool, off []tools.Group) toolbox {
	box := toolbox(slices.DeleteFunc(slices.Clone(all), func(tool tools.Tool) bool { return slices.Contains(off, tool.Group) }))
	var more []string
	for _, tool := range box {
		if tool.Summary != "" {
			more = append(more, fmt.Sprintf("%s (%s)", tool.Name, tool.Summary))
		}
	}
	if more == nil {
		return box
	}
	return append(box, tools.New(loadTools, "Get more tools: "+strings.Join(more, "; ")+".", tools.ReadOnly,
		func(_ context.Context, _ *tools.Call, args loadArgs) (string, error) {
			for _, name := range args.Names {
				if _, err := box.find(name); err != nil {
					return "", err
				}
			}
			return "Loaded.", nil
		}))
}

func (box toolbox) find(name string) (tools.Tool, error) {
	var names []string
	for _, tool := range box {
		if tool.Name == name {
			return tool, nil
		}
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
			loaded := loadArgs{[]string{call.Name}}
			if call.Name == loadTools {
				_ = json.Unmarshal([]byte(call.Args), &loaded) // a broken call loads nothing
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
