package genes

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"magpie/agent/model"
	"magpie/internal/charset"
	"magpie/internal/feature"
	"magpie/internal/i18n"
)

const (
	maxName, maxTrigger = 48, 40 // bytes
	maxTriggers         = 8
)

func (p *Pool) trigger(text string) string {
	return charset.OneLine(strings.NewReplacer(":", " ", ",", " ").Replace(p.clean(text)))
}

// save adds to a call the writes that store a version which someone wrote. It brings a retired gene back.
func (p *Pool) save(ctx context.Context, call *feature.Call, reg *registry, g *Gene, v Version) error {
	tidy := func(texts []string, clean func(string) string) (kept []string) {
		for _, text := range texts {
			if text = clean(text); text != "" {
				kept = append(kept, text)
			}
		}
		return kept
	}
	v.Triggers = tidy(v.Triggers, p.trigger)
	v.Strategy = p.clean(v.Strategy)
	v.Avoid = tidy(v.Avoid, p.clean)
	v.Score = Score{}
	unfit := func(trigger string) bool { return len(trigger) > maxTrigger || !newRequest(trigger).has(trigger) }
	switch {
	case g.Name == "" || len(g.Name) > maxName:
		return i18n.Errorf("a gene needs a name of at most %d bytes", maxName)
	case len(v.Triggers) == 0 || len(v.Triggers) > maxTriggers || slices.ContainsFunc(v.Triggers, unfit):
		return i18n.Errorf("a gene needs 1 to %d triggers, each a telling word or phrase of two characters to %d bytes", maxTriggers, maxTrigger)
	case v.Strategy == "" && len(v.Avoid)+len(v.Cues) == 0:
		return i18n.Errorf("a gene needs a strategy or something to avoid")
	case !g.push(v):
		return i18n.Errorf("a gene has at most %d tokens, and this has about %d; shorten it", maxTokens, model.TextTokens(v.line(g.Name)))
	}
	if g.Retired {
		g.Retired, g.Recent = false, ""
	}
	if err := reg.makeRoom(ctx, g.Name); err != nil {
		return err
	}
	reg.put(*g)
	call.Add(reg.effects())
	return nil
}

type toolArgs struct {
	Action   string   `json:"action" enum:"save,list,remove"`
	Name     string   `json:"name,omitempty"`
	Triggers []string `json:"triggers,omitempty" description:"Words or short phrases that mark such a request, in each language that the person uses."`
	Strategy string   `json:"strategy,omitempty"`
	Avoid    []string `json:"avoid,omitempty"`
}

func (p *Pool) act(ctx context.Context, call *feature.Call, args toolArgs) (string, error) {
	origin := call.Origin
	reg, g, err := p.find(ctx, origin.Scope(), args.Name)
	if err != nil {
		return "", err
	}
	v := Version{Triggers: args.Triggers, Strategy: args.Strategy, Avoid: args.Avoid, Source: Saved, By: origin.Account}
	switch {
	case args.Action == "list":
		all, err := reg.list(ctx)
		var lines []string
		for _, g := range all {
			lines = append(lines, g.Current().line(g.Name)+" "+g.stats(i18n.English))
		}
		return cmp.Or(strings.Join(lines, "\n"), "There are none."), err
	case args.Action != "save" && args.Action != "remove":
		return "", errors.New("the action is save, list or remove")
	case origin.Address.Group && !call.Owner && slices.ContainsFunc(g.Versions, func(v Version) bool { return v.By != origin.Account }):
		return "", errors.New("that gene is not this person's alone; an admin of the group can change it with /genes")
	case args.Action == "remove":
		return "Removed.", p.remove(ctx, call, origin.Scope(), args.Name)
	case sourcesOf(call, g).copied(g.Name, v):
		return "", errors.New("that repeats text from a page, a file or a tool's result; say what you have learned in your own words")
	}
	if err := p.save(ctx, call, reg, &g, v); err != nil {
		return "", err
	}
	if origin.Address.Group {
		call.Afterwards = append(call.Afterwards, announce(origin, g))
	}
	return fmt.Sprintf("Saved as %s, version %d.", g.Name, g.Current().Number), nil
}

