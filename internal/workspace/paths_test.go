package workspace

import (
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
)

func fails(t *testing.T, err error, want string) {
	t.Helper()
	if err == nil || !strings.Contains(err.Error(), want) {
		t.Errorf("got %v, want an error with %q", err, want)
	}
}

// linkTo returns another name for a folder.
func linkTo(t *testing.T, dir string) string {
	t.Helper()
	link := filepath.Join(t.TempDir(), "link")
	must(t, os.Symlink(dir, link))
	return link
}

func TestPathsAsCommandsPrintThem(t *testing.T) {
	base := t.TempDir()
	w := open(t, linkTo(t, base), "tg:1")
	for _, path := range []string{"a/b", "./a/b", "~/a/b", "~//a/b", w.Dir() + "/a/b", base + "/tg/1/a/b"} {
		must(t, w.Write(path, strings.NewReader(path)))
		if got := read(t, w, "a/b"); got != path || read(t, w, path) != path {
			t.Errorf("after writing %s the file holds %q", path, got)
		}
	}
	must(t, w.Write("~draft.docx", strings.NewReader("x")))
	holds(t, w.Dir(), "a/b", "~draft.docx")
	fails(t, w.Write("~/../2/a", strings.NewReader("x")), "outside")
}

func TestGrantedFolders(t *testing.T) {
	host, w := t.TempDir(), open(t, t.TempDir(), "tg:1")
	for _, file := range []string{"logs/app.log", "repo/vendor/lib", "repo-private/key"} {
		must(t, os.MkdirAll(filepath.Dir(filepath.Join(host, file)), 0o700))
		must(t, os.WriteFile(filepath.Join(host, file), []byte("old"), 0o600))
	}
	must(t, os.Symlink("../repo-private", host+"/repo/out"))
	must(t, os.Symlink("vendor/lib", host+"/repo/lib"))
	logs := linkTo(t, host+"/logs")
	granted := []Folder{{"logs", logs, false}, {"vendor", host + "/repo/vendor", false}, {"repo", host + "/repo", true}}
	err := w.Grant(append([]Folder{{"gone", host + "/gone", false}, {"near", "repo", true}}, granted...)...)
	fails(t, err, "granted folder gone")
	fails(t, err, "near needs an absolute path")
	if !slices.Equal(w.Granted(), granted) {
		t.Errorf("granted are %v", w.Granted())
	}

	w.SetLimit(1)
	must(t, w.Write(host+"/repo/src/main.go", strings.NewReader("new")))
	for _, path := range []string{logs + "/app.log", host + "/logs/app.log", host + "/repo/vendor/lib", host + "/repo/lib"} {
		fails(t, w.Write(path, strings.NewReader("new")), "read-only folder")
		if got := read(t, w, path); got != "old" {
			t.Errorf("%s holds %q", path, got)
		}
	}
	fails(t, w.Remove(logs+"/app.log"), "read-only folder logs")
	for path, want := range map[string]string{"/repo-private/key": "an absolute one in " + logs, "/repo/../repo-private/key": "outside", "/repo/out/key": "escapes"} {
		_, _, err := w.Open(host + path)
		fails(t, err, want)
		fails(t, w.Write(host+path, strings.NewReader("new")), want)
	}
	holds(t, host, "logs/app.log", "repo/lib", "repo/out", "repo/src/main.go", "repo/vendor/lib", "repo-private/key")
}

func TestWriteGoesThroughALinkWithinTheWorkspace(t *testing.T) {
	w := open(t, t.TempDir(), "tg:1")
	must(t, w.Write("docs/notes", strings.NewReader("old")))
	must(t, os.Symlink("docs/notes", filepath.Join(w.Dir(), "link")))
	must(t, w.Write("link", strings.NewReader("new")))
	if got := read(t, w, "docs/notes"); got != "new" {
		t.Errorf("the link's file holds %q", got)
	}
}
