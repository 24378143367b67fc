package workspace

import (
	"cmp"
	"crypto/sha256"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"runtime"
	"strings"
	"sync"
	"syscall"
	"time"

	"magpie/internal/safefs"
)

// measureEvery is how long a measurement is trusted. Only commands grow a workspace unnoticed, and the sandbox limits those.
const measureEvery = time.Minute

const (
	// peersSuffix names a folder beside a workspace, with a link to each folder that shares its limit.
	peersSuffix = ".peers"
	// ownLink is the link there to the workspace itself, so that a watcher, which runs elsewhere, counts it too.
	ownLink = "workspace"
)

// ErrFull says that a write would take the workspace past its limit.
var ErrFull = errors.New("the workspace is full")

// quota keeps count of a workspace's size, so that most writes need no walk.
type quota struct {
	limit int64 // 0 is none

	mu       sync.Mutex
	used     int64
	added    int64 // of that, since the measurement
	measured time.Time
}

// SetLimit makes writes refuse to grow the workspace past a size; 0 is no limit. Granted
// folders do not count. Call it before the workspace is shared.
func (w *Workspace) SetLimit(bytes int64) { w.quota.limit = bytes }

// Peers returns the folder of links to all that shares the workspace's limit, for sandbox.Spec.Peers.
func (w *Workspace) Peers() string { return w.Dir() + peersSuffix }

// AddPeer makes an existing folder elsewhere share the limit of a scope's workspace, until it is deleted.
// It returns the same as Peers.
func (f Folders) AddPeer(scope, dir string) (string, error) {
	own := f.dirOf(scope)
	peers := own + peersSuffix
	if err := errors.Join(os.MkdirAll(own, 0o700), os.MkdirAll(peers, 0o700)); err != nil {
		return "", err
	}
	links, _ := os.ReadDir(peers)
	for _, link := range links {
		path := filepath.Join(peers, link.Name())
		if _, err := os.Stat(path); errors.Is(err, fs.ErrNotExist) {
			_ = os.Remove(path) // a broken link that stays counts for nothing
		}
	}
	// The links are relative, so they stay right when the data folder is copied or restored elsewhere.
	from, fromErr := filepath.EvalSymlinks(peers)
	to, toErr := filepath.EvalSymlinks(dir)
	target, err := filepath.Rel(from, to)
	if err := cmp.Or(fromErr, toErr, err); err != nil {
		return "", err
	}
	link := func(name, target string) error {
		if err := os.Symlink(target, filepath.Join(peers, name)); !errors.Is(err, fs.ErrExist) {
			return err
		}
		return nil
	}
	name := fmt.Sprintf("%x", sha256.Sum256([]byte(target)))
	return peers, errors.Join(link(ownLink, filepath.Join("..", filepath.Base(own))), link(name, target))
}

// Full reports whether the workspace is over its limit.
func (w *Workspace) Full() bool { return w.quota.limit > 0 && measure(w.own.root) > w.quota.limit }

// limitReader makes content fail as soon as it is certain not to fit. old is the size of the file that it replaces.
func (q *quota) limitReader(content io.Reader, old int64) io.Reader {
	if q.limit == 0 {
		return content
	}
	return safefs.Limit(content, max(q.limit, old), q.errFull())
}

// reserve counts a draft that is about to replace a file of size old, or fails with ErrFull.
// It measures again before it refuses, so that deleting files helps at once.
func (q *quota) reserve(root *os.Root, draft *safefs.Draft, old int64) error {
	growth := sizeOf(root, draft.Path()) - old
	if q.limit == 0 || growth <= 0 {
		return nil
	}
	q.mu.Lock()
	defer q.mu.Unlock()
	// Other turns write too, so an old measurement is trusted only for a small part of the limit.
	if q.used+growth > q.limit || q.added+growth > q.limit/256 || time.Since(q.measured) > measureEvery {
		q.used = measure(root) - (old + growth)
		q.measured, q.added = time.Now(), 0
	}
	// The draft's own size is checked too, as the walk may have missed it.
	if q.used+growth > q.limit || old+growth > q.limit {
		return q.errFull()
	}
	q.used += growth
	q.added += growth
	return nil
}

func (q *quota) errFull() error {
	return fmt.Errorf("%w: it may hold %s; delete files that are no longer needed", ErrFull, FormatSize(q.limit))
}