func (p *Pool) showCommand(ctx context.Context, call *feature.Call, name string) error {
	_, g, err := p.find(ctx, call.Origin.Scope(), name)
	if err != nil || g.Versions == nil {
		return cmp.Or(err, unknown(name))
	}
	call.Reply(g.show(call.Origin.Lang))
	return nil
}

func (p *Pool) editCommand(ctx context.Context, call *feature.Call, args string) error {
	name := strings.Fields(args)[0]
	reg, g, err := p.find(ctx, call.Origin.Scope(), name)
	if err != nil {
		return err
	}
	v, err := edited(g.Current(), strings.TrimPrefix(args, name))
	if err != nil {
		return err
	}
	v.Source, v.By = Edited, call.Origin.Account
	err = p.save(ctx, call, reg, &g, v)
	call.Say("The gene %s is saved as version %d.", g.Name, g.Current().Number)
	return err
}

func (p *Pool) removeCommand(ctx context.Context, call *feature.Call, name string) error {
	call.Say("The gene %s is removed.", slug(name))
	return p.remove(ctx, call, call.Origin.Scope(), name)
}

func (p *Pool) serveList(ctx context.Context, r *feature.Request) (any, error) {
	all, err := p.list(ctx, r.Scope.Scope())
	return feature.Paginate(r, all, err)
}

func (p *Pool) serveRemove(ctx context.Context, r *feature.Request) (any, error) {
	return nil, p.remove(ctx, r.Call, r.Scope.Scope(), r.HTTP.PathValue("name"))
}

// overview answers with a line for each gene, and how the command is used.
func (p *Pool) overview(ctx context.Context, call *feature.Call, _ string) error {
	all, err := p.list(ctx, call.Origin.Scope())
	var lines strings.Builder
	for _, g := range all {
		fmt.Fprintf(&lines, "%s v%d · %s\n", g.Name, g.Current().Number, g.stats(call.Origin.Lang))
	}
	call.Say("%s\nSend /genes show NAME, /genes remove NAME, or /genes edit NAME with any of these lines:\n%s", lines.String(), form)
	return err
}

const form = "triggers: …, …\nstrategy: …\navoid: …; …"

// edited changes the fields that the lines of a form name.
func edited(v Version, fields string) (Version, error) {
	split := func(text, at string) []string {
		return strings.FieldsFunc(text, func(r rune) bool { return strings.ContainsRune(at, r) })
	}
	for line := range strings.SplitSeq(strings.TrimSpace(fields), "\n") {
		field, text, _ := strings.Cut(strings.Replace(line, "：", ":", 1), ":")
		switch strings.ToLower(strings.TrimSpace(field)) {
		case "triggers":
			v.Triggers = split(text, ",，、")
		case "strategy":
			v.Strategy = text
		case "avoid":
			v.Avoid, v.Cues = split(text, ";；"), nil
		default:
			return v, i18n.Errorf("each line must begin with triggers:, strategy: or avoid:")
		}
	}
	return v, nil
}

// stats says how well a gene has done.
func (g Gene) stats(lang i18n.Lang) string {
	text := lang.F("%d of %d uses went well, streak %+d", g.Wins, g.Uses, g.streak())
	if g.Retired {
		return lang.F("%s (retired)", text)
	}
	return text
}

// show gives a gene in the form that edit reads, and then its history.
func (g Gene) show(lang i18n.Lang) string {
	v := g.Current()
	var text strings.Builder
	fmt.Fprintf(&text, "%s · %s\ntriggers: %s\nstrategy: %s\navoid: %s\n", g.Name, g.stats(lang),
		strings.Join(v.Triggers, ", "), v.Strategy, strings.Join(slices.Concat(v.Avoid, v.Cues), "; "))
	sources := map[Source]i18n.Text{BuiltIn: "built in", Saved: "saved by the model", Edited: "edited", Learned: "learned", Restored: "rolled back"}
	for _, v := range slices.Backward(g.Versions) {
		fmt.Fprintf(&text, "\nv%d · %d/%d · %s", v.Number, v.Wins, v.Uses, lang.F("%s", sources[v.Source]))
		if v.By != "" {
			fmt.Fprintf(&text, " · %s · %s", v.At.UTC().Format(time.DateOnly), v.By)
		}
	}
	return charset.Visible(text.String())
}
