package backup

import (
	"io/fs"
	"os"

	"golang.org/x/sys/windows"
)

func ownerOf(fs.FileInfo) owner { return owner{-1, -1} }

// FreeSpace is how many bytes this user may yet write in a folder, if its file system tells.
func FreeSpace(dir string) (free int64, known bool) {
	var bytes uint64
	name, err := windows.UTF16PtrFromString(dir)
	if err != nil || windows.GetDiskFreeSpaceEx(name, &bytes, nil, nil) != nil {
		return 0, false
	}
	return int64(bytes), true
}

// lockFolder takes no lock: a second restore cannot remove the folder that the first has open.
func lockFolder(root *os.Root) (*os.File, error) { return root.Open(".") }

// syncFolder only closes the folder, as Windows syncs none.
func syncFolder(folder *os.File, err error) error {
	if err != nil {
		return err
	}
	return folder.Close()
}
