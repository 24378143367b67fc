package sandbox

import (
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
)

const tempPrefix = "magpie-sandbox-"

func makeTemp() (string, error) {
	temp, err := os.MkdirTemp("", tempPrefix)
	if err != nil {
		return "", fmt.Errorf("cannot make a temporary folder; set TMPDIR to a writable one: %w", err)
	}
	return temp, nil
}

// writeSettings returns the variables that lead to the files.
func writeSettings(temp string, settings []Setting) (env []string, err error) {
	for _, setting := range settings {
		named := filepath.Join(temp, ".settings", setting.Variable)
		file := filepath.Join(named, setting.Member)
		if err = os.MkdirAll(filepath.Dir(file), 0o700); err == nil {
			err = os.WriteFile(file, []byte(setting.Content), 0o600)
		}
		if err != nil {
			return nil, fmt.Errorf("cannot write to the temporary folder; see that its disk has room: %w", err)
		}
		env = append(env, setting.Variable+"="+named)
	}
	return env, nil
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
