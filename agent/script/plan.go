package script

import (
	"encoding/json"
	"fmt"
	"path"
	"slices"
	"strings"

	"magpie/store"
)

// Order checks that the steps of a plan can all run, and makes each wait for those whose results it uses.
func Order(s *store.Script) error {
	for i := range s.Steps {
		step := &s.Steps[i]
		if step.ID == "" || find(s, step.ID) != step {
			return fmt.Errorf("step %d needs an id that no other has", i+1)
		}
		step.After = slices.DeleteFunc(step.After, func(id string) bool { return id == "" })
		for _, other := range s.Steps {
			if Quotes(*step, other.ID) && !slices.Contains(step.After, other.ID) {
				step.After = append(step.After, other.ID)
			}
		}
		for _, id := range step.After {
			if find(s, id) == nil {
				return fmt.Errorf("step %s is after %q, which is no step of this plan", step.ID, id)
			}
		}
	}
	placed := map[string]bool{}
	waits := func(id string) bool { return !placed[id] }
	for range s.Steps {
		i := slices.IndexFunc(s.Steps, func(step store.ScriptStep) bool { return waits(step.ID) && !slices.ContainsFunc(step.After, waits) })
		if i < 0 {
			return fmt.Errorf("the steps wait for each other in a circle; only %d of them could run", len(placed))
		}
		placed[s.Steps[i].ID] = true
	}
	return nil
}

func find(s *store.Script, id string) *store.ScriptStep {
	if i := slices.IndexFunc(s.Steps, func(step store.ScriptStep) bool { return step.ID == id }); i >= 0 {
		return &s.Steps[i]
	}
	return nil
}

// Ready returns the index of a step that can start now, or -1. One that depends on a miss never can.
func Ready(s *store.Script) int {
	return slices.IndexFunc(s.Steps, func(step store.ScriptStep) bool {
		blocked := func(id string) bool { return find(s, id).State != store.Worked }
		rival := func(other store.ScriptStep) bool {
			return other.State == store.Running && uses(step) != "" && uses(other) == uses(step)
		}
		return step.State == "" && !slices.ContainsFunc(step.After, blocked) && !slices.ContainsFunc(s.Steps, rival)
	})
}

// Consumed reports whether the plan itself reads a step's result, to check it or to pass it on.
func Consumed(s *store.Script, i int) bool {
	return s.Steps[i].Expect != "" || slices.ContainsFunc(s.Steps, func(step store.ScriptStep) bool { return Quotes(step, s.Steps[i].ID) })
}

// Quotes reports whether a step uses the result of the one with that id.
func Quotes(step store.ScriptStep, id string) bool {
	return strings.Contains(step.Args+step.Expect, "{{steps."+id+"}}")
}

// uses names what a step must have to itself, if anything: two edits of one file side by side would lose one.
func uses(step store.ScriptStep) string {
	if step.Tool == "browser" || step.Tool == "python" || step.Tool == "gene" {
		return step.Tool
	}
	var args struct{ Path string }
	_ = json.Unmarshal([]byte(step.Args), &args) // the call's own error says what is wrong

	_, name := path.Split(args.Path) // a file has many paths
	return name
}

// Report words a plan's state for the model, and says whether every step has worked.
func Report(s *store.Script) (text string, worked bool) {
	var lines []string
	worked = true
	for _, step := range s.Steps {
		lines = append(lines, fmt.Sprintf("[Step %s (%s)] %s", step.ID, step.Tool, outcome(step)))
		worked = worked && step.State == store.Worked
	}
	return strings.Join(lines, "\n"), worked
}

func outcome(step store.ScriptStep) string {
	switch step.State {
	case store.Running:
		return "was cut short, with an unknown outcome"
	case store.Asking:
		return "was not approved"
	case store.Worked:
		return "worked:\n" + step.Result
	case store.Missed:
		return "missed: " + step.Result
	}
	return "was skipped"
}
