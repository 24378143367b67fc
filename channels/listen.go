package channels

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"time"
)

// MaxWebhookBody is the largest request that a platform may push.
const MaxWebhookBody = 1 << 20

// Listen serves a platform's calls at an address until ctx ends, and lets running requests finish.
// ready is called once the address is bound; its error ends the listening.
func Listen(ctx context.Context, address string, handler http.Handler, ready func() error) error {
	listener, err := new(net.ListenConfig).Listen(ctx, "tcp", address)
	if err != nil {
		return fmt.Errorf("%w: free that address, or change the channel's listen", err)
	}
	server := &http.Server{Handler: handler, ReadTimeout: 30 * time.Second, IdleTimeout: 2 * time.Minute, MaxHeaderBytes: 16 << 10}
	failed := make(chan error, 1)
	go func() { failed <- server.Serve(listener) }()
	defer func() {
		grace, cancel := context.WithTimeout(context.WithoutCancel(ctx), 2*time.Second)
		defer cancel()
		_, _ = server.Shutdown(grace), server.Close()
	}()
	if err := ready(); err != nil {
		return err
	}
	select {
	case err := <-failed:
		return err
	case <-ctx.Done():
		return ctx.Err()
	}
}

// WebhookBody reads the body of a POST. If ok is false, the request has been refused.
func WebhookBody(w http.ResponseWriter, r *http.Request) (body []byte, ok bool) {
	if r.Method != http.MethodPost {
		http.Error(w, "only POST is served here", http.StatusMethodNotAllowed)
		return nil, false
	}
	body, err := io.ReadAll(http.MaxBytesReader(w, r.Body, MaxWebhookBody))
	if _, tooLarge := errors.AsType[*http.MaxBytesError](err); tooLarge {
		http.Error(w, "the body is over 1 MB", http.StatusRequestEntityTooLarge)
	} else if err != nil {
		http.Error(w, "the body could not be read", http.StatusBadRequest)
	}
	return body, err == nil
}
