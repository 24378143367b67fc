package workspace

import (
	"errors"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"testing/iotest"
)

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func open(t *testing.T, folders, scope string) *Workspace {
	t.Helper()
	w, err := Folders(folders).Open(scope)
	must(t, err)
	t.Cleanup(w.Close)
	return w
}

func read(t *testing.T, w *Workspace, path string) string {
	t.Helper()
	file, _, err := w.Open(path)
	must(t, err)
	defer file.Close()
	content, err := io.ReadAll(file)
	must(t, err)
	return string(content)
}

// holds checks which files lie in and below a folder.
func holds(t *testing.T, dir string, want ...string) {
	t.Helper()
	var got []string
	must(t, fs.WalkDir(os.DirFS(dir), ".", func(path string, entry fs.DirEntry, err error) error {
		if err == nil && !entry.IsDir() {
			got = append(got, path)
		}
		return err
	}))
	if !slices.Equal(got, want) {
		t.Errorf("the folder holds %q, want %q", got, want)
	}
}

func broken() io.Reader {
	return io.MultiReader(strings.NewReader("half"), iotest.ErrReader(io.ErrUnexpectedEOF))
}

func TestEachScopeHasItsOwnFolder(t *testing.T) {
	base, seen := t.TempDir(), map[string]bool{}
	for _, scope := range []string{"tg:1", "tg:-1", "qq:1", "tg:", "tg:%", "tg:.", "tg:..", "tg:%2E", "..:..", "tg:1/a", "tg:1:a", ":1", "tg:安"} {
		dir, err := filepath.Rel(base, open(t, base, scope).Dir())
		if err != nil || seen[dir] || !filepath.IsLocal(dir) || strings.Count(dir, string(filepath.Separator)) != 1 {
			t.Errorf("%q has the folder %q", scope, dir)
		}
		seen[dir] = true
	}
}

func TestNothingLeadsOut(t *testing.T) {
	base := t.TempDir()
	w, other := open(t, base, "tg:1"), open(t, base, "tg:10")
	must(t, other.Write("diary", strings.NewReader("private")))
	diary := filepath.Join(other.Dir(), "diary")
	for link, target := range map[string]string{"absolute": other.Dir(), "relative": "../10", "downloads": "../10", "file": diary} {
		must(t, os.Symlink(target, filepath.Join(w.Dir(), link)))
	}
	for _, path := range []string{"../10/diary", "a/../../10/diary", diary, w.Dir() + "/../10/diary", "absolute/diary", "relative/diary", "relative/new/file", "..", "file"} {
		if _, _, err := w.Open(path); err == nil {
			t.Errorf("%s was opened", path)
		}
		// Writing to a link replaces the link.
		if err := w.Write(path, strings.NewReader("x")); (err == nil) != (path == "file") {
			t.Errorf("writing %s: %v", path, err)
		}
	}
	if path, err := w.SaveDownload("a", strings.NewReader("x")); err == nil {
		t.Errorf("a download was saved as %s", path)
	}
	holds(t, other.Dir(), "diary")
	if got := read(t, other, "diary"); got != "private" {
		t.Errorf("the other workspace's file became %q", got)
	}
}

func TestWriteReplacesAndKeepsTheMode(t *testing.T) {
	w := open(t, t.TempDir(), "tg:1")
	absolute := filepath.Join(w.Dir(), "a/b/run.sh")
	must(t, w.Write("a/b/run.sh", strings.NewReader("old")))
	must(t, os.Chmod(absolute, 0o700))
	must(t, w.Write(absolute, strings.NewReader("new")))
	info, err := os.Stat(absolute)
	must(t, err)
	if got := read(t, w, absolute); got != "new" || info.Mode().Perm() != 0o700 {
		t.Errorf("got %q with mode %v", got, info.Mode())
	}
	holds(t, w.Dir(), "a/b/run.sh")
}

func TestFailedWriteLeavesNoFile(t *testing.T) {
	w := open(t, t.TempDir(), "tg:1")
	must(t, w.Write("notes", strings.NewReader("old")))
	_, saveErr := w.SaveDownload("a", broken())
	for _, err := range []error{w.Write("notes", broken()), w.Write("new", broken()), saveErr} {
		if !errors.Is(err, io.ErrUnexpectedEOF) {
			t.Errorf("got %v, want the reader's error", err)
		}
	}
	holds(t, w.Dir(), "notes")
	if got := read(t, w, "notes"); got != "old" {
		t.Errorf("the old content became %q", got)
	}
}

func TestErrorsNameOnlyThePathGiven(t *testing.T) {
	w := open(t, t.TempDir(), "tg:1")
	write := func(path string) error { return w.Write(path, strings.NewReader("x")) }
	must(t, write("a/b"))
	_, _, missing := w.Open("a/c")
	long := strings.Repeat("x", 300)
	for want, err := range map[string]error{
		"a/c: file does not exist":          missing,
		"a is a folder; give a file's name": write("a"),
		"a/b/c/d: not a directory":          write("a/b/c/d"),
		long + ": file name too long":       write(long),
	} {
		if err == nil || err.Error() != want {
			t.Errorf("got %v, want %s", err, want)
		}
	}
	holds(t, w.Dir(), "a/b")
}

func TestWipeLeavesNothingOfOneScopeAndAllOfAnother(t *testing.T) {
	folders := Folders(t.TempDir())
	dirs := map[string]string{}
	for _, scope := range []string{"t:1", "t:12"} {
		w, err := folders.Open(scope)
		if err != nil {
			t.Fatal(err)
		}
		_, saveErr := w.SaveDownload("a.txt", strings.NewReader("a"))
		_, keepErr := w.KeepPicture([]byte("p"))
		if err := errors.Join(saveErr, keepErr); err != nil {
			t.Fatal(err)
		}
		dirs[scope] = w.Dir()
		w.Close()
	}
	if err := errors.Join(os.Symlink(dirs["t:12"], filepath.Join(dirs["t:1"], "link")), os.Chmod(filepath.Join(dirs["t:1"], "downloads"), 0o500),
		folders.Wipe("t:1"), folders.Wipe("t:1")); err != nil {
		t.Fatal(err)
	}
	left, _ := filepath.Glob(filepath.Join(string(folders), "t", "*"))
	if _, err := os.Stat(filepath.Join(dirs["t:12"], "downloads", "a.txt")); err != nil || len(left) != 2 {
		t.Errorf("left %q (%v), want only the other's workspace and originals", left, err)
	}
}
