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

// removeTemp leaves what it cannot remove for the sweep at the next start.
func removeTemp(temp string) { _ = RemoveAll(temp) }

// RemoveAll is os.RemoveAll, also for folders that a program has made read-only, as Go's module cache is.
func RemoveAll(path string) error {
	if os.RemoveAll(path) == nil {
		return nil
	}
	parent, err := os.OpenRoot(filepath.Dir(path))
	if err != nil {
		return err
	}
	defer parent.Close()
	return RemoveAllIn(parent, filepath.Base(path))
}

// RemoveAllIn is RemoveAll within a root.
func RemoveAllIn(root *os.Root, path string) error {
	unlock(root, path)
	return root.RemoveAll(path)
}

// unlock makes a folder and those below it writable, as far as it can. It follows no link.
func unlock(parent *os.Root, name string) {
	if info, err := parent.Lstat(name); err != nil || !info.IsDir() {
		return
	}
	_ = parent.Chmod(name, 0o700)
	folder, err := parent.OpenRoot(name)
	if err != nil {
		return
	}
	defer folder.Close()
	entries, _ := fs.ReadDir(folder.FS(), ".")
	for _, entry := range entries {
		unlock(folder, entry.Name())
	}
}
