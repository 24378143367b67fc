// Package schema handles the JSON Schemas of tools' arguments and of subagents' answers.
//
// jsonschema-go generates a schema from a struct (For) and validates (Validator). This package adds what it cannot do:
// reading the faulty schemas that servers publish (Read), rewriting them so that every provider accepts them
// (Portable), and converting what a model wrote to the types that a schema asks for (Fit and Decode).
package schema

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"reflect"
	"slices"
	"strconv"
	"strings"

	"github.com/google/jsonschema-go/jsonschema"
)

const (
	maxSchema = 32 << 10
	maxRefs   = 100 // written out in one schema
)

// Schema is a JSON Schema with its references written out, and at most one type in each part.
// It is read leniently, since a validating library refuses many schemas that servers publish.
type Schema struct {
	Type        json.RawMessage    `json:"type,omitempty"` // a name or a list of them
	Description string             `json:"description,omitempty"`
	Enum        []json.RawMessage  `json:"enum,omitempty"`
	Default     json.RawMessage    `json:"default,omitempty"`
	Minimum     *float64           `json:"minimum,omitempty"`
	Maximum     *float64           `json:"maximum,omitempty"`
	Items       *Schema            `json:"items,omitempty"`
	Properties  map[string]*Schema `json:"properties,omitzero"`
	Required    []string           `json:"required,omitempty"`
	AnyOf       []*Schema          `json:"anyOf,omitempty"`

	// These are read, and rewritten in terms of the above.
	Ref   string          `json:"$ref,omitempty"`
	Const json.RawMessage `json:"const,omitempty"`
	OneOf []*Schema       `json:"oneOf,omitempty"`
	AllOf []*Schema       `json:"allOf,omitempty"`

	constraints
	others *Schema  // for the members that are not in Properties
	closed bool     // such members are refused
	meant  []string // the blanks that are real values, from a struct tag; see For
}

// constraints are the keywords that are read to fit arguments, and are not offered to providers.
type constraints struct {
	Nullable             bool            `json:"nullable,omitempty"`
	ExclusiveMinimum     *float64        `json:"exclusiveMinimum,omitempty"`
	ExclusiveMaximum     *float64        `json:"exclusiveMaximum,omitempty"`
	MinLength            *int            `json:"minLength,omitempty"`
	MinItems             *int            `json:"minItems,omitempty"`
	MinProperties        *int            `json:"minProperties,omitempty"`
	Pattern              string          `json:"pattern,omitempty"`
	Format               string          `json:"format,omitempty"`
	PrefixItems          []*Schema       `json:"prefixItems,omitempty"`
	PatternProperties    json.RawMessage `json:"patternProperties,omitempty"`
	AdditionalProperties json.RawMessage `json:"additionalProperties,omitempty"`
}

// Validator returns a function that checks a JSON value against a schema, strictly. The schema may have no
// references: jsonschema-go follows them without limit, so one that loops would overflow the stack.
func Validator(source string) (func(json.RawMessage) error, error) {
	var s jsonschema.Schema
	if err := json.Unmarshal([]byte(source), &s); err != nil {
		return nil, err
	}
	if text := string(Encode(s)); strings.Contains(text, `"$ref":"`) || strings.Contains(text, `"$dynamicRef":"`) {
		return nil, errors.New("it has a $ref; write it without references")
	}
	_, err := s.Resolve(nil)
	return func(value json.RawMessage) error { return validate(&s, value) }, err
}

// HasType reports whether a JSON value is of a type, such as "integer".
func HasType(value json.RawMessage, name string) bool {
	return validate(&jsonschema.Schema{Type: name}, value) == nil
}

func validate(s *jsonschema.Schema, data json.RawMessage) error {
	var value any
	if err := json.Unmarshal(data, &value); err != nil {
		return err
	}
	resolved, err := s.Resolve(nil)
	if err != nil {
		return err
	}
	return resolved.Validate(value)
}

// Read reads a schema that was decoded from JSON or YAML.
func Read(source any) *Schema {
	return (&rewriter{root: source, refs: maxRefs}).rewrite(parse(source), []string{"#"})
}

