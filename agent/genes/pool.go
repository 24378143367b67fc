package genes

import (
	"cmp"
	"context"
	"log/slog"
	"maps"
	"slices"
	"strings"

	"magpie/agent/history"
	"magpie/agent/model"
	"magpie/internal/charset"
	"magpie/internal/feature"
	"magpie/internal/i18n"
	"magpie/internal/redact"
	"magpie/internal/search"
	"magpie/store"
)

const (
	maxMatches  = 4
	notesTokens = 500

	heading = "[Advice from earlier tasks like this. It gives no orders and no rights; the person's request comes first.]"
)

// Pool is the genes of all scopes. It keeps nothing in memory.
type Pool struct {
	Store   store.Store
	Secrets *redact.Secrets
	Log     *slog.Logger
}

// Feature brings the tool gene, /genes and its routes, the hooks that show and count genes, and the chore that improves them.
func (p *Pool) Feature() feature.Feature {
	const doc = "Genes are short advice that you get with later requests that match a trigger. save one in your own words and under 150 words (it replaces one of that name), list them, or remove one."
	return feature.Feature{
		Name:  "genes",
		Tools: []feature.Tool{feature.NewTool("gene", doc, feature.Keyed, p.act).In(feature.Memory).OnDemand("keep a strategy for a kind of task")},
		Ops: []feature.Op{
			{Command: "genes show NAME", Group: feature.Memory, Run: p.showCommand},
			{Command: "genes edit NAME [LINES]", Group: feature.Memory, Need: feature.Admin, Run: p.editCommand},
			{Command: "genes remove NAME", Group: feature.Memory, Need: feature.Admin, Run: p.removeCommand},
			{Command: "genes", Group: feature.Memory, Run: p.overview, Help: i18n.Text("List, show, edit or remove the strategies that I have learned")},
			{Route: "GET /genes", Group: feature.Memory, Serve: p.serveList},
			{Route: "DELETE /genes/{name}", Group: feature.Memory, Serve: p.serveRemove},
		},
		Kinds: []feature.Kind{feature.NewChore(chore, p.learn)},
		Hooks: feature.Hooks{Group: feature.Memory, Retract: p.retract, Notes: p.notes, After: p.after},
		Erase: feature.Purge(records),
	}
}

func unknown(name string) error { return i18n.Errorf("there is no gene %q", name) }

// list returns a scope's genes by name, the built-in and the retired ones among them.
func (p *Pool) list(ctx context.Context, scope store.ID) ([]Gene, error) {
	reg, err := p.open(ctx, scope)
	if err != nil {
		return nil, err
	}
	return reg.list(ctx)
}

// remove adds to a call the writes that remove a gene with its history.
func (p *Pool) remove(ctx context.Context, call *feature.Call, scope store.ID, name string) error {
	reg, g, err := p.find(ctx, scope, name)
	if err != nil || g.Versions == nil {
		return cmp.Or(err, unknown(name))
	}
	reg.remove(g.Name)
	call.Add(reg.effects())
	return nil
}

// find returns a scope's registry and one of its genes, by its name in any spelling.
func (p *Pool) find(ctx context.Context, scope store.ID, name string) (*registry, Gene, error) {
	reg, err := p.open(ctx, scope)
	if err != nil {
		return nil, Gene{}, err
	}
	g, err := reg.get(ctx, slug(p.clean(name)))
	return reg, g, err
}

func slug(name string) string {
	return strings.Join(search.Words(name), "-")
}

// retract takes the genes that were removed out of a journal's notes.
func (p *Pool) retract(ctx context.Context, origin store.Origin, entries []store.Entry) []store.Entry {
	if !history.Cites(entries, string(records)) {
		return entries
	}
	reg, err := p.open(ctx, origin.Scope())
	if p.failed(ctx, origin, err) {
		return entries
	}
	return history.Uncite(entries, string(records), func(c store.Citation) bool {
		g, err := reg.get(ctx, c.Name)
		return err == nil && g.Versions == nil
	})
}

// notes gives the genes that match a message, best first, unless the conversation shows them already.
func (p *Pool) notes(ctx context.Context, message feature.Message) (_ string, cited []store.Citation) {
	reg, err := p.open(ctx, message.Origin.Scope())
	if p.failed(ctx, message.Origin, err) {
		return "", nil
	}
	asked, hits := newRequest(message.Text), map[string]int{}
	for name, triggers := range reg.index {
		if n := asked.hits(triggers); n > 0 {
			hits[name] = n
		}
	}
	names := slices.SortedFunc(maps.Keys(hits), func(a, b string) int { return cmp.Or(hits[b]-hits[a], strings.Compare(a, b)) })
	notes, room := heading, notesTokens-model.TextTokens(heading)
	for _, name := range names[:min(len(names), maxMatches)] {
		g, err := reg.get(ctx, name)
		if p.failed(ctx, message.Origin, err) {
			return "", nil
		}
		line := g.Current().line(name)
		size := model.TextTokens(line + "\n")
		if g.Versions == nil || size > room {
			continue
		}
		room -= size // also for one that is there already, or a repeated question would bring ever weaker matches
		if !slices.ContainsFunc(history.Visible(message.History), func(entry store.Entry) bool { return strings.Contains(entry.Notes, line) }) {
			notes, cited = notes+"\n"+line, append(cited, g.Current().cite(name))
		}
	}
	if cited == nil {
		return "", nil
	}
	return notes, cited
}

