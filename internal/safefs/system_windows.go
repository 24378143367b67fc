package safefs

import (
	"io/fs"
	"os"

	"golang.org/x/sys/windows"
)

// Owner returns -1 twice, as Windows has no such ids.
func Owner(fs.FileInfo) (user, group int) { return -1, -1 }

// FreeSpace returns how many more bytes this user may write in a folder, if its file system tells.
func FreeSpace(dir string) (free int64, known bool) {
	var bytes uint64
	name, err := windows.UTF16PtrFromString(dir)
	if err != nil || windows.GetDiskFreeSpaceEx(name, &bytes, nil, nil) != nil {
		return 0, false
	}
	return int64(bytes), true
}

// TryLock takes no lock. Windows itself keeps others from deleting a folder that is open.
func TryLock(*os.File) bool { return true }

// SyncDir does nothing, as Windows cannot sync a folder.
func SyncDir(*os.Root, string) error { return nil }
