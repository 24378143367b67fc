package web

import (
	"errors"
	"fmt"
	"net"
	"net/netip"
	"net/url"
	"slices"
	"strconv"
	"strings"
	"unicode"

	"golang.org/x/net/idna"
)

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
	if e.host, err = normalise(entry); err != nil {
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
		if domains[i], err = normalise(entry); err != nil {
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
	host, err = normalise(host)
	return host, uint16(port), err
}

// normalise gives a name or an address its one spelling: lower case, in ASCII, with no final dot or brackets.
func normalise(host string) (string, error) {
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
