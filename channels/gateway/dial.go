package gateway

import (
	"context"
	"errors"
	"fmt"
	"net"
	"net/http"
	"net/url"

	"github.com/gorilla/websocket"
)

// dial opens a socket that lasts no longer than ctx.
func (c *Client) dial(ctx context.Context, address string) (*websocket.Conn, error) {
	target, err := url.Parse(address)
	if err != nil || target.Scheme != "ws" && target.Scheme != "wss" {
		return nil, errors.New("the platform gave no websocket URL for its gateway: check the channel's api_url")
	}
	if c.Query != "" {
		target.RawQuery = c.Query
	}
	// Sockets leave by the same route as calls.
	connect := new(net.Dialer).DialContext
	if transport, ok := c.Env.HTTP.Transport.(*http.Transport); ok && transport.DialContext != nil {
		connect = transport.DialContext
	}
	dialer := websocket.Dialer{
		Proxy:            c.proxy,
		HandshakeTimeout: patience,
		NetDialContext: func(dialing context.Context, network, host string) (net.Conn, error) {
			conn, err := connect(dialing, network, host)
			if err == nil {
				// The library heeds a context's deadline, but not its cancellation.
				context.AfterFunc(ctx, func() { conn.Close() })
			}
			return conn, err
		},
	}
	conn, response, err := dialer.DialContext(ctx, target.String(), nil)
	if response != nil {
		response.Body.Close()
	}
	switch {
	case err == nil:
		return conn, nil
	case response != nil:
		return nil, fmt.Errorf("the gateway at %s refused the websocket with HTTP %d", target.Host, response.StatusCode)
	default:
		return nil, fmt.Errorf("dial the gateway at %s: %w", target.Host, err)
	}
}

// proxy is Env.Proxy in the library's terms: its socks5 is what others call socks5h.
func (c *Client) proxy(request *http.Request) (*url.URL, error) {
	if c.Env.Proxy == nil {
		return nil, nil
	}
	proxy, err := c.Env.Proxy(request)
	if err != nil || proxy == nil {
		return nil, err
	}
	switch proxy.Scheme {
	case "http", "socks5":
		return proxy, nil
	case "socks5h":
		renamed := *proxy
		renamed.Scheme = "socks5"
		return &renamed, nil
	default:
		return nil, fmt.Errorf("a websocket cannot use a proxy of scheme %q: give an http:// or socks5:// one", proxy.Scheme)
	}
}
