package workspace

import (
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"testing/iotest"
	"time"
)

func TestSpool(t *testing.T) {
	dir := filepath.Join(t.TempDir(), "outbox")
	spool := Spool(dir)
	must(t, spool.Sweep(time.Hour)) // before the folder exists
	old, err := spool.Add(strings.NewReader("old"))
	must(t, err)
	fresh, err := spool.Add(strings.NewReader("fresh"))
	must(t, err)
	if _, err := spool.Add(broken()); err == nil {
		t.Error("half a file was taken")
	}
	must(t, os.Chtimes(filepath.Join(dir, old), time.Time{}, time.Now().Add(-2*time.Hour)))
	must(t, spool.Sweep(time.Hour))
	holds(t, dir, fresh)

	file, err := spool.Open(fresh)
	must(t, err)
	must(t, errors.Join(iotest.TestReader(file, []byte("fresh")), file.Close(), spool.Remove(fresh)))
	if _, err := spool.Open(fresh); !errors.Is(err, fs.ErrNotExist) {
		t.Errorf("opening a removed copy: %v", err)
	}
}
