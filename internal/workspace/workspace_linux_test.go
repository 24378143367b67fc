package workspace

import (
	"os"
	"path/filepath"
	"strings"
	"testing"
)

func TestAFolderWhoseNameIsNotUTF8IsListedCountedAndAdopted(t *testing.T) {
	const path = "\xb1\xa8\xb8\xe6/a.txt" // GBK
	folders := Folders(t.TempDir())
	ann, err := folders.Open("test:ann")
	must(t, err)
	defer ann.Close()
	must(t, ann.Write(path, strings.NewReader("four")))
	if size := measure(ann.own.root); size != 4 {
		t.Errorf("the workspace measures %d bytes", size)
	}
	ben, err := folders.Open("test:ben")
	must(t, err)
	defer ben.Close()
	must(t, ben.Adopt(ann, "ann"))
	if files, err := ben.Files(); err != nil || len(files) != 1 || files[0].Path != path {
		t.Errorf("the files are %v, %v", files, err)
	}
}

// Root can read any folder, so only an ordinary user meets the lock.
func TestALockedFolderHidesNoOtherFile(t *testing.T) {
	w := open(t, t.TempDir(), "test:ann")
	must(t, os.Mkdir(filepath.Join(w.Dir(), "locked"), 0))
	must(t, w.Write("notes", strings.NewReader("kept")))
	if files, err := w.Files(); err != nil || len(files) != 1 {
		t.Errorf("the files are %v, %v", files, err)
	}
	must(t, w.RemoveAll("locked"))
}
