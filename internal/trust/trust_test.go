package trust

import (
	"crypto/sha256"
	"crypto/tls"
	"crypto/x509"
	"encoding/pem"
	"fmt"
	"io"
	"log"
	"net"
	"net/http"
	"net/http/httptest"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

// server counts the requests that reach it.
type server struct {
	addr     string
	requests atomic.Int32
}

func startServer(t *testing.T, config *tls.Config) *server {
	s := &server{}
	test := httptest.NewUnstartedServer(http.HandlerFunc(func(http.ResponseWriter, *http.Request) { s.requests.Add(1) }))
	test.Config.ErrorLog = log.New(io.Discard, "", 0)
	if config != nil {
		test.Listener = tls.NewListener(test.Listener, config)
	}
	test.Start()
	t.Cleanup(test.Close)
	s.addr = test.Listener.Addr().String()
	return s
}

func startMember(t *testing.T, issuer Issuer) *server {
	config, err := issuer.ServerTLS()
	require.NoError(t, err)
	return startServer(t, config)
}

func get(d Dialer, url string) error {
	transport := d.Transport(time.Minute)
	defer transport.CloseIdleConnections()
	reply, err := (&http.Client{Transport: transport}).Get(url)
	if err != nil {
		return err
	}
	return reply.Body.Close()
}

func always(string) bool { return true }

func TestTrust(t *testing.T) {
	full, read := NewAuthority("full"), NewAuthority("read")
	text, err := full.PEM()
	require.NoError(t, err)
	roots := x509.NewCertPool()
	require.True(t, roots.AppendCertsFromPEM([]byte(text)))

	t.Run("the authority never changes, as members of all builds and users' files must agree on it", func(t *testing.T) {
		block, _ := pem.Decode([]byte(text))
		assert.Equal(t, "9dc56b9acbcbd533d5640a2bb7580d80fc48f5bbf3988edfb91e76be1a21f89d", fmt.Sprintf("%x", sha256.Sum256(block.Bytes)))
	})

	t.Run("either token verifies a member under any address", func(t *testing.T) {
		member := startMember(t, Issuer{Authority: full, Others: []*Authority{read}, Hosts: []string{"elsewhere"}})
		for _, scheme := range []string{"http://", "https://"} {
			assert.NoError(t, get(Dialer{Authority: full}, scheme+member.addr))
			assert.NoError(t, get(Dialer{Authority: read, TLS: &tls.Config{}}, scheme+member.addr))
		}
	})

	t.Run("the read token cannot pose as a member", func(t *testing.T) {
		impostor := startMember(t, Issuer{Authority: read, Hosts: []string{"127.0.0.1"}})
		for _, scheme := range []string{"http://", "https://"} {
			assert.ErrorIs(t, get(Dialer{Authority: full, TLS: &tls.Config{}, MayFallBack: always}, scheme+impostor.addr), ErrOtherToken)
		}
		assert.Zero(t, impostor.requests.Load())
	})

	t.Run("an https URL still checks other certificates", func(t *testing.T) {
		foreign := httptest.NewTLSServer(http.NotFoundHandler())
		defer foreign.Close()
		assert.ErrorIs(t, get(Dialer{Authority: full}, foreign.URL), ErrOtherToken)
		assert.ErrorContains(t, get(Dialer{Authority: full, TLS: &tls.Config{}}, foreign.URL), "certificate")
		configured := Dialer{Authority: full, TLS: &tls.Config{RootCAs: poolOf(foreign.Certificate())}}
		assert.NoError(t, get(configured, foreign.URL))
		assert.ErrorContains(t, get(configured, "https://"+startMember(t, Issuer{Authority: full}).addr), "certificate")
	})

	t.Run("other clients verify the hosts", func(t *testing.T) {
		member := startMember(t, Issuer{Authority: full, Others: []*Authority{read}, Hosts: []string{"127.0.0.1", "db_1.internal"}})
		for name, valid := range map[string]bool{"": true, "db_1.internal": true, "other.internal": false} {
			err := get(Dialer{TLS: &tls.Config{RootCAs: roots, ServerName: name}}, "https://"+member.addr)
			assert.Equal(t, valid, err == nil, "%q: %v", name, err)
		}
	})

	t.Run("a certificate renews itself, and a wrong clock does not matter to members", func(t *testing.T) {
		synctest.Test(t, func(t *testing.T) {
			time.Sleep(2 * clockSkew)
			config, err := Issuer{Authority: full}.ServerTLS()
			require.NoError(t, err)
			first, err := config.GetCertificate(nil)
			require.NoError(t, err)
			time.Sleep(2 * webLifetime)
			assert.NoError(t, full.verify([]*x509.Certificate{first.Leaf}))
			later, err := config.GetCertificate(nil)
			require.NoError(t, err)
			_, err = later.Leaf.Verify(x509.VerifyOptions{Roots: roots})
			assert.NoError(t, err)
		})
	})

	t.Run("plain text needs permission, and ends with it", func(t *testing.T) {
		old := startServer(t, nil)
		assert.ErrorIs(t, get(Dialer{Authority: full}, "http://"+old.addr), ErrNoTLS)
		assert.Error(t, get(Dialer{Authority: full, MayFallBack: always}, "https://"+old.addr))
		assert.Zero(t, old.requests.Load())

		allowed := true
		conn, err := Dialer{Authority: full, MayFallBack: func(url string) bool { return allowed && url == "http://"+old.addr }}.dialHTTP(t.Context(), old.addr)
		require.NoError(t, err)
		defer conn.Close()
		_, err = conn.Write([]byte("GET"))
		assert.NoError(t, err)
		allowed = false
		_, err = conn.Write([]byte(" /"))
		assert.Error(t, err)
	})

	t.Run("a broken handshake is no reason to fall back", func(t *testing.T) {
		listener, err := net.Listen("tcp", "127.0.0.1:0")
		require.NoError(t, err)
		defer listener.Close()
		go func() {
			if conn, err := listener.Accept(); err == nil {
				conn.Close()
			}
		}()
		_, err = Dialer{Authority: full, MayFallBack: always}.dialHTTP(t.Context(), listener.Addr().String())
		assert.Error(t, err)
	})
}
