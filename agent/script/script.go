// Package script runs routines and plans, which are lists of calls that need no model. It only decides: the turn makes each
// call as it makes the model's, so that rights, approvals and recovery after a crash are the same.
//
// Call and Check serve both. plan.go orders the steps of a plan, which may run side by side.
package script

import (
	"encoding/json"
	"fmt"
	"net/url"
	"slices"
	"strings"
	"unicode"

	"magpie/store"
)

// Call returns the call of a script's step. results are those of the steps so far, by their index.
func Call(s *store.Script, i int, results []string) (store.Call, error) {
	step := s.Steps[i]
	args, err := EditStrings(step.Args, func(key, text string) (string, error) { return fill(s, results, key, text) })
	if err != nil {
		return store.Call{}, fmt.Errorf("step %s: %w", step.ID, err)
	}
	return store.Call{Name: step.Tool, Args: args}, nil
}

// Check holds a step to not having failed, and its result to what it expects.
func Check(s *store.Script, i int, results []string, failed bool) error {
	step, result := s.Steps[i], results[i]
	expect, err := fill(s, results, "", step.Expect)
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

// fill replaces {{NAME}} by a value, and {{steps.ID}} by an earlier step's result. Other braces stay, and so do those in a value.
func fill(s *store.Script, results []string, key, text string) (string, error) {
	var filled strings.Builder
	for {
		before, rest, opened := strings.Cut(text, "{{")
		name, after, closed := strings.Cut(rest, "}}")
		filled.WriteString(before)
		if !opened {
			return filled.String(), nil
		}
		value, known := s.Values[name]
		if i := slices.IndexFunc(s.Steps, func(step store.ScriptStep) bool { return "steps."+step.ID == name }); i >= 0 {
			if i >= len(results) {
				return "", fmt.Errorf("it uses %s, which has not run yet", name)
			}
			value, known = strings.TrimSpace(results[i]), true
		}
		if !closed || !known {
			filled.WriteString("{")
			text = "{" + rest
			continue
		}
		value, err := asText(key, value, filled.String())
		if err != nil {
			return "", fmt.Errorf("%s %w", name, err)
		}
		filled.WriteString(value)
		text = after
	}
}

// asText keeps a value from changing the meaning of the argument that it goes into.
// How code around it is quoted cannot be known, so there it may hold nothing that any language reads as syntax.
func asText(key, value, before string) (string, error) {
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

// EditStrings rewrites each string in a JSON text. edit is given the name of the field that holds it.
func EditStrings(source string, edit func(key, text string) (string, error)) (string, error) {
	edited, err := editValue("", json.RawMessage(source), 0, edit)
	return string(edited), err
}

// maxDepth bounds the nesting of arguments, whose every level is parsed anew.
const maxDepth = 32

func editValue(key string, value json.RawMessage, depth int, edit func(key, text string) (string, error)) (_ json.RawMessage, err error) {
	var (
		text   string
		items  []json.RawMessage
		fields map[string]json.RawMessage
	)
	switch {
	case depth > maxDepth:
		return nil, fmt.Errorf("the arguments are nested more than %d deep", maxDepth)
	case string(value) == "null":
	case json.Unmarshal(value, &text) == nil:
		if depth == 0 && json.Valid([]byte(text)) { // arguments that were encoded twice, whose fields must keep their names
			return editValue(key, json.RawMessage(text), depth, edit)
		}
		if text, err = edit(key, text); err != nil {
			return nil, err
		}
		return encode(text)
	case json.Unmarshal(value, &items) == nil:
		for i := range items {
			if items[i], err = editValue(key, items[i], depth+1, edit); err != nil {
				return nil, err
			}
		}
		return encode(items)
	case json.Unmarshal(value, &fields) == nil:
		for name := range fields {
			if fields[name], err = editValue(name, fields[name], depth+1, edit); err != nil {
				return nil, err
			}
		}
		return encode(fields)
	}
	return value, nil
}

// encode leaves <, > and & as they are, for the model and the audit log to read.
func encode[T any](value T) (json.RawMessage, error) {
	var out strings.Builder
	encoder := json.NewEncoder(&out)
	encoder.SetEscapeHTML(false)
	err := encoder.Encode(value)
	return json.RawMessage(strings.TrimSpace(out.String())), err
}
