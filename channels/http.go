package channels

import (
	"context"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"net/http"
	"net/url"
)

// Env is what an adapter is given beside its own settings.
type Env struct {
	// HTTP carries every call and download. It has no timeout: set one by context.
	HTTP *http.Client
	// Proxy is the proxy of HTTP, for sockets to use too. It may be nil.
	Proxy func(*http.Request) (*url.URL, error)
	Log   *slog.Logger
	// Secret has a value redacted from now on, such as a token that the platform issued.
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

// Response is the whole answer to a call.
type Response struct {
	Status int
	Header http.Header
	Body   []byte
}

// Call makes a request, and fails if the answer has over limit bytes. Its errors leave out the URL.
func Call(client *http.Client, request *http.Request, limit int64) (Response, error) {
	response, err := client.Do(request)
	if err != nil {
		return Response{}, WithoutURL(err)
	}
	defer response.Body.Close()
	body, err := io.ReadAll(io.LimitReader(response.Body, limit+1))
	if err != nil {
		return Response{}, fmt.Errorf("reading the answer: %w", err)
	}
	if int64(len(body)) > limit {
		return Response{}, fmt.Errorf("the answer has over %d bytes: check the channel's api_url and any proxy", limit)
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
