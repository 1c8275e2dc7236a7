package node

import (
	"cmp"
	"crypto"
	"crypto/tls"
	"errors"
	"io/fs"
	"time"

	"binraft/api/types"
	"binraft/binlogserver"
	"binraft/internal/clock"
	"binraft/internal/trust"
	"binraft/storage"
)

const (
	// certificateFile, beside the log, has an RSA key, which the oldest MySQL clients know, and a self-signed certificate.
	certificateFile = "mysql-certificate"
	mysqlLifetime   = 20 * 365 * 24 * time.Hour
)

// secured is all of a member's TLS, as its tokens and certificates were at one moment. A port without any has nil.
type secured struct {
	issuer                  trust.Issuer // its Authority is nil without a token
	peer, admin, mysql      *tls.Config
	peerDialer, adminDialer trust.Dialer
}

// secure reads the certificates, and uses them for all later connections. If that fails, the former ones stay.
func (n *network) secure() (err error) {
	cfg, s := n.config, &secured{issuer: trust.Issuer{Hosts: n.config.Hosts()}}
	if s.issuer.Authority, s.issuer.Others = n.root.Authorities(); n.readAuthority != nil {
		s.issuer.Others = append(s.issuer.Others, n.readAuthority)
	}
	var derived *tls.Config
	if s.issuer.Authority != nil {
		if derived, err = s.issuer.ServerTLS(); err != nil {
			return err
		}
	}
	peerServer, err1 := cfg.PeerServerTLS()
	adminServer, err2 := cfg.AdminServerTLS()
	peerClient, err3 := cfg.PeerClientTLS()
	adminClient, err4 := cfg.AdminClientTLS()
	s.peer, s.admin = cmp.Or(peerServer, derived), cmp.Or(adminServer, derived)
	s.peerDialer = trust.Dialer{Authority: s.issuer.Authority, TLS: peerClient, MayFallBack: n.mayFallBack}
	s.adminDialer = trust.Dialer{Authority: s.issuer.Authority, TLS: adminClient, MayFallBack: n.mayFallBack}
	if n.selfSigned != nil {
		s.mysql, err = n.mysqlCertificates(s.issuer)
	}
	if err = cmp.Or(err1, err2, err3, err4, err); err == nil {
		n.secured.Store(s)
	}
	return err
}

// serverTLS returns an HTTP port's settings, which follow secure. It is nil for a port without TLS.
func (n *network) serverTLS(of func(*secured) *tls.Config) *tls.Config {
	if of(n.secured.Load()) == nil {
		return nil
	}
	return &tls.Config{GetConfigForClient: func(hello *tls.ClientHelloInfo) (*tls.Config, error) {
		current, id, tokens := of(n.secured.Load()), trust.AskedFor(hello), n.tokens.Load()
		// A certificate that the operator has given serves the holders of named tokens too.
		if id == "" || tokens == nil || len(current.Certificates) > 0 {
			return current, nil
		} else if authority := tokens.AuthorityOf(id); authority != nil {
			return trust.Issuer{Authority: authority}.ServerTLS()
		}
		delay, _ := n.trail.Refuse(types.AuditRecord{From: hello.Conn.RemoteAddr().String(), What: "a named token that is unknown or revoked"})
		return current, clock.Sleep(hello.Context(), delay)
	}}
}

func (n *network) mysqlTLS() *tls.Config {
	return &tls.Config{GetConfigForClient: func(*tls.ClientHelloInfo) (*tls.Config, error) { return n.secured.Load().mysql, nil }}
}

// secureMySQL reads or makes the MySQL port's own key, unless it has a configured one.
func (n *network) secureMySQL(log *storage.Log) error {
	if n.selfSigned = new(tls.Config); n.config.TLSMySQLCert != "" {
		return n.secure()
	}
	text, err := log.ReadMeta(certificateFile)
	if errors.Is(err, fs.ErrNotExist) {
		if text, err = binlogserver.SelfSigned(n.config.Name); err == nil {
			err = log.WriteMeta(certificateFile, text)
		}
	}
	if err != nil {
		return err
	}
	pair, err := tls.X509KeyPair(text, text)
	if err != nil {
		return err
	}
	n.selfSigned = &tls.Config{Certificates: []tls.Certificate{pair}, MinVersion: tls.VersionTLS12}
	return n.secure()
}

// mysqlCertificates shows the configured certificate, else one from the token, else the self-signed one.
// A client that asks for trust.MemberName gets the one from the token in any case.
func (n *network) mysqlCertificates(issuer trust.Issuer) (*tls.Config, error) {
	configured, err := n.config.MySQLServerTLS()
	config := cmp.Or(configured, n.selfSigned).Clone()
	if err != nil || issuer.Authority == nil {
		return config, err
	}
	signed, err := issuer.Sign(config.Certificates[0].PrivateKey.(crypto.Signer), mysqlLifetime)
	if err != nil {
		return nil, err
	}
	if configured == nil {
		config.Certificates = []tls.Certificate{*signed}
	}
	config.GetCertificate = func(hello *tls.ClientHelloInfo) (*tls.Certificate, error) {
		if hello.ServerName == trust.MemberName {
			return signed, nil
		}
		return &config.Certificates[0], nil
	}
	return config, nil
}
