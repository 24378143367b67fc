package control

import (
	"encoding/json"
	"math/rand/v2"
	"os"
	"strings"
	"testing"

	"magpie/agent/marks"
	"magpie/internal/feature"
)

// A trace has a call in each step, and marks a failure with "Error: ".
func TestReplayStopsNoSolvedRun(t *testing.T) {
	data, err := os.ReadFile("../../../shared/data/traces.jsonl")
	if err != nil {
		t.Skip("the traces are absent:", err)
	}
	type tally struct{ runs, calls, hinted, refused, stopped, saved int }
	for name, c := range map[string]counts{"the prior": {}, "most impatient": favouring(2, terminate, redirect), "most patient": favouring(5, carryOn, retry)} {
		g, tallies := guardWith(1, c), map[bool]*tally{true: {}, false: {}}
		for line := range strings.Lines(string(data)) {
			var run struct {
				Solved bool
				Turns  [][]struct{ Tool, Args, Result string }
			}
			if err := json.Unmarshal([]byte(line), &run); err != nil {
				t.Fatal(err)
			}
			sum, hinted, stopped := tallies[run.Solved], false, false
			for _, calls := range run.Turns {
				u := begin(g).play(t, upTo(len(calls), func(i int) []move {
					if rest, ok := strings.CutPrefix(calls[i].Result, "Error: "); ok {
						return one(calls[i].Tool, calls[i].Args, marks.Failure+rest)
					}
					return one(calls[i].Tool, calls[i].Args, calls[i].Result)
				}))
				for _, v := range u.verdicts {
					hinted = hinted || v.Hint != ""
				}
				stopped = stopped || u.stop != ""
				sum.calls, sum.refused, sum.saved = sum.calls+len(calls), sum.refused+len(u.refused), sum.saved+max(0, len(calls)-u.requests)
			}
			sum.runs, sum.hinted, sum.stopped = sum.runs+1, sum.hinted+int(indicator(hinted)), sum.stopped+int(indicator(stopped))
		}
		t.Logf("%s: solved %+v, others %+v", name, *tallies[true], *tallies[false])
		if solved := tallies[true]; solved.runs != 49 || solved.stopped+solved.refused > 0 {
			t.Errorf("%s: solved runs were hindered: %+v", name, *solved)
		}
	}
}

// phases are the chances that a remedy frees the simulated model, and for how many turns they hold.
var phases = []struct {
	turns int
	rates map[string]float64
}{
	{500, map[string]float64{retry: 0.15, redirect: 0.35, compress: 0.7}},
	{1000, map[string]float64{retry: 0.7, redirect: 0.35, compress: 0.15}},
}

// simulate plays turns in which a model repeats one call until a remedy frees it. choose, if given, overrules the bandit.
// It returns the share of turns that were answered, and by phase how often the last 100 began with the best remedy.
func simulate(t *testing.T, choose func(*rand.Rand) string) (answered float64, bestFirst []int) {
	g, r, turns := guardWith(1, counts{}), rand.New(rand.NewPCG(1, 0)), 0
	for _, phase := range phases {
		hits := 0
		for n := range phase.turns {
			u := begin(g)
			u.saturation = 0.7
			u.tamper = func(v *feature.Verdict) {
				if choose != nil && v.Stop.IsZero() {
					v.Remedy.Action = choose(r)
				}
			}
			u.play(t, func(i int) []move {
				if v := u.verdicts[i]; v != nil && r.Float64() < phase.rates[v.Remedy.Action] {
					return nil
				}
				return same(i)
			})
			if choose == nil {
				u.teach(t)
			}
			if n >= phase.turns-100 && phase.rates[u.verdicts[hintAt].Remedy.Action] == 0.7 {
				hits++
			}
			answered, turns = answered+indicator(u.stop == ""), turns+1
		}
		bestFirst = append(bestFirst, hits)
	}
	return answered / float64(turns), bestFirst
}

func TestSimulatedBanditBeatsFixedAndRandomChoicesAndFollowsAChange(t *testing.T) {
	actions := []string{retry, redirect, compress}
	rivals := map[string]func(*rand.Rand) string{"random": func(r *rand.Rand) string { return actions[r.IntN(len(actions))] }}
	for _, action := range actions {
		rivals["always "+action] = func(*rand.Rand) string { return action }
	}
	bandit, bestFirst := simulate(t, nil)
	t.Logf("the bandit answers %.3f; best remedy first in %v of a phase's last 100 turns", bandit, bestFirst)
	if min(bestFirst[0], bestFirst[1]) < 90 {
		t.Error("the bandit has not settled on the best remedy")
	}
	for name, choose := range rivals {
		rival, _ := simulate(t, choose)
		if t.Logf("%s answers %.3f", name, rival); rival >= bandit {
			t.Errorf("%s is as good as the bandit", name)
		}
	}
}
