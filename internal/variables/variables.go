// Package variables is the syntax by which a value of the configuration reads the environment.
package variables

import (
	"cmp"
	"errors"
	"strings"
)

// dollar stands for a plain $.
const dollar = "${$}"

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
		case closed && isName(name) && !strings.Contains(fallback, "${"):
			expanded.WriteString(cmp.Or(lookup(name), fallback))
		default:
			return "", errors.New("write a variable as ${NAME} or ${NAME:-default}, without nesting, and a plain ${ as ${$}{")
		}
		text = after
	}
}

// Names lists the variables that a text reads.
func Names(text string) (names []string) {
	_, _ = Expand(text, func(name string) string { // a malformed text has those before its mistake
		names = append(names, name)
		return ""
	})
	return names
}

// Escape returns what Expand turns into the text.
func Escape(text string) string { return strings.ReplaceAll(text, "${", dollar+"{") }

func isName(name string) bool {
	return name != "" && strings.Trim(strings.ToLower(name), "abcdefghijklmnopqrstuvwxyz0123456789_") == ""
}
