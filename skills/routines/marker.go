package routines

import (
	"cmp"
	"maps"
	"net/url"
	"slices"
	"strings"
)

// marker puts {{NAME}} where a parameter's value stands in a call.
type marker struct {
	values map[string]string
	names  []string // those with the longest values first, since one may hold another
	used   map[string]bool
}

func newMarker(values map[string]string) marker {
	longest := func(a, b string) int { return cmp.Or(len(values[b])-len(values[a]), cmp.Compare(a, b)) }
	return marker{values, slices.SortedFunc(maps.Keys(values), longest), map[string]bool{}}
}

func (m marker) mark(key, text string) string {
	var marked strings.Builder
	for i := 0; i < len(text); {
		name, length := m.at(key, text, i)
		if name == "" {
			marked.WriteByte(text[i])
		} else {
			marked.WriteString("{{" + name + "}}")
			m.used[name] = true
		}
		i += length
	}
	return marked.String()
}

// at finds the value that stands at a place, as a whole word, or else returns the length 1.
func (m marker) at(key, text string, i int) (name string, length int) {
	for _, name := range m.names {
		forms := []string{m.values[name]}
		if escaped := url.QueryEscape(forms[0]); key == "url" {
			forms = append(forms, escaped, strings.ReplaceAll(escaped, "+", "%20"))
		}
		for _, form := range forms {
			if strings.HasPrefix(text[i:], form) && !insideWord(text, i) && !insideWord(text, i+len(form)) {
				return name, len(form)
			}
		}
	}
	return "", 1
}

func insideWord(text string, i int) bool {
	inWord := func(b byte) bool { return '0' <= b && b <= '9' || 'a' <= b && b <= 'z' || 'A' <= b && b <= 'Z' }
	return i > 0 && i < len(text) && inWord(text[i-1]) && inWord(text[i])
}
