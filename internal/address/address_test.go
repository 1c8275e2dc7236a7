package address

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func TestCanonicalURL(t *testing.T) {
	for text, want := range map[string]string{
		"HTTP://Node_1:09696/": "http://node_1:9696", "https://n1": "https://n1:443", "http://[0:0::1]:1": "http://[::1]:1",
		"n1:9696": "", "ftp://n1:1": "", "http://n1:0": "", "http://n1:65536": "", "http://0.0.0.0:1": "",
		"http://:1": "", "http://n1:1/api": "", "http://u:p@n1:1": "", "http://n1:1?x": "",
	} {
		got, err := CanonicalURL(text)
		assert.Equal(t, want, got, text)
		assert.Equal(t, want == "", err != nil, text)
	}
}

// Whatever a parser accepts, it must read back unchanged from its own output.
func FuzzCanonicalURL(f *testing.F) {
	for _, seed := range []string{"http://[::1]:9595/", "https://N1"} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, text string) {
		if url, err := CanonicalURL(text); err == nil {
			again, err := CanonicalURL(url)
			require.NoError(t, err)
			require.Equal(t, url, again)
		}
	})
}
