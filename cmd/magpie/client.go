package main

import (
	"context"
	"errors"
	"io"
	"log/slog"
	"net"
	"net/http"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"magpie/store"
	"magpie/store/bolt"
)

const (
	controlURL = "http://magpie"
	// lockWait is how long a command waits for another to free the store, or for a daemon that is starting.
	lockWait = 30 * time.Second
)

// withControl gives a command a client that reaches the control mux at controlURL: that of
// the running daemon, or else that of one which is opened for the while, and does no work.
func withControl(cmd *cobra.Command, cfg *config, use func(*http.Client) error) error {
	ctx := cmd.Context()
	running := controlClient(func(ctx context.Context) (net.Conn, error) { return dialControl(ctx, cfg.DataDir) })
	defer running.CloseIdleConnections()
	for began := time.Now(); !answers(ctx, running); {
		d, err := openDaemon(cfg, cmd.ErrOrStderr(), slog.LevelWarn)
		if err == nil {
			return d.serveOnly(ctx, use)
		}
		if !errors.Is(err, bolt.ErrLocked) || time.Since(began) > lockWait || !store.Sleep(ctx, 10*time.Millisecond) {
			return err
		}
	}
	return use(running)
}

func controlClient(dial func(context.Context) (net.Conn, error)) *http.Client {
	return &http.Client{Transport: &http.Transport{DialContext: func(ctx context.Context, _, _ string) (net.Conn, error) { return dial(ctx) }}}
}

// answers reports whether a daemon serves the socket. That it can be dialled is not enough: another command may hold it.
func answers(ctx context.Context, client *http.Client) bool {
	ctx, cancel := context.WithTimeout(ctx, lockWait)
	defer cancel()
	request, _ := http.NewRequestWithContext(ctx, http.MethodHead, controlURL, nil) // the URL is valid
	response, err := client.Do(request)
	if err == nil {
		response.Body.Close()
	}
	return err == nil
}

// serveOnly serves the control mux to one client in this process, and then frees the data folder.
func (d *daemon) serveOnly(ctx context.Context, use func(*http.Client) error) error {
	if d.listener != nil {
		d.listener.Close() // other commands wait for the store, and are not cut off when this one ends
	}
	pipes := &pipeListener{conns: make(chan net.Conn), closed: make(chan struct{})}
	server := &http.Server{Handler: d, BaseContext: func(net.Listener) context.Context { return ctx }}
	go func() { _ = server.Serve(pipes) }()
	return errors.Join(use(controlClient(pipes.dial)), server.Close(), d.close())
}

// relay makes one request of the control mux and prints the answer. A failure's answer is the error.
func relay(cmd *cobra.Command, cfg *config, method, route string, body io.Reader) error {
	return withControl(cmd, cfg, func(client *http.Client) error {
		request, err := http.NewRequestWithContext(cmd.Context(), method, controlURL+route, body)
		if err != nil {
			return err
		}
		response, err := client.Do(request)
		if err != nil {
			return err
		}
		defer response.Body.Close()
		if response.StatusCode == http.StatusOK {
			_, err = io.Copy(cmd.OutOrStdout(), response.Body)
			return err
		}
		if response.StatusCode == http.StatusNotFound {
			return errors.New("the running daemon is too old for this command; restart it")
		}
		reason, err := io.ReadAll(io.LimitReader(response.Body, 4096))
		return errors.Join(errors.New(strings.TrimSpace(string(reason))), err)
	})
}