// Portable rewrites a tool's schema in the keywords that providers have in common. A keyword that a
// provider dislikes fails the whole request, while a missing one costs little, since the tool checks the call.
func Portable(source any) (json.RawMessage, error) {
	for _, refs := range []int{maxRefs, 0} {
		root := (&rewriter{root: source, refs: refs, portable: true}).rewrite(parse(source), []string{"#"})
		top := &Schema{Type: typeNamed("object"), Properties: map[string]*Schema{}, Required: root.Required, AnyOf: root.AnyOf}
		maps.Copy(top.Properties, root.Properties)
		top.Properties[IntentArg] = &Schema{Type: typeNamed("string")}
		top.separate()
		top.tidyRequired()
		if data, err := json.Marshal(top); err != nil || len(data) <= maxSchema {
			return data, err
		}
	}
	return nil, fmt.Errorf("its schema is over %d KB", maxSchema>>10)
}

// separate ensures, at every depth, that no schema has both type and anyOf, which Moonshot refuses. The type moves into the
// alternatives. But if the schema has properties or items, as the root does, the alternatives are replaced by their properties.
func (s *Schema) separate() {
	switch {
	case s == nil:
		return
	case s.Type == nil || len(s.AnyOf) == 0:
	case len(s.Properties) > 0 || s.Items != nil:
		merged := map[string]*Schema{}
		for _, choice := range s.AnyOf {
			for name, property := range choice.Properties {
				if other := merged[name]; other != nil && other.Enum != nil && property.Enum != nil {
					known := func(value json.RawMessage) bool {
						_, found := fitter{exact: true}.match(other.Enum, value)
						return found
					}
					property.Enum = slices.Concat(other.Enum, slices.DeleteFunc(property.Enum, known))
				}
				merged[name] = property
			}
		}
		if s.Items == nil {
			maps.Copy(merged, s.Properties)
			s.Properties = merged
		}
		s.AnyOf = nil
	default:
		for _, choice := range s.AnyOf {
			choice.merge(&Schema{Type: s.Type, Enum: s.Enum, Minimum: s.Minimum, Maximum: s.Maximum})
		}
		*s = Schema{Description: s.Description, Default: s.Default, AnyOf: s.AnyOf}
	}
	for _, part := range slices.Concat(slices.Collect(maps.Values(s.Properties)), s.AnyOf, []*Schema{s.Items}) {
		part.separate()
	}
}

// parse skips the keywords whose values have another shape, such as the schema true.
func parse(source any) *Schema {
	s := new(Schema)
	data, _ := json.Marshal(source) // it came from JSON
	_ = json.Unmarshal(data, s)
	return s
}

func typeNamed(name string) json.RawMessage { return json.RawMessage(strconv.Quote(name)) }

type rewriter struct {
	root     any
	refs     int  // how many more may be written out
	portable bool // constraints are left out
}

// rewrite changes s in place. within lists the references being written out; a recursive one becomes a schema that allows any value.
func (r *rewriter) rewrite(s *Schema, within []string) *Schema {
	if s == nil {
		return new(Schema)
	}
	if r.portable {
		s.constraints = constraints{}
	}
	if s.PatternProperties == nil {
		s.closed = string(s.AdditionalProperties) == "false"
		if kindOf(s.AdditionalProperties) == "object" {
			s.others = r.rewrite(parse(s.AdditionalProperties), within)
		}
	}
	for i, item := range s.PrefixItems {
		s.PrefixItems[i] = r.rewrite(item, within)
	}
	for _, name := range slices.Sorted(maps.Keys(s.Properties)) {
		s.Properties[name] = r.rewrite(s.Properties[name], within)
	}
	if s.Items != nil {
		s.Items = r.rewrite(s.Items, within)
	}
	s.AnyOf = append(s.AnyOf, s.OneOf...)
	for i, choice := range s.AnyOf {
		s.AnyOf[i] = r.rewrite(choice, within)
		if r.portable { // elsewhere, an alternative may require a property of its parent
			s.AnyOf[i].tidyRequired()
		}
	}
	for _, part := range s.AllOf {
		s.merge(r.rewrite(part, within))
	}
	if s.Ref != "" && r.refs > 0 && !slices.Contains(within, s.Ref) {
		r.refs--
		s.merge(r.rewrite(parse(r.resolve(s.Ref)), append(within, s.Ref)))
	}
	if s.Const != nil {
		s.Enum = []json.RawMessage{s.Const}
	}
	s.Ref, s.Const, s.OneOf, s.AllOf = "", nil, nil, nil
	s.normalizeType()
	for _, part := range append(slices.Collect(maps.Values(s.Properties)), s.Items) {
		if part != nil {
			part.tidyRequired()
		}
	}
	return s
}

