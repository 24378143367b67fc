package workspace

import (
	"crypto/sha256"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"sync"
	"time"
)

// measureEvery is how long a measurement serves. Only commands grow a workspace unnoticed, and they are watched.
const measureEvery = time.Minute

const (
	// peersSuffix names a folder beside a workspace, with a link to each folder that shares its limit.
	peersSuffix = ".peers"
	// ownLink is the one of those that leads to the workspace.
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

// Peers is for sandbox.Spec.Peers.
func (w *Workspace) Peers() string { return w.Dir() + peersSuffix }

// AddPeer makes a folder elsewhere, given by its absolute path, share the limit
// of a scope's workspace for as long as it exists. It returns the same as Peers.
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
			_ = os.Remove(path) // it counts for nothing if it stays
		}
	}
	for name, target := range map[string]string{ownLink: filepath.Join("..", filepath.Base(own)), fmt.Sprintf("%x", sha256.Sum256([]byte(dir))): dir} {
		if err := os.Symlink(target, filepath.Join(peers, name)); err != nil && !errors.Is(err, fs.ErrExist) {
			return "", err
		}
	}
	return peers, nil
}

// Full reports whether the workspace is over its limit.
func (w *Workspace) Full() bool { return w.quota.limit > 0 && measure(w.own.root) > w.quota.limit }

// cut ends content where it is sure to be refused as the replacement of old bytes.
func (q *quota) cut(content io.Reader, old int64) io.Reader {
	if q.limit == 0 {
		return content
	}
	return io.LimitReader(content, max(q.limit, old)+1)
}

// admit counts a draft that is about to replace old bytes, or refuses it. A refusal
// always rests on a new measurement, so that deleting files helps at once.
func (q *quota) admit(root *os.Root, draft string, old int64) error {
	growth := sizeOf(root, draft) - old
	if q.limit == 0 || growth <= 0 {
		return nil
	}
	q.mu.Lock()
	defer q.mu.Unlock()
	// Other turns write too, so no large part of the limit is given out on an old measurement.
	if q.used+growth > q.limit || q.added+growth > q.limit/256 || time.Since(q.measured) > measureEvery {
		q.used = measure(root) - (old + growth)
		q.measured, q.added = time.Now(), 0
	}
	// The draft's own size is tested too: one that was cut must never pass.
	if q.used+growth > q.limit || old+growth > q.limit {
		return q.refusal()
	}
	q.used += growth
	q.added += growth
	return nil
}

func (q *quota) refusal() error {
	return fmt.Errorf("%w: it may hold %s; delete files that are no longer needed", ErrFull, Size(q.limit))
}

// sizeOf is the size of a regular file, and 0 for anything else.
func sizeOf(root *os.Root, path string) int64 {
	if info, err := root.Lstat(path); err == nil && info.Mode().IsRegular() {
		return info.Size()
	}
	return 0
}

// measure adds up a workspace and its peers.
func measure(root *os.Root) (bytes int64) {
	add := func(_ string, info fs.FileInfo) { bytes += info.Size() }
	eachFile(root, ".", add)
	links, _ := os.ReadDir(root.Name() + peersSuffix) // there may be none
	for _, link := range links {
		if link.Name() == ownLink {
			continue
		}
		if peer, err := os.OpenRoot(filepath.Join(root.Name()+peersSuffix, link.Name())); err == nil {
			eachFile(peer, ".", add)
			peer.Close()
		}
	}
	return bytes
}
