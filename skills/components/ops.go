package components

import (
	"context"
	"fmt"
	"net/http"
	"strings"
	"unicode/utf8"

	"magpie/internal/charset"
	"magpie/internal/feature"
	"magpie/internal/i18n"
	"magpie/store"
)

// action is something that both the tool and /components do. It adds its writes to the call, and returns what to say.
// After an error, the writes are dropped.
type action func(context.Context, *feature.Call, toolArgs) (string, error)

// ops queues each command, since all read the components' folders. Those
// that list or end something are in no group, so that people can always stop what they have started.
func (r *Registry) ops() []feature.Op {
	const group = feature.Components
	command := func(do action) func(context.Context, *feature.Call, string) error {
		return func(ctx context.Context, call *feature.Call, text string) error {
			name, id, _ := strings.Cut(charset.OneLine(text), " ")
			answer, err := do(ctx, call, toolArgs{Name: name, ID: id})
			call.Reply(r.Secrets.Hide(answer))
			return err
		}
	}
	trustUsage := func(context.Context, *feature.Call, string) error {
		return i18n.Errorf("Send /trust NAME. /components lists the names.")
	}
	return []feature.Op{
		{Command: "trust NAME [CODE]", Need: feature.Owner, Group: group, Queue: feature.Queued, Run: r.trust},
		{Command: "trust", Need: feature.Owner, Group: group, Run: trustUsage, Help: i18n.Text("Let a component run, as you were shown it")},
		{Command: "components logs NAME", Group: group, Queue: feature.Queued, Run: command(r.logs)},
		{Command: "components try NAME", Group: group, Queue: feature.Queued, Run: command(r.queueTrial)},
		{Command: "components subscribe NAME", Group: group, Queue: feature.Queued, Run: command(r.subscribe)},
		{Command: "components unsubscribe NAME [ID]", Queue: feature.Queued, Run: command(r.unsubscribe)},
		{Command: "components disable NAME", Queue: feature.Queued, Run: command(r.disable), Route: "POST /components/{name}/disable"},
		{Command: "components remove NAME", Queue: feature.Queued, Run: command(r.remove), Route: "DELETE /components/{name}"},
		{Command: "components list", Queue: feature.Queued, Run: r.listCommand},
		{Command: "components", Queue: feature.Queued, Run: r.listCommand, Help: i18n.Text("List and manage components and their watchers")},
		{Route: "GET /components", Group: group, Serve: r.serveList},
		{Route: "GET /components/{name}", Group: group, Serve: r.serveComponent},
		{Route: "POST /components/{name}/trust", Need: feature.Owner, Serve: r.serveTrust},
	}
}

func (r *Registry) listCommand(ctx context.Context, call *feature.Call, args string) error {
	if args != "" {
		return i18n.Errorf("Send /components, alone or followed by one of logs, try, subscribe, unsubscribe, disable and remove, and a name.")
	}
	text, err := r.list(ctx, call, false)
	call.Reply(r.Secrets.Hide(text))
	return err
}

func (r *Registry) disable(ctx context.Context, call *feature.Call, args toolArgs) (string, error) {
	c, err := r.findOwn(ctx, call, args.Name)
	c.Disabled = true
	call.Add(c.saveEnding(call.Session, c.Subscriptions))
	return call.Origin.Lang.F("The component %s is disabled. An owner's /trust starts it again.", c.Name), err
}

func (r *Registry) remove(ctx context.Context, call *feature.Call, args toolArgs) (string, error) {
	c, err := r.findOwn(ctx, call, args.Name)
	c.Removed = true
	call.Add(store.Effects{Records: append(withdraw(call, c), shown.Delete("", c.Name))})
	call.Add(c.saveEnding(call.Session, c.Subscriptions))
	return call.Origin.Lang.F("The component %s is removed, with its state and subscriptions.", c.Name), err
}

func (r *Registry) findOwn(ctx context.Context, call *feature.Call, name string) (component, error) {
	c, err := r.find(ctx, name)
	if err == nil && !c.managedBy(call) {
		err = i18n.Errorf("Only its creator or an owner can do that to the component %s.", name)
	}
	return c, err
}

func (c component) status(v version) i18n.Phrase {
	switch {
	case v.err != nil:
		return i18n.Words("%v", v.err)
	case c.Disabled:
		return i18n.Words("disabled")
	case c.runs(v):
		return i18n.Words("trusted")
	}
	return i18n.Words("waiting for an owner's /trust")
}

