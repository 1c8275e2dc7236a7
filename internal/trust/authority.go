// Package trust turns a cluster's token into TLS. Every holder of the token derives the same
// certificate authority from it. A member signs its own certificate with that authority, and
// a client sends nothing to a server until it has shown such a certificate.
package trust

import (
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/pbkdf2"
	"crypto/sha256"
	"crypto/x509"
	"crypto/x509/pkix"
	"encoding/hex"
	"encoding/pem"
	"errors"
	"fmt"
	"math/big"
	"sync"
	"time"
)

// MemberName is in every member's certificate, beside its hosts. binraft's own clients check this
// name, so they reach a member under any address: a relay's, a load balancer's or a NAT's.
const MemberName = "member.binraft.invalid"

// All members and clients must derive the same key, so these two never change. The salt is fixed
// because a client knows only the token. The rounds slow down guessing it from a certificate.
const (
	derivationSalt   = "binraft certificate authority 1"
	derivationRounds = 250_000
)

// ErrOtherToken means that a server showed a certificate that does not come from the client's token.
var ErrOtherToken = errors.New("its certificate does not come from this token: pass the cluster's --token, or a named one that is not revoked, " +
	"or write https if it has a certificate of its own")

// Authority is the certificate authority of one token. It is safe for concurrent use.
type Authority struct {
	// derived does the slow work once, and only if it is needed.
	derived func() (root, error)
	// named is the ID of a named token, or "".
	named string
}

type root struct {
	key         *ecdsa.PrivateKey
	certificate *x509.Certificate
}

// NewAuthority returns the authority of a token, or nil for the empty token.
func NewAuthority(token string) *Authority {
	if token == "" {
		return nil
	} else if named, is := ParseNamed(token); is {
		return named.Authority()
	}
	return &Authority{derived: sync.OnceValues(func() (root, error) { return derive(token) })}
}

// derive uses P-256, as browsers take no Ed25519.
func derive(token string) (root, error) {
	seed, err := pbkdf2.Key(sha256.New, token, []byte(derivationSalt), derivationRounds, sha256.Size)
	if err != nil {
		return root{}, fmt.Errorf("deriving the authority from the token: %w", err)
	}
	return rootOf(seed)
}

func rootOf(seed []byte) (root, error) {
	// Without its top bit, the seed is below the order of the curve.
	seed[0] &= 0x7f
	key, err := ecdsa.ParseRawPrivateKey(elliptic.P256(), seed)
	if err != nil {
		return root{}, err
	}
	public, err := key.PublicKey.Bytes()
	if err != nil {
		return root{}, err
	}
	id := sha256.Sum256(public)
	template := &x509.Certificate{
		SerialNumber: big.NewInt(1), Subject: pkix.Name{CommonName: fmt.Sprintf("binraft authority %x", id[:8])}, SubjectKeyId: id[:20],
		NotBefore: time.Date(2000, 1, 1, 0, 0, 0, 0, time.UTC), NotAfter: time.Date(2200, 1, 1, 0, 0, 0, 0, time.UTC),
		IsCA: true, BasicConstraintsValid: true, KeyUsage: x509.KeyUsageCertSign, ExtKeyUsage: []x509.ExtKeyUsage{x509.ExtKeyUsageServerAuth},
	}
	// Without a source of randomness the signature is RFC 6979's, so the certificate is always the same.
	der, err := x509.CreateCertificate(nil, template, template, key.Public(), key)
	if err != nil {
		return root{}, err
	}
	certificate, err := x509.ParseCertificate(der)
	return root{key, certificate}, err
}

// PEM returns the authority's certificate, which is the same text for the same token.
func (a *Authority) PEM() (string, error) {
	r, err := a.derived()
	if err != nil {
		return "", err
	}
	return string(pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: r.certificate.Raw})), nil
}

// Fingerprint names the authority, as its certificate does. It is "" for none.
func (a *Authority) Fingerprint() string {
	if a == nil {
		return ""
	}
	r, err := a.derived()
	if err != nil {
		return ""
	}
	return hex.EncodeToString(r.certificate.SubjectKeyId[:8])
}

// verify checks a server's chain. It ignores the clock: a wrong one must not split a cluster,
// and whoever has the token can sign a new certificate anyway.
func (a *Authority) verify(chain []*x509.Certificate) error {
	r, err := a.derived()
	if err != nil {
		return err
	}
	_, err = chain[0].Verify(x509.VerifyOptions{
		DNSName: MemberName, Roots: poolOf(r.certificate), Intermediates: poolOf(chain[1:]...), CurrentTime: chain[0].NotAfter,
	})
	if err != nil {
		return ErrOtherToken
	}
	return nil
}

func poolOf(certificates ...*x509.Certificate) *x509.CertPool {
	pool := x509.NewCertPool()
	for _, certificate := range certificates {
		pool.AddCert(certificate)
	}
	return pool
}
