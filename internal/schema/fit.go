package schema

import (
	"cmp"
	"encoding/json"
	"fmt"
	"maps"
	"reflect"
	"slices"
	"strings"

	"magpie/internal/charset"
)

// Fit changes only what the schema would reject: it converts a value that is written as another type, and
// drops an optional one that is blank. What still does not fit is returned as it is, with an error for the model.
func (s *Schema) Fit(args map[string]json.RawMessage) (map[string]json.RawMessage, error) {
	object := *s
	object.Type = typeNamed("object")
	value, err := fitter{}.fit(&object, "", Encode(args))
	fitted := map[string]json.RawMessage{}
	_ = json.Unmarshal(value, &fitted) // an object stays one
	return fitted, err
}

// Closed returns the schema, which now refuses other arguments than its properties, if it has any.
func (s *Schema) Closed() *Schema {
	s.closed = len(s.Properties) > 0
	return s
}

// fitter walks a value and its schema together.
type fitter struct {
	builtIn bool // every blank option is dropped, and the tool itself refuses a value outside an enum
	exact   bool // nothing is converted or dropped
}

// fit returns a value as near to the schema as it gets. The path names it in errors.
func (f fitter) fit(s *Schema, path string, value json.RawMessage) (json.RawMessage, error) {
	if s == nil || s.Nullable && kindOf(value) == "null" {
		return value, nil
	}
	fitted, err := f.choose(s, path, value)
	if err != nil {
		return fitted, err
	}
	fitted, typed := f.convert(s, fitted)
	fitted, listed := f.match(s.Enum, fitted)
	if !typed || !listed && !f.builtIn {
		return value, s.misfit(path)
	}
	switch kindOf(fitted) {
	case "array":
		fitted, err = f.items(s, path, fitted)
	case "object":
		if len(s.Properties) > 0 || len(s.Required) > 0 || s.others != nil || s.closed {
			var members map[string]json.RawMessage
			_ = json.Unmarshal(fitted, &members) // it is an object
			members, err = f.members(s, path, members)
			fitted = Encode(members)
		}
	}
	if err == nil && s.refusesBlank(fitted) {
		err = fmt.Errorf("the argument %s cannot be %s; give %s", cmp.Or(path, "list"), fitted, s.expected())
	}
	return fitted, err
}

// choose fits a value to an alternative that takes it as it is, or else to the first that takes it converted.
func (f fitter) choose(s *Schema, path string, value json.RawMessage) (json.RawMessage, error) {
	if len(s.AnyOf) == 0 {
		return value, nil
	}
	nearest, problem := value, error(nil)
	for _, pass := range slices.Compact([]fitter{{exact: true}, f}) {
		for _, choice := range s.AnyOf {
			fitted, err := pass.fit(choice, path, value)
			if err == nil {
				return fitted, nil
			}
			// An alternative of the right type can say which of its parts is wrong.
			if kind := kindOf(fitted); pass == f && problem == nil && (kind == "object" || kind == "array") && cmp.Or(choice.kind(), kind) == kind {
				nearest, problem = fitted, err
			}
		}
	}
	return nearest, cmp.Or(problem, s.misfit(path))
}

// match finds a value in an enum, or else the only member that reads like it.
func (f fitter) match(enum []json.RawMessage, value json.RawMessage) (json.RawMessage, bool) {
	var alike []json.RawMessage
	for _, member := range enum {
		if reflect.DeepEqual(decoded(member), decoded(value)) {
			return value, true
		}
		if !f.exact && strings.EqualFold(textOf(member), strings.TrimSpace(textOf(value))) {
			alike = append(alike, member)
		}
	}
	if len(alike) == 1 {
		return alike[0], true
	}
	return value, len(enum) == 0
}

func (f fitter) items(s *Schema, path string, list json.RawMessage) (_ json.RawMessage, problem error) {
	items := itemsOf(list)
	for i, item := range items {
		schema := s.Items
		if i < len(s.PrefixItems) {
			schema = s.PrefixItems[i]
		}
		fitted, err := f.fit(schema, fmt.Sprintf("%s[%d]", path, i), item)
		items[i], problem = fitted, cmp.Or(problem, err)
	}
	return Encode(items), problem
}

