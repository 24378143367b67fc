package settings

import (
	"bytes"
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os"
	"reflect"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/agnivade/levenshtein"
	"github.com/spf13/viper"
	"go.yaml.in/yaml/v3"

	"magpie/internal/yamlsize"
)

const (
	// maxValues bounds what aliases can multiply a small file into.
	maxValues = 50_000
	// maxKeyLength is shorter than any platform's token, so that none is shown as a key.
	maxKeyLength = 30
	// maxJSONDepth stops an alias that refers to itself.
	maxJSONDepth = 20
)

// Parse reads the YAML of a file. Viper cannot: it keeps no lines, lowers keys, overlooks empty ones and reads 0123 as 83.
func Parse(path string, text []byte) (*File, error) {
	f := &File{path: path, nodes: map[string]*yaml.Node{}, lines: map[string]int{}, unset: map[string]string{}, mistakes: map[string]mistake{}}
	decoder := yaml.NewDecoder(bytes.NewReader(text))
	for {
		var document yaml.Node
		switch err := decoder.Decode(&document); {
		case errors.Is(err, io.EOF):
			return f, nil
		case err != nil:
			return nil, fmt.Errorf("%s: %w", path, explainYAML(err, text))
		case f.nodes[""] == nil:
			f.nodes[""] = document.Content[0]
		case document.Content[0].ShortTag() != "!!null":
			return nil, fmt.Errorf("%s: line %d: a second document starts here; remove the ---", path, document.Line)
		}
	}
}

func explainYAML(err error, text []byte) error {
	cause := strings.TrimPrefix(err.Error(), "yaml: ")
	// The only complaint that quotes the file, and what it quotes may be a secret.
	if _, rest, found := strings.Cut(cause, "unknown anchor '"); found {
		anchor, _, _ := strings.Cut(rest, "'")
		before, _, _ := bytes.Cut(text, []byte("*"+anchor))
		return fmt.Errorf("line %d: a value that starts with * needs quotes", 1+bytes.Count(before, []byte("\n")))
	}
	if !strings.HasPrefix(cause, "line ") && !strings.Contains(cause, "control characters") {
		cause = "line 1: " + cause // the parser does not number the first line
	}
	const usual = `; at or just below that place, indent with spaces, put a space after each colon, and quote values such as "*" and "${NAME}"`
	return errors.New(cause + cmp.Or(yamlsize.Hint(text), usual))
}

// Decode fills a section, given by its pointer, and rejects what does not fit. It leaves maps to the caller, who knows
// what each entry is. Viper supplies the defaults, and turns the file's texts into the fields' types.
func (s Section) Decode(section any) {
	fields, values := Fields(section), viper.New()
	s.rejectUnknown(fields)
	for _, field := range fields {
		switch at, kind := s.Sub(field.Key), field.Value.Kind(); {
		case kind == reflect.Map:
		case kind == reflect.Struct:
			at.Decode(field.pointer())
		case field.Value.Type() == reflect.TypeFor[json.RawMessage](): // whose keys viper would lower
			if len(at.children(yaml.MappingNode)) > 0 {
				field.Value.SetBytes(at.jsonValue(s.file.nodes[at.key], 0))
			}
		case kind == reflect.Slice:
			at.decodeList(field)
		default:
			if field.Default != "" {
				values.SetDefault(field.Key, field.Default)
			}
			if text := at.text(kind); text != "" {
				values.Set(field.Key, text)
			}
			err := values.UnmarshalKey(field.Key, field.pointer()) // not shown, as it quotes the value
			if rule, holds := typeRule(field); values.IsSet(field.Key) && (err != nil || !holds) {
				at.Reject("", "must be %s", rule)
				field.Value.SetZero() // so that no other mistake follows from it
			}
		}
	}
}

// decodeList fills a list of sections or of texts.
func (s Section) decodeList(list Field) {
	for i, node := range s.children(yaml.SequenceNode) {
		at, entry := Section{s.file, Index(s.key, i)}, reflect.New(list.Value.Type().Elem()).Elem()
		at.locate(node, node.Line)
		if list.isSectionList() {
			at.Decode(entry.Addr().Interface())
		} else {
			entry.SetString(at.text(reflect.String))
		}
		list.Value.Set(reflect.Append(list.Value, entry))
	}
}

