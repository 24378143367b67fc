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
	var placed []string
	for len(placed) < len(s.Steps) {
		i := slices.IndexFunc(s.Steps, func(step store.ScriptStep) bool {
			return !slices.Contains(placed, step.ID) && !slices.ContainsFunc(step.After, func(id string) bool { return !slices.Contains(placed, id) })
		})
		if i < 0 {
			return fmt.Errorf("the steps wait for each other in a circle; only %d of them could run", len(placed))
		}
		placed = append(placed, s.Steps[i].ID)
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
		state := map[store.StepState]string{"": "was skipped", store.Running: "was cut short, with an unknown outcome", store.Asking: "was not approved",
			store.Worked: "worked:\n" + step.Result, store.Missed: "missed: " + step.Result}[step.State]
		lines, worked = append(lines, fmt.Sprintf("[Step %s (%s)] %s", step.ID, step.Tool, state)), worked && step.State == store.Worked
	}
	return strings.Join(lines, "\n"), worked
}
