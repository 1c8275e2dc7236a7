package address

import (
	"fmt"
	"net/netip"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

// networks has "" for what is refused.
var networks = map[string]string{
	" 10.0.0.1 ": "10.0.0.1/32", "10.1.2.3/8": "10.0.0.0/8", "10.1.%": "10.1.0.0/16", "10.%.%.%": "10.0.0.0/8",
	"10.1.0.0/255.255.0.0": "10.1.0.0/16", "LocalHost": "127.0.0.0/8 ::1/128", "%": "0.0.0.0/0 ::/0",
	"2001:db8::/32": "2001:db8::/32", "fe80::1%eth0": "fe80::1/128", "::ffff:10.0.0.1": "10.0.0.1/32", "::ffff:10.0.0.0/104": "10.0.0.0/8",
	"": "", "db1": "", "%.example.com": "", "%.%": "", "10.%.1.%": "", "10.1%": "", "10.1%.%": "", "10..%": "", "10.0.0.1.%": "", "256.%": "",
	"10.0.0.0/33": "", "10.0.0.0/255.0.255.0": "", "::1/255.0.0.0": "", "::ffff:10.0.0.%": "", "fe80::1%eth0/64": "",
}

func TestParseNetwork(t *testing.T) {
	for text, want := range networks {
		got, err := ParseNetwork(text)
		assert.Equal(t, want == "", err != nil, text)
		assert.Equal(t, want, strings.Trim(fmt.Sprint(got), "[]"), text)
	}
}

func FuzzParseNetwork(f *testing.F) {
	for text := range networks {
		f.Add(text)
	}
	f.Fuzz(func(t *testing.T, text string) {
		parsed, err := ParseNetwork(text)
		require.Equal(t, err == nil, len(parsed) > 0)
		for _, network := range parsed {
			require.True(t, network.IsValid() && network == network.Masked() && !network.Addr().Is4In6(), network)
			again, err := ParseNetwork(network.String())
			require.NoError(t, err)
			require.Equal(t, []netip.Prefix{network}, again)
		}
	})
}
