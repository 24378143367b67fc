package config

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"iter"
	"os"
	"reflect"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/agnivade/levenshtein"
	"go.yaml.in/yaml/v3"

	"magpie/internal/variables"
)

// maxConfigValues bounds what aliases can multiply a small file into.
const maxConfigValues = 50_000

// value reads a node as the given type, with variables expanded and defaults filled in.
// A nil node is an absent key. After a mistake it goes on with the default, so that all are found.
func (f *configFile) value(node *yaml.Node, as reflect.Type, key string, tag reflect.StructTag) any {
	node = f.visit(node)
	if as == reflect.TypeFor[json.RawMessage]() {
		return f.jsonObject(node, key)
	}
	switch as.Kind() {
	case reflect.Struct:
		return f.section(node, as, key)
	case reflect.Map:
		named := map[string]any{}
		for name, child := range f.entries(node, key) {
			if name != strings.ToLower(name) { // viper would lower it unasked
				f.reject(joinKey(key, name), "a name has only lower-case letters, digits, - and _")
				continue
			}
			named[name] = f.value(child, as.Elem(), joinKey(key, name), "")
		}
		return named
	case reflect.Slice:
		var list []any
		for i, child := range f.children(node, yaml.SequenceNode, key) {
			f.lines[indexKey(key, i)] = child.Line
			list = append(list, f.value(child, as.Elem(), indexKey(key, i), ""))
		}
		return list
	case reflect.Pointer:
		if text, err := scalarText(node, as.Elem()); text == "" && err == nil {
			return nil
		}
		as = as.Elem()
	}
	f.noteUnset(node, key)
	fallback := tag.Get("default")
	text, err := scalarText(node, as)
	positive := fallback != "" && tag.Get("zero") != "ok"
	value, parseErr := parseScalar(cmp.Or(text, fallback), as, positive)
	if err := cmp.Or(err, parseErr); err != nil {
		f.reject(key, "%v", err)
		value, _ = parseScalar(fallback, as, false)
	}
	return value
}

// noteUnset records a variable that a value lacks, which may explain a mistake in it or in what holds it.
func (f *configFile) noteUnset(node *yaml.Node, key string) {
	if node == nil {
		return
	}
	for _, name := range variables.Names(node.Value) {
		if os.Getenv(name) != "" {
			continue
		}
		for at := key; at != ""; at = parentKey(at) {
			f.unset[at] = name
		}
	}
}

// visit counts a value and follows its alias. Past the bound, every value is absent.
func (f *configFile) visit(node *yaml.Node) *yaml.Node {
	f.values++
	if f.values > maxConfigValues {
		f.reject("", "holds too many values; shorten its lists")
		return nil
	}
	if node != nil && node.Kind == yaml.AliasNode {
		return node.Alias
	}
	return node
}

// section reads a mapping as a struct, in the form that viper takes.
func (f *configFile) section(node *yaml.Node, as reflect.Type, key string) map[string]any {
	var known []string
	for name := range configFields(as) {
		known = append(known, name)
	}
	written := map[string]*yaml.Node{}
	for name, child := range f.entries(node, key) {
		written[name] = child
		if !slices.Contains(known, name) {
			f.reject(joinKey(key, name), "unknown key; %s", suggestKey(name, known))
		}
	}
	values := map[string]any{}
	for name, field := range configFields(as) {
		values[name] = f.value(written[name], field.Type, joinKey(key, name), field.Tag)
	}
	return values
}

// configFields yields the fields of a struct that are keys, with their names in the file.
func configFields(of reflect.Type) iter.Seq2[string, reflect.StructField] {
	return func(yield func(string, reflect.StructField) bool) {
		for field := range of.Fields() {
			if field.IsExported() && !yield(field.Tag.Get("key"), field) {
				return
			}
		}
	}
}

// entries returns a mapping's values by name, and notes their lines.
func (f *configFile) entries(node *yaml.Node, key string) map[string]*yaml.Node {
	entries := map[string]*yaml.Node{}
	for pair := range slices.Chunk(f.children(node, yaml.MappingNode, key), 2) {
		name, line := pair[0].Value, pair[0].Line
		if !isPlainKey(name) {
			// It is not repeated: with the space missing, "token:123:abc" is all key.
			at := joinKey(key, fmt.Sprintf("(key at column %d of line %d)", pair[0].Column, line))
			f.lines[at] = line
			f.reject(at, "a key has at most %d letters, digits, - and _, then a colon and a space", maxKeyLength)
			continue
		}
		at := joinKey(key, name)
		first := f.lines[at]
		f.lines[at] = line
		if entries[name] != nil {
			f.reject(at, "is already set on line %d; keep one of them", first)
			continue
		}
		entries[name] = pair[1]
	}
	return entries
}

