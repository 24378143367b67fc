package tools

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"reflect"
	"strings"
	"sync"

	"github.com/google/jsonschema-go/jsonschema"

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
// document a field, and omitempty or omitzero makes it optional. An optional field that is given a blank, such as
// "0" or "none", stays absent unless its tag meant lists that blank, or is * for free text.
func New[A any](name, doc string, class Class, run func(context.Context, *Call, A) (string, error)) Tool {
	return Tool{Name: name, Doc: doc, Schema: shapeOf[A]().offered, Class: class,
		Run: func(ctx context.Context, call *Call, raw string) (string, error) {
			args, err := Decode[A](raw)
			if err != nil {
				return "", err
			}
			return run(ctx, call, args)
		}}
}

// shape is what follows from the type of a tool's arguments.
type shape struct {
	schema  *Schema
	offered json.RawMessage // with the intent
}

// shapes holds each type's, as some tools are declared anew for every turn.
var shapes sync.Map

func shapeOf[A any]() shape {
	of := reflect.TypeFor[A]()
	if known, ok := shapes.Load(of); ok {
		return known.(shape)
	}
	described := describe(of)
	made := shape{schema: ReadSchema(described)}
	made.schema.readTags(of)
	described.Properties[IntentArg] = &jsonschema.Schema{Type: "string"}
	made.offered = Encode(described)
	shapes.Store(of, made)
	return made
}

// describe gives the schema of a type. Its properties keep the order of the fields, so put the usual ones first:
// models fill them in from the top, and a local server's grammar lets none go back to one that it has passed.
func describe(of reflect.Type) *jsonschema.Schema {
	switch kind := of.Kind(); {
	case of == reflect.TypeFor[Object]():
		return &jsonschema.Schema{Type: "object", AdditionalProperties: new(jsonschema.Schema)}
	case kind == reflect.String:
		return &jsonschema.Schema{Type: "string"}
	case kind == reflect.Bool:
		return &jsonschema.Schema{Type: "boolean"}
	case kind == reflect.Int, kind == reflect.Int64:
		return &jsonschema.Schema{Type: "integer"}
	case kind == reflect.Float64:
		return &jsonschema.Schema{Type: "number"}
	case kind == reflect.Slice:
		return &jsonschema.Schema{Type: "array", Items: describe(of.Elem())}
	case kind != reflect.Struct:
		panic(fmt.Sprintf("tools: an argument cannot be a %v", of))
	}
	nothing := &jsonschema.Schema{Not: new(jsonschema.Schema)}
	object := &jsonschema.Schema{Type: "object", Properties: map[string]*jsonschema.Schema{}, AdditionalProperties: nothing}
	for field := range of.Fields() {
		name, options, _ := strings.Cut(field.Tag.Get("json"), ",")
		property := describe(field.Type)
		property.Description = field.Tag.Get("description")
		for choice := range strings.FieldsFuncSeq(field.Tag.Get("enum"), func(r rune) bool { return r == ',' }) {
			property.Enum = append(property.Enum, choice)
		}
		object.Properties[name] = property
		object.PropertyOrder = append(object.PropertyOrder, name)
		if options == "" {
			object.Required = append(object.Required, name)
		}
	}
	return object
}

// readTags copies the tags meant from the type that the schema describes.
func (s *Schema) readTags(of reflect.Type) {
	if of.Kind() == reflect.Slice && s.Items != nil {
		s.Items.readTags(of.Elem())
	}
	if of.Kind() != reflect.Struct {
		return
	}
	for field := range of.Fields() {
		name, _, _ := strings.Cut(field.Tag.Get("json"), ",")
		if property := s.Properties[name]; property != nil {
			property.meant = strings.Fields(field.Tag.Get("meant"))
			property.readTags(field.Type)
		}
	}
}

// Arguments reads a call's arguments as the model wrote them, and leaves out the intent. The map is never nil.
func Arguments(raw string) (map[string]json.RawMessage, error) {
	fields := map[string]json.RawMessage{}
	for raw = strings.TrimSpace(raw); strings.HasPrefix(raw, `"`) && json.Valid([]byte(raw)); {
		raw = strings.TrimSpace(textOf(json.RawMessage(raw))) // they were encoded once too often
	}
	if raw == "" || raw == "null" || raw == "[]" {
		return fields, nil
	}
	if err := json.Unmarshal([]byte(raw), &fields); err != nil {
		return nil, fmt.Errorf(`the arguments are not a valid JSON object (%w); send the call again, with arguments such as {"name": "value"}`, err)
	}
	delete(fields, IntentArg)
	return fields, nil
}

// Decode reads the arguments of a tool that was declared with New.
func Decode[A any](raw string) (args A, err error) {
	fields, err := Arguments(raw)
	if err == nil {
		fields, err = fitter{builtIn: true}.members(shapeOf[A]().schema, "", fields)
	}
	if err != nil {
		return args, err
	}
	err = json.Unmarshal(Encode(fields), &args)
	if wrong, ok := errors.AsType[*json.UnmarshalTypeError](err); ok {
		err = fmt.Errorf("the argument %s is out of range; give a smaller number", wrong.Field)
	}
	return args, err
}

// Encode writes what was decoded from JSON as JSON again, with <, > and & as they are.
func Encode(value any) json.RawMessage {
	var data bytes.Buffer
	encoder := json.NewEncoder(&data)
	encoder.SetEscapeHTML(false)
	_ = encoder.Encode(value) // it came from JSON
	return bytes.TrimSpace(data.Bytes())
}

// Object is an argument that is a JSON object with names of the model's choosing.
type Object struct{ text string }

// String is the object as JSON, or "" if it is absent.
func (o Object) String() string { return o.text }

// Decode reads the members into a map or a struct, which an absent object leaves as it is.
func (o Object) Decode(members any) error {
	if o.text == "" {
		return nil
	}
	return json.Unmarshal([]byte(o.text), members)
}

// UnmarshalJSON keeps the text, which Decode has found to be an object.
func (o *Object) UnmarshalJSON(data []byte) error {
	o.text = string(data)
	return nil
}
