package channels

import (
	"bytes"
	"cmp"
	"context"
	"crypto/sha256"
	"crypto/subtle"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"net"
	"net/http"
	"net/url"
	"strconv"
	"sync"
	"time"

	"magpie/internal/safefs"
)

// Env is what the daemon provides to an adapter.
type Env struct {
	// HTTP carries every call and download. It has no timeout, so use a context.
	HTTP *http.Client
	// Proxy is the proxy of HTTP, for sockets to use too. It may be nil.
	Proxy func(*http.Request) (*url.URL, error)
	Log   *slog.Logger
	// Secret registers a value to be redacted, such as a token that the platform issued.
	Secret func(string)
	// Commands are for the platform's menu, if it has one.
	Commands []Command
}

// Download fetches an attachment. Its errors leave out the link, which may hold a secret.
func (e Env) Download(ctx context.Context, link string) (io.ReadCloser, error) {
	request, err := http.NewRequestWithContext(ctx, http.MethodGet, link, nil)
	if err != nil {
		return nil, Fail(Refused, "the file's link is not valid")
	}
	response, err := e.HTTP.Do(request)
	if err != nil {
		return nil, WithoutURL(err)
	}
	status := response.StatusCode
	if status == http.StatusOK {
		return response.Body, nil
	}
	response.Body.Close()
	if status == http.StatusTooManyRequests || status >= http.StatusInternalServerError {
		return nil, Fail(Transient, "the download failed with HTTP %d", status)
	}
	return nil, Fail(Refused, "the download was refused with HTTP %d", status)
}

// Body is the content of a request. The zero value is none.
type Body struct {
	ContentType string
	Data        []byte
}

// JSONBody encodes plain data, such as a struct of strings and numbers, which cannot fail.
func JSONBody(value any) Body {
	data, _ := json.Marshal(value)
	return Body{"application/json", data}
}

// Request is a call of a platform's API.
type Request struct {
	Method, URL   string
	Body          Body
	Authorization string // the header's value, or "" for none
}

// Do sends the request with Call, and accepts a response of up to limit bytes.
func (r Request) Do(ctx context.Context, client *http.Client, limit int64) (Response, error) {
	request, err := http.NewRequestWithContext(ctx, r.Method, r.URL, bytes.NewReader(r.Body.Data))
	if err != nil {
		return Response{}, fmt.Errorf("the URL is not valid: %w", WithoutURL(err))
	}
	if r.Body.ContentType != "" {
		request.Header.Set("Content-Type", r.Body.ContentType)
	}
	if r.Authorization != "" {
		request.Header.Set("Authorization", r.Authorization)
	}
	return Call(client, request, 0, limit)
}

// Response is an HTTP response, read to its end.
type Response struct {
	Status int
	Header http.Header
	Body   []byte
}

// OK reports whether the status is a success.
func (r Response) OK() bool { return r.Status/100 == 2 }

// ParseWait parses a wait in seconds, such as that of Retry-After. It is capped at a day, and invalid text gives zero.
func ParseWait(text string) time.Duration {
	if n, err := strconv.ParseFloat(text, 64); err == nil && n > 0 {
		return time.Duration(min(n, 24*60*60) * float64(time.Second))
	}
	return 0
}

// CallTimeout is how long an API call may take if its body has size bytes.
func CallTimeout(size int64) time.Duration {
	const slowestUpload = 32 << 10 // bytes a second
	return 30*time.Second + time.Duration(size/slowestUpload)*time.Second
}

// Call makes an API call within CallTimeout, plus longPoll if the server may hold the request.
// It fails if the response has over limit bytes. Its errors leave out the URL.
func Call(client *http.Client, request *http.Request, longPoll time.Duration, limit int64) (Response, error) {
	ctx, cancel := context.WithTimeout(request.Context(), CallTimeout(request.ContentLength)+longPoll)
	defer cancel()
	response, err := client.Do(request.WithContext(ctx))
	if err != nil {
		return Response{}, WithoutURL(err)
	}
	defer response.Body.Close()
	tooLong := fmt.Errorf("it has over %d bytes: check the channel's api_url and any proxy", limit)
	body, err := io.ReadAll(safefs.Limit(response.Body, limit, tooLong))
	if err != nil {
		return Response{}, fmt.Errorf("reading the answer: %w", err)
	}
	return Response{response.StatusCode, response.Header, body}, nil
}

// WithoutURL drops the URL from an error of net/http.
func WithoutURL(err error) error {
	if failed, ok := errors.AsType[*url.Error](err); ok {
		return failed.Err
	}
	return err
}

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

// ServeWebhook is Listen for a platform that pushes events. The handler is given a function that commits one event
// at a time, since a platform may resend an event that is still being stored. A failed commit stops the server.
func ServeWebhook[Event any](ctx context.Context, address string, commit func(context.Context, Event) error,
	handler func(commit func(Event) error) http.Handler, ready func() error,
) error {
	ctx, fail := context.WithCancelCause(ctx)
	defer fail(nil)
	var mu sync.Mutex
	serialized := func(event Event) error {
		mu.Lock()
		defer mu.Unlock()
		err := commit(ctx, event)
		if err != nil {
			fail(err)
		}
		return err
	}
	err := Listen(ctx, address, handler(serialized), ready)
	return cmp.Or(context.Cause(ctx), err)
}

// SameSecret reports whether a caller has given the secret. It compares hashes in constant time, which leaks nothing, not even the length.
func SameSecret(given, secret string) bool {
	got, want := sha256.Sum256([]byte(given)), sha256.Sum256([]byte(secret))
	return given != "" && subtle.ConstantTimeCompare(got[:], want[:]) == 1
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
