package config

import (
	"crypto/ed25519"
	"crypto/rand"
	"crypto/tls"
	"crypto/x509"
	"encoding/pem"
	"errors"
	"net"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

// securedMember returns an all-https member whose certificate is its own authority.
func securedMember(t *testing.T) Config {
	public, private, err := ed25519.GenerateKey(rand.Reader)
	require.NoError(t, err)
	template := &x509.Certificate{IPAddresses: []net.IP{net.IPv4(127, 0, 0, 1)}, NotAfter: time.Now().Add(time.Hour)}
	cert, err := x509.CreateCertificate(rand.Reader, template, template, public, private)
	require.NoError(t, err)
	key, err := x509.MarshalPKCS8PrivateKey(private)
	require.NoError(t, err)
	certFile := writeFile(t, string(pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: cert})))
	keyFile := writeFile(t, string(pem.EncodeToMemory(&pem.Block{Type: "PRIVATE KEY", Bytes: key})))
	return mustParse(t, "--admin-url=https://127.0.0.1:9595", "--peer-url=https://127.0.0.1:9696",
		"--tls-cert", certFile, "--tls-key", keyFile, "--tls-ca", certFile)
}

func handshake(t *testing.T, server, client func() (*tls.Config, error)) error {
	serverConf, err := server()
	require.NoError(t, err)
	clientConf, err := client()
	require.NoError(t, err)
	listener, err := tls.Listen("tcp", "127.0.0.1:0", serverConf)
	require.NoError(t, err)
	defer listener.Close()
	served := make(chan error)
	go func() {
		conn, err := listener.Accept()
		if err == nil {
			defer conn.Close()
			err = conn.(*tls.Conn).Handshake()
		}
		served <- err
	}()
	conn, err := tls.Dial("tcp", listener.Addr().String(), clientConf)
	if err == nil {
		defer conn.Close()
	}
	return errors.Join(err, <-served)
}

func TestTLS(t *testing.T) {
	c, stranger := securedMember(t), securedMember(t)
	assert.NoError(t, handshake(t, c.AdminServerTLS, c.AdminClientTLS))
	assert.NoError(t, handshake(t, c.MySQLServerTLS, c.AdminClientTLS))
	assert.NoError(t, handshake(t, c.PeerServerTLS, c.PeerClientTLS))
	assert.Error(t, handshake(t, stranger.AdminServerTLS, c.AdminClientTLS), "another authority's server")
	assert.Error(t, handshake(t, c.PeerServerTLS, c.AdminClientTLS), "a peer without a certificate")
	stranger.TLSCA = c.TLSCA
	assert.Error(t, handshake(t, c.PeerServerTLS, stranger.PeerClientTLS), "another authority's peer")
}

func TestNoTLSByDefault(t *testing.T) {
	c := mustParse(t)
	for _, build := range []func() (*tls.Config, error){c.AdminServerTLS, c.PeerServerTLS, c.PeerClientTLS, c.MySQLServerTLS} {
		conf, err := build()
		assert.NoError(t, err)
		assert.Nil(t, conf)
	}
}
