//go:build unix

package rig

import (
	"bufio"
	"context"
	"encoding/base64"
	"encoding/binary"
	"io"
	"net"
	"net/http"
	"net/netip"
	"sync"
	"testing"
)

const proxyUser = "rig"

// Proxy is an HTTP or SOCKS5 proxy that wants a password and leads only to loopback.
type Proxy struct {
	Password string
	scheme   string
	address  string
	outgoing sync.Map // the local addresses of its connections
}

// NewProxy starts a proxy of the scheme http or socks5.
func NewProxy(t testing.TB, scheme string) *Proxy {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _ = listener.Close() })
	p := &Proxy{Password: Word() + Word(), scheme: scheme, address: listener.Addr().String()}
	go func() {
		for {
			client, err := listener.Accept()
			if err != nil {
				return
			}
			context.AfterFunc(t.Context(), func() { _ = client.Close() })
			go p.serve(client)
		}
	}()
	return p
}

// URL is the proxy's address with a password, right or wrong.
func (p *Proxy) URL(password string) string {
	return p.scheme + "://" + proxyUser + ":" + password + "@" + p.address
}

func (p *Proxy) opened(address string) bool {
	_, ok := p.outgoing.Load(address)
	return ok
}

func (p *Proxy) serve(client net.Conn) {
	defer client.Close()
	in, greet := bufio.NewReader(client), p.greetHTTP
	if p.scheme == "socks5" {
		greet = p.greetSOCKS
	}
	target := greet(in, client)
	if target == nil {
		return
	}
	go func() { _, _ = io.Copy(target, in); _ = target.Close() }()
	_, _ = io.Copy(client, target)
}

func (p *Proxy) dial(address string) net.Conn {
	if parsed, err := netip.ParseAddrPort(address); err != nil || !parsed.Addr().IsLoopback() {
		return nil
	}
	target, err := net.Dial("tcp", address)
	if err != nil {
		return nil
	}
	p.outgoing.Store(target.LocalAddr().String(), true)
	return target
}

// greetHTTP opens a tunnel, or passes on one plain request. It returns nil if it refuses.
func (p *Proxy) greetHTTP(in *bufio.Reader, out io.Writer) net.Conn {
	request, err := http.ReadRequest(in)
	if err != nil {
		return nil
	}
	if request.Header.Get("Proxy-Authorization") != "Basic "+base64.StdEncoding.EncodeToString([]byte(proxyUser+":"+p.Password)) {
		_, _ = io.Copy(io.Discard, request.Body)
		_, _ = io.WriteString(out, "HTTP/1.1 407 Proxy Authentication Required\r\nConnection: close\r\n\r\n")
		return nil
	}
	target := p.dial(request.Host)
	switch {
	case target == nil:
	case request.Method == http.MethodConnect:
		_, _ = io.WriteString(out, "HTTP/1.1 200 OK\r\n\r\n")
	default:
		request.Header.Del("Proxy-Authorization")
		request.Close = true // the next one may be for another server
		_ = request.Write(target)
	}
	return target
}

// greetSOCKS follows RFC 1928 and 1929, for IPv4 targets. It returns nil if it refuses.
func (p *Proxy) greetSOCKS(in *bufio.Reader, out io.Writer) net.Conn {
	take := func(n byte) []byte {
		data := make([]byte, n)
		_, _ = io.ReadFull(in, data) // what is missing stays zero, and fails a check below
		return data
	}
	field := func() string { return string(take(take(1)[0])) }
	_, _ = take(1), field() // the version and the methods
	_, _ = out.Write([]byte{5, 2})
	if _, user, password := take(1), field(), field(); user != proxyUser || password != p.Password {
		_, _ = out.Write([]byte{1, 1})
		return nil
	}
	_, _ = out.Write([]byte{1, 0})
	if string(take(4)) != "\x05\x01\x00\x01" {
		return nil
	}
	target := p.dial(netip.AddrPortFrom(netip.AddrFrom4([4]byte(take(4))), binary.BigEndian.Uint16(take(2))).String())
	if target != nil {
		_, _ = out.Write([]byte{5, 0, 0, 1, 0, 0, 0, 0, 0, 0})
	}
	return target
}
