// Package components runs folders of code, in any language, as tools and as watchers.
//
// The store says who made a component, which hash an owner has trusted and which chats subscribe. The folder
// says what it holds now. A component runs only while the two agree, and then from a copy of what was hashed.
//
// Start at tool.go, which creates one, and trust.go. ops.go has the chat commands and the routes.
// program.go runs its programs and offers them as tools, scan.go keeps a watcher (watcher.go) going
// for each subscription, and events.go delivers what that prints.
package components

import (
	"context"
	"crypto/rand"
	"iter"
	"log/slog"
	"net/url"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"time"

	"magpie/internal/feature"
	"magpie/internal/i18n"
	"magpie/internal/redact"
	"magpie/internal/sandbox"
	"magpie/internal/workspace"
	"magpie/store"
)

// Config is what a Registry needs. Only Workspaces, Shared, Hidden and Values may be empty.
type Config struct {
	Dir string // holds a folder for each component
	// StateDir holds their trusted copies, dependencies, state and logs. Nothing else may be kept there.
	StateDir string
	// Workspaces is needed because a component's state counts against its chat's workspace limit.
	Workspaces workspace.Folders
	Store      store.Store
	Shared     bool // other daemons may use the store too
	Limits     sandbox.Limits
	Hidden     []string // as in sandbox.Spec
	// MinInterval is the least time between a watcher's runs, and between its messages to one subscription.
	MinInterval time.Duration
	// Values are the secrets that a manifest may name, by their names in any case.
	Values map[string]string
	// Reserved reports whether a name is a built-in tool's.
	Reserved func(name string) bool
	// Owners returns the owners' private chats.
	Owners func(context.Context) ([]store.Origin, error)
	// Allowed brings an origin up to date, and reports whether its person may still use components there.
	Allowed func(context.Context, store.Origin) (store.Origin, bool, error)
	Secrets *redact.Secrets
	Log     *slog.Logger
}

// Registry is all the components.
type Registry struct {
	Config
	secrets map[string]string // Values, by their names in capitals
	delays  delays

	changing sync.Mutex // held while a folder and its record may disagree
	logging  sync.Mutex
	versions sync.Map // a cachedVersion by each component's name
}

// delays are shortened by tests, which run real programs and so cannot use a fake clock.
type delays struct {
	scan    time.Duration // between scans of the folders, and between checks on a busy session
	gather  time.Duration // after an event, for more lines to send with it
	backoff time.Duration // after a first failure
}

// New returns a Registry. It touches neither the disk nor the store.
func New(config Config) *Registry {
	r := &Registry{Config: config, secrets: map[string]string{}, delays: delays{scan: 2 * time.Second, gather: 300 * time.Millisecond, backoff: time.Second}}
	if dir, err := filepath.Abs(r.StateDir); err == nil {
		r.StateDir = dir // programs are told of paths in it, and have another working folder
	}
	for name, value := range config.Values {
		r.secrets[strings.ToUpper(name)] = value
		r.Secrets.Add(value)
		for line := range strings.Lines(value) {
			r.Secrets.Add(line) // output is read by the line
		}
	}
	return r
}

// Feature brings the tool component, the components' own tools, /trust, /components and the work of watchers' events.
func (r *Registry) Feature() feature.Feature {
	const group = feature.Components
	return feature.Feature{
		Name:  "components",
		Tools: []feature.Tool{feature.NewTool(toolName, toolDoc, feature.Keyed, r.act).In(group).OnDemand("write new tools, and watchers that report changes")},
		Ops:   r.ops(),
		Kinds: []feature.Kind{feature.NewTask(kindPrefix, store.Do, group, r.ended), feature.NewTask(kindPrefix, store.Check, group, r.ended)},
		Hooks: feature.Hooks{Group: group, Tools: r.tools},
		Wipe:  r.forget,
		Run:   r.Run,
	}
}

// component is what the store knows of a folder.
type component struct {
	Name string `json:"name"`
	// ID names its place in StateDir, so that a later component of the same name inherits nothing.
	ID      string       `json:"id"`
	Creator store.Origin `json:"creator,omitzero"` // zero if the operator put the folder there
	// Known is the hash that was last created, trusted or announced.
	Known    string `json:"known,omitempty"`
	Trusted  string `json:"trusted,omitempty"` // a hash
	Disabled bool   `json:"disabled,omitempty"`
	// Removed leaves it to Run to delete the files, and then this record.
	Removed       bool           `json:"removed,omitempty"`
	FollowUp      string         `json:"follow_up,omitempty"`
	Subscriptions []subscription `json:"subscriptions,omitempty"`

	revision int64 // the record's version, as read
}

// components is keyed by the component's name, and has no scope.
const components = store.Kind[component]("component")

func newID() string { return strings.ToLower(rand.Text()[:10]) }

func (c component) save() store.Record { return components.Put("", c.Name, c).If(c.revision) }

// runs reports whether this version of the folder may run.
func (c component) runs(v version) bool {
	return !c.Removed && !c.Disabled && v.err == nil && v.hash == c.Trusted
}

func (c component) managedBy(call *feature.Call) bool {
	return call.Owner || c.Creator.Person != "" && c.Creator.Person == call.Origin.Person
}

// load reads a component's record. Its ID is empty if there is none.
func (r *Registry) load(ctx context.Context, name string) (component, error) {
	c, revision, err := components.Get(ctx, r.Store, "", name)
	c.Name, c.revision = name, revision
	return c, err
}

// find reads the record of a component that somebody has named. A folder that Run has yet to notice gets a new one.
func (r *Registry) find(ctx context.Context, name string) (c component, err error) {
	if isName(name) {
		if c, err = r.load(ctx, name); err != nil {
			return c, err
		}
		if c.ID == "" && slices.Contains(r.folders(), name) {
			c.ID = newID()
		}
	}
	if c.ID == "" || c.Removed {
		return c, i18n.Errorf("There is no component %q. /components lists them.", name)
	}
	return c, nil
}

// all lists the components that have a record, for reading only.
func (r *Registry) all(ctx context.Context) ([]component, error) {
	return components.List(ctx, r.Store, "")
}

// checkToolNames refuses a version that has a tool of the same name as another running component's.
func (r *Registry) checkToolNames(ctx context.Context, name string, v version) error {
	list, err := r.all(ctx)
	for other, theirs := range r.running(list) {
		for _, tool := range v.Tools {
			if other.Name != name && slices.ContainsFunc(theirs.Tools, func(t toolEntry) bool { return t.Name == tool.Name }) {
				return i18n.Errorf("The component %s already has a tool named %s. Rename the tool, or disable that component.", other.Name, tool.Name)
			}
		}
	}
	return err
}

// running yields the components of a list that may run, each with its version.
func (r *Registry) running(list []component) iter.Seq2[component, version] {
	return func(yield func(component, version) bool) {
		for _, c := range list {
			if c.Trusted == "" {
				continue
			}
			if v := r.currentVersion(c.Name); c.runs(v) && !yield(c, v) {
				return
			}
		}
	}
}

// home is a path in the component's part of StateDir.
func (r *Registry) home(c component, path ...string) string {
	return filepath.Join(r.StateDir, c.Name+"."+c.ID, filepath.Join(path...))
}

// chatName is the file name for what belongs to an origin's chat.
func chatName(origin store.Origin) string { return url.QueryEscape(string(origin.Scope())) }
