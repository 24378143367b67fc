package sandbox

import (
	"fmt"
	"os"
	"path/filepath"

	"magpie/internal/safefs"
)

const tempPrefix = "magpie-sandbox-"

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
func removeTemp(temp string) { _ = safefs.RemoveAll(temp) }
