package genes

import (
	"cmp"
	"context"
	"maps"
	"slices"

	"magpie/agent/hook"
	"magpie/internal/i18n"
	"magpie/store"
)

const (
	// Kind holds a scope's genes by name, and their index under the empty name.
	Kind = store.Kind[Gene]("gene")
	// indexes have each gene's triggers, which is all that most messages need. A retired or removed one has none.
	indexes = store.Kind[map[string][]string](Kind)

	maxGenes = 40 // in a scope, beside the built-in ones
)

// shelf is a scope's genes as they were read. Its effects conflict if any that it changes has changed since.
type shelf struct {
	store    store.Store
	scope    store.ID
	index    map[string][]string
	versions map[string]int64 // of the records that were read, the index among them
	changed  map[string]*Gene // nil for one that is removed
}

func (p *Pool) open(ctx context.Context, scope store.ID) (*shelf, error) {
	stored, version, err := indexes.Get(ctx, p.Store, scope, "")
	index := map[string][]string{}
	for name, v := range builtIn() {
		index[name] = v.Triggers
	}
	maps.Copy(index, stored)
	return &shelf{p.Store, scope, index, map[string]int64{"": version}, map[string]*Gene{}}, err
}

// get returns a gene, which has no versions if there is none of that name.
func (s *shelf) get(ctx context.Context, name string) (g Gene, err error) {
	if changed := s.changed[name]; changed != nil {
		return *changed, nil
	}
	if _, listed := s.index[name]; listed {
		g, s.versions[name], err = Kind.Get(ctx, s.store, s.scope, name)
	}
	if v, ok := builtIn()[name]; ok && g.Versions == nil && s.index[name] != nil {
		v.Number, v.Source = 1, BuiltIn
		g.Versions = []Version{v}
	}
	g.Name = name
	return g, err
}

func (s *shelf) list(ctx context.Context) (all []Gene, err error) {
	for _, name := range slices.Sorted(maps.Keys(s.index)) {
		g, err := s.get(ctx, name)
		if err != nil {
			return nil, err
		}
		if g.Versions != nil {
			all = append(all, g)
		}
	}
	return all, nil
}

func (s *shelf) put(g Gene) {
	s.changed[g.Name] = &g
	s.index[g.Name] = g.Current().Triggers
	if g.Retired {
		s.index[g.Name] = nil
	}
}

func (s *shelf) remove(name string) {
	s.changed[name], s.index[name] = nil, nil
	if !isBuiltIn(name) {
		delete(s.index, name)
	}
}

// makeRoom lets a gene of this name in. A retired gene gives way, or else the longest unused of those that nobody wrote.
func (s *shelf) makeRoom(ctx context.Context, name string) error {
	if _, listed := s.index[name]; listed || len(s.index)-len(builtIn()) < maxGenes {
		return nil
	}
	all, err := s.list(ctx)
	all = slices.DeleteFunc(all, func(g Gene) bool {
		return isBuiltIn(g.Name) || !g.Retired && (g.Current().Strategy != "" || len(g.Current().Avoid) > 0)
	})
	if len(all) == 0 {
		return cmp.Or(err, hook.Refuse(i18n.Words("there are %d genes here already; remove one first", maxGenes)))
	}
	slices.SortFunc(all, func(a, b Gene) int { return a.Touched.Compare(b.Touched) })
	s.remove(all[max(0, slices.IndexFunc(all, func(g Gene) bool { return g.Retired }))].Name)
	return nil
}

func (s *shelf) effects() (effects store.Effects) {
	for name, g := range s.changed {
		write := Kind.Delete(s.scope, name)
		if g != nil {
			write = Kind.Put(s.scope, name, *g)
		}
		effects.Records = append(effects.Records, write.If(s.versions[name]))
	}
	if len(s.changed) > 0 {
		own := maps.Clone(s.index) // without what is built in, which a release may change
		maps.DeleteFunc(own, func(name string, triggers []string) bool {
			return triggers != nil && slices.Equal(triggers, builtIn()[name].Triggers)
		})
		effects.Records = append(effects.Records, indexes.Put(s.scope, "", own).If(s.versions[""]))
	}
	return effects
}
