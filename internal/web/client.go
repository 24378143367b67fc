package web

import (
	"bufio"
	"cmp"
	"context"
	"encoding/base64"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/netip"
	"net/url"
	"slices"
	"strings"
	"time"

	"golang.org/x/net/proxy"
)

const (
	// responseTimeout is the wait for a handshake, and again for a response's headers.
	responseTimeout = time.Minute
	maxHeaders      = 256 << 10
)

// Dial makes a connection or refuses to, as Guard.DialContext does. The address's host is not yet resolved.
type Dial func(ctx context.Context, network, address string) (net.Conn, error)

// IsHTTP reports whether a URL starts with http:// or https:// and names a host.
func IsHTTP(link *url.URL) bool {
	return (link.Scheme == "http" || link.Scheme == "https") && link.Hostname() != ""
}

// NewTransport returns a transport without keep-alives, so an idle daemon holds no connection
// and net/http never sends a request twice.
func NewTransport(dial Dial) *http.Transport {
	return &http.Transport{
		DialContext:            dial,
		DisableKeepAlives:      true,
		ForceAttemptHTTP2:      true,
		TLSHandshakeTimeout:    responseTimeout,
		ResponseHeaderTimeout:  responseTimeout,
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

// Status returns a response's status with the standard text, since the server's own text may be anything.
func Status(response *http.Response) string {
	return strings.TrimSpace(fmt.Sprintf("HTTP %d %s", response.StatusCode, http.StatusText(response.StatusCode)))
}

const maxProxyResponse = 16 << 10

// dialByProxy resolves a host locally and has the proxy connect to an address that passes the rule.
func (r rule) dialByProxy(ctx context.Context, host string, port uint16) (net.Conn, error) {
	addrs, err := net.DefaultResolver.LookupNetIP(ctx, "ip", host)
	if err != nil {
		return nil, err
	}
	// IPv4 goes first, as many proxies accept a tunnel before they find that they have no IPv6.
	slices.SortStableFunc(addrs, func(a, b netip.Addr) int { return canonical(a).BitLen() - canonical(b).BitLen() })
	var failed, refused error
	for _, addr := range addrs {
		target := netip.AddrPortFrom(canonical(addr), port)
		refused = r.checkAddress(host, target)
		if refused != nil {
			continue
		}
		conn, err := tunnel(ctx, r.proxy, target.String())
		if err == nil {
			return conn, nil
		}
		failed = cmp.Or(failed, fmt.Errorf("no connection through web.proxy: %w", err))
	}
	return nil, cmp.Or(failed, refused)
}

func tunnel(ctx context.Context, via *url.URL, target string) (net.Conn, error) {
	if via.Scheme != "http" {
		socks, err := proxy.FromURL(via, proxy.Direct)
		if err != nil {
			return nil, err
		}
		return socks.(proxy.ContextDialer).DialContext(ctx, "tcp", target)
	}
	conn, err := new(net.Dialer).DialContext(ctx, "tcp", via.Host)
	if err != nil {
		return nil, err
	}
	stop := context.AfterFunc(ctx, func() { conn.Close() })
	err = connect(conn, via.User, target)
	if !stop() {
		return nil, ctx.Err()
	}
	if err != nil {
		conn.Close()
		return nil, err
	}
	return conn, nil
}

// connect asks an HTTP proxy for a tunnel. In HTTP and TLS the client speaks first,
// so nothing follows the proxy's answer into the buffer.
func connect(conn net.Conn, user *url.Userinfo, target string) error {
	request := &http.Request{Method: http.MethodConnect, URL: &url.URL{Opaque: target}, Host: target, Header: http.Header{}}
	if user != nil {
		password, _ := user.Password()
		request.Header.Set("Proxy-Authorization", "Basic "+base64.StdEncoding.EncodeToString([]byte(user.Username()+":"+password)))
	}
	if err := request.Write(conn); err != nil {
		return err
	}
	response, err := http.ReadResponse(bufio.NewReader(io.LimitReader(conn, maxProxyResponse)), request) //nolint:bodyclose // the body is the tunnel
	if err != nil {
		return err
	}
	if response.StatusCode != http.StatusOK {
		return fmt.Errorf("it answered %s", Status(response))
	}
	return nil
}
