package trust

import (
	"crypto"
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/tls"
	"crypto/x509"
	"crypto/x509/pkix"
	"net"
	"slices"
	"sync"
	"time"
)

const (
	// Browsers refuse a certificate that lasts much longer than a year.
	webLifetime = 365 * 24 * time.Hour
	clockSkew   = 24 * time.Hour
)

// Issuer signs one member's certificates.
type Issuer struct {
	Authority *Authority
	// Others are the authorities of the member's other tokens. Each cross-signs Authority, so that a
	// client with only that token can verify the member, but cannot pose as a member.
	Others []*Authority
	// Hosts are the member's names and IP addresses.
	Hosts []string
}

// Sign returns a server's certificate for the key.
func (i Issuer) Sign(key crypto.Signer, lifetime time.Duration) (*tls.Certificate, error) {
	own, err := i.Authority.derived()
	if err != nil {
		return nil, err
	}
	template := &x509.Certificate{
		Subject: pkix.Name{CommonName: MemberName}, DNSNames: []string{MemberName},
		NotBefore: time.Now().Add(-clockSkew), NotAfter: time.Now().Add(lifetime), BasicConstraintsValid: true,
		KeyUsage: x509.KeyUsageDigitalSignature, ExtKeyUsage: []x509.ExtKeyUsage{x509.ExtKeyUsageServerAuth},
	}
	for _, host := range slices.Compact(slices.Sorted(slices.Values(i.Hosts))) {
		if ip := net.ParseIP(host); ip != nil {
			template.IPAddresses = append(template.IPAddresses, ip)
		} else {
			template.DNSNames = append(template.DNSNames, host)
		}
	}
	leaf, err := x509.CreateCertificate(rand.Reader, template, own.certificate, key.Public(), own.key)
	if err != nil {
		return nil, err
	}
	signed := &tls.Certificate{Certificate: [][]byte{leaf}, PrivateKey: key}
	for _, other := range i.Others {
		cross, err := other.crossSign(own)
		if err != nil {
			return nil, err
		}
		signed.Certificate = append(signed.Certificate, cross)
	}
	signed.Leaf, err = x509.ParseCertificate(leaf)
	return signed, err
}

func (a *Authority) crossSign(subject root) ([]byte, error) {
	signer, err := a.derived()
	if err != nil {
		return nil, err
	}
	template := *subject.certificate
	template.SerialNumber = nil // a random one
	return x509.CreateCertificate(rand.Reader, &template, signer.certificate, subject.key.Public(), signer.key)
}

// ServerTLS returns the settings of an HTTP port. Its key is never stored, and its certificate renews itself.
func (i Issuer) ServerTLS() (*tls.Config, error) {
	key, err := ecdsa.GenerateKey(elliptic.P256(), rand.Reader)
	if err != nil {
		return nil, err
	}
	current, err := i.Sign(key, webLifetime)
	if err != nil {
		return nil, err
	}
	var mu sync.Mutex
	return &tls.Config{MinVersion: tls.VersionTLS12, GetCertificate: func(*tls.ClientHelloInfo) (*tls.Certificate, error) {
		mu.Lock()
		defer mu.Unlock()
		if time.Until(current.Leaf.NotAfter) < webLifetime/2 || time.Now().Before(current.Leaf.NotBefore) {
			renewed, err := i.Sign(key, webLifetime)
			if err != nil {
				return nil, err
			}
			current = renewed
		}
		return current, nil
	}}, nil
}
