package model

import (
	"bytes"
	"encoding/json"
	"maps"
	"slices"
)

// anyArguments is the schema of a tool that has none, for the protocols that need one.
const anyArguments = `{"type":"object","properties":{}}`

type jsonObject = map[string]json.RawMessage

func (t Tool) schema() json.RawMessage {
	if len(t.Schema) == 0 {
		return json.RawMessage(anyArguments)
	}
	return portable(t.Schema)
}

// portable rewrites a schema so that no type stands beside an anyOf, which Moonshot refuses.
// At the top, which every provider wants to be an object, the alternatives give way to their properties.
func portable(schema json.RawMessage) json.RawMessage {
	var top jsonObject
	if !bytes.Contains(schema, []byte(`"anyOf"`)) || json.Unmarshal(schema, &top) != nil {
		return schema
	}
	var alternatives []jsonObject
	if top["type"] != nil && json.Unmarshal(top["anyOf"], &alternatives) == nil {
		properties := jsonObject{}
		for _, holder := range append(alternatives, top) {
			var own jsonObject
			_ = json.Unmarshal(holder["properties"], &own) // it may have none
			maps.Copy(properties, own)
		}
		top["properties"] = encoded(properties)
		delete(top, "anyOf")
	}
	return distributed(encoded(top))
}

// distributed moves what stands beside each anyOf that has a type into its alternatives, at any depth.
func distributed(schema json.RawMessage) json.RawMessage {
	var fields jsonObject
	var list []json.RawMessage
	switch {
	case !bytes.Contains(schema, []byte(`"anyOf"`)):
		return schema
	case json.Unmarshal(schema, &list) == nil:
		for i := range list {
			list[i] = distributed(list[i])
		}
		return encoded(list)
	case json.Unmarshal(schema, &fields) != nil:
		return schema
	}
	var alternatives []jsonObject
	if fields["type"] != nil && json.Unmarshal(fields["anyOf"], &alternatives) == nil {
		for name, value := range fields {
			if !slices.Contains([]string{"anyOf", "description", "title", "default", "$defs", "$id"}, name) {
				inherit(alternatives, name, value)
				delete(fields, name)
			}
		}
		fields["anyOf"] = encoded(alternatives)
	}
	for name, value := range fields {
		var named jsonObject
		switch name {
		case "properties", "patternProperties", "$defs", "definitions":
			if json.Unmarshal(value, &named) == nil {
				for key := range named {
					named[key] = distributed(named[key])
				}
				fields[name] = encoded(named)
			}
		case "anyOf", "oneOf", "allOf", "not", "items", "prefixItems", "additionalProperties":
			fields[name] = distributed(value)
		}
	}
	return encoded(fields)
}

// inherit gives a keyword to each alternative that does not say otherwise. Nothing may stand beside a reference either.
func inherit(alternatives []jsonObject, name string, value json.RawMessage) {
	for _, own := range alternatives {
		switch {
		case own == nil || own["$ref"] != nil:
		case own[name] == nil:
			own[name] = value
		case name == "properties":
			own[name] = merged(value, own[name])
		case name == "required":
			var inherited, more []string
			_, _ = json.Unmarshal(value, &inherited), json.Unmarshal(own[name], &more) // what is no list requires nothing
			own[name] = encoded(slices.Compact(slices.Sorted(slices.Values(append(inherited, more...)))))
		}
	}
}
