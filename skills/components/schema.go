package components

import (
	"encoding/json"
	"fmt"
	"slices"

	"go.yaml.in/yaml/v3"

	"magpie/internal/schema"
)

// values are a tool's arguments or a subscription's parameters.
type values map[string]json.RawMessage

// String is JSON with the names in order, so that equal values read alike.
func (v values) String() string {
	if len(v) == 0 {
		return "{}"
	}
	return string(schema.Encode(v))
}

// paramSchema is the JSON Schema of the parameters of a tool or a watcher.
type paramSchema struct {
	Type       string `json:"type"`
	Properties map[string]struct {
		Type    any             `json:"type"` // a name, or a list of names
		Default json.RawMessage `json:"default"`
	} `json:"properties"`
	Required []string `json:"required"`
	written  any
	portable json.RawMessage
}

// UnmarshalYAML refuses what would make a provider refuse every request that offers the tool.
func (s *paramSchema) UnmarshalYAML(node *yaml.Node) error {
	var data []byte
	err := node.Decode(&s.written)
	if err == nil {
		data, err = json.Marshal(s.written)
	}
	if err != nil || json.Unmarshal(data, s) != nil || s.Type != "object" {
		return fmt.Errorf("line %d: parameters must be a JSON Schema such as {type: object, properties: {city: {type: string}}}", node.Line)
	}
	for name, p := range s.Properties {
		kind, named := p.Type.(string)
		if named && !slices.Contains([]string{"string", "number", "integer", "boolean", "array", "object"}, kind) {
			return fmt.Errorf("line %d: the parameter %s has the type %q, which JSON Schema lacks", node.Line, name, kind)
		}
		if named && p.Default != nil && string(p.Default) != "null" && !schema.HasType(p.Default, kind) {
			return fmt.Errorf("line %d: the default of %s does not fit its type, %s", node.Line, name, kind)
		}
	}
	if s.portable, err = schema.Portable(s.written); err != nil {
		return fmt.Errorf("line %d: %w; shorten it", node.Line, err)
	}
	return nil
}

// String is the schema as it was written, in JSON.
func (s paramSchema) String() string {
	if s.written == nil {
		return string(s.offered())
	}
	return string(schema.Encode(s.written))
}

// offered is a tool's schema as the model gets it.
func (s paramSchema) offered() json.RawMessage {
	if s.portable == nil {
		return json.RawMessage(`{"type":"object","properties":{}}`)
	}
	return s.portable
}

// fill fits values to the schema, and returns them with its defaults.
func (s paramSchema) fill(given values) (values, error) {
	filled := values{}
	for name, value := range given {
		if absent := string(value) == "null" || string(value) == `""` && !slices.Contains(s.Required, name); !absent {
			filled[name] = value
		}
	}
	rules := schema.Read(s.written).Closed()
	rules.Required = slices.DeleteFunc(slices.Clone(s.Required), func(name string) bool { return s.Properties[name].Default != nil })
	filled, err := rules.Fit(filled)
	for name, p := range s.Properties {
		if filled[name] == nil && p.Default != nil {
			filled[name] = p.Default
		}
	}
	return filled, err
}
