package browser

import (
	"context"
	"encoding/binary"
	"errors"
	"io"
	"net"
	"strconv"
	"sync"
	"time"

	"golang.org/x/net/netutil"

	"magpie/internal/backoff"
	"magpie/internal/recent"
	"magpie/internal/web"
)

const (
	maxTunnels       = 256
	maxFailures      = 100
	handshakeTimeout = 10 * time.Second
	dialTimeout      = 20 * time.Second
)

// The numbers of SOCKS5, from RFC 1928.
const (
	socksVersion = 5
	socksNoAuth  = 0
	socksConnect = 1
	socksIPv4    = 1
	socksName    = 3
	socksGranted = 0
	socksRefused = 2
)

// proxy is Chromium's only way out. It speaks SOCKS5, under which every kind of request is a
// plain connection to a name that Chromium has not resolved.
type proxy struct {
	listener net.Listener
	dial     web.Dial
	stop     context.CancelFunc
	serving  sync.WaitGroup
	failures recent.Cache[string, error] // the last dial error by host, since Chromium reports them all alike
}

func newProxy(dial web.Dial) (*proxy, error) {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		return nil, err
	}
	ctx, stop := context.WithCancel(context.Background())
	p := &proxy{listener: netutil.LimitListener(listener, maxTunnels), dial: dial, stop: stop,
		failures: recent.Cache[string, error]{TTL: idleTimeout, Capacity: maxFailures}}
	p.serving.Go(func() { p.serve(ctx) })
	return p, nil
}

func (p *proxy) serve(ctx context.Context) {
	for ctx.Err() == nil {
		client, err := p.listener.Accept()
		if err != nil { // closed, or out of descriptors for now
			backoff.Sleep(ctx, time.Second)
			continue
		}
		p.serving.Go(func() { p.tunnel(ctx, client) })
	}
}

func (p *proxy) close() {
	p.stop()
	p.listener.Close()
	p.serving.Wait()
}

func (p *proxy) tunnel(ctx context.Context, client net.Conn) {
	ctx, closeBoth := context.WithCancel(ctx)
	defer closeBoth()
	context.AfterFunc(ctx, func() { client.Close() })

	timer := time.AfterFunc(handshakeTimeout, closeBoth)
	host, port, err := handshake(client)
	timer.Stop()
	if err != nil {
		return
	}
	dialing, cancel := context.WithTimeout(ctx, dialTimeout)
	defer cancel()
	server, err := p.dial(dialing, "tcp", net.JoinHostPort(host, port))
	if err != nil {
		p.failures.Put(host, err)
		_ = reply(client, socksRefused) // the connection ends either way
		return
	}
	context.AfterFunc(ctx, func() { server.Close() })
	if reply(client, socksGranted) != nil {
		return
	}
	// When either side closes, both connections are closed.
	p.serving.Go(func() {
		_, _ = io.Copy(server, client)
		closeBoth()
	})
	_, _ = io.Copy(client, server)
}

// handshake reads the host and port that a client asks for. Chromium sends even a numeric address as a name.
func handshake(client io.ReadWriter) (host, port string, err error) {
	read := func(n byte) []byte {
		data := make([]byte, n)
		if err == nil {
			_, err = io.ReadFull(client, data)
		}
		return data
	}
	hello := read(2)
	if hello[0] != socksVersion {
		return "", "", errors.New("not SOCKS5")
	}
	read(hello[1]) // the authentication methods that it offers
	if err == nil {
		_, err = client.Write([]byte{socksVersion, socksNoAuth})
	}
	request := read(5)
	if request[1] != socksConnect || request[3] != socksName {
		return "", "", errors.New("not a request to connect to a name")
	}
	host = string(read(request[4]))
	port = strconv.Itoa(int(binary.BigEndian.Uint16(read(2))))
	return host, port, err
}

func reply(client io.Writer, code byte) error {
	_, err := client.Write([]byte{socksVersion, code, 0, socksIPv4, 0, 0, 0, 0, 0, 0})
	return err
}
