package routines

import (
	"encoding/json"
	"fmt"
	"strings"

	"go.yaml.in/yaml/v3"
)

// toJSON converts arguments. What YAML would read as a date or the like stays the text that it is.
func toJSON(node *yaml.Node) (_ json.RawMessage, err error) {
	children := make([]json.RawMessage, len(node.Content))
	for i, child := range node.Content {
		if children[i], err = toJSON(child); err != nil {
			return nil, err
		}
	}
	switch tag := node.ShortTag(); {
	case node.Kind == yaml.AliasNode:
		return nil, fmt.Errorf("line %d: write the arguments out, without aliases", node.Line)
	case node.IsZero():
		return json.RawMessage("{}"), nil
	case node.Kind == yaml.SequenceNode:
		return json.Marshal(children)
	case node.Kind == yaml.MappingNode:
		fields := map[string]json.RawMessage{}
		for i := 0; i < len(children); i += 2 {
			if node.Content[i].Kind != yaml.ScalarNode {
				return nil, fmt.Errorf("line %d: a value that starts with {{ needs quotes", node.Line)
			}
			fields[node.Content[i].Value] = children[i+1]
		}
		return json.Marshal(fields)
	case tag == "!!null":
		return json.RawMessage("null"), nil
	case tag != "!!str" && json.Valid([]byte(node.Value)):
		return json.RawMessage(node.Value), nil
	}
	return json.Marshal(node.Value)
}

// fromJSON converts arguments to YAML as a person would write it.
func fromJSON(args string) (yaml.Node, error) {
	var document yaml.Node
	if err := yaml.Unmarshal([]byte(args), &document); err != nil || len(document.Content) == 0 {
		return yaml.Node{}, err
	}
	var plain func(*yaml.Node)
	plain = func(node *yaml.Node) {
		if !strings.ContainsAny(node.Value, "\t\r") && node.Value == strings.TrimLeft(node.Value, " \n") { // a block cannot hold those
			node.Style = 0
		}
		for _, child := range node.Content {
			plain(child)
		}
	}
	plain(&document)
	return *document.Content[0], nil
}
