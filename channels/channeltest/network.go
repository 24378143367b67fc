// Package channeltest gives the tests of adapters a network in memory, on which a fake clock works.
package channeltest

import (
	"context"
	"net"
	"net/http"
	"testing"
)

// Network leads every dial, whatever its address, to one server.
type Network struct {
	conns chan net.Conn
	ended <-chan struct{}
}

// Serve runs a handler until the test ends.
func Serve(t *testing.T, handler http.Handler) Network {
	n := Network{conns: make(chan net.Conn), ended: t.Context().Done()}
	server := &http.Server{Handler: handler, BaseContext: func(net.Listener) context.Context { return t.Context() }}
	go func() { _ = server.Serve(listener(n)) }()
	t.Cleanup(func() { _ = server.Close() })
	return n
}

// Dial has the form of net.Dialer's DialContext.
func (n Network) Dial(context.Context, string, string) (net.Conn, error) {
	near, far := net.Pipe()
	return near, n.Deliver(far)
}

// Deliver hands the server a connection, such as the far end of a tunnel.
func (n Network) Deliver(conn net.Conn) error {
	select {
	case n.conns <- conn:
		return nil
	case <-n.ended:
		return net.ErrClosed
	}
}

// Client returns one that keeps no idle connection.
func (n Network) Client() *http.Client {
	return &http.Client{Transport: &http.Transport{DialContext: n.Dial, DisableKeepAlives: true}}
}

type listener Network

func (l listener) Accept() (net.Conn, error) {
	select {
	case conn := <-l.conns:
		return conn, nil
	case <-l.ended:
		return nil, net.ErrClosed
	}
}

func (listener) Close() error   { return nil }
func (listener) Addr() net.Addr { return &net.TCPAddr{} }
