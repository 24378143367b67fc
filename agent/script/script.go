// Package script is what routines and plans share: a list of calls that needs no model, with values and
// earlier results to fill in. The turn makes each call as it makes the model's, so that rights,
// approvals and recovery after a crash are the same.
package script

import (
	"fmt"
	"net/url"
	"slices"
	"strings"
	"unicode"

	"magpie/internal/feature"
	"magpie/internal/schema"
	"magpie/store"
)

// Script is a list of calls, and how far they have come.
type Script struct {
	Name   string            `json:"name"`
	Steps  []Step            `json:"steps"`
	Values map[string]string `json:"values,omitempty"` // of its parameters
	Done   int               `json:"done,omitempty"`   // of a routine: the steps that have been started
}

// Step is one call of a script.
type Step struct {
	ID     string   `json:"id"`
	Tool   string   `json:"tool"`
	Args   string   `json:"args"`             // JSON
	Expect string   `json:"expect,omitempty"` // text that the result must hold
	After  []string `json:"after,omitempty"`  // the steps that must have worked

	State State `json:"state,omitempty"`
	// Result is as the model is shown it, or the action that waits for approval. Whole and Citations are as in store.Entry.
	Result    string           `json:"result,omitempty"`
	Whole     string           `json:"whole,omitempty"`
	Citations []store.Citation `json:"citations,omitempty"`
}

// State says how far a step has come. It is empty until that starts.
type State string

// The states.
const (
	Running   State = "running"
	Asking    State = "asking" // for approval
	Succeeded State = "worked"
	Failed    State = "missed"
)

// Output returns a step's whole result, even if the model was shown only a part.
func (step Step) Output(call *feature.Call) (string, error) {
	if step.Whole != "" {
		return call.ReadWhole(step.Whole)
	}
	return step.Result, nil
}

// Start returns a step's tool call, with the values and earlier results filled in.
func (s *Script) Start(call *feature.Call, step Step) (store.Call, error) {
	args, err := schema.EditStrings(step.Args, func(key, text string) (string, error) { return s.fill(call, key, text) })
	if err != nil {
		return store.Call{}, fmt.Errorf("step %s: %w", step.ID, err)
	}
	return store.Call{Name: step.Tool, Args: args}, nil
}

// Check returns an error if a step has failed, or if its whole result lacks the text that it expects.
func (s *Script) Check(call *feature.Call, step Step, result string, failed bool) error {
	expect, err := s.fill(call, "", step.Expect)
	switch {
	case err != nil:
		return fmt.Errorf("step %s: %w", step.ID, err)
	case failed:
		return fmt.Errorf("step %s failed", step.ID)
	case !strings.Contains(result, expect):
		return fmt.Errorf("the result of step %s lacks %q", step.ID, expect)
	}
	return nil
}

// Find returns the first step that has an id, or nil.
func (s *Script) Find(id string) *Step {
	if i := slices.IndexFunc(s.Steps, func(step Step) bool { return step.ID == id }); i >= 0 {
		return &s.Steps[i]
	}
	return nil
}

// fill replaces {{NAME}} by a value, and {{steps.ID}} by an earlier step's result. Other braces stay, and so do those in a value.
func (s *Script) fill(call *feature.Call, key, text string) (string, error) {
	var filled strings.Builder
	for {
		before, rest, opened := strings.Cut(text, "{{")
		name, after, closed := strings.Cut(rest, "}}")
		filled.WriteString(before)
		if !opened {
			return filled.String(), nil
		}
		value, known := s.Values[name]
		id, isStep := strings.CutPrefix(name, "steps.")
		if step := s.Find(id); isStep && step != nil {
			if step.State == "" {
				return "", fmt.Errorf("it uses %s, which has not run yet", name)
			}
			output, err := step.Output(call)
			if err != nil {
				return "", err
			}
			value, known = strings.TrimSpace(output), true
		}
		if !closed || !known {
			filled.WriteString("{")
			text = "{" + rest
			continue
		}
		value, err := escape(key, value, filled.String())
		if err != nil {
			return "", fmt.Errorf("%s %w", name, err)
		}
		filled.WriteString(value)
		text = after
	}
}

// escape keeps a value from changing the meaning of the argument that it goes into. In a URL it is escaped.
// In code, the quoting around it is unknown, so it is refused if it has anything that some language reads as syntax.
func escape(key, value, before string) (string, error) {
	syntax := func(r rune) bool {
		return !unicode.IsLetter(r) && !unicode.IsNumber(r) && !strings.ContainsRune(" _-.,:/@+", r)
	}
	switch {
	case key == "url" && strings.Contains(before, "?"):
		return strings.ReplaceAll(url.QueryEscape(value), "+", "%20"), nil
	case key == "url" && before != "":
		return strings.ReplaceAll(url.PathEscape(value), "%2F", "/"), nil
	case (key == "command" || key == "code" || key == "script") && strings.ContainsFunc(value, syntax):
		return "", fmt.Errorf("goes into a %s, so it may hold only letters, digits, spaces and _-.,:/@+", key)
	}
	return value, nil
}
