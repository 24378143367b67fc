//go:build unix

package e2e

import (
	"bytes"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"testing"

	. "magpie/e2e/rig"
)

// onDisk finds the one workspace file with this path.
func onDisk(t *testing.T, e *Env, path string) string {
	t.Helper()
	found, err := filepath.Glob(filepath.Join(e.DataDir(), "workspaces", "*", "*", path))
	if err != nil || len(found) != 1 {
		t.Fatalf("%s is on disk as %q (%v), want once", path, found, err)
	}
	return found[0]
}

func read(t *testing.T, path string) string {
	t.Helper()
	content, err := os.ReadFile(path)
	if err != nil {
		t.Fatal(err)
	}
	return string(content)
}

func TestCoreFileNameSurvivesTheWayInAndBack(t *testing.T) {
	OnEach(t, func(t *testing.T, e *Env) {
		sheet := File{Name: "季度 报告（终）.xlsx", Data: []byte("PK\x03\x04\x00\xff\xfe\r\n")}
		path := "downloads/" + sheet.Name
		last := e.Start().Turn(Incoming{From: Ann, File: &sheet}, Tool("send_file", "path", path))
		Has(t, "the prompt", last.Prompt(), path)
		onDisk(t, e, path)
		if got := e.AwaitFiles(DM(Ann), 1); len(got) != 1 || got[0].Name != sheet.Name || !bytes.Equal(got[0].Data, sheet.Data) {
			t.Errorf("the chat got %q, want %q", got, sheet)
		}
	})
}

func TestCoreOversizedFileIsExplainedAndItsCaptionAnswered(t *testing.T) {
	OnEach(t, func(t *testing.T, e *Env) {
		size, limit := 51<<20, "50 MB"
		if e.Name() == "telegram" {
			size, limit = 35<<20, "20 MB"
		}
		last := e.Start().Turn(Incoming{From: Ann, Text: "summarise", File: &File{Name: "talk.mp4", Data: make([]byte, size)}})
		Has(t, "the prompt", last.Prompt(), "summarise", "talk.mp4", "missing")
		Lacks(t, "the prompt", last.Prompt(), "downloads/")
		e.AwaitText(DM(Ann), limit)
		e.Turn(Incoming{From: Ann, Text: "hello?"})
	})
}

func TestCoreOversizedOutgoingFileIsExplained(t *testing.T) {
	OnEach(t, func(t *testing.T, e *Env) {
		size, limit := int64(50<<20+1), "50 MB"
		if e.Name() == "discord" {
			size, limit = 10<<20+1, "10 MB"
		}
		Worked(t, e.Start().Use(Ann, Tool("write_file", "path", "big.bin", "content", "x")))
		if err := os.Truncate(onDisk(t, e, "big.bin"), size); err != nil {
			t.Fatal(err)
		}
		Refused(t, "sending it", e.Use(Ann, Tool("send_file", "path", "big.bin")))
		e.AwaitText(DM(Ann), limit)
		if n := len(e.Board().Files(DM(Ann))); n > 0 {
			t.Errorf("the chat got %d files", n)
		}
	})
}

func TestATurnThatOnlyTalksMakesNoWorkspace(t *testing.T) {
	e := OnTelegram(t).Start()
	folder := filepath.Join(e.DataDir(), "workspaces", "telegram", fmt.Sprint(Ann))
	e.Turn(Incoming{From: Ann, Text: "How is the garden?"})
	if _, err := os.Stat(folder); !errors.Is(err, fs.ErrNotExist) {
		t.Errorf("after talk, looking for the folder gives %v", err)
	}
	Worked(t, e.Use(Ann, Tool("write_file", "path", "notes.txt", "content", "ferns")))
	if _, err := os.Stat(filepath.Join(folder, "notes.txt")); err != nil {
		t.Error(err)
	}
}
