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
		known := strings.TrimRight(text, ".%")
		parts := strings.Count(known, ".") + 1
		text = fmt.Sprintf("%s%s/%d", known, strings.Repeat(".0", max(4-parts, 0)), 8*parts)
	}
	if host, mask, _ := strings.Cut(text, "/"); strings.Contains(mask, ".") {
		ones, bits := net.IPMask(net.ParseIP(mask).To4()).Size()
		if bits == 0 {
			return nil, errNetwork
		}
		text = fmt.Sprintf("%s/%d", host, ones)
	}
	if addr, err := netip.ParseAddr(text); err == nil {
		addr = addr.Unmap().WithZone("")
		return []netip.Prefix{netip.PrefixFrom(addr, addr.BitLen())}, nil
	}
	network, err := netip.ParsePrefix(text)
	if err != nil {
		return nil, errNetwork
	}
	return []netip.Prefix{network.Masked()}, nil
}