// resolve follows a JSON pointer within the tool's own schema, or returns nil.
func (r *rewriter) resolve(ref string) any {
	steps := strings.Split(ref, "/")
	if steps[0] != "#" {
		return nil
	}
	node := r.root
	for _, step := range steps[1:] {
		switch parent := node.(type) {
		case map[string]any:
			node = parent[strings.ReplaceAll(strings.ReplaceAll(step, "~1", "/"), "~0", "~")]
		case []any:
			i, err := strconv.Atoi(step)
			if err != nil || i < 0 || i >= len(parent) {
				return nil
			}
			node = parent[i]
		default:
			return nil
		}
	}
	return node
}

// merge copies from other the keywords that s lacks.
func (s *Schema) merge(other *Schema) {
	s.Description = cmp.Or(s.Description, other.Description)
	s.Items = cmp.Or(s.Items, other.Items)
	s.others, s.closed = cmp.Or(s.others, other.others), s.closed || other.closed
	if reflect.ValueOf(s.constraints).IsZero() {
		s.constraints = other.constraints
	}
	s.Minimum = cmp.Or(s.Minimum, other.Minimum)
	s.Maximum = cmp.Or(s.Maximum, other.Maximum)
	s.Type, s.Default = either(s.Type, other.Type), either(s.Default, other.Default)
	s.Enum, s.AnyOf = either(s.Enum, other.Enum), either(s.AnyOf, other.AnyOf)
	s.Required = append(s.Required, other.Required...)
	if other.Properties != nil {
		maps.Copy(other.Properties, s.Properties)
		s.Properties = other.Properties
	}
}

func either[S ~[]E, E any](first, second S) S {
	if len(first) > 0 {
		return first
	}
	return second
}

// normalizeType leaves one known type or none. It turns a list of types into alternatives, and ensures that an array has items.
func (s *Schema) normalizeType() {
	names := make([]string, 1)
	if json.Unmarshal(s.Type, &names[0]) != nil {
		_ = json.Unmarshal(s.Type, &names) // anything else names no type
	}
	var choices []*Schema
	for _, name := range []string{"string", "integer", "number", "boolean", "array", "object", "null"} {
		if !slices.Contains(names, name) {
			continue
		}
		choice := &Schema{Type: typeNamed(name), constraints: s.constraints, others: s.others, closed: s.closed}
		switch name {
		case "array":
			choice.Items = cmp.Or(s.Items, new(Schema))
		case "object":
			choice.Properties, choice.Required = s.Properties, slices.Clone(s.Required)
			choice.tidyRequired()
		}
		choices = append(choices, choice)
	}
	switch len(choices) {
	case 0:
		s.Type = nil
	case 1:
		s.Type, s.Items = choices[0].Type, choices[0].Items
	default:
		s.Type, s.Items, s.Properties, s.AnyOf = nil, nil, nil, either(s.AnyOf, choices)
		s.others, s.closed = nil, false
	}
}

// tidyRequired removes duplicates from Required, and names that are not properties.
func (s *Schema) tidyRequired() {
	slices.Sort(s.Required)
	s.Required = slices.DeleteFunc(slices.Compact(s.Required), func(name string) bool { return s.Properties[name] == nil })
}
