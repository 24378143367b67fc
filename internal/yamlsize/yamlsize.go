// Package yamlsize keeps a small YAML file from becoming a large value.
package yamlsize

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"strings"

	"go.yaml.in/yaml/v3"
)

const maxDepth = 32

// Decode reads YAML of up to limit bytes into a value, and refuses unknown keys.
// An empty text leaves the value as it is.
func Decode(text []byte, limit int, value any) error {
	if err := check(text, limit); err != nil {
		return err
	}
	decoder := yaml.NewDecoder(bytes.NewReader(text))
	decoder.KnownFields(true)
	if err := decoder.Decode(value); err != nil && !errors.Is(err, io.EOF) {
		return fmt.Errorf("%w%s", err, Hint(text))
	}
	return nil
}

// Hint returns advice to append to a parse error, or "". It names the first line with a look-alike of
// YAML's spaces or colon, which web pages and input methods leave behind.
func Hint(text []byte) string {
	for i, line := range strings.Split(string(text), "\n") {
		line, _, _ = strings.Cut(line, "#")
		head, _, _ := strings.Cut(line, ": ") // a value may hold any of them
		switch {
		case strings.HasPrefix(strings.TrimLeft(line, " "), "\t"):
			return fmt.Sprintf("; line %d is indented with a tab", i+1)
		case strings.ContainsAny(head, "\u00a0\u3000："):
			return fmt.Sprintf("; line %d has a no-break or full-width space or colon", i+1)
		}
	}
	return ""
}

// check refuses a text that is over limit bytes, as it stands or with its aliases written out, or that is nested too deeply.
// Mistakes of syntax are left to the decoder.
func check(text []byte, limit int) error {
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
		room -= 1 + len(node.Value)
		if room < 0 {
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
