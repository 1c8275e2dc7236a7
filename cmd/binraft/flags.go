package main

import (
	"cmp"
	"fmt"
	"io"
	"net/url"
	"os"
	"strings"

	"github.com/spf13/cobra"

	"binraft/api/types"
	"binraft/internal/config"
	"binraft/internal/text"
	"binraft/internal/units"
)

const maxFlagFileBytes = 256 << 10

// given returns value if its flag is on the command line and nil if not, which
// leaves the setting as it was.
func given[T any](cmd *cobra.Command, name string, value T) *T {
	if !cmd.Flags().Changed(name) {
		return nil
	}
	return &value
}

// parsed is like given, for a flag whose text must be parsed.
func parsed[T any](cmd *cobra.Command, name string, parse func(string) (T, error)) (*T, error) {
	if !cmd.Flags().Changed(name) {
		return nil, nil
	}
	value, err := parse(flagText(cmd, name))
	if err != nil {
		return nil, fmt.Errorf("--%s is %q: %w", name, flagText(cmd, name), err)
	}
	return &value, nil
}

func flagText(cmd *cobra.Command, name string) string { return cmd.Flag(name).Value.String() }

func valueOrEmpty(given *string) string { return *cmp.Or(given, new("")) }

// flagFile returns the text of the file that a flag names, "-" being standard
// input, or "" if the flag is not given.
func flagFile(cmd *cobra.Command, name string) (string, error) {
	if !cmd.Flags().Changed(name) {
		return "", nil
	}
	in := cmd.InOrStdin()
	if path := flagText(cmd, name); path != "-" {
		f, err := os.Open(path)
		if err != nil {
			return "", fmt.Errorf("--%s: %w", name, err)
		}
		defer f.Close()
		in = f
	}
	data, err := io.ReadAll(io.LimitReader(in, maxFlagFileBytes+1))
	if err != nil {
		return "", fmt.Errorf("--%s: %w", name, err)
	}
	if len(data) > maxFlagFileBytes {
		return "", fmt.Errorf("--%s: the file is over the limit of %v", name, units.Size(maxFlagFileBytes))
	}
	if data, err = text.Decode(data); err != nil {
		return "", fmt.Errorf("--%s: %w", name, err)
	}
	return string(data), nil
}

func addPasswordFlags(cmd *cobra.Command, name, whose string) {
	cmd.Flags().String(name, "", fmt.Sprintf("the `PASSWORD` of %s (or %s)", whose, config.EnvName(name)))
	cmd.Flags().String(name+"-file", "", "read that password from this `FILE`; - is standard input")
}

// hasPasswordFlag tells whether the command line gives a password, as opposed to its variable.
func hasPasswordFlag(cmd *cobra.Command, name string) bool {
	return cmd.Flags().Changed(name) || cmd.Flags().Changed(name+"-file")
}

// password returns a password from its flag, its file or its variable, or nil.
func (c *cli) password(cmd *cobra.Command, name string) (*string, error) {
	flag, fromFile := given(cmd, name, flagText(cmd, name)), cmd.Flags().Changed(name+"-file")
	switch {
	case flag != nil && fromFile:
		return nil, fmt.Errorf("give --%s or --%s-file, not both", name, name)
	case flag != nil:
		return flag, nil
	case fromFile:
		content, err := flagFile(cmd, name+"-file")
		return new(strings.TrimRight(content, "\r\n")), err
	}
	if variable := c.getenv(config.EnvName(name)); variable != "" {
		return &variable, nil
	}
	return nil, nil
}

// addSourceTLSFlags declares the `tls` object's flags. They are --mysql-tls-*
// because --tls-ca concerns the REST connection.
func addSourceTLSFlags(cmd *cobra.Command) {
	flags := cmd.Flags()
	flags.String("tls", "", "the TLS `MODE` towards MySQL: disabled, preferred, required, verify_ca or verify_identity")
	flags.String("mysql-tls-ca", "", "the PEM `FILE` of the authority that signed MySQL's certificate")
	flags.String("mysql-tls-server-name", "", "the `NAME` that MySQL's certificate must have (default: its host)")
	flags.String("mysql-tls-cert", "", "the PEM `FILE` of a client certificate to show to MySQL")
	flags.String("mysql-tls-key", "", "the PEM `FILE` of that certificate's key")
}

// sourceTLS returns the `tls` object, or nil if none of its flags is given.
func sourceTLS(cmd *cobra.Command) (*types.TLS, error) {
	t := types.TLS{Mode: flagText(cmd, "tls"), ServerName: flagText(cmd, "mysql-tls-server-name")}
	for name, field := range map[string]*string{"mysql-tls-ca": &t.CA, "mysql-tls-cert": &t.Cert, "mysql-tls-key": &t.Key} {
		var err error
		if *field, err = flagFile(cmd, name); err != nil {
			return nil, err
		}
		if *field == "" && cmd.Flags().Changed(name) {
			return nil, fmt.Errorf("--%s: the file is empty", name)
		}
	}
	if t == (types.TLS{}) {
		return nil, nil
	}
	return &t, nil
}

// givenFlags returns those of the named flags that are set, as parameters of the same names.
func givenFlags(cmd *cobra.Command, names ...string) url.Values {
	query := url.Values{}
	for _, name := range names {
		if flag := cmd.Flags().Lookup(name); flag.Changed {
			query.Set(name, flag.Value.String())
		}
	}
	return query
}
