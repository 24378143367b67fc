package files

import (
	"math/rand/v2"
	"os"
	"path/filepath"
	"strings"
	"testing"
)

func TestEditChangesNothingElse(t *testing.T) {
	for name, c := range map[string]struct{ before, old, new, after string }{
		"plain":      {"a\nb\n", "b", "c\nd", "a\nc\nd\n"},
		"deletion":   {"a\nb", "\nb", "", "a"},
		"CRLF":       {"a\r\nb\r\nc", "a\nb", "x\ny\nz", "x\r\ny\r\nz\r\nc"},
		"CRLF given": {"a\r\nb\r\n", "a\r\n", "x\r\n", "x\r\nb\r\n"},
		"mixed":      {"a\r\nb\nc\nd\r", "b", "x\ny", "a\r\nx\ny\nc\nd\r"},
		"marked":     {"\uFEFF北京", "北京", "上海", "\uFEFF上海"},
		"GBK":        {beijingGBK + ",42\r\n", "北京", "北京北京", beijingGBK + beijingGBK + ",42\r\n"},
		"UTF-16LE":   {"\xff\xfe\x17\x53\r\x00\n\x00", "北", "京\n", "\xff\xfe\xac\x4e\r\x00\n\x00\r\x00\n\x00"},
		"UTF-16BE":   {"\xfe\xff\x53\x17\x00a", "a", "京", "\xfe\xff\x53\x17\x4e\xac"},
		"damaged":    {"北京北京北京\xff a", "a", "京", "北京北京北京\xff 京"},
		"Latin-1":    {"caf\xe9 1", "1", "2", "caf\xe9 2"},
	} {
		d := newDesk(t, "f", c.before)
		file := filepath.Join(d.Workspace.Dir(), "f")
		d.must(os.Chmod(file, 0o754))
		d.expect("edit_file", args{"path": "f", "old": c.old, "new": c.new}, "Edited f at line")
		info, err := os.Stat(file)
		d.must(err)
		if got := d.content("f"); got != c.after || info.Mode().Perm() != 0o754 {
			t.Errorf("%s: got %q with mode %v, want %q", name, got, info.Mode(), c.after)
		}
	}
}

func TestReplaceAllIgnoresOnlyLineEndings(t *testing.T) {
	random := rand.New(rand.NewPCG(3, 4))
	draw := func(length int, parts ...string) (text string) {
		for range length {
			text += parts[random.IntN(len(parts))]
		}
		return text
	}
	for range 2000 {
		text, old, replacement := draw(random.IntN(12), "a", "b", "\n", "\r\n"), draw(1+random.IntN(3), "a", "b", "\n"), draw(random.IntN(3), "c", "\n")
		if got := replaceAll(text, old, replacement); unixLines(got) != strings.ReplaceAll(unixLines(text), old, replacement) {
			t.Fatalf("replacing %q by %q in %q gave %q", old, replacement, text, got)
		}
	}
}

func TestEditThatIsRefusedSaysWhy(t *testing.T) {
	const code = "func total(prices []int) int {\n\tsum := 0 \n\tfor _, p := range prices {\n\t\tsum += p\n\t}\n\treturn sum // 返回总价\n}\nkey = " + secret + "\nzzz"
	d := newDesk(t, "a.go", code, "bin", "a\x00", "latin", "caf\xe9 1", "odd", "\xff\xfea\x00b", "wide", strings.Repeat("a", 5000))
	d.Secrets.Add(secret)
	for old, want := range map[string]string{
		"":                                 "old is empty",
		"é":                                "the same",
		"sum":                              "more than once, at lines 2, 4, 6;",
		"zz":                               "more than once",
		"    sum += p\n    }":              "only in whitespace (the file has tabs):\n4|\t\tsum += p\n5|\t}",
		"\tsum := 0\n\tfor":                "spaces at the end of a line):\n2|",
		"total( prices":                    "spacing or line breaks):\n1|",
		"for i, p := range cost {\nsum+=p": "closest lines are:\n3|\tfor _, p := range prices {\n4|\t\tsum += p",
		"返回总价格":                            "closest lines are:\n6|",
		"key = [redacted]":                 "hidden secret",
		"key: [redacted]":                  "8|key = [redacted]",
		"quickly vexing":                   "Nothing in it is similar",
		"\n\n":                             "Nothing in it is similar",
	} {
		d.expect("edit_file", args{"path": "a.go", "old": old, "new": "é"}, want)
	}
	for path, want := range map[string]string{"bin": "not plain text", "latin": "must be ASCII", "odd": "damaged", ".": "is a folder", "nope": "does not exist"} {
		d.expect("edit_file", args{"path": path, "old": "a", "new": "é"}, want)
	}
	d.expect("edit_file", args{"path": "wide", "old": "a", "new": strings.Repeat("b", 5000), "all": true}, "would grow past")
	if d.content("a.go") != code {
		t.Error("a refused edit changed the file")
	}
	d.expect("edit_file", args{"path": "a.go", "old": "sum", "new": "all", "all": true}, "Replaced 3 places")
	if got := d.content("a.go"); got != strings.ReplaceAll(code, "sum", "all") {
		t.Errorf("got %q", got)
	}
}
