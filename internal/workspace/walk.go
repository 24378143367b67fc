package workspace

import (
	"io/fs"
	"os"
)

// Walk is fs.WalkDir within a root. Unlike root.FS, it also enters the folders whose
// names are not UTF-8, which a command makes when it unpacks a zip file from Windows.
func Walk(root *os.Root, folder string, visit fs.WalkDirFunc) error {
	return fs.WalkDir(anyNames{root}, folder, visit)
}

type anyNames struct{ root *os.Root }

func (a anyNames) Open(name string) (fs.File, error) {
	file, _, err := openFile(a.root, name)
	if err != nil {
		return nil, err
	}
	return file, nil
}

// eachFile visits the regular files below a folder, hidden ones too. It passes over
// what it cannot read, since a command may delete or lock anything at any time.
func eachFile(root *os.Root, folder string, visit func(path string, info fs.FileInfo)) {
	_ = Walk(root, folder, func(path string, entry fs.DirEntry, err error) error {
		if err == nil && entry.Type().IsRegular() {
			if info, err := entry.Info(); err == nil {
				visit(path, info)
			}
		}
		return nil
	})
}
