package web

import (
	"bufio"
	"context"
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/netip"
	"strings"
	"sync/atomic"
	"testing"
)

// serve listens on loopback, and counts the connections that it hands to handle.
func serve(t *testing.T, handle func(net.Conn)) (string, *atomic.Int64) {
	t.Helper()
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { listener.Close() })
	var visits atomic.Int64
	go func() {
		for conn, err := listener.Accept(); err == nil; conn, err = listener.Accept() {
			visits.Add(1)
			handle(conn)
			conn.Close()
		}
	}()
	return listener.Addr().String(), &visits
}

func echo(conn net.Conn) { _, _ = io.Copy(conn, conn) }

// exchange dials, sends a line and returns the line that comes back.
func exchange(ctx context.Context, guard Guard, address string) (string, error) {
	conn, err := guard.DialContext(ctx, "tcp", address)
	if err != nil {
		return "", err
	}
	defer conn.Close()
	fmt.Fprintln(conn, "hello")
	return bufio.NewReader(conn).ReadString('\n')
}

func TestOnlyAnAllowedServerIsReached(t *testing.T) {
	address, visits := serve(t, echo)
	proxy, tunnels := serve(t, echo)
	mapped := strings.Replace(address, "127.0.0.1", "[::ffff:127.0.0.1]", 1)
	for _, guard := range []Guard{
		{},
		{AllowPrivate: []string{proxy}},
		{AllowDomains: []string{"127.0.0.1"}},
		{AllowPrivate: []string{address}, DenyDomains: []string{"127.0.0.1"}},
		{Proxy: "http://" + proxy},
	} {
		for _, spelling := range []string{address, mapped} {
			_, err := exchange(t.Context(), guard, spelling)
			if _, ok := errors.AsType[*Refusal](err); !ok {
				t.Errorf("%+v to %s: %v", guard, spelling, err)
			}
		}
	}
	if _, err := exchange(t.Context(), Guard{AllowPrivate: []string{address}, DenyDomains: []string{"?"}}, address); !says(err, "web.deny_domains") {
		t.Errorf("a guard that is not valid: %v", err)
	}
	if line, err := exchange(t.Context(), Guard{AllowPrivate: []string{address}}, address); line != "hello\n" {
		t.Errorf("allowed: %q, %v", line, err)
	}
	if visits.Load() != 1 || tunnels.Load() != 0 {
		t.Errorf("%d visits and %d tunnels, want 1 and 0", visits.Load(), tunnels.Load())
	}
}

// The fake proxies connect to nothing. They answer the tunnel's first line with the target that was asked for.

func httpProxy(conn net.Conn) {
	reader := bufio.NewReader(conn)
	request, err := http.ReadRequest(reader)
	if err != nil || request.Method != http.MethodConnect || request.Header.Get("Proxy-Authorization") != "Basic YW5uOmh1bnRlcjI=" {
		fmt.Fprint(conn, "HTTP/1.1 407 No\r\n\r\n")
		return
	}
	fmt.Fprint(conn, "HTTP/1.1 200 Connection established\r\n\r\n")
	_, _ = reader.ReadString('\n')
	fmt.Fprintln(conn, request.RequestURI)
}

func socksProxy(conn net.Conn) {
	greeting, request := make([]byte, 3), make([]byte, 10)
	_, _ = io.ReadFull(conn, greeting)
	fmt.Fprint(conn, "\x05\x00")
	_, _ = io.ReadFull(conn, request)
	fmt.Fprint(conn, "\x05\x00\x00\x01\x00\x00\x00\x00\x00\x00")
	_, _ = bufio.NewReader(conn).ReadString('\n')
	fmt.Fprintln(conn, netip.AddrPortFrom(netip.AddrFrom4([4]byte(request[4:])), binary.BigEndian.Uint16(request[8:])))
}

func TestProxyIsGivenTheCheckedAddress(t *testing.T) {
	address, visits := serve(t, echo)
	for prefix, fake := range map[string]func(net.Conn){"http://ann:hunter2@": httpProxy, "socks5://": socksProxy, "socks5h://": socksProxy} {
		proxy, _ := serve(t, fake)
		if line, err := exchange(t.Context(), Guard{AllowPrivate: []string{address}, Proxy: prefix + proxy}, address); line != address+"\n" {
			t.Errorf("%s: %q, %v", prefix, line, err)
		}
	}
	proxy, _ := serve(t, httpProxy)
	_, err := exchange(t.Context(), Guard{AllowPrivate: []string{address}, Proxy: "http://ann:wrong-word@" + proxy}, address)
	if !says(err, "web.proxy: it answered HTTP 407") || says(err, "wrong-word") {
		t.Errorf("a wrong password: %v", err)
	}
	if visits.Load() > 0 {
		t.Error("the proxy was passed by")
	}
}

func TestSilentProxyEndsWithTheContext(t *testing.T) {
	address, _ := serve(t, echo)
	ctx, cancel := context.WithCancel(t.Context())
	proxy, _ := serve(t, func(conn net.Conn) {
		_, _ = http.ReadRequest(bufio.NewReader(conn))
		cancel()
		_, _ = io.Copy(io.Discard, conn)
	})
	if _, err := exchange(ctx, Guard{AllowPrivate: []string{address}, Proxy: "http://" + proxy}, address); !errors.Is(err, context.Canceled) {
		t.Error(err)
	}
}
