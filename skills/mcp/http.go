package mcp

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"strings"

	sdk "github.com/modelcontextprotocol/go-sdk/mcp"
)

// errExpired is a server's answer to a request that it has not run.
var errExpired = errors.New("its session expired")

// dialHTTP reaches a server by streamable HTTP.
func dialHTTP(server Server) dialer {
	return func(ctx context.Context, _ context.CancelCauseFunc) (sdk.Transport, func(), error) {
		address, err := url.Parse(server.URL)
		if err != nil {
			return nil, nil, errors.New("its url is not valid")
		}
		pool := &http.Transport{Proxy: http.ProxyFromEnvironment, IdleConnTimeout: listTimeout}
		to := &endpoint{ctx, address, server.Headers, &http.Client{Transport: pool, CheckRedirect: stayOnServer}}
		// The SDK quotes its URL in errors, so it is told only the host: a path or query may be a credential.
		return &sdk.StreamableClientTransport{
			Endpoint: address.Scheme + "://" + address.Host, HTTPClient: &http.Client{Transport: to}, MaxEventSize: maxMessage,
		}, pool.CloseIdleConnections, nil
	}
}

// stayOnServer keeps the headers from other hosts, and follows only redirects that say the request has not run.
func stayOnServer(next *http.Request, via []*http.Request) error {
	status, first := next.Response.StatusCode, via[0].URL
	notRun := status == http.StatusTemporaryRedirect || status == http.StatusPermanentRedirect
	sameServer := next.URL.Scheme == first.Scheme && next.URL.Host == first.Host
	if !notRun || !sameServer || len(via) > 3 {
		return errors.New("it redirects elsewhere; put the final address in its url")
	}
	return nil
}

// endpoint sends the SDK's requests to the configured URL with the configured headers, and bounds the answers.
type endpoint struct {
	ctx     context.Context // of the connection
	url     *url.URL
	headers []string
	client  *http.Client
}

func (e *endpoint) RoundTrip(request *http.Request) (*http.Response, error) {
	ctx, cancel := context.WithCancel(request.Context())
	lifetime, release := e.ctx, context.CancelFunc(func() {})
	if request.Method == http.MethodDelete { // the farewell, which follows the connection's end
		lifetime, release = context.WithTimeout(ctx, exitGrace)
	}
	stop := context.AfterFunc(lifetime, cancel)
	end := func() { stop(); release(); cancel() }

	request = request.Clone(ctx)
	request.URL = e.url
	for _, line := range e.headers {
		name, value, _ := strings.Cut(line, ":")
		request.Header.Set(name, strings.TrimSpace(value))
	}
	response, err := e.client.Do(request)
	if err != nil {
		end()
		return nil, errors.Unwrap(err) // without the URL
	}
	response.Body = &body{http.MaxBytesReader(nil, response.Body, maxMessage), end}
	if request.Method == http.MethodPost {
		if err := turnedAway(request, response.StatusCode); err != nil {
			response.Body.Close()
			return nil, err
		}
	}
	return response, nil
}

func turnedAway(request *http.Request, status int) error {
	switch {
	case status == http.StatusNotFound && request.Header.Get("Mcp-Session-Id") != "":
		return errExpired
	case status == http.StatusUnauthorized:
		return fmt.Errorf("it answered %d; check the credentials in its headers", status)
	}
	return nil
}

// body frees a request's context when it is closed.
type body struct {
	io.ReadCloser
	end func()
}

func (b *body) Close() error {
	defer b.end()
	return b.ReadCloser.Close()
}
