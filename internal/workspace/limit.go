package workspace

import (
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"sync"
	"time"
)

// measureEvery is how long a measurement serves. Only commands grow a workspace unnoticed, and they are watched.
const measureEvery = time.Minute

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

func measure(root *os.Root) (bytes int64) {
	eachFile(root, ".", func(_ string, info fs.FileInfo) { bytes += info.Size() })
	return bytes
}
