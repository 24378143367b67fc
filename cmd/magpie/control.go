package main

import (
	"context"
	"fmt"
	"io/fs"
	"net"
	"os"
	"path/filepath"
	"runtime"
	"slices"
	"strings"
)

// The store's file is locked, so commands reach a running daemon by HTTP over
// a Unix socket. It lies in a folder that only the daemon's user can enter.
const (
	controlFolder = "run"
	controlSocket = "control.sock"
	chatRoute     = "/chat"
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
func dialControl(ctx context.Context, dataDir string) (net.Conn, error) {
	files, _ := os.ReadDir(filepath.Join(dataDir, controlFolder)) // with no folder there is no daemon
	err := fs.ErrNotExist
	for _, file := range slices.Backward(files) { // the first seat's sorts last
		if strings.HasSuffix(file.Name(), ".sock") {
			var conn net.Conn
			dial := func(path string) (net.Conn, error) { return new(net.Dialer).DialContext(ctx, "unix", path) }
			if conn, err = atControl(dataDir, file.Name(), dial); err == nil {
				return conn, nil
			}
		}
	}
	return nil, err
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
