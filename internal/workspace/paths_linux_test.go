package workspace

import (
	"fmt"
	"io/fs"
	"os"
	"runtime"
	"strings"
	"syscall"
	"testing"

	"magpie/internal/safefs"
)

// site grants a folder of the user 1234 and the group 33, with a file index.html.
func site(t *testing.T, folder, file fs.FileMode) (*Workspace, string) {
	t.Helper()
	dir := t.TempDir()
	must(t, os.WriteFile(dir+"/index.html", []byte("the old text"), 0o600))
	for path, mode := range map[string]fs.FileMode{dir: folder, dir + "/index.html": file} {
		if err := os.Chown(path, 1234, 33); err != nil {
			t.Skip("giving files away needs root: ", err)
		}
		must(t, os.Chmod(path, mode))
	}
	w := open(t, t.TempDir(), "tg:1")
	must(t, w.Grant(Folder{"site", dir, true}))
	return w, dir
}

func owned(t *testing.T, path, want string) {
	t.Helper()
	info, err := os.Stat(path)
	must(t, err)
	user, group := safefs.Owner(info)
	if got := fmt.Sprintf("%d:%d %v", user, group, info.Mode()); got != want {
		t.Errorf("%s is %s, want %s", path, got, want)
	}
}

func TestGrantedFilesKeepTheirOwnersAndTakeAfterTheirFolder(t *testing.T) {
	w, dir := site(t, fs.ModeSetgid|0o775, 0o640)
	must(t, w.Write(dir+"/index.html", strings.NewReader("new")))
	must(t, w.Write(dir+"/css/dark/a.css", strings.NewReader("new")))
	owned(t, dir+"/index.html", "1234:33 -rw-r-----")
	owned(t, dir+"/css", "1234:33 dgrwxrwxr-x")
	owned(t, dir+"/css/dark/a.css", "1234:33 -rw-rw-r--")
	holds(t, dir, "css/dark/a.css", "index.html")
}

func TestAnOrdinaryUserWritesAnothersFileInPlace(t *testing.T) {
	w, dir := site(t, 0o777, 0o666)
	written := make(chan error)
	go func() {
		runtime.LockOSThread() // never unlocked, so the thread ends with its identity
		_ = syscall.Setfsuid(4321)
		written <- w.Write(dir+"/index.html", strings.NewReader("new"))
	}()
	must(t, <-written)
	owned(t, dir+"/index.html", "1234:33 -rw-rw-rw-")
	if got := read(t, w, dir+"/index.html"); got != "new" {
		t.Errorf("it holds %q", got)
	}
	holds(t, dir, "index.html")
}

func TestALinkDoesNotOpenAReadOnlyFolderWithinAWritableOne(t *testing.T) {
	w, outer := open(t, t.TempDir(), "test:ann"), t.TempDir()
	must(t, os.Mkdir(outer+"/shut", 0o700))
	must(t, os.WriteFile(outer+"/shut/old", nil, 0o600))
	must(t, os.Symlink("shut", outer+"/link"))
	must(t, w.Grant(Folder{"outer", outer, true}, Folder{"shut", outer + "/shut", false}))
	for _, name := range []string{"old", "new", "deep/new"} {
		fails(t, w.Write(outer+"/link/"+name, filler(1)), "read-only folder shut")
		fails(t, w.Remove(outer+"/link/"+name), "read-only folder shut")
	}
	must(t, os.Symlink("shut/missing", outer+"/broken"))
	fails(t, w.Write(outer+"/broken/deep/new", filler(1)), "broken link")
	must(t, w.Remove(outer+"/broken"))
	must(t, w.Remove(outer+"/link"))
	holds(t, outer+"/shut", "old")
}

func TestALinkSwappedInAfterTheCheckDoesNotOpenAReadOnlyFolder(t *testing.T) {
	w, outer := open(t, t.TempDir(), "test:ann"), t.TempDir()
	must(t, os.MkdirAll(outer+"/a/shut", 0o700))
	must(t, os.WriteFile(outer+"/a/shut/old", nil, 0o600))
	must(t, w.Grant(Folder{"outer", outer, true}, Folder{"shut", outer + "/a/shut", false}))
	for folder, target := range map[string]string{"/open/sub": "../a/shut", "/a/open/sub": "../shut"} {
		folder = outer + folder
		for _, name := range []string{"/old", "/new", "/deep/new"} {
			must(t, w.Write(folder+name, filler(1)))
			in, local, err := w.locateWritable(folder + name)
			must(t, err)
			must(t, os.RemoveAll(folder))
			must(t, os.Symlink(target, folder))
			if w.writeGranted(in, local, filler(1)) == nil || w.remove(in, local) == nil {
				t.Errorf("%s was changed through the link", folder+name)
			}
			must(t, os.Remove(folder))
		}
	}
	holds(t, outer+"/a/shut", "old")
}
