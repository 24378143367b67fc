package workspace

import (
	"errors"
	"os"
	"path/filepath"
	"strings"
	"testing"
)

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
