package failover

import (
	"context"
	"crypto/aes"
	"crypto/cipher"
	"crypto/hmac"
	"crypto/rand"
	"crypto/sha256"
	"encoding/base32"
	"encoding/json"
	"fmt"

	"binraft/internal/channel/instance"
	"binraft/internal/channel/state"
	"binraft/internal/mysql/client"
	"binraft/raftnode"
)

// secrets are what a request may bring that the cluster is not to keep. The log cannot forget an
// entry, so they enter it only sealed, with a key that the members delete when the failover ends.
type secrets struct {
	AdminPassword string `json:"admin_password"`
	// Password and TLSKey are the syncer's for the candidate. They are kept only if it becomes the source.
	Password string `json:"password"`
	TLSKey   string `json:"tls_key"`
}

// plainSecrets reads a record of cluster version 1.
func plainSecrets(record *state.Failover) secrets {
	return secrets{AdminPassword: record.AdminPassword, Password: record.Candidate.Password, TLSKey: record.Candidate.TLS.Key}
}

func (s secrets) putIn(record *state.Failover) {
	record.AdminPassword, record.Candidate.Password, record.Candidate.TLS.Key = s.AdminPassword, s.Password, s.TLSKey
}

// adminIsSyncer tells that the admin's password is one that the cluster stores in any case.
func (s secrets) adminIsSyncer(old client.Endpoint) bool {
	return s.AdminPassword == s.Password || s.AdminPassword == old.Password
}

// key is the random key of one failover.
type key struct {
	ID     string `json:"id"`
	Secret []byte `json:"secret"`
	// Revision is that of the record before the failover's first.
	Revision uint64 `json:"revision"`
}

func newKey(revision uint64) key {
	k := key{ID: rand.Text(), Secret: make([]byte, 32), Revision: revision}
	_, _ = rand.Read(k.Secret) // it never fails
	return k
}

// derive gives each use a key of its own.
func (k key) derive(use string) []byte {
	mac := hmac.New(sha256.New, k.Secret)
	mac.Write([]byte(use))
	return mac.Sum(nil)
}

func (k key) aead() (cipher.AEAD, error) {
	block, err := aes.NewCipher(k.derive("secrets"))
	if err != nil {
		return nil, err
	}
	return cipher.NewGCMWithRandomNonce(block)
}

func (k key) seal(s secrets) ([]byte, error) {
	aead, err := k.aead()
	if err != nil {
		return nil, err
	}
	plain, err := json.Marshal(s)
	return aead.Seal(nil, nil, plain, nil), err
}

func (k key) unseal(sealed []byte) (s secrets, err error) {
	aead, err := k.aead()
	if err != nil {
		return s, err
	}
	plain, err := aead.Open(nil, nil, sealed, nil)
	if err != nil {
		return s, fmt.Errorf("the failover's passwords do not open with its key: %w", err)
	}
	return s, json.Unmarshal(plain, &s)
}

// canSeal returns an error that names the members which could not carry on a sealed failover.
func (d *Driver) canSeal() error {
	return d.config.Group.Status().Membership.Require(raftnode.Version2, "keeping it out")
}

// storeSecrets readies a new record, so that any later leader can log in to the servers.
func (d *Driver) storeSecrets(ctx context.Context, o *operation) (err error) {
	if o.record.PolicyLogin {
		return nil
	} else if d.canSeal() != nil {
		o.secrets.putIn(&o.record) // the preflight has allowed it
		return nil
	}
	k := newKey(o.record.Revision)
	if o.record.Sealed, err = k.seal(o.secrets); err != nil {
		return err
	}
	o.record.KeyID = k.ID
	return d.keys.share(ctx, k)
}

func (d *Driver) loadSecrets(ctx context.Context, record *state.Failover) (secrets, error) {
	if record.PolicyLogin {
		// The policy's login is read anew, so that an operator can mend it meanwhile.
		admin := d.state.Settings().Admin(record.Candidate.Addr)
		record.AdminUser = admin.User
		return secrets{AdminPassword: admin.Password, Password: record.Old.Source.Password, TLSKey: record.Old.Source.TLS.Key}, nil
	} else if record.KeyID == "" {
		return plainSecrets(record), nil
	}
	k, err := d.keys.fetch(ctx, record.KeyID)
	if err != nil {
		return secrets{}, err
	}
	return k.unseal(record.Sealed)
}

// LoginPassword returns the password with which an account of the MySQL port logs in. That is the
// stored one, except for the failover's temporary account, whose password follows from the key.
func (d *Driver) LoginPassword(name, stored string) string {
	record := d.state.Settings().Failover
	if name != instance.FailoverChannel || !record.Active() || record.KeyID == "" {
		return stored
	}
	k, held := d.keys.get(record.KeyID)
	if !held {
		return rand.Text()
	}
	// A replica takes no password over 32 characters.
	return base32.StdEncoding.EncodeToString(k.derive("login " + stored)[:20])
}
