package api

import (
	"crypto/tls"
	"crypto/x509"
	"strings"

	"binraft/api/types"
	"binraft/internal/mysql/gtid"
	"binraft/internal/mysql/sslmode"
)

// maxPasswordBytes is the limit of MySQL's caching_sha2_password.
const maxPasswordBytes = 256

// The checks here name the field and never quote its value. Those that take a
// pointer also put the value in canonical form.

func checkField(field, value string, check func(string) error) error {
	if value == "" {
		return types.Invalid("field %q is required", field)
	}
	if err := check(value); err != nil {
		return types.Invalid("field %q: %v", field, err)
	}
	return nil
}

func canonicalize(field string, value *string, canonical func(string) (string, error)) error {
	return checkField(field, *value, func(text string) (err error) {
		*value, err = canonical(text)
		return err
	})
}

func canonicalizeOptional(field string, value *string, canonical func(string) (string, error)) error {
	if value == nil || *value == "" {
		return nil
	}
	return canonicalize(field, value, canonical)
}

func checkPassword(password string) error {
	if password == "" || len(password) > maxPasswordBytes || strings.ContainsRune(password, 0) {
		return types.Invalid(`field "password": want 1 to %d bytes, none of them NUL`, maxPasswordBytes)
	}
	return nil
}

// checkLogin refuses a NUL, which would end the field early in MySQL's handshake.
func checkLogin(field string, value *string) error {
	if value != nil && strings.ContainsRune(*value, 0) {
		return types.Invalid("field %q must not hold a NUL character", field)
	}
	return nil
}

func isGTIDSet(text string) bool {
	_, err := gtid.Parse(text)
	return err == nil
}

func checkTLS(t *types.TLS) error {
	if t == nil {
		return nil
	}
	switch t.Mode {
	case sslmode.Disabled, sslmode.Preferred, sslmode.Required:
		if t.CA != "" {
			return types.Invalid(`field "tls.ca" would not be used: set the mode to verify_ca or verify_identity`)
		}
	case sslmode.VerifyCA:
		if t.CA == "" {
			return types.Invalid(`field "tls.ca" is required with the mode verify_ca`)
		}
	case sslmode.VerifyIdentity:
	default:
		return types.Invalid(`field "tls.mode": want disabled, preferred, required, verify_ca or verify_identity`)
	}
	if t.CA != "" && !x509.NewCertPool().AppendCertsFromPEM([]byte(t.CA)) {
		return types.Invalid(`field "tls.ca": want the PEM text of a certificate, not a path`)
	}
	if t.Cert != "" || t.Key != "" {
		if _, err := tls.X509KeyPair([]byte(t.Cert), []byte(t.Key)); err != nil {
			return types.Invalid(`fields "tls.cert" and "tls.key": want the PEM text of a certificate and of its unencrypted key`)
		}
	}
	return nil
}
