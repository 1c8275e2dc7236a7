package trust

import (
	"context"
	"crypto/tls"
	"crypto/x509"
	"errors"
	"net"
	"net/http"
	"time"
)

// ErrNoTLS means that a server answered the TLS handshake in plain HTTP.
var ErrNoTLS = errors.New("it speaks only plain HTTP, as a member does that is not upgraded yet or has no --token")

// Dialer connects to members' REST and peer ports. The zero value is for a cluster without a token.
type Dialer struct {
	// Authority, if set, encrypts http URLs too.
	Authority *Authority
	// TLS is for https URLs. Authority is trusted there unless TLS has RootCAs, and alone if TLS is nil.
	TLS *tls.Config
	// MayFallBack tells whether an http URL whose server has no TLS may be called in plain text.
	// It is asked again before each write, so a connection ends when its permission does. Nil means never.
	MayFallBack func(url string) bool
	// Latest, if set, is asked before each connection for the dialer to use in this one's place.
	Latest func() Dialer
}

// Transport returns a transport that connects, handshake included, within the timeout. It uses no proxy.
func (d Dialer) Transport(timeout time.Duration) *http.Transport {
	within := func(dial func(Dialer, context.Context, string) (net.Conn, error)) func(context.Context, string, string) (net.Conn, error) {
		return func(ctx context.Context, _, addr string) (net.Conn, error) {
			d := d
			if d.Latest != nil {
				d = d.Latest()
			}
			// Derive the key before dialling: a member at its limit of connections closes one whose handshake stalls.
			if d.Authority != nil {
				if _, err := d.Authority.derived(); err != nil {
					return nil, err
				}
			}
			ctx, cancel := context.WithTimeout(ctx, timeout)
			defer cancel()
			return dial(d, ctx, addr)
		}
	}
	return &http.Transport{DialContext: within(Dialer.dialHTTP), DialTLSContext: within(Dialer.dialHTTPS)}
}

func (d Dialer) dialHTTP(ctx context.Context, addr string) (net.Conn, error) {
	if d.Authority == nil {
		return new(net.Dialer).DialContext(ctx, "tcp", addr)
	}
	conn, err := dialTLS(ctx, addr, &tls.Config{
		MinVersion: tls.VersionTLS13, ServerName: MemberName, NextProtos: d.Authority.protocols(), InsecureSkipVerify: true, // VerifyConnection does it
		VerifyConnection: func(state tls.ConnectionState) error { return d.Authority.verify(state.PeerCertificates) },
	})
	// A reset or a time-out says nothing of what the server speaks.
	if answer, ok := errors.AsType[tls.RecordHeaderError](err); !ok || string(answer.RecordHeader[:]) != "HTTP/" {
		return conn, err
	}
	allowed := func() bool { return d.MayFallBack != nil && d.MayFallBack("http://"+addr) }
	if !allowed() {
		return nil, ErrNoTLS
	}
	if conn, err = new(net.Dialer).DialContext(ctx, "tcp", addr); err != nil {
		return nil, err
	}
	return plainConn{conn, allowed}, nil
}

func (d Dialer) dialHTTPS(ctx context.Context, addr string) (net.Conn, error) {
	config := &tls.Config{MinVersion: tls.VersionTLS12}
	if d.TLS != nil {
		config = d.TLS.Clone()
	}
	if d.Authority != nil && config.RootCAs == nil {
		host, _, _ := net.SplitHostPort(addr)
		config.NextProtos = d.Authority.protocols()
		config.InsecureSkipVerify = true // VerifyConnection does it
		config.VerifyConnection = func(state tls.ConnectionState) error {
			chain := state.PeerCertificates
			if d.TLS == nil || chain[0].VerifyHostname(MemberName) == nil {
				return d.Authority.verify(chain)
			}
			_, err := chain[0].Verify(x509.VerifyOptions{DNSName: host, Intermediates: poolOf(chain[1:]...)})
			return err
		}
	}
	return dialTLS(ctx, addr, config)
}

func dialTLS(ctx context.Context, addr string, config *tls.Config) (net.Conn, error) {
	return (&tls.Dialer{Config: config}).DialContext(ctx, "tcp", addr)
}

// plainConn is a connection in plain text that takes writes only while that is allowed.
type plainConn struct {
	net.Conn
	allowed func() bool
}

func (c plainConn) Write(p []byte) (int, error) {
	if !c.allowed() {
		return 0, errors.New("plain text is no longer allowed; the next connection uses TLS")
	}
	return c.Conn.Write(p)
}
