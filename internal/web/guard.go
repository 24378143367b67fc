// Package web decides where a request that the model makes may go, and makes it. Start at Guard.DialContext.
package web

import (
	"context"
	"errors"
	"fmt"
	"net"
	"net/netip"
	"net/url"
	"slices"
	"strconv"
	"strings"
	"syscall"
	"time"
	"unicode"

	"golang.org/x/net/idna"
)

const dialTimeout = 20 * time.Second

// Guard is the rule for outbound connections. The zero value allows every public address and no other.
type Guard struct {
	// AllowPrivate lists exceptions to that: host:port, a host, an address or a CIDR range.
	// A host is allowed whatever it resolves to, so an entry does not cover its subdomains.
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

// checkAddress checks an address that a normalised host has resolved to. A refusal leaves
// that address out, so that nobody can map the private network by asking for its names.
func (r rule) checkAddress(host string, target netip.AddrPort) error {
	addr := canonical(target.Addr())
	matches := func(e exception) bool {
		return (e.host == host || e.addresses.Contains(addr)) && (e.port == 0 || e.port == target.Port())
	}
	switch {
	case isPublic(addr) || slices.ContainsFunc(r.private, matches):
		return nil
	case inRange(addr, fakeIPs):
		return refuse("%s is refused: its address is in %s, which is not public; if this machine's proxy uses fake-IP DNS, the owner can add that range to web.allow_private", host, fakeIPs)
	}
	return refuse("%s is refused: its address is not public; the owner can add %s to web.allow_private", host, net.JoinHostPort(host, strconv.Itoa(int(target.Port()))))
}

// rule is a Guard with its entries parsed and normalised.
type rule struct {
	private         []exception
	allowed, denied []string
	proxy           *url.URL
}

// exception is an entry of AllowPrivate: a host or a range of addresses, on one port or, if that is 0, on all.
type exception struct {
	host      string
	addresses netip.Prefix
	port      uint16
}

func (g Guard) parse() (r rule, err error) {
	for _, entry := range g.AllowPrivate {
		e, err := parseException(entry)
		if err != nil {
			return rule{}, fmt.Errorf("web.allow_private: %q is not a host, an address, host:port or a range such as 10.0.0.0/24", entry)
		}
		r.private = append(r.private, e)
	}
	if r.allowed, err = parseDomains("web.allow_domains", g.AllowDomains); err != nil {
		return rule{}, err
	}
	if r.denied, err = parseDomains("web.deny_domains", g.DenyDomains); err != nil {
		return rule{}, err
	}
	if g.Proxy == "" {
		return r, nil
	}
	r.proxy, err = url.Parse(g.Proxy)
	if err != nil || !slices.Contains([]string{"http", "socks5", "socks5h"}, r.proxy.Scheme) || r.proxy.Hostname() == "" || r.proxy.Port() == "" {
		// The URL may hold a password.
		return rule{}, errors.New("web.proxy must be an http:// or socks5:// URL with a port, such as socks5://127.0.0.1:1080")
	}
	return r, nil
}

func parseException(entry string) (e exception, err error) {
	if strings.Contains(entry, "/") {
		e.addresses, err = netip.ParsePrefix(entry)
		return e, err
	}
	if e.host, err = normalize(entry); err != nil {
		e.host, e.port, err = splitAddress(entry)
	}
	if addr, err := netip.ParseAddr(e.host); err == nil {
		e.addresses = netip.PrefixFrom(addr, addr.BitLen())
	}
	return e, err
}

func parseDomains(key string, entries []string) ([]string, error) {
	domains := make([]string, len(entries))
	for i, entry := range entries {
		var err error
		if domains[i], err = normalize(entry); err != nil {
			return nil, fmt.Errorf("%s: %q is not a domain; write one as example.com, which covers its subdomains", key, entry)
		}
	}
	return domains, nil
}

// splitAddress parses host:port, and normalises the host.
func splitAddress(address string) (string, uint16, error) {
	host, digits, err := net.SplitHostPort(address)
	if err != nil {
		return "", 0, err
	}
	port, err := strconv.ParseUint(digits, 10, 16)
	if err != nil || port == 0 {
		return "", 0, fmt.Errorf("the port of %s must be between 1 and 65535", address)
	}
	host, err = normalize(host)
	return host, uint16(port), err
}

// normalize returns the canonical form of a name or an address: lower case, in ASCII, with no final dot or brackets.
func normalize(host string) (string, error) {
	bare := host
	if strings.HasPrefix(host, "[") && strings.HasSuffix(host, "]") {
		bare = host[1 : len(host)-1]
	}
	if addr, err := netip.ParseAddr(bare); err == nil {
		return addr.Unmap().String(), nil
	}
	name := host
	var err error
	// IDNA would refuse names that are in use, such as those with an underscore.
	if strings.ContainsFunc(name, func(r rune) bool { return r > unicode.MaxASCII }) {
		name, err = idna.Lookup.ToASCII(name)
	}
	name = strings.TrimSuffix(strings.ToLower(name), ".")
	if err != nil || slices.Contains(strings.Split(name, "."), "") || strings.Trim(name, "abcdefghijklmnopqrstuvwxyz0123456789.-_") != "" {
		return "", fmt.Errorf("%q is not a host's name", host)
	}
	return name, nil
}

// fakeIPs is reserved for benchmarks. Proxies such as Clash answer every name from it.
const fakeIPs = "198.18.0.0/15"

// isPublic reports whether an address belongs to the open internet.
// If an IPv6 address embeds an IPv4 address, the embedded one is checked.
func isPublic(addr netip.Addr) bool {
	addr = canonical(addr)
	bytes := addr.As16()
	switch {
	case addr.Is4():
		return !inRange(addr,
			"0.0.0.0/8",                                     // this host
			"10.0.0.0/8", "172.16.0.0/12", "192.168.0.0/16", // private
			"100.64.0.0/10",                                     // carrier-grade NAT, Tailscale
			"127.0.0.0/8",                                       // loopback
			"168.63.129.16/32",                                  // Azure's services for its own machines
			"169.254.0.0/16",                                    // link-local
			"192.0.0.0/24",                                      // protocol assignments
			"192.0.2.0/24", "198.51.100.0/24", "203.0.113.0/24", // documentation
			"192.88.99.0/24", // 6to4 relays
			fakeIPs,
			"224.0.0.0/3", // multicast, reserved and broadcast
		)
	case inRange(addr, "64:ff9b::/96"): // NAT64
		return isPublic(netip.AddrFrom4([4]byte(bytes[12:])))
	case inRange(addr, "2002::/16"): // 6to4
		return isPublic(netip.AddrFrom4([4]byte(bytes[2:6])))
	}
	// All of global unicast, but for protocol assignments (Teredo among them) and documentation.
	return inRange(addr, "2000::/3") && !inRange(addr, "2001::/23", "2001:db8::/32", "3fff::/20")
}

// canonical drops the IPv4-mapped form and the zone, since no range contains an address with either.
func canonical(addr netip.Addr) netip.Addr {
	return addr.Unmap().WithZone("")
}

func inRange(addr netip.Addr, ranges ...string) bool {
	return slices.ContainsFunc(ranges, func(cidr string) bool { return netip.MustParsePrefix(cidr).Contains(addr) })
}