// checkOriginals fails unless the originals may grow by so many bytes. It bounds what sending and deleting can pile up in a week.
func (q *quota) checkOriginals(originals *os.Root, growth int64) error {
	if limit := 2 * q.limit; limit > 0 && safefs.Size(originals)+growth > limit {
		return fmt.Errorf("%w: the originals of changed and deleted files may take %s; delete some with /files delete PATH", ErrFull, FormatSize(limit))
	}
	return nil
}

// sizeOf is the size of a regular file, and 0 for anything else.
func sizeOf(root *os.Root, path string) int64 {
	if info, err := root.Lstat(path); err == nil && info.Mode().IsRegular() {
		return info.Size()
	}
	return 0
}

// measure adds up a workspace and its peers.
func measure(root *os.Root) int64 {
	bytes := safefs.Size(root)
	peers := root.Name() + peersSuffix
	links, _ := os.ReadDir(peers) // there may be none
	for _, link := range links {
		if link.Name() == ownLink {
			continue
		}
		if peer, err := os.OpenRoot(filepath.Join(peers, link.Name())); err == nil {
			bytes += safefs.Size(peer)
			peer.Close()
		}
	}
	return bytes
}

// FormatSize formats a file's size for people, in the binary megabytes that platforms' limits use.
func FormatSize(bytes int64) string {
	if bytes < 1<<20 {
		return fmt.Sprintf("%d KB", (bytes+1023)>>10)
	}
	return strings.TrimSuffix(fmt.Sprintf("%.1f", float64(bytes)/(1<<20)), ".0") + " MB"
}

// DiskFull reports whether a write failed because the machine, and not a workspace's limit, has no room for it.
func DiskFull(err error) bool {
	errno, _ := errors.AsType[syscall.Errno](err)
	if runtime.GOOS == "windows" {
		return errno == 39 || errno == 112 // ERROR_HANDLE_DISK_FULL, ERROR_DISK_FULL
	}
	return errno == syscall.ENOSPC || errno == syscall.EDQUOT || errno == syscall.EFBIG
}

// The hidden folders whose files Sweep deletes after a week.
const (
	Outputs     = ".outputs" // tools' long results
	ProcessLogs = ".jobs"    // the output of background processes, none of which runs for that long
)

const (
	day  = 24 * time.Hour
	week = 7 * day
)

// Sweep deletes from every workspace the drafts that a crash left, old Outputs and ProcessLogs,
// and the originals of files that it found changed or gone a week ago. Call it daily.
func (f Folders) Sweep() (failed error) {
	// Glob ignores a missing folder, which a daemon has until its first message.
	dirs, _ := fs.Glob(os.DirFS(string(f)), "*/*")
	swept := map[string]bool{}
	for _, dir := range dirs {
		info, err := os.Stat(filepath.Join(string(f), dir))
		dir, _, _ = strings.Cut(dir, ".") // originals expire even if their workspace was deleted
		if err != nil || !info.IsDir() || swept[dir] {
			continue
		}
		swept[dir] = true
		if err := sweep(filepath.Join(string(f), dir)); err != nil {
			failed = errors.Join(failed, fmt.Errorf("sweeping the workspace %s: %w", dir, err))
		}
	}
	return failed
}

func sweep(dir string) error {
	w, err := openDir(dir)
	if err != nil {
		return err
	}
	defer w.Close()
	failed := sweepScratch(w.own.root)
	originals, err := w.openOriginals()
	if errors.Is(err, fs.ErrNotExist) {
		return failed
	} else if err != nil {
		return errors.Join(failed, err)
	}
	defer originals.Close()
	for _, original := range listOriginals(originals) {
		failed = errors.Join(failed, w.expireOriginal(originals, original))
	}
	return errors.Join(failed, sweepScratch(originals))
}

func sweepScratch(root *os.Root) (failed error) {
	for file := range safefs.Files(root) {
		age := time.Since(file.ModTime())
		output := strings.HasPrefix(file.Path, Outputs+"/") || strings.HasPrefix(file.Path, ProcessLogs+"/")
		if age > day && safefs.IsDraft(file.Path) || age > week && output {
			failed = errors.Join(failed, root.Remove(file.Path))
		}
	}
	return failed
}
