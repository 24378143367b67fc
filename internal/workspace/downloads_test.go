package workspace

import (
	"crypto/rand"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"
)

func TestDownloadNames(t *testing.T) {
	for name, want := range map[string][2]string{
		"季度 报告（终）.xlsx":                   {"季度 报告（终）.xlsx", "季度 报告（终）-2.xlsx"},
		"تقرير 🙂 100%.pdf":                {"تقرير 🙂 100%.pdf", "تقرير 🙂 100%-2.pdf"},
		"README":                          {"README", "README-2"},
		".env":                            {".env", ".env-2"},
		"../../a.txt":                     {".._.._a.txt", ".._.._a-2.txt"},
		`/b\c.txt`:                        {"_b_c.txt", "_b_c-2.txt"},
		"a\x00\n\x1b.txt":                 {"a___.txt", "a___-2.txt"},
		"a\xff.txt":                       {"a\uFFFD.txt", "a\uFFFD-2.txt"},
		"":                                {"file", "file-2"},
		" .. ":                            {"file", "file-2"},
		strings.Repeat("长", 200) + ".txt": {strings.Repeat("长", 78) + ".txt", strings.Repeat("长", 78) + "-2.txt"},
		"a." + strings.Repeat("x", 300):   {"a." + strings.Repeat("x", 238), "a." + strings.Repeat("x", 238) + "-2"},
	} {
		w := open(t, t.TempDir(), "tg:1")
		// The same content again takes no new name.
		for _, i := range []int{0, 1, 0, 1} {
			content := fmt.Sprint(i)
			path, err := w.SaveDownload(name, strings.NewReader(content))
			must(t, err)
			if path != "downloads/"+want[i] || read(t, w, path) != content {
				t.Errorf("%q was saved as %q, want %q", name, path, want[i])
			}
		}
	}
}

func TestDownloadPassesOverAFolderOfItsName(t *testing.T) {
	w := open(t, t.TempDir(), "tg:1")
	must(t, w.Write("downloads/a/b", strings.NewReader("x")))
	_, err := w.SaveDownload("a", strings.NewReader("x"))
	must(t, err)
	holds(t, w.Dir(), "downloads/a/b", "downloads/a-2")
}

func TestConcurrentDownloadsKeepTheirContent(t *testing.T) {
	base, paths := t.TempDir(), make([]string, 16)
	var wg sync.WaitGroup
	for i := range paths {
		w := open(t, base, "tg:1")
		wg.Go(func() {
			var err error
			if paths[i], err = w.SaveDownload("image.png", strings.NewReader(fmt.Sprint(i))); err != nil {
				t.Error(err)
			}
		})
	}
	wg.Wait()
	for i, path := range paths {
		if got := read(t, open(t, base, "tg:1"), path); got != fmt.Sprint(i) {
			t.Errorf("%s holds %q, want %d", path, got, i)
		}
	}
}

func TestSize(t *testing.T) {
	for bytes, want := range map[int64]string{0: "0 KB", 1: "1 KB", 1025: "2 KB", 1 << 20: "1 MB", 3 << 19: "1.5 MB", 50 << 20: "50 MB"} {
		if got := FormatSize(bytes); got != want {
			t.Errorf("%d: got %s, want %s", bytes, got, want)
		}
	}
}

func TestFetchedFilesLeaveTheOriginalsAlone(t *testing.T) {
	w := open(t, t.TempDir(), "tg:1")
	w.SetLimit(100)
	sent := send(t, w, "a.zip", strings.Repeat("s", 90))
	must(t, w.own.root.Remove(sent))
	for i := range 4 {
		path, err := w.SaveFetched("a.zip", filler(90+i))
		if err != nil || path != "downloads/a-2.zip" {
			t.Fatal(path, err)
		}
		must(t, w.own.root.Remove(path))
	}
	offers(t, w, sent)
	send(t, w, "b.zip", strings.Repeat("b", 90))
}

func send(t *testing.T, w *Workspace, name, content string) string {
	t.Helper()
	path, err := w.SaveDownload(name, strings.NewReader(content))
	must(t, err)
	return path
}

func offers(t *testing.T, w *Workspace, want ...string) {
	t.Helper()
	var got []string
	for _, file := range w.Restorable() {
		got = append(got, file.Path)
	}
	if slices.Sort(got); !slices.Equal(got, want) {
		t.Errorf("restorable are %q, want %q", got, want)
	}
}

func restores(t *testing.T, w *Workspace, path, want string) (moved string) {
	t.Helper()
	moved, err := w.Restore(path)
	must(t, err)
	if got := read(t, w, path); got != want {
		t.Errorf("%s was restored as %q, want %q", path, got, want)
	}
	return moved
}

