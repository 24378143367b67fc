package components

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"path/filepath"
	"slices"
	"strings"

	"magpie/internal/charset"
	"magpie/internal/feature"
	"magpie/internal/schema"
	"magpie/store"
)

const (
	toolName    = "component"
	maxFiles    = 40
	maxFollowUp = 2000
	maxCreated  = 10 // components of a member
)

const toolDoc = `Adds tools, or a watcher that costs nothing until it prints an event, as code in any language. list first: a trusted watcher takes new parameters by subscribe, with no new code.
create needs all the files, component.yaml among them. It returns at once and subscribes this chat; nothing runs until an owner sends /trust NAME, for each version.
description: Watches a price
network: true            # none otherwise
secrets: [API_KEY]       # optional: environment variables that the owner configures
dependencies: {pip: [requests], npm: []}   # optional
tools:                   # arguments are JSON on stdin, stdout is the result, $WORKSPACE holds the caller's files
  - {name: price, description: The price now, run: [python3, price.py], parameters: {type: object, properties: {symbol: {type: string}}}}
watch:                   # parameters are JSON on stdin, each stdout line is an event: print nothing unless there is news
  run: [python3, watch.py]
  every: 5m              # without it the process is kept running
  acknowledge: true      # stdin stays open: read parameters as one line, then one line after each event, before you note it in the state
  mode: say              # say sends the line; do runs you on prompt and the line; check sends only what you notify
  prompt: Explain this move.
  parameters: {type: object, properties: {symbol: {type: string}, percent: {type: number, default: 5}}, required: [symbol]}
Programs run sandboxed in their read-only folder, keep state in $STATE_DIR and log to stderr. try runs a trusted watcher once, with empty state.`

type toolArgs struct {
	Action     string        `json:"action" enum:"create,list,logs,try,disable,remove,subscribe,unsubscribe"`
	Name       string        `json:"name,omitempty" description:"Small letters, digits, _ and -."`
	Files      schema.Object `json:"files,omitzero" description:"For create: each file's path, and its text."`
	Parameters schema.Object `json:"parameters,omitzero" description:"The watcher's, for create, subscribe and try."`
	FollowUp   string        `json:"follow_up,omitempty" description:"For create: what you will do once it is trusted. It comes back to you then."`
	ID         string        `json:"id,omitempty" description:"For unsubscribe: one subscription, as list shows it."`
}

func (a toolArgs) parameters() (given values) {
	_ = a.Parameters.Decode(&given) // they fit any object
	return given
}

func (r *Registry) act(ctx context.Context, call *feature.Call, args toolArgs) (string, error) {
	if call.Unattended && (args.Action == "create" || args.Action == "subscribe") {
		return "", errors.New("a task's run cannot create components or subscribe to them")
	}
	switch args.Action {
	case "list":
		return r.list(ctx, call, true)
	case "logs":
		return r.logs(ctx, call, args)
	case "try":
		c, v, err := r.findWatcher(ctx, args.Name)
		if err != nil {
			return "", err
		}
		trial := subscription{Origin: call.Origin, Parameters: args.parameters(), Trial: true}
		return (&watcher{Registry: r, component: c, version: v, subscription: trial}).try(ctx)
	}
	r.changing.Lock()
	defer r.changing.Unlock()
	if args.Action == "create" {
		return r.create(ctx, call, args)
	}
	change := map[string]action{"disable": r.disable, "remove": r.remove, "subscribe": r.subscribe, "unsubscribe": r.unsubscribe}[args.Action]
	if change == nil {
		return "", fmt.Errorf("the action %q is unknown; use create, list, logs, try, disable, remove, subscribe or unsubscribe", args.Action)
	}
	// The writes are made now, where a conflict fails only the call. With the result, it would fail the turn's commit.
	separate := &feature.Call{Origin: call.Origin, Owner: call.Owner, Session: call.Session}
	answer, err := change(ctx, separate, args)
	if err != nil {
		return "", err
	}
	return answer, r.Store.Apply(ctx, separate.Effects)
}

