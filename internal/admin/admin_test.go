package admin

import (
	"encoding/json"
	"io"
	"net/http"
	"net/http/httptest"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func TestParseSize(t *testing.T) {
	for text, want := range map[string]Size{"0": 0, "4096": 4096, "20GiB": 20 << 30, " 1.5 gib": 3 << 29, "2GB": 2e9, "9223372036854775807": 1<<63 - 1} {
		got, err := ParseSize(text)
		require.NoError(t, err, text)
		assert.Equal(t, want, got, text)
	}
	for _, text := range []string{"", "-1", "1,5GiB", "GiB", "1 parsec", "8EiB", "99999999999999999999"} {
		_, err := ParseSize(text)
		assert.Error(t, err, text)
	}
}

func TestParseDuration(t *testing.T) {
	for text, want := range map[string]time.Duration{"0": 0, "250ms": 250 * time.Millisecond, "7d": 168 * time.Hour, "1.5d": 36 * time.Hour, "1d12h": 36 * time.Hour} {
		got, err := ParseDuration(text)
		require.NoError(t, err, text)
		assert.Equal(t, Duration(want), got, text)
	}
	for _, text := range []string{"", "7", "d", "-1h", "1d-1h", "1h1d", "1d2", "7days", "200000d", "106751d24h"} {
		_, err := ParseDuration(text)
		assert.Error(t, err, text)
	}
}

func TestRetentionJSON(t *testing.T) {
	var r Retention
	require.NoError(t, json.Unmarshal([]byte(`{"retain_size":"1KiB","retain_age":"7d","hard_cap":5}`), &r))
	text, err := json.Marshal(r)
	require.NoError(t, err)
	assert.Contains(t, string(text), `"retain_size":1024,"retain_age":"168h","hard_cap":5`)
}

func TestTLSForms(t *testing.T) {
	for text, want := range map[string]TLS{
		`true`:                        {Mode: TLSRequired},
		`false`:                       {Mode: TLSDisabled},
		`"VERIFY_IDENTITY"`:           {Mode: TLSVerifyIdentity},
		`{"ca":"pem"}`:                {Mode: TLSVerifyCA, CA: "pem"},
		`{"cert":"c","key":"secret"}`: {Mode: TLSRequired, Cert: "c", Key: "secret"},
	} {
		var got TLS
		require.NoError(t, json.Unmarshal([]byte(text), &got), text)
		assert.Equal(t, want, got)
		shown, err := json.Marshal(got.Status())
		require.NoError(t, err)
		assert.NotContains(t, string(shown), "secret")
	}
	for _, text := range []string{`1`, `[]`, `{"mood":"required"}`} {
		assert.Error(t, json.Unmarshal([]byte(text), new(TLS)), text)
	}
}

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

func TestClientOfAnotherKindOfServer(t *testing.T) {
	for _, status := range []int{http.StatusOK, http.StatusNotFound, http.StatusFound} {
		server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
			w.Header().Set("Location", "/elsewhere")
			w.WriteHeader(status)
			_, _ = io.WriteString(w, "<html>")
		}))
		_, err := NewClient(server.URL, "", nil).Members(t.Context())
		assert.ErrorContains(t, err, "is that a member's admin URL")
		server.Close()
	}
}

// Whatever a parser accepts, it must read back unchanged from its own output.
func FuzzParsers(f *testing.F) {
	for _, seed := range []string{"20GiB", "1.5d30m", "10m", "http://[::1]:9595/", "https://N1"} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, text string) {
		if size, err := ParseSize(text); err == nil {
			again, err := ParseSize(size.String())
			require.NoError(t, err)
			require.Equal(t, size, again)
		}
		if d, err := ParseDuration(text); err == nil {
			again, err := ParseDuration(d.String())
			require.NoError(t, err)
			require.Equal(t, d, again)
		}
		if url, err := CanonicalURL(text); err == nil {
			again, err := CanonicalURL(url)
			require.NoError(t, err)
			require.Equal(t, url, again)
		}
	})
}
