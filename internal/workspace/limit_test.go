package workspace

import (
	"crypto/rand"
	"io"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"magpie/internal/safefs"
)

func filler(size int) io.Reader { return strings.NewReader(strings.Repeat("x", size)) }

func TestLimitRefusesOnlyGrowth(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		w := open(t, t.TempDir(), "tg:1")
		w.SetLimit(100)
		must(t, w.Write(".hidden/a", filler(60)))
		send(t, w, "b", strings.Repeat("b", 40))
		send(t, w, "b", strings.Repeat("b", 40))
		fails(t, w.Write("c", filler(1)), "delete files")
		fails(t, w.Write(".hidden/a", rand.Reader), "delete files")
		_, err := w.SaveDownload("endless", rand.Reader)
		fails(t, err, "delete files")
		holds(t, w.Dir(), ".hidden/a", "downloads/b")

		// What a command deletes counts at once, and what it adds within a minute.
		must(t, os.Remove(filepath.Join(w.Dir(), ".hidden/a")))
		must(t, w.Write("c", filler(50)))
		must(t, os.WriteFile(filepath.Join(w.Dir(), "big"), make([]byte, 500), 0o600))
		time.Sleep(2 * measureEvery)
		fails(t, w.Write("d", filler(1)), "delete files")
		must(t, w.Write("big", filler(400)))
		if got := len(read(t, w, "big")); got != 400 {
			t.Errorf("a file that shrank has %d bytes", got)
		}
	})
}

func TestOriginalsAreBounded(t *testing.T) {
	w := open(t, t.TempDir(), "tg:1")
	w.SetLimit(100)
	for _, name := range []string{"a", "b"} {
		must(t, os.Remove(filepath.Join(w.Dir(), send(t, w, name, strings.Repeat("x", 90)))))
	}
	_, err := w.SaveDownload("c", filler(90))
	fails(t, err, "/files delete")
	must(t, w.Remove("downloads/a"))
	send(t, w, "c", strings.Repeat("x", 90))
}

func TestAdoptingKeepsToTheLimit(t *testing.T) {
	w, other := open(t, t.TempDir(), "test:ann"), open(t, t.TempDir(), "test:ben")
	w.SetLimit(100)
	must(t, w.Write("a", filler(50)))
	must(t, other.Write("b", filler(30)))
	must(t, other.Write("c", filler(30)))
	fails(t, w.Adopt(other, "ben"), "full")
	holds(t, w.Dir(), "a")
	must(t, other.Remove("c"))
	for range 2 {
		must(t, w.Adopt(other, "ben"))
	}
	holds(t, w.Dir(), "a", "b")
}

func TestTurnsSideBySideShareTheLimit(t *testing.T) {
	folders := t.TempDir()
	one, two := open(t, folders, "test:ann"), open(t, folders, "test:ann")
	for _, w := range []*Workspace{one, two} {
		w.SetLimit(100)
		must(t, w.Write("small", filler(1)))
	}
	must(t, one.Write("a", filler(60)))
	fails(t, two.Write("b", filler(60)), "full")
}

func TestPeersCountAfterTheDataFolderHasMoved(t *testing.T) {
	before, after := filepath.Join(t.TempDir(), "data"), filepath.Join(t.TempDir(), "data")
	must(t, safefs.CreateFile(before+"/state/big", filler(60)))
	for range 2 {
		_, err := Folders(before+"/workspaces").AddPeer("test:ann", before+"/state")
		must(t, err)
	}
	must(t, os.Rename(before, after))
	w := open(t, after+"/workspaces", "test:ann")
	w.SetLimit(100)
	must(t, w.Write("a", filler(30)))
	fails(t, w.Write("b", filler(30)), "full")
	must(t, os.RemoveAll(after+"/state"))
	must(t, w.Write("b", filler(30)))
}
