package audit

import (
	"encoding/json"
	"slices"
	"strings"

	"magpie/internal/lazyregexp"
)

const (
	omitted = "[omitted]"
	// minEchoed is the length from which an omitted value is looked for elsewhere in a line.
	minEchoed = 4

	secretNames = `pass|pwd|secret|token|key|auth|cookie|credential|session|signature|(?:\b|_)(?:pw|pin|otp|sig)\b`
)

var (
	// Nothing marks a password that is entered somewhere, so all that is entered is left out.
	privateName = lazyregexp.New(`(?i)^(?:text|values?|input|stdin|body|data|form|fields|headers|script|parameters)$|` + secretNames)
	// inline matches, as its first group, what precedes a secret in a URL's query or on a command line.
	inline = lazyregexp.New(`(?i)((?:[?&]|\s--)[\w-]*(?:` + secretNames + `)[\w-]*[= ]|\bsshpass +-p *|\b(?:mysql\w*|mariadb)\b[^|;&\n]* -p|` +
		`\s(?:-u *|--user[= ])["']?[^\s:]+:|\b(?:cookie|authorization): *(?:\w+ )?)(?:"[^"]*"|'[^']*'|[^\s&"']+)`)
)

// Mask returns a call's arguments and its error without what may be a password.
func Mask(tool, args, failure string) (maskedArgs, maskedFailure string) {
	var m masker
	value, ok := decode(args)
	if !ok {
		return omitted, omitted // the error may quote them
	}
	value = m.omit(tool, value)
	slices.SortFunc(m.values, func(a, b string) int { return len(b) - len(a) }) // one may hold another
	return encode(editTexts(value, m.hide)), m.hide(failure)
}

// encode writes JSON as slog does, with <, > and & as they are.
func encode(value any) string {
	var text strings.Builder
	encoder := json.NewEncoder(&text)
	encoder.SetEscapeHTML(false)
	_ = encoder.Encode(value) // every value here was decoded from JSON
	return strings.TrimSpace(text.String())
}

// decode reads an object of arguments, which models sometimes encode twice.
func decode(args string) (object map[string]any, ok bool) {
	_ = json.Unmarshal([]byte(args), &args) // which leaves it alone unless it is a string
	decoder := json.NewDecoder(strings.NewReader(args))
	decoder.UseNumber()
	err := decoder.Decode(&object)
	return object, err == nil || args == ""
}

// masker remembers the values that it has omitted, as an intent or an error may repeat them.
type masker struct{ values []string }

func isPrivate(tool, name string) bool {
	switch tool {
	case "browser": // whatever a model calls the text that it types
		return !slices.Contains([]string{"tool", "args", "id", "after", "action", "url", "ref", "submit", "direction", "offset", "full", "send", "_intent"}, name)
	case "memory", "schedule", "notify":
		return name != "text" && privateName().MatchString(name) // theirs is prose, and is entered nowhere
	}
	return privateName().MatchString(name)
}

func (m *masker) omit(tool string, object map[string]any) map[string]any {
	if step, ok := object["tool"].(string); ok && tool == "plan" {
		tool = step
	}
	for name, value := range object {
		if isPrivate(tool, name) {
			editTexts(value, m.remember)
			object[name] = omitted
		} else {
			object[name] = m.omitWithin(tool, value)
		}
	}
	return object
}

func (m *masker) omitWithin(tool string, value any) any {
	switch value := value.(type) {
	case map[string]any:
		return m.omit(tool, value)
	case []any:
		for i := range value {
			value[i] = m.omitWithin(tool, value[i])
		}
	case string:
		var nested any // a plan's steps, or their arguments, may come as a text
		if strings.ContainsAny(value, "{[") && json.Unmarshal([]byte(value), &nested) == nil {
			return m.omitWithin(tool, nested)
		}
	}
	return value
}

func (m *masker) remember(text string) string {
	if len(text) >= minEchoed {
		m.values = append(m.values, text)
	}
	return text
}

func (m *masker) hide(text string) string {
	for _, value := range m.values {
		text = strings.ReplaceAll(text, value, omitted)
	}
	return inline().ReplaceAllString(text, "${1}"+omitted)
}

// editTexts rewrites each string within a decoded value.
func editTexts(value any, edit func(string) string) any {
	switch value := value.(type) {
	case string:
		return edit(value)
	case []any:
		for i := range value {
			value[i] = editTexts(value[i], edit)
		}
	case map[string]any:
		for name := range value {
			value[name] = editTexts(value[name], edit)
		}
	}
	return value
}
