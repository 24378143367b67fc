package components

import (
	"context"
	"fmt"
	"path/filepath"
	"strings"

	"magpie/agent/tools"
	"magpie/internal/charset"
	"magpie/internal/schema"
	"magpie/store"
)

// Tools is a tools.Source: the tools of the components that are trusted as they are now.
func (r *Registry) Tools(ctx context.Context, _ store.Origin, _ bool) (offered []tools.Tool) {
	list, err := r.all(ctx)
	if err != nil && ctx.Err() == nil {
		r.Log.Warn("the components' tools are left out, as the store cannot be read", "error", err)
	}
	running := r.running(list)
	for _, c := range list {
		v := running[c.Name]
		for _, entry := range v.Tools {
			offered = append(offered, tools.Tool{
				Name: entry.Name, Doc: entry.Description, Schema: entry.Parameters.offered(), Class: tools.Unsafe,
				Group: tools.Components, Summary: charset.Brief(entry.Description, 60),
				Run: func(ctx context.Context, call *tools.Call, args string) (string, error) {
					return r.call(ctx, call, c.Name, v, entry, args)
				},
			})
		}
	}
	return offered
}

func (r *Registry) call(ctx context.Context, call *tools.Call, name string, v version, entry toolEntry, args string) (string, error) {
	c, err := r.load(ctx, name)
	if err != nil {
		return "", err
	}
	if !c.runs(v) || r.look(name).hash != v.hash {
		return "", errChanged
	}
	given, err := schema.Arguments(args)
	if err != nil {
		return "", err
	}
	input, err := entry.Parameters.fill(given)
	if err != nil {
		return "", err
	}
	workspace, err := filepath.Abs(call.Workspace.Dir())
	if err != nil {
		return "", err
	}
	var stdout strings.Builder
	err = r.run(ctx, launch{
		component: c, version: v, origin: call.Origin, argv: entry.Run, input: input, timeout: entry.timeout(),
		state: r.home(c, "chats", chatName(call.Origin)), workspace: workspace, stdout: &stdout,
	})
	output := strings.TrimSpace(strings.ToValidUTF8(r.hider(v)(stdout.String()), "\uFFFD"))
	switch {
	case err != nil && output != "":
		return "", fmt.Errorf("%w\nIts output began:\n%s", err, charset.Head(output, maxLine))
	case err != nil:
		return "", err
	case output == "":
		return "(no output)", nil
	}
	return output, nil
}
