package files

import (
	"context"
	"errors"
	"os"
	"path/filepath"
	"strings"
	"testing"
)

func TestFindFiles(t *testing.T) {
	d := newDesk(t, "a.csv", "city\r\n"+beijingGBK+",42\r\n", "in/b.csv", "\xff\xfe\x17\x53\xac\x4e", "in/c.txt", "\uFEFF北京\nKEY="+secret,
		".git/config", "北京", "in/scan.png", "\x89PNG\x00")
	d.Secrets.Add(secret)
	d.must(os.Symlink(".", filepath.Join(d.Workspace.Dir(), "loop")))
	const skipped = "\n[1 not searched, as unreadable or not plain text, such as in/scan.png]"
	for want, with := range map[string]args{
		"a.csv · 1 KB\nin/b.csv · 1 KB\nin/c.txt · 1 KB\nin/scan.png · 1 KB": {},
		"a.csv · 1 KB\nin/b.csv · 1 KB":                                      {"glob": "*.csv"},
		"a.csv · 1 KB":                                                       {"glob": "./*.csv"},
		"in/b.csv · 1 KB\nin/c.txt · 1 KB":                                   {"path": "in", "glob": "*.{csv,txt}"},
		"a.csv:2: 北京,42\nin/b.csv:1: 北京\nin/c.txt:1: 北京" + skipped:           {"content": "^北京"},
		"a.csv:1: city":              {"path": "a.csv", "content": "(?i)CITY$"},
		".git/config:1: 北京":          {"glob": ".git/*", "content": "京"},
		"in/c.txt:2: KEY=[redacted]": {"glob": "*.txt", "content": "KEY"},
		"Nothing found.\n[Hidden folders are searched only if path or glob names them.]" + skipped: {"content": "sk-very"},
	} {
		if got := d.expect("find_files", with, ""); got != want {
			t.Errorf("%v: got %q, want %q", with, got, want)
		}
	}
	for want, with := range map[string]args{
		"error: content is not valid":     {"content": "a("},
		"error: glob is not valid":        {"glob": "[a"},
		"error: glob starts at path":      {"glob": "/in/*"},
		"pairs of braces":                 {"glob": strings.Repeat("{a,b}", 9)},
		"outside this chat's workspace":   {"path": ".."},
		"error: in/scan.png is not plain": {"path": "in/scan.png", "content": "a"},
	} {
		d.expect("find_files", with, want)
	}
}

func TestFindIsBounded(t *testing.T) {
	d := newDesk(t, "log", strings.Repeat("a line\n", 20000)+"last", "wide", strings.Repeat("北", 5000)+"needle"+strings.Repeat("京", 5000), "wider", strings.Repeat("x", maxLine+1))
	d.expect("find_files", args{"path": "log", "content": "last"}, "log:20001: last")
	d.expect("find_files", args{"path": "wider", "content": "x"}, "has a line of over 1 MB")
	for content, want := range map[string]string{"line": "there are more results", "needle": "北needle京"} {
		if got := d.expect("find_files", args{"content": content}, want); len(got) > d.MaxResult {
			t.Errorf("the result has %d bytes", len(got))
		}
	}
	d.MaxResult = 1 << 20
	if got := d.expect("find_files", args{"content": "line"}, "there are more results"); strings.Count(got, "\n") != maxListed {
		t.Errorf("the result has %d lines", strings.Count(got, "\n"))
	}

	s, err := newSearch(d.Call, findArgs{Content: "last"})
	d.must(err)
	ctx, stop := context.WithCancelCause(t.Context())
	defer stop(nil)
	s.stop, s.unread = stop, 1000
	d.must(s.visit(ctx, "."))
	if got := s.report(context.Cause(ctx)); !strings.HasPrefix(got, "Nothing found.\n[The search stopped early: it read") {
		t.Errorf("past its bytes, a search says %q", got)
	}
	if _, err := find(ctx, d.Call, findArgs{}); !errors.Is(err, context.Canceled) {
		t.Errorf("a stopped turn's search gave %v", err)
	}
}
