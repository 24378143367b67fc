// Package safefs reads, writes and deletes files in folders that untrusted programs can change.
//
// It works within an os.Root, so no path or link leads out, and it never waits on a named pipe.
// walk.go reads whole trees, and write.go writes files so that a crash leaves no half of one.
package safefs

import (
	"crypto/sha256"
	"errors"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"syscall"
)

var errSpecial = errors.New("not a regular file")

// MkdirRoot opens a folder as a root. If it is missing, it is created for this user alone.
func MkdirRoot(dir string) (*os.Root, error) {
	if err := os.MkdirAll(dir, 0o700); err != nil {
		return nil, err
	}
	return os.OpenRoot(dir)
}

// Open opens a regular file or a folder for reading.
func Open(root *os.Root, name string) (*os.File, fs.FileInfo, error) {
	// Without O_NONBLOCK, opening a named pipe would wait for a writer.
	file, err := root.OpenFile(name, os.O_RDONLY|syscall.O_NONBLOCK, 0)
	if err != nil {
		return nil, nil, err
	}
	info, err := file.Stat()
	if err == nil && !info.Mode().IsRegular() && !info.IsDir() {
		err = errSpecial
	}
	if err != nil {
		return nil, nil, errors.Join(err, file.Close())
	}
	return file, info, nil
}

// Exists reports whether a name is taken, even by a broken link.
func Exists(root *os.Root, name string) bool {
	_, err := root.Lstat(name)
	return err == nil
}

// Sum returns a file's SHA-256 as raw bytes, or "" if the file cannot be read.
func Sum(root *os.Root, name string) string {
	file, _, err := Open(root, name)
	if err != nil {
		return ""
	}
	defer file.Close()
	sum := sha256.New()
	if _, err := io.Copy(sum, file); err != nil {
		return ""
	}
	return string(sum.Sum(nil))
}

// Equal reports whether two files have the same content. It reads them only if their sizes match.
func Equal(rootA *os.Root, a string, rootB *os.Root, b string) bool {
	infoA, errA := rootA.Stat(a)
	infoB, errB := rootB.Stat(b)
	if errA != nil || errB != nil || infoA.Size() != infoB.Size() {
		return false
	}
	sum := Sum(rootA, a)
	return sum != "" && sum == Sum(rootB, b)
}

// LimitedReader is the reader that Limit returns.
type LimitedReader struct {
	Count    int64 // bytes read so far
	from     io.Reader
	limit    int64
	tooLarge error
}

// Limit returns a reader that fails with tooLarge once more than limit bytes have come.
// An io.LimitReader would end quietly, and pass a part off as the whole.
func Limit(from io.Reader, limit int64, tooLarge error) *LimitedReader {
	return &LimitedReader{from: from, limit: limit, tooLarge: tooLarge}
}

func (l *LimitedReader) Read(p []byte) (int, error) {
	n, err := l.from.Read(p)
	l.Count += int64(n)
	if l.Count > l.limit {
		return 0, l.tooLarge
	}
	return n, err
}

// RemoveAll is os.RemoveAll, but also deletes folders that a program has made read-only, such as Go's module cache.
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
func RemoveAllIn(root *os.Root, name string) error {
	makeWritable(root, name)
	return root.RemoveAll(name)
}

// makeWritable makes a folder and those below it writable, as far as it can. It follows no link.
func makeWritable(parent *os.Root, name string) {
	if info, err := parent.Lstat(name); err != nil || !info.IsDir() {
		return
	}
	_ = parent.Chmod(name, 0o700)
	dir, names, err := openDir(parent, name)
	if err != nil {
		return
	}
	defer dir.Close()
	for _, name := range names {
		makeWritable(dir, name)
	}
}
