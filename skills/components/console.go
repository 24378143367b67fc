package components

import (
	"context"
	"errors"
	"strings"
	"unicode/utf8"

	"magpie/internal/charset"
	"magpie/internal/feature"
	"magpie/store"
)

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
