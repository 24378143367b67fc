package schema

import (
	"encoding/json"
	"math/big"
	"regexp"
	"slices"
	"strings"

	"github.com/google/jsonschema-go/jsonschema"
	"go.yaml.in/yaml/v3"
)

// Values stay JSON text throughout, so that a number keeps its digits and an object its order.

var (
	decimal = regexp.MustCompile(`^[+-]?(\d{1,400}(\.\d{0,400})?|\.\d{1,400})([eE][+-]?\d{1,3})?$`)
	// zero matches a zero number, length of time or date. It leaves out 00:00, which is midnight.
	zero = regexp.MustCompile(`^(p?(t?0+(\.0+)? ?([nuµm]?s|[mhdwy]|(sec|second|min|minute|hr|hour|day|week)s?|秒|分钟?|小时|天)? ?)+|(0000-00-00|0001-01-01)([t ][0:.]+z?)?)$`)
	// brokenList starts what was meant as a list, and is not its only item.
	brokenList = regexp.MustCompile(`^\[\s*["'{]`)
	booleans   = map[string]string{"true": "true", "yes": "true", "1": "true", "false": "false", "no": "false", "0": "false"}
	// strictFormats are those that no blank has.
	strictFormats = []string{"date", "date-time", "time", "duration", "email", "uri", "url", "uuid", "ipv4", "ipv6"}
)

// convert gives a value the schema's type, if it reads as one.
func (f fitter) convert(s *Schema, value json.RawMessage) (json.RawMessage, bool) {
	want, kind := s.kind(), kindOf(value)
	switch {
	case want == "" || want == kind:
		return value, true
	case f.exact && (want != "integer" || kind != "number"):
		return value, false
	case kind == "null":
		return value, false
	}
	text := strings.TrimSpace(textOf(value))
	if items := itemsOf(value); len(items) == 1 && !s.isFreeText() && want != "null" && kindOf(items[0]) != "array" && (want == "object" || kindOf(items[0]) != "object") {
		return f.convert(s, items[0])
	}
	switch want {
	case "string":
		return Encode(text), kind == "number" || s.isFreeText() || !f.builtIn && text != "[]" && text != "{}"
	case "integer", "number":
		return asNumber(text, want == "integer")
	case "boolean":
		word, known := booleans[strings.ToLower(text)]
		return json.RawMessage(word), known
	case "array":
		return asList(s, value)
	case "object":
		return unquoted(value), kindOf(unquoted(value)) == "object"
	}
	return json.RawMessage("null"), text == "" || isNullWord(text)
}

func asNumber(text string, whole bool) (json.RawMessage, bool) {
	if !decimal.MatchString(text) {
		return nil, false
	}
	if !whole && json.Valid([]byte(text)) {
		return json.RawMessage(text), true
	}
	number, _ := new(big.Rat).SetString(text)
	digits, _ := number.FloatPrec()
	return json.RawMessage(number.FloatString(digits)), !whole || number.IsInt()
}

// asList reads a list that is written in a string, as JSON or as Python prints one. Any other value is the only item.
func asList(s *Schema, value json.RawMessage) (json.RawMessage, bool) {
	if list := unquoted(value); kindOf(list) == "array" {
		return list, true
	}
	text := strings.TrimSpace(textOf(value))
	if brokenList.MatchString(text) {
		var items []string // YAML reads single quotes, but not the escapes between them
		ok := !strings.Contains(text, `\`) && strings.HasSuffix(text, "]") && yaml.Unmarshal([]byte(text), &items) == nil
		return Encode(items), ok
	}
	counts := s.Items != nil && (s.Items.kind() == "integer" || s.Items.kind() == "number") && text == "0"
	return Encode([]json.RawMessage{value}), !isBlank(value) || counts || slices.Contains(s.meant, text)
}

// isBlank reports whether a value is one with which models fill an option that they do not use.
func isBlank(value json.RawMessage) bool { return blank(decoded(value)) }

// Blank is isBlank for free text, which only its tool can judge. An object with a member says something.
func Blank(text string) bool { return !strings.Contains(text, ":") && blank(text) }

func blank(value any) bool {
	switch value := value.(type) {
	case string:
		if inner := unquoted(Encode(value)); kindOf(inner) == "array" || kindOf(inner) == "object" {
			return isBlank(inner)
		}
		word := strings.ToLower(strings.Trim(value, " \t\r\n\u00a0\u3000\"'"))
		return word == "" || word == "false" || word == "-" || isNullWord(word) || zero.MatchString(word)
	case []any:
		return !slices.ContainsFunc(value, func(item any) bool { return !blank(item) })
	case map[string]any:
		for _, member := range value {
			if !blank(member) {
				return false
			}
		}
		return true
	}
	return value == nil || value == false || value == 0.0
}

func isNullWord(text string) bool {
	return slices.Contains([]string{"null", "none", "nil", "<nil>", "undefined", "n/a", "无"}, strings.ToLower(text))
}

// refusesBlank reports whether a value is blank and outside the schema's bounds. Other values are left to the tool.
func (s *Schema) refusesBlank(value json.RawMessage) bool {
	if !isBlank(value) {
		return false
	}
	formatted := strings.HasPrefix(textOf(value), "P") || strings.HasPrefix(textOf(value), "0001") // PT0S is a duration
	if kindOf(value) == "string" && slices.Contains(strictFormats, s.Format) && !formatted {
		return true
	}
	bounds := &jsonschema.Schema{
		Minimum: s.Minimum, Maximum: s.Maximum, ExclusiveMinimum: s.ExclusiveMinimum, ExclusiveMaximum: s.ExclusiveMaximum,
		MinLength: s.MinLength, MinItems: s.MinItems, MinProperties: s.MinProperties,
	}
	if _, err := regexp.Compile(s.Pattern); err == nil { // Go has no lookahead
		bounds.Pattern = s.Pattern
	}
	return validate(bounds, value) != nil
}

// kindOf names the type of a value, which has no space around it.
func kindOf(value json.RawMessage) string {
	if len(value) == 0 {
		return "null"
	}
	switch value[0] {
	case '"':
		return "string"
	case '[':
		return "array"
	case '{':
		return "object"
	case 't', 'f':
		return "boolean"
	case 'n':
		return "null"
	}
	return "number"
}

// textOf is the content of a string, and any other value as it is written.
func textOf(value json.RawMessage) string {
	text := string(value)
	_ = json.Unmarshal(value, &text) // only a string changes it
	return text
}

// unquoted is the JSON in a string, or else the value itself.
func unquoted(value json.RawMessage) json.RawMessage {
	if inner := json.RawMessage(strings.TrimSpace(textOf(value))); json.Valid(inner) {
		return inner
	}
	return value
}

func itemsOf(value json.RawMessage) (items []json.RawMessage) {
	_ = json.Unmarshal(value, &items) // what is no list has none
	return items
}

func decoded(value json.RawMessage) (result any) {
	if json.Unmarshal(value, &result) != nil {
		return value // a number that no float holds
	}
	return result
}
