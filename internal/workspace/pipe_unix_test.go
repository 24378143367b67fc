//go:build unix

package workspace

import (
	"path/filepath"
	"strings"
	"syscall"
	"testing"
)

func TestNamedPipeIsRefusedWithoutWaiting(t *testing.T) {
	w := open(t, t.TempDir(), "tg:1")
	must(t, syscall.Mkfifo(filepath.Join(w.Dir(), "pipe"), 0o600))
	if _, _, err := w.Open("pipe"); err == nil || !strings.Contains(err.Error(), "not a regular file") {
		t.Errorf("got %v", err)
	}
}
