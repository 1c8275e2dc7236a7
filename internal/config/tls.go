package config

import (
	"crypto/tls"
	"crypto/x509"
	"fmt"
	"net"
	"os"
	"strings"

	"binraft/internal/address"
)

// Hosts returns the names and addresses to put in the certificate that the member signs with its token.
func (c Config) Hosts() []string {
	hosts := []string{"localhost", "127.0.0.1", "::1"}
	for _, addr := range []string{addrOf(c.AdminURL), addrOf(c.PeerURL), c.MySQLAddr, c.ListenAdmin, c.ListenPeer, c.ListenMySQL, c.MetricsAddr} {
		if host, _, err := net.SplitHostPort(addr); err == nil && !address.IsWildcard(addr) {
			hosts = append(hosts, host)
		}
	}
	return hosts
}

// AdminServerTLS returns the REST listener's TLS settings, or nil unless the admin
// URL is https and a certificate is configured.
func (c Config) AdminServerTLS() (*tls.Config, error) {
	if !isHTTPS(c.AdminURL) || c.TLSCert == "" {
		return nil, nil
	}
	return withKeyPair(c.TLSCert, c.TLSKey, "--tls-cert and --tls-key")
}

// AdminClientTLS returns the settings for calling other members' REST ports.
func (c Config) AdminClientTLS() (*tls.Config, error) { return ClientTLS(c.TLSCA) }

// PeerServerTLS returns the peer listener's settings, which demand a client
// certificate from --tls-ca, or nil where PeerClientTLS does.
func (c Config) PeerServerTLS() (*tls.Config, error) {
	conf, err := c.PeerClientTLS()
	if conf == nil {
		return nil, err
	}
	conf.ClientCAs, conf.ClientAuth = conf.RootCAs, tls.RequireAndVerifyClientCert
	return conf, nil
}

// PeerClientTLS returns the settings for dialling peers, or nil unless the peer URL
// is https and a certificate is configured. The dialler sets ServerName.
func (c Config) PeerClientTLS() (*tls.Config, error) {
	if !isHTTPS(c.PeerURL) || c.TLSCert == "" {
		return nil, nil
	}
	conf, err := withKeyPair(c.TLSCert, c.TLSKey, "--tls-cert and --tls-key")
	if err != nil {
		return nil, err
	}
	if conf.RootCAs, err = loadCA(c.TLSCA); err != nil {
		return nil, err
	}
	return conf, nil
}

// MySQLServerTLS returns the MySQL listener's settings, or nil if no
// certificate is configured and the member is to sign its own.
func (c Config) MySQLServerTLS() (*tls.Config, error) {
	if c.TLSMySQLCert == "" {
		return nil, nil
	}
	return withKeyPair(c.TLSMySQLCert, c.TLSMySQLKey, "--tls-mysql-cert and --tls-mysql-key")
}

// ClientTLS returns settings that trust the authorities in caFile, or the
// system's if it is empty.
func ClientTLS(caFile string) (*tls.Config, error) {
	conf := &tls.Config{MinVersion: tls.VersionTLS12}
	if caFile == "" {
		return conf, nil
	}
	var err error
	if conf.RootCAs, err = loadCA(caFile); err != nil {
		return nil, err
	}
	return conf, nil
}

func isHTTPS(url string) bool { return strings.HasPrefix(url, "https://") }

func withKeyPair(certFile, keyFile, flags string) (*tls.Config, error) {
	pair, err := tls.LoadX509KeyPair(certFile, keyFile)
	if err != nil {
		return nil, fmt.Errorf("%s: %w", flags, err)
	}
	return &tls.Config{MinVersion: tls.VersionTLS12, Certificates: []tls.Certificate{pair}}, nil
}

func loadCA(file string) (*x509.CertPool, error) {
	text, err := os.ReadFile(file)
	if err != nil {
		return nil, fmt.Errorf("--tls-ca: %w", err)
	}
	pool := x509.NewCertPool()
	if !pool.AppendCertsFromPEM(text) {
		return nil, fmt.Errorf("--tls-ca: %s holds no PEM certificate", file)
	}
	return pool, nil
}
