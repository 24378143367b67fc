package components

import (
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"math"
	"slices"
	"strings"

	"go.yaml.in/yaml/v3"
)

// values are a tool's arguments or a subscription's parameters.
type values map[string]json.RawMessage

// String is JSON with the names in order, so that equal values read alike.
func (v values) String() string {
	if len(v) == 0 {
		return "{}"
	}
	var text strings.Builder
	encoder := json.NewEncoder(&text)
	encoder.SetEscapeHTML(false)
	_ = encoder.Encode(v) // each value was decoded from JSON
	return strings.TrimSpace(text.String())
}

// schema is the JSON Schema of an object. Its fields are the part that is enforced.
type schema struct {
	Type       string              `json:"type"`
	Properties map[string]property `json:"properties"`
	Required   []string            `json:"required"`
	written    json.RawMessage
}

type property struct {
	Type    any             `json:"type"` // a name, or a list of names, which is not enforced
	Default json.RawMessage `json:"default"`
}

// UnmarshalYAML refuses what would make a provider refuse every request that offers the tool.
func (s *schema) UnmarshalYAML(node *yaml.Node) error {
	var tree any
	err := node.Decode(&tree)
	if err == nil {
		s.written, err = json.Marshal(tree)
	}
	if err != nil || json.Unmarshal(s.written, s) != nil || s.Type != "object" {
		return fmt.Errorf("line %d: parameters must be a JSON Schema such as {type: object, properties: {city: {type: string}}}", node.Line)
	}
	for name, p := range s.Properties {
		kind, named := p.Type.(string)
		if named && !slices.Contains([]string{"string", "number", "integer", "boolean", "array", "object"}, kind) {
			return fmt.Errorf("line %d: the parameter %s has the type %q, which JSON Schema lacks", node.Line, name, kind)
		}
		if p.Default != nil && !p.takes(p.Default) {
			return fmt.Errorf("line %d: the default of %s does not fit its type, %s", node.Line, name, kind)
		}
	}
	return nil
}

// offered is the schema as the model gets it.
func (s schema) offered() json.RawMessage {
	if s.written == nil {
		return json.RawMessage(`{"type":"object","properties":{}}`)
	}
	return s.written
}

// fill checks values against the schema, and returns them with its defaults.
func (s schema) fill(given values) (values, error) {
	filled := values{}
	for name, p := range s.Properties {
		if p.Default != nil {
			filled[name] = p.Default
		}
	}
	for _, name := range slices.Sorted(maps.Keys(given)) {
		value := given[name]
		p, known := s.Properties[name]
		switch {
		case string(value) == "null", string(value) == `""` && !slices.Contains(s.Required, name): // absent
		case !known && len(s.Properties) > 0:
			return nil, fmt.Errorf("there is no parameter %s; there are %s", name, strings.Join(slices.Sorted(maps.Keys(s.Properties)), ", "))
		case !p.takes(value):
			return nil, fmt.Errorf("the parameter %s does not fit its type, %s", name, p.Type)
		default:
			filled[name] = value
		}
	}
	for _, name := range s.Required {
		if filled[name] == nil {
			return nil, errors.New("the parameter " + name + " is missing")
		}
	}
	return filled, nil
}

func (p property) takes(raw json.RawMessage) bool {
	kind, named := p.Type.(string)
	var value any
	if !named || json.Unmarshal(raw, &value) != nil {
		return !named
	}
	switch value := value.(type) {
	case nil:
		return true
	case string:
		return kind == "string"
	case bool:
		return kind == "boolean"
	case float64:
		return kind == "number" || kind == "integer" && value == math.Trunc(value)
	case []any:
		return kind == "array"
	}
	return kind == "object"
}
