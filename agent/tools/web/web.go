// Package web holds the tools fetch and search.
package web

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/url"
	"strings"
	"time"

	"magpie/internal/document"
	"magpie/internal/web"
	"magpie/internal/workspace"
)

const (
	userAgent = "Mozilla/5.0 (compatible; Magpie)"
	// answerTimeout is the wait for a handshake, and again for an answer's headers.
	answerTimeout = time.Minute
	maxHeaders    = 256 << 10
)

// Config is what the tools need.
type Config struct {
	// Guard rules fetch. Search goes only where the operator sends it, and uses just the Proxy.
	Guard     web.Guard
	Documents document.Reader
	// Search is tried in order. DuckDuckGo follows it, unless it is listed.
	Search []Provider
}

type dialFunc func(ctx context.Context, network, address string) (net.Conn, error)

// newTransport keeps no connection, so an idle daemon holds none, and net/http never sends a request twice.
func newTransport(dial dialFunc) *http.Transport {
	return &http.Transport{
		DialContext:            dial,
		DisableKeepAlives:      true,
		ForceAttemptHTTP2:      true,
		TLSHandshakeTimeout:    answerTimeout,
		ResponseHeaderTimeout:  answerTimeout,
		MaxResponseHeaderBytes: maxHeaders,
	}
}

// send makes a request. Its errors leave out the URL, which may hold a secret.
func send(client *http.Client, request *http.Request) (*http.Response, error) {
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

// status is a response's status in the standard's words, since the server's own may be anything.
func status(response *http.Response) string {
	return strings.TrimSpace(fmt.Sprintf("HTTP %d %s", response.StatusCode, http.StatusText(response.StatusCode)))
}

// capped fails once more than limit bytes have been read, where io.LimitReader would pass a part off as the whole.
type capped struct {
	from        io.Reader
	limit, read int64
}

func (c *capped) Read(p []byte) (int, error) {
	n, err := c.from.Read(p)
	if c.read += int64(n); c.read > c.limit {
		return 0, tooLarge(c.limit)
	}
	return n, err
}

func tooLarge(limit int64) error {
	return fmt.Errorf("the content is over the limit of %s", workspace.Size(limit))
}
