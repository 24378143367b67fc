package gateway

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/url"

	"github.com/gorilla/websocket"

	"magpie/channels"
)

// Refusal is a server's answer to a handshake that it did not accept.
type Refusal struct {
	Host   string
	Status int
}

func (r *Refusal) Error() string {
	return fmt.Sprintf("the gateway at %s refused the websocket with HTTP %d", r.Host, r.Status)
}

func (c *Client) dial(ctx context.Context, address string) (*websocket.Conn, error) {
	target, err := url.Parse(address)
	if err != nil || target.Scheme != "ws" && target.Scheme != "wss" {
		return nil, errors.New("the platform gave no websocket URL for its gateway: check the channel's api_url")
	}
	if c.Query != "" {
		target.RawQuery = c.Query
	}
	return Dial(ctx, c.Env, target.String(), nil)
}

// Dial opens a websocket, through env's proxy, that lasts no longer than ctx. Of the address, its errors
// hold only the host. A refused handshake is a *Refusal.
func Dial(ctx context.Context, env channels.Env, address string, header http.Header) (*websocket.Conn, error) {
	target, err := url.Parse(address)
	if err != nil || target.Scheme != "ws" && target.Scheme != "wss" {
		return nil, errors.New("a websocket's URL must start with ws:// or wss://")
	}
	// Sockets leave by the same route as calls.
	connect := new(net.Dialer).DialContext
	if transport, ok := env.HTTP.Transport.(*http.Transport); ok && transport.DialContext != nil {
		connect = transport.DialContext
	}
	dialer := websocket.Dialer{
		Proxy:            func(request *http.Request) (*url.URL, error) { return proxyFor(env, request) },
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
	conn, response, err := dialer.DialContext(ctx, address, header)
	if response != nil {
		response.Body.Close()
	}
	switch {
	case err == nil:
		return conn, nil
	case response != nil:
		return nil, &Refusal{Host: target.Host, Status: response.StatusCode}
	default:
		return nil, fmt.Errorf("dial the gateway at %s: %w", target.Host, err)
	}
}

// Read returns the next message, cut to a limit. Unlike the library's limit, this one leaves the connection usable.
func Read(conn *websocket.Conn, limit int64) ([]byte, error) {
	_, message, err := conn.NextReader()
	if err != nil {
		return nil, err
	}
	return io.ReadAll(io.LimitReader(message, limit))
}

// proxyFor is Env.Proxy in the library's terms: its socks5 is what others call socks5h.
func proxyFor(env channels.Env, request *http.Request) (*url.URL, error) {
	if env.Proxy == nil {
		return nil, nil
	}
	proxy, err := env.Proxy(request)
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