func (f fitter) members(s *Schema, path string, given map[string]json.RawMessage) (map[string]json.RawMessage, error) {
	if path != "" {
		path += "."
	}
	kept := map[string]json.RawMessage{}
	var problem error
	for _, name := range slices.Sorted(maps.Keys(given)) {
		value, property, required := given[name], s.Properties[name], slices.Contains(s.Required, name)
		if f.builtIn && (name == IntentArg || kindOf(value) == "null" || !required && s.unused(name, given)) {
			continue
		}
		fitted, err := f.fit(cmp.Or(property, s.others), path+name, value)
		if property == nil && s.closed {
			known := cmp.Or(strings.Join(slices.Sorted(maps.Keys(s.Properties)), ", "), "none")
			err = fmt.Errorf("there is no argument %s; there are %s", path+name, known)
		}
		// A null that was written as a word is dropped too, since a real one may mean "clear it".
		rejected := err != nil || kindOf(fitted) == "null" && kindOf(value) != "null"
		if rejected && !required && !f.exact && !f.builtIn && isBlank(value) {
			continue
		}
		kept[name], problem = fitted, cmp.Or(problem, err)
	}
	for _, name := range s.Required {
		if kept[name] == nil && problem == nil {
			problem = fmt.Errorf("the argument %s is missing; give %s", path+name, s.Properties[name].expected())
		}
	}
	return kept, problem
}

// unused reports whether an option of a built-in tool was only filled in.
func (s *Schema) unused(name string, given map[string]json.RawMessage) bool {
	value, property := given[name], cmp.Or(s.Properties[name], new(Schema))
	if items := itemsOf(value); len(items) == 1 {
		value = items[0]
	}
	switch {
	case !isBlank(given[name]):
		return false
	case property.isFreeText() && kindOf(given[name]) == "string" && strings.TrimSpace(textOf(value)) != "":
		// Any text may be meant, except the word for null with which this call fills another option.
		for other, filler := range given {
			if p := s.Properties[other]; p != nil && !p.isFreeText() && isNullWord(textOf(filler)) && textOf(filler) == textOf(value) {
				return true
			}
		}
		return false
	case property.isFreeText() || property.kind() == "object":
		members, _ := decoded(unquoted(value)).(map[string]any)
		return len(members) == 0 // {"count": 0} says something
	}
	return !slices.Contains(property.meant, textOf(value)) || kindOf(given[name]) == "number" || kindOf(given[name]) == "boolean"
}

func (s *Schema) isFreeText() bool { return slices.Contains(s.meant, "*") }

// kind is the name of the type, or "" if any will do.
func (s *Schema) kind() string { return textOf(s.Type) }

func (s *Schema) misfit(path string) error {
	return fmt.Errorf("the argument %s must be %s", path, s.expected())
}

// expected describes a value that would fit, with an example.
func (s *Schema) expected() string {
	var choices []string
	switch {
	case s == nil:
		return "a value"
	case len(s.Enum) > 0:
		return "one of " + string(Encode(s.Enum))
	case s.kind() == "string" && s.Description != "": // which has a better example than any made up here
		return "a string: " + charset.Brief(s.Description, 200)
	case s.kind() == "" && len(s.AnyOf) > 0:
		for _, choice := range s.AnyOf {
			choices = append(choices, choice.expected())
		}
		return strings.Join(slices.Compact(choices), ", or ")
	}
	noun := map[string]string{"string": "a string", "integer": "a whole number", "number": "a number", "boolean": "a boolean", "array": "a list", "object": "an object"}[s.kind()]
	if noun == "" {
		return cmp.Or(s.kind(), "a value")
	}
	return noun + ", such as " + s.example()
}

func (s *Schema) example() string {
	if s == nil {
		return `"text"`
	}
	if len(s.Enum) > 0 {
		return string(s.Enum[0])
	}
	switch s.kind() {
	case "integer", "number":
		return string(Encode(cmp.Or(s.Minimum, s.Maximum, new(3.0))))
	case "boolean":
		return "true"
	case "array":
		return "[" + s.Items.example() + "]"
	case "object":
		var members []string
		for _, name := range s.Required {
			members = append(members, fmt.Sprintf("%q: %s", name, s.Properties[name].example()))
		}
		return "{" + cmp.Or(strings.Join(members, ", "), `"name": "value"`) + "}"
	}
	return `"text"`
}
