//go:build unix

package safefs

import (
	"archive/tar"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"slices"
	"strings"
	"syscall"
	"testing"
	"testing/iotest"
	"time"
)

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// newRoot makes a folder whose files each hold their own name.
func newRoot(t *testing.T, files ...string) *os.Root {
	t.Helper()
	dir := t.TempDir() + "/root"
	root, err := MkdirRoot(dir)
	must(t, err)
	t.Cleanup(func() { must(t, errors.Join(root.Close(), RemoveAll(dir))) })
	for _, name := range files {
		must(t, WriteFile(root, name, strings.NewReader(name)))
	}
	return root
}

func holds(t *testing.T, root *os.Root, want ...string) {
	t.Helper()
	var got []string
	for file := range Files(root) {
		got = append(got, file.Path)
	}
	if !slices.Equal(got, want) {
		t.Errorf("the folder holds %q, want %q", got, want)
	}
}

func TestLimitFailsInsteadOfCutting(t *testing.T) {
	tooLarge := errors.New("too large")
	for limit, want := range map[int64]error{3: tooLarge, 4: nil} {
		data, err := io.ReadAll(Limit(iotest.OneByteReader(strings.NewReader("four")), limit, tooLarge))
		if !errors.Is(err, want) || int64(len(data)) != limit {
			t.Errorf("with a limit of %d: %q, %v", limit, data, err)
		}
	}
}

func TestWalkFollowsNoLinkThatAppearsMeanwhile(t *testing.T) {
	root := newRoot(t, "ann/a", "ann/b/own", "ann/c", "ann/gone", "ben/secret", "skipped/x")
	var seen []string
	for entry, err := range Walk(root, func(e Entry) bool { return e.Path == "skipped" }) {
		must(t, err)
		seen = append(seen, entry.Path)
		switch entry.Path {
		case "ann/a":
			must(t, errors.Join(root.RemoveAll("ann/b"), root.Symlink("../ben", "ann/b"), root.Remove("ann/gone")))
		case "ann/c":
			must(t, errors.Join(root.Remove("ann/c"), root.Symlink("a", "ann/c")))
			if _, _, err := entry.Open(); !errors.Is(err, errReplaced) {
				t.Errorf("opening a file that became a link: %v", err)
			}
		}
	}
	if want := []string{"ann", "ann/a", "ann/b", "ann/c", "ben", "ben/secret"}; !slices.Equal(seen, want) {
		t.Errorf("the walk saw %q, want %q", seen, want)
	}
}

func TestDepthHidesNothingFromSize(t *testing.T) {
	root, deep := newRoot(t, "a", "b/cd"), strings.Repeat(strings.Repeat("d", 250)+"/", 17)
	must(t, root.Symlink("a", "link"))
	if err := WriteFile(root, deep+"x", strings.NewReader("x")); !errors.Is(err, syscall.ENAMETOOLONG) || Size(root) != 5 {
		t.Errorf("a write beyond a walk's reach gave %v, and the size is %d", err, Size(root))
	}
	must(t, root.MkdirAll(deep, 0o700))
	if size := Size(root); size != unmeasurable {
		t.Errorf("a tree that is too deep measures %d", size)
	}
	holds(t, root, "a", "b/cd")
}

func TestExtractorCopiesWhatWalkFinds(t *testing.T) {
	from, to := newRoot(t, "shut/run.sh"), newRoot(t)
	must(t, errors.Join(from.Symlink("/nowhere", "link"), syscall.Mkfifo(from.Name()+"/pipe", 0o600),
		from.Chmod("shut/run.sh", 0o750), from.Chtimes("shut/run.sh", time.Time{}, time.Unix(1e9, 0)), from.Chmod("shut", 0o500)))
	out := Extractor{Root: to, Sync: true}
	for entry, err := range Walk(from, Entry.IsSpecial) {
		must(t, err)
		header, file, err := entry.Open()
		must(t, err)
		must(t, out.Extract(header, file))
		file.Close()
	}
	must(t, out.Finish())
	for _, name := range []string{"shut", "shut/run.sh"} {
		describe := func(root *os.Root) string {
			info, err := root.Lstat(name)
			must(t, err)
			return fmt.Sprint(info.Mode(), info.ModTime())
		}
		if describe(to) != describe(from) {
			t.Errorf("%s is %s, want %s", name, describe(to), describe(from))
		}
	}
	if target, _ := to.Readlink("link"); target != "/nowhere" || Exists(to, "pipe") || !Equal(from, "shut/run.sh", to, "shut/run.sh") {
		t.Errorf("the link leads to %q, the pipe was copied, or the file differs", target)
	}
}

func TestExtractorNeitherLeavesItsRootNorOverwrites(t *testing.T) {
	root, outside := newRoot(t, "taken"), newRoot(t)
	out := Extractor{Root: root}
	must(t, out.Extract(&tar.Header{Typeflag: tar.TypeSymlink, Name: "link", Linkname: outside.Name()}, nil))
	for _, name := range []string{"../x", outside.Name() + "/x", "link/x", "link", "taken"} {
		if out.Extract(&tar.Header{Name: name}, strings.NewReader("x")) == nil {
			t.Errorf("%s was written", name)
		}
	}
	holds(t, outside)
}

func TestAFailedWriteLeavesTheOldFileAndNoDraft(t *testing.T) {
	root := newRoot(t, "old")
	if err := WriteFile(root, "old", iotest.TimeoutReader(strings.NewReader("half"))); !errors.Is(err, iotest.ErrTimeout) {
		t.Errorf("a broken reader gave %v", err)
	}
	if err := CreateFile(root.Name()+"/old", strings.NewReader("new")); !errors.Is(err, fs.ErrExist) {
		t.Errorf("a name that is taken gave %v", err)
	}
	must(t, CreateFile(root.Name()+"/sub/new", strings.NewReader("new")))
	holds(t, root, "old", "sub/new")
	if data, _ := root.ReadFile("old"); string(data) != "old" {
		t.Errorf("the old file holds %q", data)
	}
}
