package address

import (
	"errors"
	"fmt"
	"net"
	"net/netip"
	"strings"
)

var errNetwork = errors.New("want an IP address, a network such as 10.0.0.0/8, or MySQL's form 10.0.%; a member looks up no host name")

// ParseNetwork reads where an account may log in from. It takes localhost, and % for everywhere, as two networks each.
func ParseNetwork(text string) ([]netip.Prefix, error) {
	switch text = strings.TrimSpace(text); strings.ToLower(text) {
	case "localhost":
		return []netip.Prefix{netip.MustParsePrefix("127.0.0.0/8"), netip.MustParsePrefix("::1/128")}, nil
	case "%":
		return []netip.Prefix{netip.MustParsePrefix("0.0.0.0/0"), netip.MustParsePrefix("::/0")}, nil
	}
	if strings.HasSuffix(text, ".%") {
		known := text
		for strings.HasSuffix(known, ".%") {
			known = strings.TrimSuffix(known, ".%")
		}
		if strings.Count(text, ".") > 3 || strings.ContainsAny(known, ":%/") {
			return nil, errNetwork
		}
		parts := strings.Count(known, ".") + 1
		text = fmt.Sprintf("%s%s/%d", known, strings.Repeat(".0", 4-parts), 8*parts)
	}
	if host, mask, _ := strings.Cut(text, "/"); strings.Contains(mask, ".") {
		ones, bits := net.IPMask(net.ParseIP(mask).To4()).Size()
		if bits == 0 || strings.Contains(text, ":") {
			return nil, errNetwork
		}
		text = fmt.Sprintf("%s/%d", host, ones)
	}
	if addr, err := netip.ParseAddr(text); err == nil && !strings.Contains(text, "/") {
		addr = addr.Unmap().WithZone("")
		return []netip.Prefix{netip.PrefixFrom(addr, addr.BitLen())}, nil
	}
	network, err := netip.ParsePrefix(text)
	if err != nil {
		return nil, errNetwork
	}
	// Clients' addresses are compared in their IPv4 form.
	if network = network.Masked(); network.Addr().Is4In6() {
		network = netip.PrefixFrom(network.Addr().Unmap(), network.Bits()-96)
	}
	return []netip.Prefix{network}, nil
}