// typeRule describes the valid values of the field's type, and reports whether the field has one.
func typeRule(field Field) (rule string, holds bool) {
	switch value := field.Value.Interface().(type) {
	case int:
		if field.Default != "" && field.Tag.Get("zero") != "ok" {
			return "a whole number, 1 or more", value >= 1
		}
		return "a whole number, 0 or more", value >= 0
	case float64, *float64:
		number := reflect.Indirect(field.Value)
		return "a number such as 0.5, from 0 to a billion, with no unit", number.IsValid() && 0 <= number.Float() && number.Float() <= 1e9
	case time.Duration:
		return "a time above zero with a unit, such as 90s, 15m or 2h", value > 0
	case bool, *bool:
		return "true or false", true
	}
	return "text", true
}

func (s Section) rejectUnknown(fields []Field) {
	var known []string
	for _, field := range fields {
		known = append(known, field.Key)
	}
	for _, name := range s.Keys() {
		if !slices.Contains(known, name) {
			s.Sub(name).record(mistake{text: "unknown key; " + suggestKey(name, known), unknown: true})
		}
	}
}

func suggestKey(name string, known []string) string {
	distance := func(key string) int { return levenshtein.ComputeDistance(strings.ToLower(name), key) }
	nearest := slices.MinFunc(known, func(a, b string) int { return distance(a) - distance(b) })
	if distance(nearest) <= max(len(name), len(nearest))/2 {
		return fmt.Sprintf("did you mean %s?", nearest)
	}
	return fmt.Sprintf("the nearest is %s, and the keys here are %s", nearest, strings.Join(known, ", "))
}

// Keys lists the section's keys in the file, and rejects those that are malformed or repeated.
func (s Section) Keys() (names []string) {
	seen := map[string]int{} // the line of each
	for pair := range slices.Chunk(s.children(yaml.MappingNode), 2) {
		switch name, line := pair[0].Value, pair[0].Line; {
		case len(name) > maxKeyLength || !IsName(strings.ToLower(name)):
			// The key is not quoted: with the space missing, the whole of "token:123:abc" is the key.
			at := s.Sub(fmt.Sprintf("(key at column %d of line %d)", pair[0].Column, line))
			at.record(mistake{line: line, text: fmt.Sprintf("a key has at most %d letters, digits, - and _, then a colon and a space", maxKeyLength)})
		case seen[name] != 0:
			s.Sub(name).record(mistake{line: line, text: fmt.Sprintf("is already set on line %d; keep one of them", seen[name])})
		default:
			seen[name], names = line, append(names, name)
			s.Sub(name).locate(pair[1], line)
		}
	}
	return names
}

// locate records the key's line, and the node of its value.
func (s Section) locate(node *yaml.Node, line int) {
	s.file.nodes[s.key], s.file.lines[s.key] = s.file.visit(node), line
}

// visit counts a value and follows its alias. After maxValues, it returns nil.
func (f *File) visit(node *yaml.Node) *yaml.Node {
	f.values++
	if f.values > maxValues {
		f.Root().Reject("", "holds too many values; shorten its lists")
		return nil
	}
	return cmp.Or(node.Alias, node)
}

// children returns what a list or mapping holds. An empty value holds nothing.
func (s Section) children(kind yaml.Kind) []*yaml.Node {
	node := s.file.nodes[s.key]
	switch text, err := scalarText(node, reflect.String); {
	case node != nil && node.Kind == kind:
		return node.Content
	case text == "" && err == nil:
	case kind == yaml.SequenceNode:
		s.Reject("", `must be a list: start each entry with "- " on a line of its own`)
	default:
		s.Reject("", `must hold "key: value" lines, with a space after each colon`)
	}
	return nil
}

// Text returns one key of a section that has yet to be decoded.
func (s Section) Text(name string) string {
	s.Keys() // which finds their values
	return s.Sub(name).text(reflect.String)
}