// list describes the components that run, that the caller manages or that the chat subscribes to.
func (r *Registry) list(ctx context.Context, call *feature.Call, schemas bool) (string, error) {
	list, err := r.all(ctx)
	if err != nil {
		return "", err
	}
	var lines []string
	lang := call.Origin.Lang
	for _, c := range append(list, r.unrecorded(list)...) {
		v := r.currentVersion(c.Name)
		here := c.shownTo(call.Origin)
		concerns := c.runs(v) || c.managedBy(call) || len(here) > 0
		if c.Removed || !concerns {
			continue
		}
		lines = append(lines, strings.TrimSpace(lang.F("%s (%v) %s", c.Name, c.status(v), charset.Brief(v.Description, 200))))
		for _, tool := range v.Tools {
			lines = append(lines, "  "+lang.F("Tool: %s", tool.Name))
		}
		if v.Watch != nil && schemas {
			lines = append(lines, fmt.Sprintf("  Watcher, with the parameters %s", v.Watch.Parameters))
		}
		for _, s := range here {
			line := "  " + lang.F("Subscription %s: %v", s.ID, s.Parameters)
			if !s.in(call.Origin) {
				line += " → " + s.Origin.Address.Key()
			}
			lines = append(lines, line)
		}
	}
	if lines == nil {
		return lang.F("There are no components. Ask me to write one."), nil
	}
	return strings.Join(lines, "\n"), nil
}

// maxShown is how much source the API gives of a component, in bytes.
const maxShown = 1 << 20

// componentInfo is a component as the API gives it. A listing leaves out Demands and Files.
type componentInfo struct {
	Name        string       `json:"name"`
	Description string       `json:"description"`
	State       string       `json:"state"`
	Problem     string       `json:"problem,omitempty"`
	Hash        string       `json:"hash,omitempty"`
	Creator     store.ID     `json:"creator,omitempty"` // for those who manage it
	Tools       []string     `json:"tools,omitempty"`
	Watcher     bool         `json:"watcher"`
	Network     bool         `json:"network"`
	Demands     []string     `json:"demands,omitempty"`
	Files       []sourceFile `json:"files,omitempty"`
}

// sourceFile is one of a component's files, with invisible characters made visible.
type sourceFile struct {
	Path    string `json:"path"`
	Size    int    `json:"size"`
	Text    string `json:"text,omitempty"`
	Omitted bool   `json:"omitted,omitempty"`
}

func (c component) info(call *feature.Call, v version) componentInfo {
	info := componentInfo{Name: c.Name, Description: v.Description, State: "untrusted", Hash: v.hash, Watcher: v.Watch != nil, Network: v.Network}
	switch {
	case v.err != nil:
		info.State, info.Problem = "broken", call.Origin.Lang.F("%v", v.err)
	case c.Disabled:
		info.State = "disabled"
	case c.runs(v):
		info.State = "trusted"
	}
	if c.managedBy(call) {
		info.Creator = c.Creator.Account
	}
	for _, tool := range v.Tools {
		info.Tools = append(info.Tools, tool.Name)
	}
	return info
}

// serveList lists the components that run or that the caller manages.
func (r *Registry) serveList(ctx context.Context, req *feature.Request) (any, error) {
	var infos []componentInfo
	list, err := r.all(ctx)
	for _, c := range append(list, r.unrecorded(list)...) {
		if v := r.currentVersion(c.Name); !c.Removed && (c.runs(v) || c.managedBy(req.Call)) {
			infos = append(infos, c.info(req.Call, v))
		}
	}
	return feature.Paginate(req, infos, err)
}

// serveComponent gives a component that the caller manages, with the very files that its hash is of.
func (r *Registry) serveComponent(ctx context.Context, req *feature.Request) (any, error) {
	c, err := r.findOwn(ctx, req.Call, req.HTTP.PathValue("name"))
	if err != nil {
		return nil, err
	}
	files, v := r.read(c.Name)
	info, room := c.info(req.Call, v), maxShown
	info.Demands = r.permissions(req.Origin.Lang, c, v)
	for _, path := range files.paths() {
		data := files[path].data
		file := sourceFile{Path: charset.VisibleLine(path), Size: len(data), Omitted: len(data) > room || !utf8.Valid(data)}
		if !file.Omitted {
			file.Text = charset.Visible(strings.ReplaceAll(string(data), "\r\n", "\n"))
			room -= len(data)
		}
		info.Files = append(info.Files, file)
	}
	return info, nil
}

// serveTrust is /trust for an operator whom serveComponent has shown a hash.
func (r *Registry) serveTrust(ctx context.Context, req *feature.Request) (any, error) {
	var given struct{ Hash string }
	if err := req.Decode(&given); err != nil {
		return nil, err
	}
	c, _, v, err := r.findTrustable(ctx, req.HTTP.PathValue("name"))
	if v.hash != "" && v.hash != given.Hash {
		return nil, feature.Fail(http.StatusConflict, "the component's files have changed since they were shown", "look at it again, and then repeat this")
	}
	if err == nil {
		err = r.grant(ctx, req.Call, c, v)
	}
	return req.TakeAnswer(), err
}
