package main

import (
	"context"
	"fmt"
	"io/fs"
	"net"
	"net/http"
	"os"
	"path/filepath"
	"runtime"
	"slices"
	"strings"
	"sync"
	"time"
)

// The store's file is locked, so commands reach a running daemon by HTTP over
// a Unix socket. It lies in a folder that only the daemon's user can enter.
const (
	controlFolder = "run"
	controlSocket = "control.sock"
)

// listenControl takes over a socket. The caller holds its seat, so no other daemon has it.
func listenControl(dataDir, socket string) (net.Listener, error) {
	return atControl(dataDir, socket, func(path string) (net.Listener, error) {
		_ = os.Remove(path) // the last daemon's; if it stays, listening fails and says so
		listener, err := net.ListenUnix("unix", &net.UnixAddr{Name: path})
		if err != nil {
			return nil, err
		}
		listener.SetUnlinkOnClose(false) // by then the path may mean something else
		return listener, nil
	})
}

// dialControl reaches any daemon of this host that uses the data folder.
func dialControl(ctx context.Context, dataDir string) (conn net.Conn, err error) {
	dial := func(path string) (net.Conn, error) { return new(net.Dialer).DialContext(ctx, "unix", path) }
	files, _ := os.ReadDir(filepath.Join(dataDir, controlFolder)) // with no folder there is no daemon
	err = fs.ErrNotExist
	for _, file := range slices.Backward(files) { // the first seat's sorts last
		if !strings.HasSuffix(file.Name(), ".sock") {
			continue
		}
		if conn, err = atControl(dataDir, file.Name(), dial); err == nil {
			return conn, nil
		}
	}
	return nil, err
}

// listening reports whether a process of this host holds the socket, even one that hangs.
func listening(ctx context.Context, dataDir string) bool {
	conn, err := dialControl(ctx, dataDir)
	if err == nil {
		conn.Close()
	}
	return err == nil
}

// atControl calls use with the socket's path. Such a path may have only about
// 100 bytes, so on Linux a longer one is reached through its open folder.
func atControl[T any](dataDir, socket string, use func(path string) (T, error)) (result T, err error) {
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

// serveControl answers commands until ctx ends or stop is called.
func (d *daemon) serveControl(ctx context.Context) (stop func()) {
	server := &http.Server{Handler: d, ReadHeaderTimeout: 10 * time.Second, BaseContext: func(net.Listener) context.Context { return ctx }}
	stop = func() { _ = server.Close() }
	context.AfterFunc(ctx, stop)
	go func() { _ = server.Serve(d.listener) }()
	return stop
}

// listenAlone trades the socket for a listener that only the result reaches. Other commands
// then wait for the store, and are not cut off when this one ends.
func (d *daemon) listenAlone() dialer {
	if d.listener != nil {
		d.listener.Close()
	}
	pipes := &pipeListener{conns: make(chan net.Conn), closed: make(chan struct{})}
	d.listener = pipes
	return pipes.dial
}

// pipeListener is a net.Listener that only its own dial reaches.
type pipeListener struct {
	conns  chan net.Conn
	closed chan struct{}
	once   sync.Once
}

func (l *pipeListener) dial(context.Context, string, string) (net.Conn, error) {
	near, far := net.Pipe()
	select {
	case l.conns <- far:
		return near, nil
	case <-l.closed:
		return nil, net.ErrClosed
	}
}

func (l *pipeListener) Accept() (net.Conn, error) {
	select {
	case conn := <-l.conns:
		return conn, nil
	case <-l.closed:
		return nil, net.ErrClosed
	}
}

func (l *pipeListener) Close() error {
	l.once.Do(func() { close(l.closed) })
	return nil
}

func (*pipeListener) Addr() net.Addr { return &net.UnixAddr{Name: "pipe"} }
