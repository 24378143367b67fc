// Package web decides where a request that the model makes may go, and makes it. Start at Guard.DialContext.
package web

import (
	"context"
	"errors"
	"fmt"
	"net"
	"net/netip"
	"slices"
	"strconv"
	"strings"
	"syscall"
	"time"
)

const dialTimeout = 20 * time.Second

// Guard is the rule for outbound connections. The zero value allows every public address and no other.
type Guard struct {
	// AllowPrivate lists exceptions to that: host:port, a host, an address or a CIDR range.
	// A host is trusted with whatever it resolves to, so it stands for itself alone.
	AllowPrivate []string
	// AllowDomains, unless empty, lists the only domains that may be reached. DenyDomains overrules it.
	// An entry covers its subdomains.
	AllowDomains, DenyDomains []string
	// Proxy is the http:// or socks5:// URL of a proxy for every connection. It is given
	// addresses that were checked here, never names.
	Proxy string
}

// Refusal is the error of a connection that the rule forbids.
type Refusal struct{ reason string }

func (r *Refusal) Error() string { return r.reason }

func refuse(format string, args ...any) error {
	return &Refusal{fmt.Sprintf(format, args...)}
}

// Validate reports the first entry that cannot be understood.
func (g Guard) Validate() error {
	_, err := g.parse()
	return err
}

// DialContext connects over TCP if the rule allows it, and returns a *Refusal if not. The address
// is checked after the name is resolved, so a name that changes its answer gains nothing.
func (g Guard) DialContext(ctx context.Context, network, address string) (net.Conn, error) {
	r, err := g.parse()
	if err != nil {
		return nil, err
	}
	if !strings.HasPrefix(network, "tcp") {
		return nil, refuse("only TCP connections are allowed, not %s", network)
	}
	host, port, err := splitAddress(address)
	if err != nil {
		return nil, err
	}
	if err := r.checkDomain(host); err != nil {
		return nil, err
	}
	ctx, cancel := context.WithTimeout(ctx, dialTimeout)
	defer cancel()
	if r.proxy != nil {
		return r.dialByProxy(ctx, host, port)
	}
	dialer := net.Dialer{Control: func(_, resolved string, _ syscall.RawConn) error {
		target, err := netip.ParseAddrPort(resolved)
		if err != nil {
			return err
		}
		return r.checkAddress(host, target)
	}}
	conn, err := dialer.DialContext(ctx, network, net.JoinHostPort(host, strconv.Itoa(int(port))))
	if refusal, ok := errors.AsType[*Refusal](err); ok {
		return nil, refusal
	}
	return conn, err
}

// checkDomain applies the lists of domains to a normalised host.
func (r rule) checkDomain(host string) error {
	covers := func(domain string) bool { return host == domain || strings.HasSuffix(host, "."+domain) }
	switch {
	case slices.ContainsFunc(r.denied, covers):
		return refuse("%s is refused: the owner has listed it in web.deny_domains", host)
	case len(r.allowed) > 0 && !slices.ContainsFunc(r.allowed, covers):
		return refuse("%s is refused: the owner has not listed it in web.allow_domains", host)
	}
	return nil
}

// checkAddress judges an address that a normalised host has resolved to. A refusal leaves
// that address out, so that nobody can map the private network by asking for its names.
func (r rule) checkAddress(host string, target netip.AddrPort) error {
	addr := plain(target.Addr())
	excepts := func(e exception) bool {
		return (e.host == host || e.addresses.Contains(addr)) && (e.port == 0 || e.port == target.Port())
	}
	switch {
	case public(addr) || slices.ContainsFunc(r.private, excepts):
		return nil
	case within(addr, fakeIPs):
		return refuse("%s is refused: its address is in %s, which is not public; if this machine's proxy uses fake-IP DNS, the owner can add that range to web.allow_private", host, fakeIPs)
	}
	return refuse("%s is refused: its address is not public; the owner can add %s to web.allow_private", host, net.JoinHostPort(host, strconv.Itoa(int(target.Port()))))
}
