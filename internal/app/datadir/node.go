package datadir

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"io/fs"
	"log/slog"
	"net"
	"os"
	"path/filepath"
	"runtime"
	"slices"
	"strings"
	"time"

	"github.com/gofrs/flock"

	"magpie/internal/app/config"
	"magpie/internal/backoff"
	"magpie/store"
)

const (
	// The store's file is locked, so commands reach a running daemon by HTTP over
	// a Unix socket. It lies in a folder that only the daemon's user can enter.
	controlFolder = "run"
	controlSocket = "control.sock"
	nodeLock      = "node.lock"
	maxNodes      = 256

	// Each daemon on a shared store writes a marker file to its volume. markers maps the file's name to the daemon's host.
	markers      = store.Kind[string]("witness")
	markerPrefix = "witness-"
	markerEvery  = 30 * time.Second
)

// Node is a daemon's number on its volume: the lowest that is free. It names the files that the daemon does not share.
type Node struct {
	Number  int
	dataDir string
	lock    *flock.Flock // nil without a shared store, whose file is the lock
}

// Join makes the caller a node, until it calls Leave.
func Join(cfg *config.Config) (Node, error) {
	folder := filepath.Join(cfg.DataDir, controlFolder)
	if err := os.MkdirAll(folder, 0o700); err != nil {
		return Node{}, err
	}
	if !cfg.Shared() {
		return Node{dataDir: cfg.DataDir}, nil
	}
	for number := range maxNodes {
		n := Node{Number: number, dataDir: cfg.DataDir}
		n.lock = flock.New(filepath.Join(folder, n.FileName(nodeLock)))
		if locked, err := n.lock.TryLock(); locked || err != nil {
			return n, err
		}
	}
	return Node{}, fmt.Errorf("%d daemons are using it already", maxNodes)
}

// HasNodes reports whether any daemon holds a node's lock. Unlike Listening, it also sees those of other hosts.
func HasNodes(dataDir string) bool {
	folder := filepath.Join(dataDir, controlFolder)
	for number := range maxNodes {
		lock := flock.New(filepath.Join(folder, Node{Number: number}.FileName(nodeLock)), flock.SetFlag(os.O_RDWR))
		locked, err := lock.TryLock()
		_ = lock.Close()
		if err == nil && !locked {
			return true
		}
	}
	return false
}

// FileName adds the node's number to a file's name, as in audit-2.jsonl. The first node adds none.
func (n Node) FileName(file string) string {
	if n.Number == 0 {
		return file
	}
	return strings.Replace(file, ".", fmt.Sprintf("-%d.", n.Number+1), 1)
}

// Leave frees the node's number.
func (n Node) Leave() error {
	if n.lock == nil {
		return nil
	}
	return n.lock.Close()
}

// WatchVolume keeps this daemon's marker in place until ctx ends, and warns if it cannot see the markers of the others.
func WatchVolume(ctx context.Context, db store.Store, dataDir string, log *slog.Logger) {
	name := markerPrefix + rand.Text()
	file := filepath.Join(dataDir, controlFolder, name)
	host, _ := os.Hostname() // it only helps to say which daemon is meant
	defer func() {
		ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), time.Second)
		defer cancel()
		if db.Apply(ctx, store.Effects{Records: []store.Record{markers.Delete("", name)}}) == nil {
			_ = os.Remove(file) // or a later daemon does
		}
	}()
	warned := false
	for wait := time.Duration(0); backoff.Sleep(ctx, wait); wait = markerEvery {
		if err := os.WriteFile(file, []byte(host), 0o600); err != nil {
			continue // a record without its file would make the others warn
		}
		if db.Apply(ctx, store.Effects{Records: []store.Record{markers.Put("", name, host).For(3 * markerEvery)}}) != nil {
			continue
		}
		dropOldMarkers(dataDir)
		_, unseen, _ := UnseenHosts(ctx, db, dataDir) // the next round tries again
		if len(unseen) > 0 && !warned {
			log.Warn("this daemon does not see the same data_dir as others, so people's files will seem to come and go: mount one shared volume there on every node", "others", unseen)
		}
		warned = len(unseen) > 0
	}
}

// dropOldMarkers deletes the files that killed daemons have left.
func dropOldMarkers(dataDir string) {
	folder := filepath.Join(dataDir, controlFolder)
	files, _ := os.ReadDir(folder) // the next round tries again
	for _, file := range files {
		info, err := file.Info()
		if err == nil && strings.HasPrefix(file.Name(), markerPrefix) && time.Since(info.ModTime()) > 24*time.Hour {
			_ = os.Remove(filepath.Join(folder, file.Name()))
		}
	}
}

// UnseenHosts counts the daemons on a store, and names the hosts of those whose volume is not the one at dataDir.
func UnseenHosts(ctx context.Context, s store.Store, dataDir string) (daemons int, hosts []string, err error) {
	records, err := s.Records(ctx, string(markers), "")
	for _, record := range records {
		if _, err := os.Stat(filepath.Join(dataDir, controlFolder, record.Name)); !errors.Is(err, fs.ErrNotExist) {
			continue
		}
		if host, version, _ := markers.Get(ctx, s, "", record.Name); version != 0 { // it may just have left
			hosts = append(hosts, host)
		}
	}
	slices.Sort(hosts)
	return len(records), slices.Compact(hosts), err
}

// Listen opens the node's control socket, in the place of any that an earlier daemon left.
func (n Node) Listen() (net.Listener, error) {
	return withSocketPath(n.dataDir, n.FileName(controlSocket), func(path string) (net.Listener, error) {
		_ = os.Remove(path) // the last daemon's; if it stays, listening fails and says so
		listener, err := net.ListenUnix("unix", &net.UnixAddr{Name: path})
		if err != nil {
			return nil, err
		}
		listener.SetUnlinkOnClose(false) // by then the path may name another file
		return listener, nil
	})
}

// Dial reaches any daemon of this host that uses the data folder.
func Dial(ctx context.Context, dataDir string) (conn net.Conn, err error) {
	dial := func(path string) (net.Conn, error) { return new(net.Dialer).DialContext(ctx, "unix", path) }
	files, _ := os.ReadDir(filepath.Join(dataDir, controlFolder)) // with no folder there is no daemon
	err = fs.ErrNotExist
	for _, file := range slices.Backward(files) { // the first node's sorts last
		if !strings.HasSuffix(file.Name(), ".sock") {
			continue
		}
		if conn, err = withSocketPath(dataDir, file.Name(), dial); err == nil {
			return conn, nil
		}
	}
	return nil, err
}

// Listening reports whether a process of this host holds the socket, even one that hangs.
func Listening(ctx context.Context, dataDir string) bool {
	conn, err := Dial(ctx, dataDir)
	if err == nil {
		conn.Close()
	}
	return err == nil
}

// withSocketPath calls use with the socket's path. Such a path may have only about
// 100 bytes, so on Linux a longer one is reached through its open folder.
func withSocketPath[T any](dataDir, socket string, use func(path string) (T, error)) (result T, err error) {
	folder := filepath.Join(dataDir, controlFolder)
	if len(folder)+len(socket) >= 100 && runtime.GOOS == "linux" {
		open, err := os.Open(folder)
		if err != nil {
			return result, err
		}
		defer open.Close()
		folder = fmt.Sprint("/proc/self/fd/", open.Fd())
	}
	return use(filepath.Join(folder, socket))
}
