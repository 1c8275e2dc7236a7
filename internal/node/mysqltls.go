package node

import (
	"crypto"
	"crypto/tls"
	"errors"
	"io/fs"
	"time"

	"binraft/binlogserver"
	"binraft/internal/trust"
)

const (
	// certificateFile, beside the log, has an RSA key, which the oldest MySQL clients know, and a self-signed certificate.
	certificateFile = "mysql-certificate"
	mysqlLifetime   = 20 * 365 * 24 * time.Hour
)

// mysqlTLS shows the configured certificate, else one from the token, else a self-signed one.
// A client that asks for trust.MemberName gets the one from the token in any case.
func (m *member) mysqlTLS() (*tls.Config, error) {
	config, err := m.config.MySQLServerTLS()
	if err != nil {
		return nil, err
	}
	configured := config != nil
	if !configured {
		if config, err = m.selfSignedTLS(); err != nil {
			return nil, err
		}
	}
	if m.config.Token == "" {
		return config, nil
	}
	signed, err := m.network.issuer.Sign(config.Certificates[0].PrivateKey.(crypto.Signer), mysqlLifetime)
	if err != nil {
		return nil, err
	}
	if !configured {
		config.Certificates[0] = *signed
	}
	config.GetCertificate = func(hello *tls.ClientHelloInfo) (*tls.Certificate, error) {
		if hello.ServerName == trust.MemberName {
			return signed, nil
		}
		return &config.Certificates[0], nil
	}
	return config, nil
}

func (m *member) selfSignedTLS() (*tls.Config, error) {
	text, err := m.channel.Log.ReadMeta(certificateFile)
	if errors.Is(err, fs.ErrNotExist) {
		if text, err = binlogserver.SelfSigned(m.config.Name); err == nil {
			err = m.channel.Log.WriteMeta(certificateFile, text)
		}
	}
	if err != nil {
		return nil, err
	}
	pair, err := tls.X509KeyPair(text, text)
	return &tls.Config{Certificates: []tls.Certificate{pair}, MinVersion: tls.VersionTLS12}, err
}