// text returns a single value for a field of this kind, or "" if it is absent or wrong.
func (s Section) text(kind reflect.Kind) string {
	node := s.file.nodes[s.key]
	if node == nil {
		return ""
	}
	// A variable that is not set may explain a mistake in the value, or in what holds it.
	for _, name := range Variables(node.Value) {
		for at := s.key; at != "" && os.Getenv(name) == ""; at = parentKey(at) {
			s.file.unset[at] = name
		}
	}
	text, err := scalarText(node, kind)
	if err != nil {
		s.Reject("", "%v", err)
	}
	if kind == reflect.Int && text != "" {
		return cmp.Or(strings.TrimLeft(text, "0"), "0") // viper would take 010 for octal
	}
	return text
}

// scalarText returns a single value, expanded and trimmed.
func scalarText(node *yaml.Node, kind reflect.Kind) (string, error) {
	if node == nil || node.ShortTag() == "!!null" {
		return "", nil
	}
	if node.Kind != yaml.ScalarNode {
		return "", errors.New(`must be a single value, not a list or a section; quote it if it holds brackets or ": "`)
	}
	// Editors and other tools would read 0123 as 83, drop the sign of +86 and round a long number.
	if tag := node.ShortTag(); kind == reflect.String && tag != "!!str" && tag != "!!timestamp" {
		if n, _ := strconv.ParseInt(node.Value, 10, 64); strconv.FormatInt(n, 10) != node.Value {
			return "", errors.New("YAML does not read this value as the text that is written; quote it")
		}
	}
	text, err := Expand(node.Value, os.Getenv)
	return strings.TrimSpace(text), err
}

// jsonValue reads a section of any keys. It keeps YAML's types, so what holds a variable is text.
// A mistake is reported under the section's key, as any name below it may be a secret.
func (s Section) jsonValue(node *yaml.Node, depth int) json.RawMessage {
	if depth > maxJSONDepth {
		s.Reject("", "is nested more than %d deep", maxJSONDepth)
	}
	if s.Rejected("") {
		return nil
	}
	node = s.file.visit(node)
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
				s.Reject("", "has a key on line %d that is repeated or is not plain text", name.Line)
			}
			fields[name.Value] = s.jsonValue(pair[1], depth+1)
		}
		value = fields
	case node.Kind == yaml.SequenceNode:
		list := []json.RawMessage{}
		for _, child := range node.Content {
			list = append(list, s.jsonValue(child, depth+1))
		}
		value = list
	case tag == "!!str" || tag == "!!timestamp":
		if value, err = Expand(node.Value, os.Getenv); err != nil {
			s.Reject("", "%v", err)
		}
	default:
		err = node.Decode(&value)
	}
	data, unfit := json.Marshal(value)
	if err != nil || unfit != nil {
		s.Reject("", "has a value on line %d that JSON cannot hold; quote it", node.Line)
	}
	return data
}

// Expand replaces ${NAME} and ${NAME:-default} with what lookup gives, which is not expanded again, and ${$} with $.
func Expand(text string, lookup func(name string) string) (string, error) {
	var expanded strings.Builder
	for {
		before, rest, found := strings.Cut(text, "${")
		expanded.WriteString(before)
		if !found {
			return expanded.String(), nil
		}
		reference, after, closed := strings.Cut(rest, "}")
		name, fallback, _ := strings.Cut(reference, ":-")
		switch {
		case closed && reference == "$":
			expanded.WriteString("$")
		case closed && isVariableName(name) && !strings.Contains(fallback, "${"):
			expanded.WriteString(cmp.Or(lookup(name), fallback))
		default:
			return "", errors.New("write a variable as ${NAME} or ${NAME:-default}, without nesting, and a plain ${ as ${$}{")
		}
		text = after
	}
}

// Variables lists the variables that a text reads.
func Variables(text string) (names []string) {
	_, _ = Expand(text, func(name string) string { // of a malformed text, those before the mistake are listed
		names = append(names, name)
		return ""
	})
	return names
}

// Escape returns what Expand turns into the text.
func Escape(text string) string { return strings.ReplaceAll(text, "${", "${$}{") }

func isVariableName(name string) bool {
	return name != "" && strings.Trim(strings.ToLower(name), "abcdefghijklmnopqrstuvwxyz0123456789_") == ""
}
