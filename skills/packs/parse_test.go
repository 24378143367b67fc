package packs

import (
	"bytes"
	"encoding/json"
	"os"
	"strings"
	"testing"
	"testing/fstest"
)

func readText(folder, text string) skill {
	files := fstest.MapFS{"s/SKILL.md": {Data: []byte(text)}}
	return read(files, shared, find(files, "s", 0)[0], folder)
}

func TestHeadersAsPeopleWriteThem(t *testing.T) {
	for text, want := range map[string]string{
		"---\nname: bills\ndescription: Use for: invoices\n---\nBody":                   "bills: Use for: invoices",
		"\ufeff---\r\nname: My Bills # mine\r\ndescription: C# and #tags\r\n---\r\n":    "my-bills: C# and #tags",
		"---\rname: mac\rdescription: >\r  Old line\r  ends\r---\rBody":                 "mac: Old line ends",
		"---\ndescription: >-\n  One\n\n  two\nname: 'a'\n---":                          "a: One two",
		"---\ndescription: |\n  name: not this\n---":                                    "folder: name: not this",
		"---\ndescription:\n  On the\n  next line\nother: [\n---":                       "folder: On the next line",
		"---\ndescription: \"Says \\\"hi\\\"\"\n---":                                    `folder: Says "hi"`,
		"---\ndescription: \"Half\" quoted\n---":                                        `folder: Half" quoted`,
		"<!-- from -->\n---\nname: ../../x\ndescription: a\u202eb\n---":                 "x: ab",
		"---\nname: open\ndescription: Never closed\n\n# Title":                         "open: Never closed",
		"---\nname: 发票\nmetadata:\n  description: inner\n---\n# T\n\nFrom the\nbody.\n": "发票: From the body.",
		"# T\n[![badge](x)](y)\n```\ncode\n```\n> Prose.\n\nMore.":                      "folder: Prose.",
		"### Name: x\n\n**Description:** 辅导历史":                                          "folder: 辅导历史",
		"# Only a title":               "folder: Only a title",
		"---\nname: empty\n---\n":      "empty: cannot load: it has no description",
		"":                             "folder: cannot load: it has no description",
		"\x00\x01\x02\x00":             "folder: cannot load: SKILL.md is not text",
		strings.Repeat("a", maxFile+1): "folder: cannot load: SKILL.md is over 256 KB",
	} {
		s := readText("Folder", text)
		if got, _, _ := strings.Cut(s.name+": "+s.summary("", maxDescription), ";"); got != want {
			t.Errorf("%.80q gives %q, want %q", text, got, want)
		}
	}
}

func TestPublishedSkillsGetANameAndADescription(t *testing.T) {
	data, err := os.ReadFile("../../../shared/data/skill-heads.jsonl")
	if err != nil {
		t.Skip("the published skills are absent:", err)
	}
	var fromHeader, fromBody, refused int
	for line := range bytes.Lines(data) {
		var entry struct{ Folder, Head string }
		if err := json.Unmarshal(line, &entry); err != nil {
			t.Fatal(err)
		}
		s := readText(entry.Folder, entry.Head)
		header, _ := splitHeader(strings.ReplaceAll(entry.Head, "\r", ""))
		switch {
		case s.problem != nil:
			refused++
			t.Errorf("%s: %v", entry.Folder, s.problem)
		case s.name == "" || s.name != slug(s.name) || len(s.description) < 8 || strings.ContainsAny(s.description[:1], "|>\"#"):
			t.Errorf("%s is read as %q: %q", entry.Folder, s.name, s.description)
		case field(header, "description", false) != "":
			fromHeader++
		default:
			fromBody++
			t.Logf("%s: %.100s", s.name, s.description)
		}
	}
	t.Logf("%d described by the header, %d by the body, %d refused", fromHeader, fromBody, refused)
}

func FuzzParse(f *testing.F) {
	for _, seed := range []string{"---", "---\n---", "<!--", "---\ndescription: \"", "---\n:\n- \nkeywords: [a, b]\n---\n#"} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, text string) {
		if s := readText("folder", text); s.problem == nil && (s.description == "" || strings.ContainsAny(s.name, "/.\\ ") || strings.Contains(s.description, "\n")) {
			t.Errorf("read as %q: %q", s.name, s.description)
		}
	})
}
