package components

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"unicode/utf8"

	"magpie/internal/charset"
	"magpie/internal/feature"
	"magpie/internal/i18n"
	"magpie/store"
)

type commandFunc = func(ctx context.Context, call *feature.Call, args string) error

// refusing queues a command, as each reads the components' folders, and says its error in the chat, unless it is the store's.
func (r *Registry) refusing(run commandFunc) commandFunc {
	return func(ctx context.Context, call *feature.Call, args string) error {
		if call.Routing {
			return feature.ErrQueue
		}
		err := run(ctx, call, args)
		if _, failed := errors.AsType[storeError](err); failed || err == nil {
			return err
		}
		call.Outbox = append(call.Outbox, call.Origin.Reply(r.Secrets.Hide(call.Origin.Lang.F("%v", err))))
		return nil
	}
}

// command is /components.
func (r *Registry) command(ctx context.Context, call *feature.Call, text string) (err error) {
	words := append(strings.Fields(text), "", "", "")
	args := toolArgs{Action: strings.ToLower(words[0]), Name: words[1], ID: words[2]}
	var answer string
	var effects store.Effects
	switch args.Action {
	case "", "list":
		answer, err = r.list(ctx, call, false)
	case "logs":
		answer, err = r.logs(ctx, call, args.Name)
	default:
		answer, effects, err = r.change(ctx, call, args)
	}
	if err == nil {
		effects.Outbox = []store.Letter{call.Origin.Reply(r.Secrets.Hide(answer))}
		call.Add(effects)
	}
	return err
}

// change returns the writes that carry out an action, and what to say once they are made.
func (r *Registry) change(ctx context.Context, call *feature.Call, args toolArgs) (answer string, effects store.Effects, err error) {
	var c component
	var ended []subscription
	lang := call.Origin.Lang
	switch args.Action {
	case "disable":
		c, err = r.findOwn(ctx, call, args.Name)
		ended = c.Subscriptions
		c.Disabled = true
		answer = lang.F("The component %s is disabled. An owner's /trust starts it again.", c.Name)
	case "remove":
		c, err = r.findOwn(ctx, call, args.Name)
		ended = c.Subscriptions
		effects.Records = append(withdraw(call, c), shown.Delete("", c.Name))
		c.Removed = true
		answer = lang.F("The component %s is removed, with its state and subscriptions.", c.Name)
	case "subscribe", "try":
		c, answer, err = r.subscribe(ctx, call, args)
	case "unsubscribe":
		if c, err = r.find(ctx, args.Name); err == nil {
			ended, err = c.unsubscribe(call, args.ID)
		}
		answer = lang.F("Unsubscribed from %s.", c.Name)
	default:
		err = i18n.Errorf("Send /components, alone or followed by one of logs, try, subscribe, unsubscribe, disable and remove, and a name.")
	}
	effects.Interrupts = stopTurns(call, ended)
	effects.Records = append(effects.Records, c.save())
	return answer, effects, err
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
		v := r.look(c.Name)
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

// maxShown is how much source Describe gives, in bytes.
const maxShown = 1 << 20

// ErrOtherHash says that a component's files are not those that were shown.
var ErrOtherHash = errors.New("the component's files have changed since they were shown")

// Info describes a component. Only Describe gives Demands and Files.
type Info struct {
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
	Files       []SourceFile `json:"files,omitempty"`
}

// SourceFile is one of a component's files, fit to be judged.
type SourceFile struct {
	Path    string `json:"path"`
	Size    int    `json:"size"`
	Text    string `json:"text,omitempty"`
	Omitted bool   `json:"omitted,omitempty"`
}

func (c component) info(call *feature.Call, v version) Info {
	info := Info{Name: c.Name, Description: v.Description, State: "untrusted", Hash: v.hash, Watcher: v.Watch != nil, Network: v.Network}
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

// List describes the components that run or that the caller manages.
func (r *Registry) List(ctx context.Context, call *feature.Call) (infos []Info, err error) {
	list, err := r.all(ctx)
	for _, c := range append(list, r.unrecorded(list)...) {
		if v := r.look(c.Name); !c.Removed && (c.runs(v) || c.managedBy(call)) {
			infos = append(infos, c.info(call, v))
		}
	}
	return infos, err
}

// Describe returns a component that the caller manages, with the very files that its hash is of.
func (r *Registry) Describe(ctx context.Context, call *feature.Call, name string) (Info, error) {
	c, err := r.findOwn(ctx, call, name)
	if err != nil {
		return Info{}, err
	}
	files, v := r.read(name)
	info, room := c.info(call, v), maxShown
	info.Demands = r.demands(call.Origin.Lang, c, v)
	for _, path := range files.paths() {
		data := files[path].data
		file := SourceFile{Path: charset.VisibleLine(path), Size: len(data), Omitted: len(data) > room || !utf8.Valid(data)}
		if !file.Omitted {
			file.Text = charset.Visible(strings.ReplaceAll(string(data), "\r\n", "\n"))
			room -= len(data)
		}
		info.Files = append(info.Files, file)
	}
	return info, nil
}

// Trust is /trust for an owner whom Describe has shown a hash. Its writes are in the call.
func (r *Registry) Trust(ctx context.Context, call *feature.Call, name, hash string) error {
	c, _, v, err := r.findTrustable(ctx, name)
	if v.hash != "" && v.hash != hash {
		return ErrOtherHash
	}
	if err != nil {
		return err
	}
	err = r.grant(ctx, call, &c, v)
	call.Records = append(call.Records, c.judged(v)...)
	return err
}