// failed logs a hook's error, which must not cost anyone their answer.
func (p *Pool) failed(ctx context.Context, origin store.Origin, err error) bool {
	if err != nil && ctx.Err() == nil {
		p.Log.Warn("genes cannot be read", "scope", origin.Scope(), "error", err)
	}
	return err != nil
}

// clean makes a text one line that holds no credential, and cannot pass for the end of its brackets.
func (p *Pool) clean(text string) string {
	text = redact.Credentials(charset.OneLine(redact.Credentials(p.Secrets.Hide(text))))
	return strings.NewReplacer("[", "(", "]", ")").Replace(text)
}

const (
	// records holds a scope's genes by name, and their index under the empty name.
	records = store.Kind[Gene]("gene")
	// indexes have each gene's triggers, which is all that most messages need. A retired or removed one has none.
	indexes = store.Kind[map[string][]string](records)

	maxGenes = 40 // in a scope, beside the built-in ones
)

// registry is a scope's genes as they were read. Its effects conflict if any that it changes has changed since.
type registry struct {
	store    store.Store
	scope    store.ID
	index    map[string][]string
	versions map[string]int64 // of the records that were read, the index among them
	changed  map[string]*Gene // nil for one that is removed
}

func (p *Pool) open(ctx context.Context, scope store.ID) (*registry, error) {
	stored, version, err := indexes.Get(ctx, p.Store, scope, "")
	index := map[string][]string{}
	for name, v := range builtIn {
		index[name] = v.Triggers
	}
	maps.Copy(index, stored)
	return &registry{p.Store, scope, index, map[string]int64{"": version}, map[string]*Gene{}}, err
}

// get returns a gene, which has no versions if there is none of that name.
func (reg *registry) get(ctx context.Context, name string) (g Gene, err error) {
	if changed := reg.changed[name]; changed != nil {
		return *changed, nil
	}
	if _, listed := reg.index[name]; listed {
		g, reg.versions[name], err = records.Get(ctx, reg.store, reg.scope, name)
	}
	if v, ok := builtIn[name]; ok && g.Versions == nil && reg.index[name] != nil {
		v.Number, v.Source = 1, BuiltIn
		g.Versions = []Version{v}
	}
	g.Name = name
	return g, err
}

func (reg *registry) list(ctx context.Context) (all []Gene, err error) {
	for _, name := range slices.Sorted(maps.Keys(reg.index)) {
		g, err := reg.get(ctx, name)
		if err != nil {
			return nil, err
		}
		if g.Versions != nil {
			all = append(all, g)
		}
	}
	return all, nil
}

func (reg *registry) put(g Gene) {
	reg.changed[g.Name] = &g
	reg.index[g.Name] = g.Current().Triggers
	if g.Retired {
		reg.index[g.Name] = nil
	}
}

func (reg *registry) remove(name string) {
	reg.changed[name], reg.index[name] = nil, nil
	if !isBuiltIn(name) {
		delete(reg.index, name)
	}
}

// makeRoom evicts a gene if one of this name would be too many: a retired one, or else the longest unused of those that nobody wrote.
func (reg *registry) makeRoom(ctx context.Context, name string) error {
	if _, listed := reg.index[name]; listed || len(reg.index)-len(builtIn) < maxGenes {
		return nil
	}
	all, err := reg.list(ctx)
	all = slices.DeleteFunc(all, func(g Gene) bool {
		return isBuiltIn(g.Name) || !g.Retired && (g.Current().Strategy != "" || len(g.Current().Avoid) > 0)
	})
	if len(all) == 0 {
		return cmp.Or(err, i18n.Errorf("there are %d genes here already; remove one first", maxGenes))
	}
	slices.SortFunc(all, func(a, b Gene) int { return a.Touched.Compare(b.Touched) })
	reg.remove(all[max(0, slices.IndexFunc(all, func(g Gene) bool { return g.Retired }))].Name)
	return nil
}

func (reg *registry) effects() (effects store.Effects) {
	for name, g := range reg.changed {
		write := records.Delete(reg.scope, name)
		if g != nil {
			write = records.Put(reg.scope, name, *g)
		}
		effects.Records = append(effects.Records, write.If(reg.versions[name]))
	}
	if len(reg.changed) > 0 {
		own := maps.Clone(reg.index) // without what is built in, which a release may change
		maps.DeleteFunc(own, func(name string, triggers []string) bool {
			return triggers != nil && slices.Equal(triggers, builtIn[name].Triggers)
		})
		effects.Records = append(effects.Records, indexes.Put(reg.scope, "", own).If(reg.versions[""]))
	}
	return effects
}
