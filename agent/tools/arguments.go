package tools

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"path"
	"reflect"
	"slices"
	"strings"
	"sync"

	"github.com/sashabaranov/go-openai/jsonschema"

	"magpie/internal/charset"
)

// IntentArg is an argument of every tool: what the model is doing, in its own words, for the person to see.
const IntentArg = "_intent"

// Intent returns a call's intent as one short line, or "".
func Intent(args string) string {
	var fields struct {
		Intent string `json:"_intent"`
	}
	_ = json.Unmarshal([]byte(args), &fields) // the call's own error says what is wrong
	return charset.Brief(fields.Intent, 200)
}

// New declares a tool whose arguments are the fields of A. The tags description and enum
// document a field, and omitempty makes it optional.
func New[A any](name, doc string, class Class, run func(context.Context, *Call, A) (string, error)) Tool {
	shape := shapeOf[A]()
	return Tool{Name: name, Doc: doc, Schema: shape.schema, Class: class,
		Run: func(ctx context.Context, call *Call, raw string) (string, error) {
			var args A
			if err := decode(raw, shape.definition, &args); err != nil {
				return "", err
			}
			return run(ctx, call, args)
		}}
}

// shape is what follows from the type of a tool's arguments.
type shape struct {
	definition *jsonschema.Definition
	schema     json.RawMessage // as offered, with the intent
}

// shapes holds each type's, as some tools are declared anew for every turn.
var shapes sync.Map

func shapeOf[A any]() shape {
	of := reflect.TypeFor[A]()
	if known, ok := shapes.Load(of); ok {
		return known.(shape)
	}
	var zero A
	definition, err := jsonschema.GenerateSchemaForType(zero)
	var schema []byte
	if err == nil {
		*definition = inline(*definition, definition.Defs)
		offered := *definition
		offered.Properties = map[string]jsonschema.Definition{IntentArg: {Type: jsonschema.String}}
		maps.Copy(offered.Properties, definition.Properties)
		schema, err = json.Marshal(&offered)
	}
	if err != nil {
		panic(fmt.Sprintf("tools: the arguments %v have no schema: %v", of, err))
	}
	shapes.Store(of, shape{definition, schema})
	return shape{definition, schema}
}

// inline puts definitions in the place of references to them, which several providers refuse.
func inline(d jsonschema.Definition, defined map[string]jsonschema.Definition) jsonschema.Definition {
	if name := path.Base(d.Ref); name == "Object" {
		return jsonschema.Definition{Type: jsonschema.Object, Description: d.Description, AdditionalProperties: true}
	} else if target, known := defined[name]; known {
		target.Description = d.Description
		d = target
	}
	d.Defs = nil
	if d.Items != nil {
		d.Items = new(inline(*d.Items, defined))
	}
	for name, property := range d.Properties {
		d.Properties[name] = inline(property, defined)
	}
	return d
}

// Arguments reads a call's arguments as the model wrote them, and leaves out the intent. The map is never nil.
func Arguments(raw string) (map[string]json.RawMessage, error) {
	fields := map[string]json.RawMessage{}
	raw = strings.TrimSpace(raw)
	if raw == "" || raw == "null" {
		return fields, nil
	}
	if err := json.Unmarshal([]byte(raw), &fields); err != nil {
		return nil, fmt.Errorf("the arguments are not a valid JSON object (%w); send the call again", err)
	}
	delete(fields, IntentArg)
	return fields, nil
}

// decode holds arguments to their definition. Models fill the optional ones with empty values, which mean absent.
func decode(raw string, definition *jsonschema.Definition, args any) error {
	fields, err := Arguments(raw)
	if err != nil {
		return err
	}
	for _, name := range definition.Required {
		if value := string(fields[name]); value == "" || value == "null" {
			return fmt.Errorf("the argument %s is missing", name)
		}
	}
	for _, name := range slices.Sorted(maps.Keys(fields)) {
		_, known := definition.Properties[name]
		empty := slices.Contains([]string{`null`, `""`, `0`, `false`, `[]`, `{}`}, string(fields[name]))
		if empty && !slices.Contains(definition.Required, name) {
			delete(fields, name)
		} else if !known {
			return fmt.Errorf("there is no argument %s; there are %s", name, strings.Join(slices.Sorted(maps.Keys(definition.Properties)), ", "))
		}
	}
	cleaned, err := json.Marshal(fields)
	if err == nil {
		err = json.Unmarshal(cleaned, args)
	}
	if wrong, ok := errors.AsType[*json.UnmarshalTypeError](err); ok {
		name, _, _ := strings.Cut(wrong.Field, ".")
		return fmt.Errorf("the argument %s does not fit its type, %s", name, definition.Properties[name].Type)
	}
	return err
}
