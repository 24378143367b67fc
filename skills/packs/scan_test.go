package packs

import (
	"errors"
	"fmt"
	"log/slog"
	"os"
	"path/filepath"
	"testing"
	"testing/synctest"
	"time"
)

func TestALargeLibrarySeesNewSkillsAtOnceAndEditsSoon(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		dir := t.TempDir()
		library := New(Config{Dir: dir, Log: slog.New(slog.DiscardHandler)})
		put := func(number int, name string) {
			folder := filepath.Join(dir, fmt.Sprintf("s%03d", number))
			text := "---\nname: " + name + "\ndescription: A skill\n---\n"
			if err := errors.Join(os.MkdirAll(folder, 0o700), os.WriteFile(filepath.Join(folder, "SKILL.md"), []byte(text), 0o600)); err != nil {
				t.Fatal(err)
			}
		}
		for i := range manySkills + 1 {
			put(i, "first")
		}
		if err := os.Chtimes(dir, time.Time{}, time.Now()); err != nil { // so that a change shows on a coarse clock too
			t.Fatal(err)
		}
		library.shared()
		put(manySkills+1, "added")
		if got := len(library.shared()); got != manySkills+2 {
			t.Errorf("%d skills are listed", got)
		}
		put(0, "edited-since")
		time.Sleep(scanLife)
		if got := library.shared()[0].name; got != "edited-since" {
			t.Errorf("the first is named %s", got)
		}
	})
}
