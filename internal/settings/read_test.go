package settings

import "testing"

func lookup(name string) string { return map[string]string{"A": "${B}", "B": "b"}[name] }

func TestExpand(t *testing.T) {
	for text, want := range map[string]string{
		"${A}":          "${B}",
		"$${B}$B$":      "$b$B$",
		"${C}${C:-x}":   "x",
		"${B:-x}}":      "b}",
		"${C:-$}{B}":    "${B}",
		"${$}{B} ${$}5": "${B} $5",
	} {
		if got, err := Expand(text, lookup); got != want || err != nil {
			t.Errorf("%s gives %q, %v; want %q", text, got, err, want)
		}
	}
	for _, text := range []string{"${", "${$", "${}", "${$:-x}", "${A:x}", "${A:-${B}}", "${{A}}"} {
		if got, err := Expand(text, lookup); err == nil {
			t.Errorf("%s gives %q, want an error", text, got)
		}
	}
}

func FuzzEscape(f *testing.F) {
	for _, text := range []string{"${A}", "$${B:-x}}", "${", "a$", "${$}", "${${"} {
		f.Add(text)
	}
	f.Fuzz(func(t *testing.T, text string) {
		if got, err := Expand(Escape(text), lookup); got != text || err != nil {
			t.Errorf("%q comes back as %q, %v", text, got, err)
		}
	})
}
