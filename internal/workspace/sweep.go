package workspace

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path"
	"path/filepath"
	"strings"
	"time"
)

// The hidden folders whose files Sweep deletes after a week.
const (
	Outputs = ".outputs" // tools' long results
	JobLogs = ".jobs"    // background commands' output; none runs for that long
)

const (
	day  = 24 * time.Hour
	week = 7 * day
)

// Sweep deletes what has served its time in every workspace: drafts that a crash left, old Outputs and JobLogs,
// and the originals of files that it found changed or gone a week ago. Call it daily.
func (f Folders) Sweep() (failed error) {
	// Glob passes over what it cannot read, as the folder of a daemon that has had no message yet.
	dirs, _ := fs.Glob(os.DirFS(string(f)), "*/*")
	swept := map[string]bool{}
	for _, dir := range dirs {
		info, err := os.Stat(filepath.Join(string(f), dir))
		dir = strings.TrimSuffix(strings.TrimSuffix(dir, peersSuffix), originalsSuffix) // originals expire even if their workspace was deleted
		if err != nil || !info.IsDir() || swept[dir] {
			continue
		}
		swept[dir] = true
		if err := sweep(filepath.Join(string(f), dir)); err != nil {
			failed = errors.Join(failed, fmt.Errorf("sweeping the workspace %s: %w", dir, err))
		}
	}
	return failed
}

func sweep(dir string) error {
	w, err := openDir(dir)
	if err != nil {
		return err
	}
	defer w.Close()
	failed := sweepScratch(w.own.root)
	kept, err := w.originals()
	if errors.Is(err, fs.ErrNotExist) {
		return failed
	} else if err != nil {
		return errors.Join(failed, err)
	}
	defer kept.Close()
	eachOriginal(kept, func(file string, original fs.FileInfo) {
		failed = errors.Join(failed, w.sweepOriginal(kept, file, original))
	})
	return errors.Join(failed, sweepScratch(kept))
}

func sweepScratch(root *os.Root) (failed error) {
	eachFile(root, ".", func(file string, info fs.FileInfo) {
		age := time.Since(info.ModTime())
		output := strings.HasPrefix(file, Outputs+"/") || strings.HasPrefix(file, JobLogs+"/")
		if age > day && isDraft(file) || age > week && output {
			failed = errors.Join(failed, root.Remove(file))
		}
	})
	return failed
}

// sweepOriginal counts the week from when a change is first seen, so no pause between sweeps can shorten it.
func (w *Workspace) sweepOriginal(kept *os.Root, file string, original fs.FileInfo) error {
	mark := path.Join(marks, file)
	if !w.changed(kept, file, original) {
		discard(kept, mark)
		return nil
	}
	switch marked, err := kept.Stat(mark); {
	case err != nil:
		return errors.Join(writeFile(kept, mark, strings.NewReader("")), kept.Chtimes(mark, time.Now(), time.Now()))
	case time.Since(marked.ModTime()) > week:
		return w.forget(file)
	}
	return nil
}