func (r *Registry) create(ctx context.Context, call *feature.Call, args toolArgs) (string, error) {
	if !isName(args.Name) {
		return "", fmt.Errorf("the name %q must have 1 to 40 small letters, digits, _ and -, and start with a letter or digit", args.Name)
	}
	if len(args.FollowUp) > maxFollowUp {
		return "", fmt.Errorf("follow_up is over %d bytes; shorten it", maxFollowUp)
	}
	files, err := contentOf(args.Files)
	if err != nil {
		return "", err
	}
	v := r.versionOf(files)
	if v.err != nil {
		return "", v.err
	}
	c, err := r.claim(ctx, call, args.Name)
	if err != nil {
		return "", err
	}
	if err := r.checkToolNames(ctx, c.Name, v); err != nil {
		return "", err
	}
	chats := []store.Origin{call.Origin}
	if !call.Owner {
		if chats, err = r.Owners(ctx); err != nil {
			return "", err
		}
	}
	var records []store.Record
	if c.Known != v.hash {
		records = withdraw(call, c)
	}
	note, err := r.subscribeCreator(ctx, call, &c, v, args.parameters())
	if err != nil {
		return "", err
	}
	if v.losesEvents() {
		note += "\nIts watcher can lose an event at a kill. To mend that, create it again with acknowledge: true, and read a line of stdin after each event."
	}
	c.Creator, c.Known, c.FollowUp = call.Origin, v.hash, args.FollowUp
	c.Creator.Message = ""
	if c.runs(v) {
		c.FollowUp = ""
	}
	// The record goes first, so that no crash leaves a folder that seems to be the operator's.
	if err := r.Store.Apply(ctx, store.Effects{Records: append(records, c.save())}); err != nil {
		return "", err
	}
	if err := files.install(filepath.Join(r.Dir, c.Name)); err != nil {
		return "", err
	}
	if c.runs(v) {
		return fmt.Sprintf("These files are trusted already, so %s runs: go on.%s", c.Name, note), nil
	}
	call.Add(r.requestTrust(c, files, v, chats...))
	return fmt.Sprintf("Created %s. The bot's owner is being shown its source, and it runs once they send /trust %[1]s. Say so and end your turn.%s", c.Name, note), nil
}

// claim returns the record under which the caller may write a component, which is a new one if the name is free.
func (r *Registry) claim(ctx context.Context, call *feature.Call, name string) (component, error) {
	c, err := r.load(ctx, name)
	if err != nil {
		return c, err
	}
	taken := !c.Removed && (c.ID != "" || slices.Contains(r.folders(), name))
	if taken && !c.managedBy(call) {
		return c, fmt.Errorf("%s is someone else's component; choose another name", name)
	}
	if c.ID != "" && !c.Removed {
		return c, nil
	}
	list, err := r.all(ctx)
	if err != nil {
		return c, err
	}
	list = slices.DeleteFunc(list, func(other component) bool { return other.Removed || !other.managedBy(call) })
	if !call.Owner && len(list) >= maxCreated {
		return c, fmt.Errorf("a member may have %d components; remove one first", maxCreated)
	}
	return component{Name: name, ID: newID(), revision: c.revision}, nil
}

// subscribeCreator subscribes the chat, unless it has a subscription already and gives no parameters.
// It returns a note for the model.
func (r *Registry) subscribeCreator(ctx context.Context, call *feature.Call, c *component, v version, parameters values) (string, error) {
	if v.Watch == nil || len(parameters) == 0 && len(c.subscriptionsOf(call.Origin)) > 0 {
		return "", nil
	}
	if err := r.checkSubscriptionLimit(ctx, call); err != nil {
		return "", err
	}
	s, err := c.subscribe(call.Origin, v, parameters)
	if err != nil && len(parameters) == 0 {
		return fmt.Sprintf("\nThis chat is not subscribed, as %v: subscribe once it is trusted.", err), nil
	}
	return fmt.Sprintf("\nThis chat gets its events (subscription %s).", s.ID), err
}

// contentOf checks the files that the model has written.
func contentOf(written schema.Object) (content, error) {
	var texts map[string]string
	if written.Decode(&texts) != nil {
		return nil, errors.New("files must be an object from each path to its text")
	}
	files, size := content{}, 0
	for path, text := range texts {
		if !isPlainPath(path) {
			return nil, fmt.Errorf("the path %q must be a short, plain one within the component, such as lib/main.py", path)
		}
		for other := range texts {
			if strings.HasPrefix(other, path+"/") {
				return nil, fmt.Errorf("%s cannot be both a file and a folder", path)
			}
		}
		files[path] = file{data: []byte(text), executable: strings.HasPrefix(text, "#!")}
		size += len(text)
	}
	if len(files) > maxFiles || size > maxSource {
		return nil, fmt.Errorf("an owner must read all of it, so it may have %d files and %d KB; list libraries under dependencies", maxFiles, maxSource>>10)
	}
	return files, nil
}

// isPlainPath reports whether a path stays within a component on any system, is hashed, and has no invisible characters.
func isPlainPath(path string) bool {
	parts := strings.Split(path, "/")
	within := fs.ValidPath(path) && path != "." && filepath.IsLocal(path) && !strings.Contains(path, `\`)
	legible := charset.VisibleLine(path) == path && len(path) <= 200 && len(parts) <= 4
	return within && legible && !slices.ContainsFunc(parts, ignored)
}
