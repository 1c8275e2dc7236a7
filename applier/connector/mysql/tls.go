package mysql

import (
	"cmp"
	"crypto/tls"
	"crypto/x509"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"maps"
	"net/url"
	"os"
	"slices"
	"strings"

	"binraft/applier/endpoint"
	"binraft/internal/mysql/sslmode"
	"binraft/internal/suggest"
)

const pemStart, maxPEMBytes = "-----BEGIN ", 1 << 20

// readTLS takes the query of a mysql:// URL, and leaves it in a form that needs no file.
func readTLS(u *endpoint.URL, from endpoint.Origin) error {
	t := &u.TLS
	options := map[string]*string{"ssl-mode": &t.Mode, "ssl-ca": &t.CA, "ssl-cert": &t.Cert, "ssl-key": &t.Key, "tls-sni-servername": &t.ServerName}
	names := slices.Sorted(maps.Keys(options))
	for _, key := range slices.Sorted(maps.Keys(u.Query)) {
		name := strings.ReplaceAll(strings.ToLower(key), "_", "-")
		option := options[name]
		if option == nil {
			return fmt.Errorf("the query of a mysql URL takes only %s: did you mean %s?", strings.Join(names, ", "), suggest.Nearest(name, names))
		}
		if len(u.Query[key]) > 1 || *option != "" || u.Query.Get(key) == "" {
			return fmt.Errorf("give %s one value", name)
		}
		*option = u.Query.Get(key)
	}
	for _, name := range []string{"ssl-ca", "ssl-cert", "ssl-key"} {
		if err := readPEM(options[name], from); err != nil {
			return fmt.Errorf("%s: %w", name, err)
		}
	}
	if t.Mode = strings.ReplaceAll(strings.ToLower(t.Mode), "-", "_"); t.CA != "" {
		t.Mode = cmp.Or(t.Mode, sslmode.VerifyCA)
	}
	modes := []string{sslmode.Disabled, sslmode.Preferred, sslmode.Required, sslmode.VerifyCA, sslmode.VerifyIdentity}
	switch {
	case t.Mode != "" && !slices.Contains(modes, t.Mode):
		return fmt.Errorf("ssl-mode is one of %s", strings.Join(modes, ", "))
	case t.Mode == sslmode.VerifyCA && t.CA == "":
		return errors.New("ssl-mode=verify_ca needs ssl-ca")
	case t.CA != "" && t.Mode != sslmode.VerifyCA && t.Mode != sslmode.VerifyIdentity:
		return errors.New("ssl-ca is only checked with ssl-mode verify_ca or verify_identity")
	case t.CA != "" && !x509.NewCertPool().AppendCertsFromPEM([]byte(t.CA)):
		return errors.New("ssl-ca holds no PEM certificate")
	case t.Cert != "" || t.Key != "":
		if _, err := tls.X509KeyPair([]byte(t.Cert), []byte(t.Key)); err != nil {
			return fmt.Errorf("ssl-cert and ssl-key must be a certificate and its key: %w", err)
		}
	}
	u.Query = url.Values{}
	for name, option := range options {
		if *option != "" {
			u.Query.Set(name, *option)
		}
	}
	return nil
}

// readPEM replaces a file's name by its text, and leaves PEM text as it is.
func readPEM(option *string, from endpoint.Origin) error {
	if *option == "" || strings.Contains(*option, pemStart) {
		return nil
	} else if from.Confined {
		return errors.New("a member reads no file for this: give the PEM text, as `binraft job submit` does")
	}
	path, err := from.Resolve(*option)
	if err != nil {
		return err
	}
	var data []byte
	file, err := os.Open(path)
	if err == nil {
		defer file.Close()
		data, err = io.ReadAll(io.LimitReader(file, maxPEMBytes+1))
	}
	if failed, is := errors.AsType[*fs.PathError](err); is {
		return fmt.Errorf("cannot read the file: %w", failed.Err)
	}
	if *option = string(data); len(data) > maxPEMBytes || !strings.Contains(*option, pemStart) {
		return errors.New("want a PEM file of at most 1 MiB")
	}
	return nil
}
