package sandbox

import (
	"fmt"
	"io/fs"
	"os"
)

const tempPrefix = "magpie-sandbox-"

func makeTemp() (string, error) {
	temp, err := os.MkdirTemp("", tempPrefix)
	if err != nil {
		return "", fmt.Errorf("cannot make a temporary folder; set TMPDIR to a writable one: %w", err)
	}
	return temp, nil
}

// removeTemp removes a temporary folder, even if the program took away its own right to do so.
// What it cannot remove is left for the sweep at the next start.
func removeTemp(temp string) {
	if os.RemoveAll(temp) == nil {
		return
	}
	_ = os.Chmod(temp, 0o700)
	root, err := os.OpenRoot(temp)
	if err != nil {
		return
	}
	defer root.Close()
	_ = fs.WalkDir(root.FS(), ".", func(path string, entry fs.DirEntry, err error) error {
		if err == nil && entry.IsDir() {
			_ = root.Chmod(path, 0o700)
		}
		return nil
	})
	_ = os.RemoveAll(temp)
}
