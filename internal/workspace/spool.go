package workspace

import (
	"crypto/rand"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"time"

	"magpie/internal/i18n"
	"magpie/internal/safefs"
	"magpie/store"
)

// Spool is the folder that holds a copy of each file in the outbox,
// so that changing or deleting the original does not affect what is delivered.
type Spool string

// Add copies content and returns the copy's name.
func (s Spool) Add(content io.Reader) (string, error) {
	name := rand.Text()
	return name, safefs.CreateFile(filepath.Join(string(s), name), content)
}

// Take copies a file of a workspace for sending.
func (s Spool) Take(w *Workspace, path string, limit int64) (*store.File, error) {
	file, info, err := w.Open(path)
	if err != nil {
		return nil, err
	}
	defer file.Close()
	switch {
	case info.IsDir():
		return nil, i18n.Errorf("%s is a folder; send its files one by one", path)
	case info.Size() == 0:
		return nil, i18n.Errorf("%s is empty, and chats take no empty files", path)
	case info.Size() > limit:
		return nil, fmt.Errorf("%s has %s: %w", path, FormatSize(info.Size()), ErrTooLarge)
	}
	name, err := s.Add(io.LimitReader(file, info.Size()))
	if err != nil {
		return nil, explain(path, err)
	}
	return &store.File{Name: info.Name(), Size: info.Size(), Copy: name}, nil
}

// Open opens a copy.
func (s Spool) Open(name string) (*os.File, error) { return os.OpenInRoot(string(s), name) }

// Remove deletes a copy that is no longer needed.
func (s Spool) Remove(name string) error { return os.Remove(filepath.Join(string(s), name)) }

// Sweep deletes copies older than age. A crash can leave one that no outgoing message refers to.
func (s Spool) Sweep(age time.Duration) error {
	copies, err := os.ReadDir(string(s))
	if errors.Is(err, fs.ErrNotExist) {
		return nil
	}
	for _, entry := range copies {
		if info, statErr := entry.Info(); statErr == nil && time.Since(info.ModTime()) > age {
			err = errors.Join(err, s.Remove(entry.Name()))
		}
	}
	return err
}
