package main

import (
	"context"
	"fmt"
	"net"
	"os"
	"path/filepath"
	"runtime"
)

// The store's file is locked, so commands reach a running daemon by HTTP over
// a Unix socket. It lies in a folder that only the daemon's user can enter.
const (
	controlFolder = "run"
	controlSocket = "control.sock"
	chatRoute     = "/chat"
)

// listenControl takes over the socket. The caller holds the store, so no other daemon has it.
func listenControl(dataDir string) (net.Listener, error) {
	if err := os.MkdirAll(filepath.Join(dataDir, controlFolder), 0o700); err != nil {
		return nil, err
	}
	return atControl(dataDir, func(path string) (net.Listener, error) {
		_ = os.Remove(path) // the last daemon's; if it stays, listening fails and says so
		listener, err := net.ListenUnix("unix", &net.UnixAddr{Name: path})
		if err != nil {
			return nil, err
		}
		listener.SetUnlinkOnClose(false) // by then the path may mean something else
		return listener, nil
	})
}

func dialControl(ctx context.Context, dataDir string) (net.Conn, error) {
	return atControl(dataDir, func(path string) (net.Conn, error) { return new(net.Dialer).DialContext(ctx, "unix", path) })
}

// atControl calls use with the socket's path. Such a path may have only about
// 100 bytes, so on Linux a longer one is reached through its open folder.
func atControl[T any](dataDir string, use func(path string) (T, error)) (result T, err error) {
	folder := filepath.Join(dataDir, controlFolder)
	if len(folder)+len(controlSocket) >= 100 && runtime.GOOS == "linux" {
		open, err := os.Open(folder)
		if err != nil {
			return result, err
		}
		defer open.Close()
		folder = fmt.Sprint("/proc/self/fd/", open.Fd())
	}
	return use(filepath.Join(folder, controlSocket))
}
