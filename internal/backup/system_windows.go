package backup

import (
	"io/fs"
	"math"
	"os"

	"golang.org/x/sys/windows"
)

func ownerOf(fs.FileInfo) owner { return owner{-1, -1} }

func freeSpace(dir string) int64 {
	var free uint64
	name, err := windows.UTF16PtrFromString(dir)
	if err != nil || windows.GetDiskFreeSpaceEx(name, &free, nil, nil) != nil {
		return math.MaxInt64
	}
	return int64(free)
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
