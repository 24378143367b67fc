package tools

import (
	"encoding/json"
	"errors"
	"path"

	"github.com/sashabaranov/go-openai/jsonschema"
)

// Object is an argument that is a JSON object with names of the model's choosing.
type Object struct{ text string }

// String is the object as JSON, or "" if it is absent.
func (o Object) String() string { return o.text }

// UnmarshalJSON also takes the object as a string, which is how some models send one.
func (o *Object) UnmarshalJSON(data []byte) error {
	var (
		quoted  string
		members map[string]json.RawMessage
	)
	if json.Unmarshal(data, &quoted) == nil && quoted != "" {
		data = []byte(quoted)
	}
	if string(data) != `""` && json.Unmarshal(data, &members) != nil {
		return errors.New("an argument that must be a JSON object is not one")
	}
	if len(members) > 0 {
		o.text = string(data)
	}
	return nil
}

// inline puts definitions in the place of references to them, which several providers refuse.
func inline(d jsonschema.Definition, defined map[string]jsonschema.Definition) jsonschema.Definition {
	if name := path.Base(d.Ref); name == "Object" {
		return jsonschema.Definition{Type: jsonschema.Object, Description: d.Description, AdditionalProperties: true}
	} else if target, known := defined[name]; known {
		target.Description = d.Description
		d = target
	}
	if d.Defs = nil; d.Items != nil {
		d.Items = new(inline(*d.Items, defined))
	}
	for name, property := range d.Properties {
		d.Properties[name] = inline(property, defined)
	}
	return d
}
