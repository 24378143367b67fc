package mcp

import (
	"cmp"
	"encoding/json"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"

	"magpie/agent/tools"
)

const (
	maxSchema = 32 << 10
	maxRefs   = 100 // written out in one schema
)

// schema is the part of JSON Schema that providers have in common. One keyword that a provider
// dislikes fails the whole request, while a missing one costs little: the server checks the call.
type schema struct {
	Type        json.RawMessage    `json:"type,omitempty"` // a name or a list of them
	Description string             `json:"description,omitempty"`
	Enum        []json.RawMessage  `json:"enum,omitempty"`
	Default     json.RawMessage    `json:"default,omitempty"`
	Minimum     *float64           `json:"minimum,omitempty"`
	Maximum     *float64           `json:"maximum,omitempty"`
	Items       *schema            `json:"items,omitempty"`
	Properties  map[string]*schema `json:"properties,omitzero"`
	Required    []string           `json:"required,omitempty"`
	AnyOf       []*schema          `json:"anyOf,omitempty"`

	// These are read, and rewritten in terms of the above.
	Ref   string          `json:"$ref,omitempty"`
	Const json.RawMessage `json:"const,omitempty"`
	OneOf []*schema       `json:"oneOf,omitempty"`
	AllOf []*schema       `json:"allOf,omitempty"`
}

// portable rewrites a tool's schema, as the SDK decoded it, for providers. It also returns the required arguments.
func portable(source any) (json.RawMessage, []string, error) {
	for _, refs := range []int{maxRefs, 0} {
		root := (&rewriter{source, refs}).rewrite(parse(source), []string{"#"})
		// The root must be a plain object, so alternatives pool their properties.
		top := &schema{Type: typeNamed("object"), Properties: map[string]*schema{}, Required: root.Required}
		for _, part := range append(root.AnyOf, root) {
			maps.Copy(top.Properties, part.Properties)
		}
		top.Properties[tools.IntentArg] = &schema{Type: typeNamed("string")}
		top.tidyRequired()
		if data, err := json.Marshal(top); err != nil || len(data) <= maxSchema {
			return data, top.Required, err
		}
	}
	return nil, nil, fmt.Errorf("its schema is over %d KB", maxSchema>>10)
}

// parse skips the keywords whose values have another shape, such as the schema true.
func parse(source any) *schema {
	s := new(schema)
	data, _ := json.Marshal(source) // it came from JSON
	_ = json.Unmarshal(data, s)
	return s
}

func typeNamed(name string) json.RawMessage { return json.RawMessage(strconv.Quote(name)) }

type rewriter struct {
	root any
	refs int // how many more may be written out
}

// rewrite changes s in place. A reference to one of the schemas that it lies within allows any value.
func (r *rewriter) rewrite(s *schema, within []string) *schema {
	if s == nil {
		return new(schema)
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
		s.AnyOf[i].tidyRequired()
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
	s.settleType()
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

// merge adds what other says and s does not.
func (s *schema) merge(other *schema) {
	s.Description = cmp.Or(s.Description, other.Description)
	s.Items = cmp.Or(s.Items, other.Items)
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

// settleType leaves one known type or none, turning a list into alternatives, and gives an array its items.
func (s *schema) settleType() {
	names := make([]string, 1)
	if json.Unmarshal(s.Type, &names[0]) != nil {
		_ = json.Unmarshal(s.Type, &names) // anything else names no type
	}
	var choices []*schema
	for _, name := range []string{"string", "integer", "number", "boolean", "array", "object", "null"} {
		if !slices.Contains(names, name) {
			continue
		}
		choice := &schema{Type: typeNamed(name)}
		switch name {
		case "array":
			choice.Items = cmp.Or(s.Items, new(schema))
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
	}
}

// tidyRequired leaves each name once, and only those that are properties.
func (s *schema) tidyRequired() {
	slices.Sort(s.Required)
	s.Required = slices.DeleteFunc(slices.Compact(s.Required), func(name string) bool { return s.Properties[name] == nil })
}
