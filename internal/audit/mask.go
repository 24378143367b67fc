package audit

import (
	"cmp"
	"encoding/json"
	"net/url"
	"regexp"
	"slices"
	"strings"
	"sync"
)

const omitted = "[omitted]"

var (
	// identifiers are the arguments that say what a call acts on. Nothing marks a password, so any other may hold one.
	identifiers = []string{"action", "tool", "id", "after", "name", "names", "path", "files", "glob", "member", "pages", "ref", "model", "mode", "offset", "timeout", "at", "in", "every", "cron"}

	// literal matches the parts of a shell command in which no program starts: escapes, quotes, comments and here-documents.
	literal = sync.OnceValue(func() *regexp.Regexp {
		return regexp.MustCompile(`(?s)\\.|'[^']*'?|"(?:\\.|[^"\\])*"?|(?:^|\s)#[^\n]*|<<.*`)
	})
	program = sync.OnceValue(func() *regexp.Regexp { return regexp.MustCompile(`^\s*(?:\w+=\S*\s+)*([\w./-]+)(?:\s|$)`) })
)

// Mask returns a call's arguments without their free text. If they had any, the error is omitted too, as it may quote them.
func Mask(args, failure string) (maskedArgs, maskedFailure string) {
	text, _ := json.Marshal(mask("args", cmp.Or(args, "{}"))) // it was decoded from JSON
	if strings.Contains(string(text), omitted) {
		failure = omitted
	}
	return string(text), failure
}

func mask(name string, value any) any {
	nests := name == "args" || name == "steps"
	switch value := value.(type) {
	case nil, bool:
		return value
	case []any:
		for i := range value {
			value[i] = mask(name, value[i])
		}
		return value
	case map[string]any:
		if !nests {
			return omitted
		}
		delete(value, "_intent")
		for name := range value {
			value[name] = mask(name, value[name])
		}
		return value
	case string:
		var nested any // models sometimes encode arguments twice
		switch {
		case nests && json.Unmarshal([]byte(value), &nested) == nil:
			return mask(name, nested)
		case name == "command" || name == "host_commands":
			return programs(value)
		case name == "url":
			return page(value)
		}
	}
	if slices.Contains(identifiers, name) {
		return value
	}
	return omitted
}

// programs names those that a shell command runs, without their arguments.
func programs(command string) string {
	var names []string
	isSeparator := func(r rune) bool { return strings.ContainsRune(";|&\n", r) }
	for part := range strings.FieldsFuncSeq(literal().ReplaceAllString(command, "'"), isSeparator) {
		if found := program().FindStringSubmatch(part); found != nil {
			names = append(names, found[1])
		}
	}
	return strings.Join(append(names, omitted), " ")
}

// page is a URL without its login, query and fragment.
func page(link string) string {
	u, err := url.Parse(link)
	if err != nil || u.Opaque != "" {
		return omitted
	}
	if u.User == nil && u.RawQuery == "" && u.Fragment == "" {
		return link
	}
	return (&url.URL{Scheme: u.Scheme, Host: u.Host, Path: u.Path}).String() + " " + omitted
}
