package main

import (
	"encoding/json"
	"slices"

	"go.yaml.in/yaml/v3"
)

// maxJSONDepth ends an alias that holds itself.
const maxJSONDepth = 20

// jsonObject reads a section of any keys as JSON, which viper passes on without lowering them. An empty one is nil.
func (f *configFile) jsonObject(node *yaml.Node, key string) json.RawMessage {
	if len(f.children(node, yaml.MappingNode, key, `must hold "key: value" lines, with a space after each colon`)) == 0 {
		return nil
	}
	return f.jsonValue(node, key, 0)
}

// jsonValue keeps YAML's types, so what holds a variable is text. A mistake is reported under key, as any name below it may be a secret.
func (f *configFile) jsonValue(node *yaml.Node, key string, depth int) json.RawMessage {
	if depth > maxJSONDepth {
		f.reject(key, "is nested more than %d deep", maxJSONDepth)
	}
	if _, failed := f.mistakes[key]; failed {
		return nil
	}
	if node = f.visit(node); node == nil {
		return nil
	}
	var value any
	var err error
	switch tag := node.ShortTag(); {
	case node.Kind == yaml.MappingNode:
		fields := map[string]json.RawMessage{}
		for pair := range slices.Chunk(node.Content, 2) {
			name := pair[0]
			if name.Kind != yaml.ScalarNode || name.ShortTag() == "!!merge" || fields[name.Value] != nil {
				f.reject(key, "has a key on line %d that is repeated or is not plain text", name.Line)
			}
			fields[name.Value] = f.jsonValue(pair[1], key, depth+1)
		}
		value = fields
	case node.Kind == yaml.SequenceNode:
		list := []json.RawMessage{}
		for _, child := range node.Content {
			list = append(list, f.jsonValue(child, key, depth+1))
		}
		value = list
	case tag == "!!str" || tag == "!!timestamp":
		if value, err = expandVariables(node.Value); err != nil {
			f.reject(key, "%v", err)
		}
	default:
		err = node.Decode(&value)
	}
	data, unfit := json.Marshal(value)
	if err != nil || unfit != nil {
		f.reject(key, "has a value on line %d that JSON cannot hold; quote it", node.Line)
	}
	return data
}
