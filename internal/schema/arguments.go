package schema

import (
	"bytes"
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
	_ = json.Unmarshal([]byte(args), &fields) // bad arguments are reported when the call runs
	return charset.Brief(fields.Intent, 200)
}

// For returns the schema of a tool whose arguments are the fields of the struct A. It panics if JSON cannot hold A.
//
// The tags description and enum document a field, and omitempty or omitzero makes it optional. Decode ignores an optional
// field that is given a blank, such as "0" or "none". The tag meant lists the blanks that are real values, or is * for free text.
//
// Properties keep the order of the fields, so put the usual ones first: models fill them in from the top,
// and a local server's grammar cannot go back to one that it has passed.
func For[A any]() json.RawMessage { return generatedFor[A]().offered }

// generated is the schema of a struct in two forms: for Decode, and as it is offered to the model.
type generated struct {
	schema  *Schema
	offered json.RawMessage
}

// byType caches generated schemas, since some tools are declared again for every turn.
var byType sync.Map

func generatedFor[A any]() generated {
	of := reflect.TypeFor[A]()
	if cached, ok := byType.Load(of); ok {
		return cached.(generated)
	}
	inferred, err := jsonschema.For[A](&jsonschema.ForOptions{TypeSchemas: map[reflect.Type]*jsonschema.Schema{
		reflect.TypeFor[Object](): {Type: "object", AdditionalProperties: new(jsonschema.Schema)},
	}})
	if err != nil {
		panic(err)
	}
	result := generated{schema: applyTags(inferred, of, "")}
	if inferred.Properties == nil {
		inferred.Properties = map[string]*jsonschema.Schema{}
	}
	inferred.Properties[IntentArg] = &jsonschema.Schema{Type: "string"}
	result.offered = Encode(inferred)
	byType.Store(of, result)
	return result
}

// applyTags adds what the struct tags say to a schema that was inferred from a type, and returns it as a Schema.
func applyTags(inferred *jsonschema.Schema, of reflect.Type, tag reflect.StructTag) *Schema {
	if len(inferred.Types) == 2 { // a slice or a pointer, which may be null in Go but is simply left out by a model
		inferred.Type, inferred.Types = inferred.Types[1], nil
	}
	inferred.Description = tag.Get("description")
	s := &Schema{Type: typeNamed(inferred.Type), Description: inferred.Description, Required: inferred.Required}
	s.meant = strings.Fields(tag.Get("meant"))
	for choice := range strings.FieldsFuncSeq(tag.Get("enum"), func(r rune) bool { return r == ',' }) {
		inferred.Enum, s.Enum = append(inferred.Enum, choice), append(s.Enum, Encode(choice))
	}
	if of.Kind() == reflect.Pointer {
		of = of.Elem()
	}
	switch {
	case of.Kind() == reflect.Slice:
		s.Items = applyTags(inferred.Items, of.Elem(), "")
	case of.Kind() == reflect.Struct && of != reflect.TypeFor[Object]():
		s.Properties, s.closed = map[string]*Schema{}, true
		for _, field := range reflect.VisibleFields(of) {
			name, _, _ := strings.Cut(field.Tag.Get("json"), ",")
			if property := inferred.Properties[name]; property != nil {
				s.Properties[name] = applyTags(property, field.Type, field.Tag)
			}
		}
	}
	return s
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

// Decode reads a built-in tool's arguments into the struct that For has described.
func Decode[A any](raw string) (args A, err error) {
	fields, err := Arguments(raw)
	if err == nil {
		fields, err = fitter{builtIn: true}.members(generatedFor[A]().schema, "", fields)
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

// Encode marshals a value that cannot fail to, such as one decoded from JSON. It does not escape <, > and &.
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

// EditStrings rewrites each string in a JSON text. edit is given the name of the field that holds it.
func EditStrings(source string, edit func(key, text string) (string, error)) (string, error) {
	edited, err := editValue("", json.RawMessage(source), 0, edit)
	return string(edited), err
}

// maxEditDepth bounds the nesting of arguments, whose every level is parsed anew.
const maxEditDepth = 32

func editValue(key string, value json.RawMessage, depth int, edit func(key, text string) (string, error)) (_ json.RawMessage, err error) {
	var (
		text   string
		items  []json.RawMessage
		fields map[string]json.RawMessage
	)
	switch {
	case depth > maxEditDepth:
		return nil, fmt.Errorf("the arguments are nested more than %d deep", maxEditDepth)
	case string(value) == "null":
	case json.Unmarshal(value, &text) == nil:
		if depth == 0 && json.Valid([]byte(text)) { // the arguments were encoded twice, and edit must still be given their fields' names
			return editValue(key, json.RawMessage(text), depth, edit)
		}
		if text, err = edit(key, text); err != nil {
			return nil, err
		}
		return Encode(text), nil
	case json.Unmarshal(value, &items) == nil:
		for i := range items {
			if items[i], err = editValue(key, items[i], depth+1, edit); err != nil {
				return nil, err
			}
		}
		return Encode(items), nil
	case json.Unmarshal(value, &fields) == nil:
		for name := range fields {
			if fields[name], err = editValue(name, fields[name], depth+1, edit); err != nil {
				return nil, err
			}
		}
		return Encode(fields), nil
	}
	return value, nil
}
