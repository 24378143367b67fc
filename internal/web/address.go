package web

import "net/netip"

// fakeIPs is reserved for benchmarks. Proxies such as Clash answer every name from it.
const fakeIPs = "198.18.0.0/15"

// public reports whether an address belongs to the open internet. One that carries
// an IPv4 address is judged by that address.
func public(addr netip.Addr) bool {
	addr = plain(addr)
	bytes := addr.As16()
	switch {
	case addr.Is4():
		return !within(addr,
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
	case within(addr, "64:ff9b::/96"): // NAT64
		return public(netip.AddrFrom4([4]byte(bytes[12:])))
	case within(addr, "2002::/16"): // 6to4
		return public(netip.AddrFrom4([4]byte(bytes[2:6])))
	}
	// All of global unicast, but for protocol assignments (Teredo among them) and documentation.
	return within(addr, "2000::/3") && !within(addr, "2001::/23", "2001:db8::/32", "3fff::/20")
}

// plain drops the IPv4-mapped form and the zone, since no range contains an address with either.
func plain(addr netip.Addr) netip.Addr {
	return addr.Unmap().WithZone("")
}

func within(addr netip.Addr, ranges ...string) bool {
	for _, cidr := range ranges {
		if netip.MustParsePrefix(cidr).Contains(addr) {
			return true
		}
	}
	return false
}
