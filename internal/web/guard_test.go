package web

import (
	"bufio"
	"context"
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"math/rand/v2"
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

// The tests of this file call pure functions: nothing is resolved or dialled.

func TestPublic(t *testing.T) {
	for want, addresses := range map[bool]string{
		true: `1.1.1.1 9.255.255.255 11.0.0.0 100.63.255.255 100.128.0.0 172.15.255.255 172.32.0.0 198.17.255.255
			198.20.0.0 223.255.255.255 2606:4700::1111 2001:200::1 ::ffff:1.1.1.1 64:ff9b::1.1.1.1 2002:101:101::1`,
		false: `0.0.0.0 0.1.2.3 10.0.0.1 100.64.0.0 100.127.255.255 127.0.0.1 127.255.255.254 168.63.129.16 169.254.0.1
			172.16.0.0 172.31.255.255 192.0.0.1 192.0.2.1 192.88.99.1 192.168.1.1 198.18.0.0 198.19.255.255 198.51.100.1
			203.0.113.1 224.0.0.1 240.0.0.1 255.255.255.255
			:: ::1 fc00::1 fd12::1 fe80::1 fe80::1%eth0 fec0::1 ff02::1 ff0e::1 100::1 2001::1 2001:2::1 2001:db8::1 2001:db8::1%eth0 3fff::1
			::ffff:127.0.0.1 ::ffff:a00:1 ::127.0.0.1 ::ffff:0:10.0.0.1 64:ff9b::10.0.0.1 64:ff9b:1::1.1.1.1 2002:7f00:1::1 2002:c0a8:101::`,
	} {
		for address := range strings.FieldsSeq(addresses) {
			if isPublic(netip.MustParseAddr(address)) != want {
				t.Errorf("public(%s) is not %v", address, want)
			}
		}
	}
	if isPublic(netip.Addr{}) {
		t.Error("no address at all is public")
	}
}

func TestEverySpellingOfAnAddressIsJudgedAlike(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 2))
	for range 2000 {
		a, b, c, d := byte(random.Uint32()), byte(random.Uint32()), byte(random.Uint32()), byte(random.Uint32())
		addr := netip.AddrFrom4([4]byte{a, b, c, d})
		for _, spelling := range [][16]byte{addr.As16(), {1: 0x64, 0xff, 0x9b, 12: a, b, c, d}, {0x20, 0x02, a, b, c, d, 15: 1}} {
			if other := netip.AddrFrom16(spelling); isPublic(other) != isPublic(addr) {
				t.Fatalf("%s and %s differ", addr, other)
			}
		}
	}
}

// says reports whether an error holds want, or is nil if that is empty.
func says(err error, want string) bool {
	if err == nil {
		return want == ""
	}
	return want != "" && strings.Contains(err.Error(), want)
}

func TestExceptions(t *testing.T) {
	const refused = "web.allow_private"
	for _, c := range []struct{ entry, host, resolved, want string }{
		{"10.0.0.5:8080", "10.0.0.5", "10.0.0.5:8080", ""},
		{"10.0.0.5:8080", "nas.test", "[::ffff:10.0.0.5]:8080", ""},
		{"10.0.0.5:8080", "10.0.0.5", "10.0.0.5:22", "add 10.0.0.5:22 to web.allow_private"},
		{"10.0.0.5", "nas.test", "10.0.0.5:22", ""},
		{"10.0.0.5", "nas.test", "10.0.0.6:22", "add nas.test:22 to web.allow_private"},
		{"10.0.0.5", "nas.test", "[64:ff9b::10.0.0.5]:22", refused},
		{"10.0.0.5", "public.test", "1.1.1.1:443", ""},
		{"10.0.0.0/24", "nas.test", "10.0.0.200:80", ""},
		{"10.0.0.0/24", "nas.test", "10.0.1.1:80", refused},
		{"NAS.test.", "nas.test", "10.0.0.5:80", ""},
		{"nas.test", "a.nas.test", "10.0.0.5:80", refused},
		{"nas.test:80", "nas.test", "10.0.0.5:81", refused},
		{"::1", "localhost", "[::1]:80", ""},
		{"[::1]", "localhost", "[::1]:80", ""},
		{"[::1]:80", "localhost", "[::1]:81", refused},
		{"fe80::/10", "nas.test", "[fe80::1%eth0]:80", ""},
		{"10.0.0.5", "public.test", "198.18.0.7:443", "fake-IP DNS, the owner can add that range to web.allow_private"},
		{"198.18.0.0/15", "public.test", "198.18.0.7:443", ""},
	} {
		r, err := Guard{AllowPrivate: []string{c.entry}}.parse()
		if err == nil {
			err = r.checkAddress(c.host, netip.MustParseAddrPort(c.resolved))
		}
		if !says(err, c.want) {
			t.Errorf("%+v: %v", c, err)
		}
	}
}

func TestDomains(t *testing.T) {
	r, err := Guard{AllowDomains: []string{"Good.test.", "例子.test"}, DenyDomains: []string{"ads.good.test", "xn--bcher-kva.test"}}.parse()
	if err != nil {
		t.Fatal(err)
	}
	for want, hosts := range map[string]string{
		"":                  "good.test GOOD.TEST. a.b.good.test my_host.good.test r1---a.good.test xn--fsqu00a.test www.例子。test",
		"web.allow_domains": "notgood.test good.test.other.test test 1.1.1.1 [::1]",
		"web.deny_domains":  "ads.good.test x.ADS.good.test. ａｄｓ.good.test BÜCHER.test",
		"not a host's name": "ads.good.test.. .good.test a/b.good.test a@good.test []",
	} {
		for spelling := range strings.FieldsSeq(hosts) {
			host, err := normalize(spelling)
			if err == nil {
				err = r.checkDomain(host)
			}
			if !says(err, want) {
				t.Errorf("%s: %v, want %q", spelling, err, want)
			}
		}
	}
}

func TestValidate(t *testing.T) {
	for _, c := range []struct {
		guard Guard
		want  string
	}{
		{Guard{}, ""},
		{Guard{Proxy: "socks5://ann:hunter2@proxy.test:1080"}, ""},
		{Guard{AllowPrivate: []string{""}}, "web.allow_private"},
		{Guard{AllowPrivate: []string{"http://nas.test"}}, "web.allow_private"},
		{Guard{AllowPrivate: []string{"10.0.0.0/33"}}, "web.allow_private"},
		{Guard{AllowPrivate: []string{"nas.test:0"}}, "web.allow_private"},
		{Guard{AllowPrivate: []string{":80"}}, "web.allow_private"},
		{Guard{AllowDomains: []string{"*.good.test"}}, "covers its subdomains"},
		{Guard{DenyDomains: []string{"bad.test:443"}}, "web.deny_domains"},
		{Guard{Proxy: "ftp://ann:hunter2@proxy.test:21"}, "web.proxy"},
		{Guard{Proxy: "http://ann:hunter2%@proxy.test:80"}, "web.proxy"},
		{Guard{Proxy: "http://proxy.test"}, "with a port"},
	} {
		if err := c.guard.Validate(); !says(err, c.want) || says(err, "hunter2") {
			t.Errorf("%+v: %v", c, err)
		}
	}
}