func TestRestoreUndoesWhatACommandDid(t *testing.T) {
	for name, c := range map[string]struct {
		damage func(file string) error
		kept   string // where the damage is afterwards
	}{
		"overwritten": {func(file string) error { return os.WriteFile(file, []byte("1,3"), 0o600) }, "downloads/a-changed.csv"},
		"deleted":     {os.Remove, ""},
		"folder gone": {func(file string) error { return os.RemoveAll(filepath.Dir(file)) }, ""},
		"now a folder": {func(file string) error {
			return errors.Join(os.Remove(file), os.Mkdir(file, 0o700), os.WriteFile(file+"/b", []byte("1,3"), 0o600))
		}, "downloads/a-changed.csv/b"},
	} {
		t.Run(name, func(t *testing.T) {
			w := open(t, t.TempDir(), "tg:1")
			path := send(t, w, "a.csv", "1,2")
			offers(t, w)
			must(t, c.damage(filepath.Join(w.Dir(), path)))
			offers(t, w, path)
			moved := restores(t, w, "~/"+path, "1,2")
			if (moved == "") != (c.kept == "") || moved != "" && read(t, w, c.kept) != "1,3" {
				t.Errorf("what was there moved to %q", moved)
			}
			if moved := restores(t, w, path, "1,2"); moved != "" {
				t.Errorf("restoring again made %s", moved)
			}
			offers(t, w)
		})
	}
}

func TestOriginalsAreOutOfReach(t *testing.T) {
	base := t.TempDir()
	w := open(t, base, "tg:1")
	path := send(t, w, "a", "mine")
	_, _, err := w.Open(filepath.Join(w.Dir()+originalsSuffix, copies, path))
	fails(t, err, "outside")
	holds(t, open(t, base, "tg:1"+originalsSuffix).Dir())
	for _, path := range []string{"downloads", ".", "downloads/b"} {
		if _, err := w.Restore(path); !errors.Is(err, ErrNoOriginal) {
			t.Errorf("restoring %s: %v", path, err)
		}
	}
}

func TestDeletedFileHoldsItsNameUntilAPersonRemovesIt(t *testing.T) {
	w := open(t, t.TempDir(), "tg:1")
	first := send(t, w, "image.png", "first")
	must(t, os.Remove(filepath.Join(w.Dir(), first)))
	second := send(t, w, "image.png", "second")
	restores(t, w, first, "first")
	must(t, os.Remove(filepath.Join(w.Dir(), first)))
	must(t, errors.Join(w.Remove(first), w.Remove(second)))
	holds(t, w.Dir()+originalsSuffix)
	fails(t, w.Remove(first), "does not exist")
}

func TestAdoptedFilesKeepTheirOriginals(t *testing.T) {
	base := t.TempDir()
	w, other := open(t, base, "tg:1"), open(t, base, "qq:1")
	send(t, w, "a", "mine")
	send(t, other, "a", "theirs")
	must(t, os.Remove(filepath.Join(other.Dir(), send(t, other, "b", "deleted"))))
	must(t, w.Adopt(other, "from-qq"))
	offers(t, w, "downloads/b")
	must(t, os.RemoveAll(filepath.Join(w.Dir(), "from-qq")))
	for path, want := range map[string]string{"downloads/a": "mine", "from-qq/downloads/a": "theirs", "downloads/b": "deleted"} {
		restores(t, w, path, want)
	}
}

func TestOriginalLastsAWeekBeyondTheChange(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		base := t.TempDir()
		w := open(t, base, "tg:1")
		pass := func(days int) {
			for range days {
				time.Sleep(day)
				must(t, Folders(base).Sweep())
			}
		}
		a, b, c := send(t, w, "a", "sent"), send(t, w, "b", "sent"), send(t, w, "c", "sent")
		pass(10)
		time.Sleep(30 * day) // with the daemon off
		must(t, errors.Join(w.Write(a, filler(4)), w.Write(b, filler(4))))
		pass(7)
		offers(t, w, a, b)
		// A second change starts a new week.
		restores(t, w, b, "sent")
		must(t, w.Write(b, filler(4)))
		pass(2)
		offers(t, w, b)
		pass(7)
		holds(t, w.Dir()+originalsSuffix, copies+"/"+c)
		must(t, os.RemoveAll(w.Dir()))
		pass(9)
		holds(t, w.Dir()+originalsSuffix)
	})
}

func TestSweepDeletesOldDraftsAndOutputs(t *testing.T) {
	base := t.TempDir()
	must(t, Folders(filepath.Join(base, "none")).Sweep())
	must(t, os.MkdirAll(filepath.Join(base, "tg"), 0o700))
	must(t, os.WriteFile(filepath.Join(base, "tg", "stray"), nil, 0o600))
	w, fresh := open(t, base, "tg:1"), ".draft-"+strings.Repeat("A", 26)
	for path, age := range map[string]time.Duration{
		fresh: time.Hour, "a/.draft-" + rand.Text()[:26]: 2 * day, ".draft-notes": 9 * day,
		Outputs + "/new": 6 * day, Outputs + "/old": 8 * day, ProcessLogs + "/old.log": 8 * day, "old": 99 * day,
	} {
		must(t, w.Write(path, filler(1)))
		must(t, os.Chtimes(filepath.Join(w.Dir(), path), time.Time{}, time.Now().Add(-age)))
	}
	must(t, Folders(base).Sweep())
	holds(t, w.Dir(), fresh, ".draft-notes", Outputs+"/new", "old")
}
