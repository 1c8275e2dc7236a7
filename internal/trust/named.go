package trust

import (
	"bytes"
	"crypto/rand"
	"crypto/sha256"
	"crypto/tls"
	"strings"
	"sync"
)

// A named token's secret is namedPrefix, an ID, an underscore and 128 random bits, which need no slow hash.
const (
	namedPrefix = "binraft_"
	// namedProtocol and the ID make the protocol that a client offers in its TLS hello, to ask for that token's certificate.
	namedProtocol        = "binraft-token/"
	idChars, randomChars = 10, 26
)

// Named is what a cluster keeps of a named token. It lets a member check the token and prove itself to its holder, but not use it.
type Named struct {
	ID              string
	Hash, ServerKey []byte
}

// NewNamed returns a new token's secret.
func NewNamed() string { return namedPrefix + rand.Text()[:idChars] + "_" + rand.Text()[:randomChars] }

// ParseNamed returns false for a secret that has another form than NewNamed's.
func ParseNamed(secret string) (Named, bool) {
	rest, prefixed := strings.CutPrefix(secret, namedPrefix)
	id, random, _ := strings.Cut(rest, "_")
	if !prefixed || len(id) != idChars || len(random) != randomChars || strings.ToUpper(rest) != rest {
		return Named{}, false
	}
	hash, key := sha256.Sum256([]byte("check "+secret)), sha256.Sum256([]byte("serve "+secret))
	return Named{ID: id, Hash: hash[:], ServerKey: key[:]}, true
}

// Authority returns the one that only this token's holder trusts.
func (n Named) Authority() *Authority {
	return &Authority{named: n.ID, derived: sync.OnceValues(func() (root, error) { return rootOf(bytes.Clone(n.ServerKey)) })}
}

// protocols is what a client with this authority offers in its hello.
func (a *Authority) protocols() []string {
	if a == nil || a.named == "" {
		return nil
	}
	return []string{"http/1.1", namedProtocol + a.named}
}

// AskedFor returns the ID of the named token that a client holds, or "".
func AskedFor(hello *tls.ClientHelloInfo) string {
	for _, protocol := range hello.SupportedProtos {
		if id, is := strings.CutPrefix(protocol, namedProtocol); is {
			return id
		}
	}
	return ""
}
