package client

import (
	"crypto/tls"
	"crypto/x509"
	"errors"
	"fmt"
	"net"
	"slices"
	"strings"

	"binraft/internal/mysql/sslmode"
)

// NoTLS is what TLSInUse says of a connection in plain text.
const NoTLS = "none"

// TLS is how to secure a connection. The empty mode is "preferred". Certificates and the key are PEM text.
type TLS struct {
	Mode       string `json:"mode,omitempty"`
	CA         string `json:"ca,omitempty"`
	ServerName string `json:"server_name,omitempty"`
	Cert       string `json:"cert,omitempty"`
	Key        string `json:"key,omitempty"`
}

func (e Endpoint) tlsConfig() (*tls.Config, error) {
	config := &tls.Config{ServerName: e.TLS.ServerName, InsecureSkipVerify: e.TLS.Mode != sslmode.VerifyIdentity, MinVersion: tls.VersionTLS12}
	if config.ServerName == "" {
		config.ServerName, _, _ = net.SplitHostPort(e.Addr)
	}
	if e.TLS.CA != "" {
		config.RootCAs = x509.NewCertPool()
		if !config.RootCAs.AppendCertsFromPEM([]byte(e.TLS.CA)) {
			return nil, errors.New("tls.ca holds no PEM certificate")
		}
	}
	if e.TLS.Cert != "" {
		pair, err := tls.X509KeyPair([]byte(e.TLS.Cert), []byte(e.TLS.Key))
		if err != nil {
			return nil, fmt.Errorf("tls.cert and tls.key: %w", err)
		}
		config.Certificates = []tls.Certificate{pair}
	}
	if e.TLS.Mode == sslmode.VerifyCA {
		// The certificates that mysqld makes for itself name no host.
		config.VerifyConnection = func(state tls.ConnectionState) error {
			options := x509.VerifyOptions{Roots: config.RootCAs, Intermediates: x509.NewCertPool()}
			for _, intermediate := range state.PeerCertificates[1:] {
				options.Intermediates.AddCert(intermediate)
			}
			_, err := state.PeerCertificates[0].Verify(options)
			return err
		}
	}
	return config, nil
}

// Preferred tells whether a server without usable TLS may get plain text.
func (t TLS) Preferred() bool { return t.Mode == "" || t.Mode == sslmode.Preferred }

// TLSInUse is the connection's version of TLS, such as "TLS 1.3", or NoTLS.
func (c *Conn) TLSInUse() string {
	if secure, ok := c.client.Conn.Conn.(*tls.Conn); ok {
		return tls.VersionName(secure.ConnectionState().Version)
	}
	return NoTLS
}

// noUsableTLSError marks the failed login to a server that has said that it has no TLS, or none that Go speaks.
type noUsableTLSError struct{ error }

func (e noUsableTLSError) Unwrap() error { return e.error }

// lacksTLS tells a server's own answer from a handshake that broke, which says nothing of
// the server. Neither go-mysql nor crypto/tls has error values for these answers.
func lacksTLS(err error, serverVersion string) bool {
	if IsMemberVersion(serverVersion) {
		return false // every member has TLS, so something in between has taken it away
	}
	if _, garbled := errors.AsType[tls.RecordHeaderError](err); garbled {
		// Builds with yaSSL, all older than 8.0, answer a TLS version that they lack with a MySQL packet.
		return !VersionAtLeast(serverVersion, 8, 0, 0)
	}
	return slices.ContainsFunc([]string{
		"does not support TLS",
		"remote error: tls: handshake failure", // no cipher in common
		"remote error: tls: insufficient security level",
		"remote error: tls: protocol version not supported",
		"tls: server selected unsupported protocol version",
		"tls: failed to parse certificate from server",
	}, func(answer string) bool { return strings.Contains(err.Error(), answer) })
}

// brokeInHandshake tells a login that ended in the step that sets up TLS, though not over a certificate.
func brokeInHandshake(err error) bool {
	_, garbled := errors.AsType[tls.RecordHeaderError](err)
	timeout, _ := errors.AsType[net.Error](err)
	return strings.Contains(err.Error(), "writeAuthHandshake") && (garbled || Retryable(err)) && (timeout == nil || !timeout.Timeout())
}
