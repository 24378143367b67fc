package cli

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"net"
	"net/http"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"magpie/channels/terminal"
	"magpie/internal/app/config"
	"magpie/internal/app/daemon"
	"magpie/internal/app/datadir"
	"magpie/internal/backoff"
	"magpie/store/bolt"
)

const (
	// controlURL has no real host: a client dials the daemon, whatever the URL says.
	controlURL = "http://magpie"
	// lockWait is how long a command waits for another to free the store, or for a daemon that is starting.
	lockWait = 30 * time.Second
)

func clientOf(dial daemon.Dialer) *http.Client {
	return &http.Client{Transport: &http.Transport{DialContext: dial}}
}

// socket dials the running daemon, if there is one.
func socket(cfg *config.Config) daemon.Dialer {
	return func(ctx context.Context, _, _ string) (net.Conn, error) { return datadir.Dial(ctx, cfg.DataDir) }
}

// daemonAnswers reports whether a daemon serves the socket. A successful dial is not enough: another command may hold the socket.
func daemonAnswers(ctx context.Context, cfg *config.Config) bool {
	ctx, cancel := context.WithTimeout(ctx, lockWait)
	defer cancel()
	client := clientOf(socket(cfg))
	defer client.CloseIdleConnections()
	request, _ := http.NewRequestWithContext(ctx, http.MethodHead, controlURL, nil) // the URL is valid
	response, err := client.Do(request)
	if err != nil {
		return false
	}
	response.Body.Close()
	return true
}

// whileLocked calls try again for as long as it finds the store locked, up to lockWait.
func whileLocked(ctx context.Context, try func() error) error {
	began := time.Now()
	for {
		err := try()
		if !errors.Is(err, bolt.ErrLocked) || time.Since(began) > lockWait {
			return err
		}
		if !backoff.Sleep(ctx, 10*time.Millisecond) {
			return err
		}
	}
}

// openUnlessRunning opens a daemon for one command. It returns nil if one is running.
func openUnlessRunning(ctx context.Context, cfg *config.Config, logTo io.Writer) (own *daemon.Daemon, err error) {
	err = whileLocked(ctx, func() (err error) {
		if !daemonAnswers(ctx, cfg) {
			own, err = daemon.Open(cfg, logTo, slog.LevelWarn)
		}
		return err
	})
	return own, err
}

// withControl gives a command a client of the running daemon, or else of a temporary one that runs no turns.
func withControl(cmd *cobra.Command, cfg *config.Config, use func(client *http.Client, running bool) error) error {
	own, err := openUnlessRunning(cmd.Context(), cfg, cmd.ErrOrStderr())
	if err != nil {
		return err
	}
	if own == nil {
		return use(clientOf(socket(cfg)), true)
	}
	client := clientOf(own.ListenAlone())
	stop := own.ServeControl(cmd.Context())
	err = use(client, false)
	stop()
	return errors.Join(err, own.Close())
}

// request returns the body of a route's answer. Any status but 200 becomes an error with the daemon's reason.
func request(ctx context.Context, client *http.Client, method, route string, body io.Reader) (io.ReadCloser, error) {
	req, err := http.NewRequestWithContext(ctx, method, controlURL+route, body)
	if err != nil {
		return nil, err
	}
	response, err := client.Do(req)
	if err != nil {
		return nil, err
	}
	if response.StatusCode == http.StatusOK {
		return response.Body, nil
	}
	defer response.Body.Close()
	reason, err := io.ReadAll(io.LimitReader(response.Body, 4096))
	var apiError struct{ Cause, Fix string }
	switch {
	case err != nil:
		return nil, fmt.Errorf("the daemon answers %s: %w", response.Status, err)
	case json.Unmarshal(reason, &apiError) == nil:
		return nil, errors.New(terminal.OneLine(strings.TrimSuffix(apiError.Cause+"; "+apiError.Fix, "; ")))
	case response.StatusCode == http.StatusNotFound:
		return nil, errors.New("the running daemon is too old for this command; restart it")
	}
	return nil, errors.New(strings.TrimSpace(terminal.Printable(string(reason))))
}

// copyAnswer makes a request, and writes its answer to out.
func copyAnswer(ctx context.Context, client *http.Client, method, route string, body io.Reader, out io.Writer) error {
	answer, err := request(ctx, client, method, route, body)
	if err != nil {
		return err
	}
	defer answer.Close()
	_, err = io.Copy(out, answer)
	return err
}

// relay is a command that makes one request and prints the answer.
func relay(cmd *cobra.Command, cfg *config.Config, method, route string, body io.Reader) error {
	return withControl(cmd, cfg, func(client *http.Client, _ bool) error {
		return copyAnswer(cmd.Context(), client, method, route, body, cmd.OutOrStdout())
	})
}
