// Package yamlsize keeps a small YAML file from becoming a large value.
package yamlsize

import (
	"fmt"

	"go.yaml.in/yaml/v3"
)

const maxDepth = 32

// Check refuses a text that is over limit bytes, as it stands or with its aliases written out, or that is nested too deeply.
// Mistakes of syntax are left to the caller's decoder.
func Check(text []byte, limit int) error {
	if len(text) > limit {
		return fmt.Errorf("it is over %d KB; shorten it", limit>>10)
	}
	room := limit
	var walk func(*yaml.Node, int) error
	walk = func(node *yaml.Node, depth int) error {
		if node.Alias != nil {
			node = node.Alias
		}
		if depth > maxDepth {
			return fmt.Errorf("line %d: it is nested more than %d deep; flatten it", node.Line, maxDepth)
		}
		if room -= 1 + len(node.Value); room < 0 {
			return fmt.Errorf("it is over %d KB with its aliases written out; use fewer", limit>>10)
		}
		for _, child := range node.Content {
			if err := walk(child, depth+1); err != nil {
				return err
			}
		}
		return nil
	}
	var root yaml.Node
	_ = yaml.Unmarshal(text, &root) // after an error it is empty
	return walk(&root, 0)
}
