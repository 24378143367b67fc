// Package control notices when a turn is stuck, and steers or stops it. Rules decide that something is wrong
// and which actions are allowed; a bandit only chooses among those. A turn's state is all in its entries.
//
// Start at Guard.review: steps.go reads the entries, rules.go measures them and offers actions, learn.go picks one,
// and rewards the picks once the turn has ended, and explain.go puts them into words.
package control

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"math/rand/v2"
	"slices"
	"sync/atomic"

	"magpie/agent/budget"
	"magpie/internal/feature"
	"magpie/internal/i18n"
	"magpie/store"
)

// Guard reviews turns. It is safe for concurrent use.
type Guard struct {
	Store store.Store
	// MaxSteps and MaxTokens bound one turn. Zero is no bound.
	MaxSteps, MaxTokens int
	Log                 *slog.Logger
	// Seed, unless 0, makes the choices repeatable.
	Seed  uint64
	draws atomic.Uint64
}

// Feature brings the guard's hooks, the chore in which it learns, and /why.
func (g *Guard) Feature() feature.Feature {
	return feature.Feature{
		Name:  "control",
		Ops:   []feature.Op{{Command: "why", Run: g.why, Help: i18n.Text("Show the last turn's steps, decisions and cost")}},
		Kinds: []feature.Kind{feature.NewChore(chore, g.learn)},
		Hooks: feature.Hooks{Allow: allow, Review: g.review, After: g.after},
	}
}

// review returns nil while the turn goes well, and then uses neither the store nor randomness.
func (g *Guard) review(ctx context.Context, step feature.Step) *feature.Verdict {
	entries := step.Entries
	steps, _ := readSteps(recent(entries))
	f := measure(steps, step.Fill)
	switch count, spend := budget.TurnCost(entries); {
	case g.MaxSteps > 0 && count >= g.MaxSteps:
		return stopAtLimit(stepLimit, i18n.Words("I stopped after %d steps without finishing.", count), entries)
	case g.MaxTokens > 0 && spend.Tokens() >= int64(g.MaxTokens):
		return stopAtLimit(tokenBudget, i18n.Words("I stopped without finishing, as one turn may use only %d tokens.", g.MaxTokens), entries)
	case f.idle < leastPatience && f.repeats < hintAt:
		return nil
	}
	if last := steps[len(steps)-1].remedy.Action; last != "" && last != terminate {
		return nil // the step was reviewed before a restart
	}
	patience := patienceOf(entries)
	if patience > 0 && diagnose(f, patience) == "" {
		return nil
	}
	c, _, err := learned.Get(ctx, g.Store, "", learnedName)
	if err != nil {
		g.Log.Warn("the guard's counts cannot be read, so it goes by its prior", "error", err)
	}
	remedy := decide(c, g.random(), f, patience)
	if remedy.Action == terminate {
		return &feature.Verdict{Remedy: remedy, Stop: stuckReport(remedy.Rule, f, entries)}
	}
	return &feature.Verdict{Remedy: remedy, Hint: hint(remedy, f), Compress: remedy.Action == compress}
}

// decide chooses a remedy, and first the turn's patience if that is still 0.
func decide(c counts, r *rand.Rand, f measures, patience int) store.Remedy {
	remedy := store.Remedy{Action: carryOn}
	if patience == 0 {
		patience = c.patience(r)
		remedy.Patience = patience
	}
	remedy.Rule = diagnose(f, patience)
	if remedy.Rule == "" {
		return remedy
	}
	actions := candidates(remedy.Rule, f)
	remedy.Action = c.action(r, remedy.Rule, f, actions)
	remedy.Sampled = len(actions) > 1
	if remedy.Action == redirect && setsAside(remedy.Rule, f) {
		remedy.Aside = f.blocker.tool
	}
	return remedy
}

func (g *Guard) random() *rand.Rand {
	seed := g.Seed
	if seed == 0 {
		seed = rand.Uint64()
	}
	return rand.New(rand.NewPCG(seed, g.draws.Add(1)))
}

// patienceOf is a turn's patience, or 0 if it has not needed one.
func patienceOf(entries []store.Entry) int {
	for _, e := range entries {
		if e.Remedy != nil && e.Remedy.Patience > 0 {
			return e.Remedy.Patience
		}
	}
	return 0
}

// allow refuses a tool that is set aside, and a call that keeps giving the same result.
func allow(entries []store.Entry, next store.Call) error {
	for _, e := range slices.Backward(entries) {
		if e.Role == store.Assistant {
			if !e.ByModel() {
				return nil
			}
			break
		}
	}
	steps, results := readSteps(recent(entries))
	for _, s := range steps[max(0, len(steps)-1-asideFor):] {
		if s.remedy.Aside != "" && s.remedy.Aside == next.Name {
			return errors.New(refusal + "the tool is set aside for now, as it kept giving nothing; use another, or tell the person what blocks you")
		}
	}
	if c := (call{next.Name, canonical(next.Args)}); results.stale[c] && results.latest[c].repeats >= refuseAt-1 {
		return fmt.Errorf(refusal+"it has given the same result %d times; do something else, or answer with what you have", refuseAt-1)
	}
	return nil
}
