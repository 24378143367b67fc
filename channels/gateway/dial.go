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
		Proxy:            c.Env.Proxy,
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
