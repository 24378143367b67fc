package channels

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"sync"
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
		if server.Shutdown(grace) != nil {
			_ = server.Close()
		}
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

// ServeWebhook is Listen for a platform that pushes events. The handler is given a function that commits
// one event at a time, as a platform may repeat one that is still being stored. A commit's error ends the serving.
func ServeWebhook[Event any](ctx context.Context, address string, commit func(context.Context, Event) error,
	handler func(commit func(Event) error) http.Handler, ready func() error,
) error {
	ctx, fail := context.WithCancelCause(ctx)
	defer fail(nil)
	var oneAtATime sync.Mutex
	inTurn := func(event Event) error {
		oneAtATime.Lock()
		defer oneAtATime.Unlock()
		err := commit(ctx, event)
		if err != nil {
			fail(err)
		}
		return err
	}
	err := Listen(ctx, address, handler(inTurn), ready)
	return cmp.Or(context.Cause(ctx), err)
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
