package charset

import "testing"

func TestWhatIsApprovedCanBeSeen(t *testing.T) {
	for command, want := range map[string]string{
		"ls 北京\n\techo 'é' \\n":    "ls 北京\n\techo 'é' \\n",
		"a\rb\x1b[2K\x7f":          "a⟨U+000D⟩b⟨U+001B⟩[2K⟨U+007F⟩",
		"\u200b\u2066\u00a0\u2028": "⟨U+200B⟩⟨U+2066⟩⟨U+00A0⟩⟨U+2028⟩",
		"\u3164\ufe0f\u2800":       "⟨U+3164⟩⟨U+FE0F⟩⟨U+2800⟩",
		"\U000e0041":               "⟨U+E0041⟩",
		"⟨U+200B⟩":                 "⟨U+27E8⟩U+200B⟩",
	} {
		if got := Visible(command); got != want {
			t.Errorf("%q shows as %q, want %q", command, got, want)
		}
	}
}
