package workspace

import (
	"fmt"
	"strings"
	"sync"
	"testing"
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
		if got := Size(bytes); got != want {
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
