package postgres

import (
	"bytes"
	"io"
	"net"
	"net/url"
	"os"
	"path/filepath"
	"sync"
	"sync/atomic"
	"testing"
)

// link lies between one node and the test's server, and fails as a network does.
type link struct {
	url  string
	gate sync.RWMutex // held while the link is frozen

	// The next COMMIT is lost on its way to the server, or its answer is on the way back.
	loseCommit, loseAnswer atomic.Bool
	// After a loss the link is down, if stayDown is set.
	stayDown, down atomic.Bool
	// stall keeps the end of the next batch that commits from the server, with its connection open.
	stall   atomic.Bool
	stalled chan struct{}
}

func newLink(t *testing.T, database string) *link {
	dir, err := os.MkdirTemp("", "link") // t.TempDir is too long for a socket
	must(t, err)
	listener, err := net.Listen("unix", filepath.Join(dir, filepath.Base(server.Socket())))
	must(t, err)
	t.Cleanup(func() {
		listener.Close()
		must(t, os.RemoveAll(dir))
	})
	// Without a cache of statements, each batch shows its SQL.
	l := &link{url: database + "&default_query_exec_mode=describe_exec&host=" + url.QueryEscape(dir), stalled: make(chan struct{})}
	go func() {
		for {
			node, err := listener.Accept()
			if err != nil {
				return
			}
			database, err := net.Dial("unix", server.Socket())
			if err != nil {
				node.Close()
				continue
			}
			go l.carry(t, node, database)
			go l.carry(t, database, node)
		}
	}()
	return l
}

func (l *link) carry(t *testing.T, from, to net.Conn) {
	defer from.Close()
	defer to.Close()
	// This is how a batch's last statement is parsed and bound, when it is COMMIT.
	commit := []byte("commit\x00\x00\x00B")
	for buffer := make([]byte, 1<<20); ; {
		n, err := from.Read(buffer)
		l.wait()
		data := buffer[:n]
		if bytes.Contains(data, commit) && l.loseCommit.Swap(false) || bytes.Contains(data, []byte("COMMIT\x00")) && l.loseAnswer.Swap(false) {
			l.down.Store(l.stayDown.Load())
			return
		}
		if at := bytes.Index(data, commit); at >= 0 && l.stall.Swap(false) {
			_, _ = to.Write(data[:at])
			l.down.Store(true)
			close(l.stalled)
			_, _ = io.Copy(io.Discard, from)
			<-t.Context().Done()
			return
		}
		if err != nil || l.down.Load() {
			return
		}
		if _, err := to.Write(data); err != nil {
			return
		}
	}
}

func (l *link) wait() {
	l.gate.RLock()
	defer l.gate.RUnlock()
}

// freeze keeps the link's connections open and silent, as SIGSTOP does.
func (l *link) freeze(t *testing.T) (thaw func()) {
	l.gate.Lock()
	thaw = sync.OnceFunc(l.gate.Unlock)
	t.Cleanup(thaw)
	return thaw
}
