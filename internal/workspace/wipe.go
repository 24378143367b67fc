package workspace

import (
	"errors"

	"magpie/internal/sandbox"
)

// Wipe deletes a scope's workspace, with its pictures and originals. Links are deleted, not followed.
func (f Folders) Wipe(scope string) error {
	dir := f.dirOf(scope)
	return errors.Join(sandbox.RemoveAll(dir), sandbox.RemoveAll(dir+originalsSuffix))
}
