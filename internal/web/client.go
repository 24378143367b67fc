package web

import (
	"context"
	"errors"
	"fmt"
	"net"
	"net/http"
	"net/url"
	"strings"
	"time"
)

const (
	// answerTimeout is the wait for a handshake, and again for an answer's headers.
	answerTimeout = time.Minute
	maxHeaders    = 256 << 10
)

// Dial makes a connection or refuses to, as Guard.DialContext does. The address's host is not yet resolved.
type Dial func(ctx context.Context, network, address string) (net.Conn, error)

// IsHTTP reports whether a URL starts with http:// or https:// and names a host.
func IsHTTP(link *url.URL) bool {
	return (link.Scheme == "http" || link.Scheme == "https") && link.Hostname() != ""
}

// NewTransport keeps no connection, so an idle daemon holds none, and net/http never sends a request twice.
func NewTransport(dial Dial) *http.Transport {
	return &http.Transport{
		DialContext:            dial,
		DisableKeepAlives:      true,
		ForceAttemptHTTP2:      true,
		TLSHandshakeTimeout:    answerTimeout,
		ResponseHeaderTimeout:  answerTimeout,
		MaxResponseHeaderBytes: maxHeaders,
	}
}

// Send makes a request. Its errors leave out the URL, which may hold a secret.
func Send(client *http.Client, request *http.Request) (*http.Response, error) {
	response, err := client.Do(request)
	if failed, ok := errors.AsType[*url.Error](err); ok {
		return nil, failed.Err
	}
	if err == nil && response.StatusCode == http.StatusSwitchingProtocols {
		response.Body.Close() // it is the bare connection, which no deadline covers
		return nil, errors.New("the server switched to another protocol than HTTP")
	}
	return response, err
}

// Status is a response's status in the standard's words, since the server's own may be anything.
func Status(response *http.Response) string {
	return strings.TrimSpace(fmt.Sprintf("HTTP %d %s", response.StatusCode, http.StatusText(response.StatusCode)))
}
