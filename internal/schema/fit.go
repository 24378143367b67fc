package schema

import (
	"cmp"
	"encoding/json"
	"fmt"
	"maps"
	"math/big"
	"reflect"
	"regexp"
	"slices"
	"strings"

	"github.com/google/jsonschema-go/jsonschema"
	"go.yaml.in/yaml/v3"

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

// Closed makes the schema refuse arguments other than its properties, unless it has none, and returns it.
func (s *Schema) Closed() *Schema {
	s.closed = len(s.Properties) > 0
	return s
}

// fitter walks a value and its schema together.
type fitter struct {
	builtIn bool // every blank option is dropped, and the tool itself refuses a value outside an enum
	exact   bool // nothing is converted or dropped
}

// fit converts a value to the schema as far as it can. The path names the value in errors.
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
		return value, s.mismatch(path)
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

// choose fits a value to one of the alternatives: the first that accepts it unchanged, or else the first that accepts it converted.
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
	return nearest, cmp.Or(problem, s.mismatch(path))
}

// match finds a value in an enum, or else the only member that equals it apart from case, quotes and spaces.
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
		if f.builtIn && (name == IntentArg || kindOf(value) == "null" || !required && s.isFiller(name, given)) {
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

// isFiller reports whether the model gave an optional argument of a built-in tool only to fill it in.
func (s *Schema) isFiller(name string, given map[string]json.RawMessage) bool {
	value, property := given[name], cmp.Or(s.Properties[name], new(Schema))
	if items := itemsOf(value); len(items) == 1 {
		value = items[0]
	}
	switch {
	case !isBlank(given[name]):
		return false
	case property.isFreeText() && kindOf(given[name]) == "string" && strings.TrimSpace(textOf(value)) != "":
		// Any text may be a real value, except a word for null that this call also uses to fill another argument.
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

func (s *Schema) mismatch(path string) error {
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
	case s.kind() == "string" && s.Description != "": // the description has a better example than a made-up one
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

// Values stay JSON text throughout, so that a number keeps its digits and an object its order.

var (
	decimal = regexp.MustCompile(`^[+-]?(\d{1,400}(\.\d{0,400})?|\.\d{1,400})([eE][+-]?\d{1,3})?$`)
	// zero matches a zero number, length of time or date. It leaves out 00:00, which is midnight.
	zero = regexp.MustCompile(`^(p?(t?0+(\.0+)? ?([nuµm]?s|[mhdwy]|(sec|second|min|minute|hr|hour|day|week)s?|秒|分钟?|小时|天)? ?)+|(0000-00-00|0001-01-01)([t ][0:.]+z?)?)$`)
	// brokenList matches the start of a text that was meant as a list, rather than as a list's only item.
	brokenList = regexp.MustCompile(`^\[\s*["'{]`)
	booleans   = map[string]string{"true": "true", "yes": "true", "1": "true", "false": "false", "no": "false", "0": "false"}
	// strictFormats are the formats that a blank value never satisfies.
	strictFormats = []string{"date", "date-time", "time", "duration", "email", "uri", "url", "uuid", "ipv4", "ipv6"}
)

// convert gives a value the schema's type, if it reads as one.
func (f fitter) convert(s *Schema, value json.RawMessage) (json.RawMessage, bool) {
	want, kind := s.kind(), kindOf(value)
	switch {
	case want == "" || want == kind:
		return value, true
	case f.exact && (want != "integer" || kind != "number"):
		return value, false
	case kind == "null":
		return value, false
	}
	text := strings.TrimSpace(textOf(value))
	if items := itemsOf(value); len(items) == 1 && !s.isFreeText() && want != "null" && kindOf(items[0]) != "array" && (want == "object" || kindOf(items[0]) != "object") {
		return f.convert(s, items[0])
	}
	switch want {
	case "string":
		return Encode(text), kind == "number" || s.isFreeText() || !f.builtIn && text != "[]" && text != "{}"
	case "integer", "number":
		return asNumber(text, want == "integer")
	case "boolean":
		word, known := booleans[strings.ToLower(text)]
		return json.RawMessage(word), known
	case "array":
		return asList(s, value)
	case "object":
		return unquoted(value), kindOf(unquoted(value)) == "object"
	}
	return json.RawMessage("null"), text == "" || isNullWord(text)
}

func asNumber(text string, whole bool) (json.RawMessage, bool) {
	if !decimal.MatchString(text) {
		return nil, false
	}
	if !whole && json.Valid([]byte(text)) {
		return json.RawMessage(text), true
	}
	number, _ := new(big.Rat).SetString(text)
	digits, _ := number.FloatPrec()
	return json.RawMessage(number.FloatString(digits)), !whole || number.IsInt()
}

// asList reads a list that is written in a string, as JSON or as Python prints one. Any other value is the only item.
func asList(s *Schema, value json.RawMessage) (json.RawMessage, bool) {
	if list := unquoted(value); kindOf(list) == "array" {
		return list, true
	}
	text := strings.TrimSpace(textOf(value))
	if brokenList.MatchString(text) {
		var items []string // YAML reads single quotes, but not the escapes between them
		ok := !strings.Contains(text, `\`) && strings.HasSuffix(text, "]") && yaml.Unmarshal([]byte(text), &items) == nil
		return Encode(items), ok
	}
	counts := s.Items != nil && (s.Items.kind() == "integer" || s.Items.kind() == "number") && text == "0"
	return Encode([]json.RawMessage{value}), !isBlank(value) || counts || slices.Contains(s.meant, text)
}

// isBlank reports whether a value is a filler: one that models give to an optional argument that they do not use.
func isBlank(value json.RawMessage) bool { return blank(decoded(value)) }

// Blank is isBlank for a tool that must judge its free text itself. An object with a member is never blank.
func Blank(text string) bool { return !strings.Contains(text, ":") && blank(text) }

func blank(value any) bool {
	switch value := value.(type) {
	case string:
		if inner := unquoted(Encode(value)); kindOf(inner) == "array" || kindOf(inner) == "object" {
			return isBlank(inner)
		}
		word := strings.ToLower(strings.Trim(value, " \t\r\n\u00a0\u3000\"'"))
		return word == "" || word == "false" || word == "-" || isNullWord(word) || zero.MatchString(word)
	case []any:
		return !slices.ContainsFunc(value, func(item any) bool { return !blank(item) })
	case map[string]any:
		for _, member := range value {
			if !blank(member) {
				return false
			}
		}
		return true
	}
	return value == nil || value == false || value == 0.0
}

func isNullWord(text string) bool {
	return slices.Contains([]string{"null", "none", "nil", "<nil>", "undefined", "n/a", "无"}, strings.ToLower(text))
}

// refusesBlank reports whether a value is blank and outside the schema's bounds. Other values are left to the tool.
func (s *Schema) refusesBlank(value json.RawMessage) bool {
	if !isBlank(value) {
		return false
	}
	formatted := strings.HasPrefix(textOf(value), "P") || strings.HasPrefix(textOf(value), "0001") // PT0S is a duration
	if kindOf(value) == "string" && slices.Contains(strictFormats, s.Format) && !formatted {
		return true
	}
	bounds := &jsonschema.Schema{
		Minimum: s.Minimum, Maximum: s.Maximum, ExclusiveMinimum: s.ExclusiveMinimum, ExclusiveMaximum: s.ExclusiveMaximum,
		MinLength: s.MinLength, MinItems: s.MinItems, MinProperties: s.MinProperties,
	}
	if _, err := regexp.Compile(s.Pattern); err == nil { // Go has no lookahead
		bounds.Pattern = s.Pattern
	}
	return validate(bounds, value) != nil
}

// kindOf names the type of a value, which has no space around it.
func kindOf(value json.RawMessage) string {
	if len(value) == 0 {
		return "null"
	}
	switch value[0] {
	case '"':
		return "string"
	case '[':
		return "array"
	case '{':
		return "object"
	case 't', 'f':
		return "boolean"
	case 'n':
		return "null"
	}
	return "number"
}

// textOf is the content of a string, and any other value as it is written.
func textOf(value json.RawMessage) string {
	text := string(value)
	_ = json.Unmarshal(value, &text) // only a string changes it
	return text
}

// unquoted is the JSON in a string, or else the value itself.
func unquoted(value json.RawMessage) json.RawMessage {
	if inner := json.RawMessage(strings.TrimSpace(textOf(value))); json.Valid(inner) {
		return inner
	}
	return value
}

func itemsOf(value json.RawMessage) (items []json.RawMessage) {
	_ = json.Unmarshal(value, &items) // anything but a list has no items
	return items
}

func decoded(value json.RawMessage) (result any) {
	if json.Unmarshal(value, &result) != nil {
		return value // a number too large for a float
	}
	return result
}
