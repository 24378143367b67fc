package yamlsize

import (
	"fmt"
	"strings"
	"testing"
)

func TestCheck(t *testing.T) {
	nested := func(depth int) string { return strings.Repeat("[", depth) + strings.Repeat("]", depth) }
	for text, want := range map[string]string{
		"":                        "<nil>",
		"a: [":                    "<nil>",
		"a: &x {b: c}\nd: *x":     "<nil>",
		nested(maxDepth):          "<nil>",
		nested(maxDepth + 1):      "line 1: it is nested",
		"a: 1\nb: &x [*x]":        "line 2: it is nested",
		strings.Repeat("#", 1025): "over 1 KB; shorten",
		"a: &x " + strings.Repeat("x", 400) + "\nb: [*x, *x]": "aliases",
	} {
		if got := fmt.Sprint(check([]byte(text), 1<<10)); !strings.Contains(got, want) {
			t.Errorf("%.40q: got %s, want %s", text, got, want)
		}
	}
}

func TestLookAlikesAreNamed(t *testing.T) {
	for text, want := range map[string]string{
		"a: 1\nb:\u00a02\nc: 3": "line 2 has a no-break",
		"a: 1\nb：2\nc: 3":       "line 2 has a no-break or full-width",
		"a: 注意：\nb:\n\tc: 3":    "line 3 is indented with a tab",
	} {
		var value struct{ A, B, C any }
		if err := Decode([]byte(text), 1024, &value); !strings.Contains(fmt.Sprint(err), want) {
			t.Errorf("%q gives %v, want %q", text, err, want)
		}
	}
}