// children returns what a list or mapping holds. An empty value holds nothing.
func (f *configFile) children(node *yaml.Node, kind yaml.Kind, key string) []*yaml.Node {
	if node != nil && node.Kind == kind {
		return node.Content
	}
	if text, err := scalarText(node, reflect.TypeFor[string]()); text == "" && err == nil {
		return nil
	}
	if kind == yaml.SequenceNode {
		f.reject(key, `must be a list: start each entry with "- " on a line of its own`)
	} else {
		f.reject(key, `must hold "key: value" lines, with a space after each colon`)
	}
	return nil
}

const (
	// maxKeyLength is shorter than any platform's token, so that none is shown as a key.
	maxKeyLength = 30

	digits         = "0123456789"
	nameCharacters = "abcdefghijklmnopqrstuvwxyz" + digits + "-_"
)

func isPlainKey(name string) bool {
	return len(name) <= maxKeyLength && madeOf(strings.ToLower(name), nameCharacters)
}

// madeOf reports whether text is one or more of these characters.
func madeOf(text, characters string) bool { return text != "" && strings.Trim(text, characters) == "" }

func joinKey(section, name string) string { return strings.TrimPrefix(section+"."+name, ".") }
func indexKey(list string, i int) string  { return fmt.Sprintf("%s[%d]", list, i) }

// parentKey names the section or list that holds a key. That of the whole file is "".
func parentKey(key string) string { return key[:max(0, strings.LastIndexAny(key, ".["))] }

func suggestKey(name string, known []string) string {
	distance := func(key string) int { return levenshtein.ComputeDistance(strings.ToLower(name), key) }
	nearest := slices.MinFunc(known, func(a, b string) int { return distance(a) - distance(b) })
	if distance(nearest) <= max(len(name), len(nearest))/2 {
		return fmt.Sprintf("did you mean %s?", nearest)
	}
	return fmt.Sprintf("the nearest is %s, and the keys here are %s", nearest, strings.Join(known, ", "))
}

// scalarText returns a single value, expanded and trimmed.
func scalarText(node *yaml.Node, as reflect.Type) (string, error) {
	if node == nil || node.ShortTag() == "!!null" {
		return "", nil
	}
	if node.Kind != yaml.ScalarNode {
		return "", errors.New(`must be a single value, not a list or a section; quote it if it holds brackets or ": "`)
	}
	// Editors and other tools would read 0123 as 83, drop the sign of +86 and round a long number.
	if tag := node.ShortTag(); as.Kind() == reflect.String && tag != "!!str" && tag != "!!timestamp" {
		if n, _ := strconv.ParseInt(node.Value, 10, 64); strconv.FormatInt(n, 10) != node.Value {
			return "", errors.New("YAML does not read this value as the text that is written; quote it")
		}
	}
	text, err := variables.Expand(node.Value, os.Getenv)
	return strings.TrimSpace(text), err
}

// parseScalar turns text into a value of the given type. Empty text is the type's zero.
func parseScalar(text string, as reflect.Type, positive bool) (any, error) {
	if text == "" {
		return reflect.Zero(as).Interface(), nil
	}
	least := 0
	if positive {
		least = 1
	}
	switch as {
	case reflect.TypeFor[int]():
		if n, err := strconv.Atoi(text); err == nil && n >= least {
			return n, nil
		}
		return nil, fmt.Errorf("must be a whole number, %d or more", least)
	case reflect.TypeFor[float64]():
		if x, err := strconv.ParseFloat(text, 64); err == nil && 0 <= x && x <= 1e9 {
			return x, nil
		}
		return nil, errors.New("must be a number such as 0.5, from 0 to a billion, with no unit")
	case reflect.TypeFor[time.Duration]():
		if d, err := time.ParseDuration(text); err == nil && d > 0 {
			return d, nil
		}
		return nil, errors.New("must be a time above zero with a unit, such as 90s, 15m or 2h")
	case reflect.TypeFor[bool]():
		if b, err := strconv.ParseBool(text); err == nil {
			return b, nil
		}
		return nil, errors.New("must be true or false")
	}
	return text, nil
}

// maxJSONDepth ends an alias that holds itself.
const maxJSONDepth = 20

// jsonObject reads a section of any keys as JSON, which viper passes on without lowering them. An empty one is nil.
func (f *configFile) jsonObject(node *yaml.Node, key string) json.RawMessage {
	if len(f.children(node, yaml.MappingNode, key)) == 0 {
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
	node = f.visit(node)
	if node == nil {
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
		if value, err = variables.Expand(node.Value, os.Getenv); err != nil {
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
