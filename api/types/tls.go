package types

import (
	"bytes"
	"encoding/json"
	"strings"

	"binraft/internal/mysql/sslmode"
)

// TLS says how to secure the connection to a source. CA, Cert and Key are PEM
// text, not paths, as any member may come to run the syncer.
type TLS struct {
	Mode       string `json:"mode"`
	CA         string `json:"ca,omitempty"`
	ServerName string `json:"server_name,omitempty"`
	Cert       string `json:"cert,omitempty"`
	Key        string `json:"key,omitempty"`
}

// TLSStatus is TLS without the private key.
type TLSStatus struct {
	Mode       string `json:"mode"`
	CA         string `json:"ca,omitempty"`
	ServerName string `json:"server_name,omitempty"`
	Cert       string `json:"cert,omitempty"`
}

// Status returns the settings that a reply may show.
func (t TLS) Status() TLSStatus {
	return TLSStatus{Mode: t.Mode, CA: t.CA, ServerName: t.ServerName, Cert: t.Cert}
}

// UnmarshalJSON takes an object, a bare mode, or a boolean (true is required).
// An object without a mode means verify_ca if it has a CA, else required.
func (t *TLS) UnmarshalJSON(data []byte) error {
	var value any
	if err := json.Unmarshal(data, &value); err != nil {
		return err
	}
	switch v := value.(type) {
	case nil:
	case bool:
		*t = TLS{Mode: sslmode.Disabled}
		if v {
			t.Mode = sslmode.Required
		}
	case string:
		*t = TLS{Mode: strings.ToLower(v)}
	default:
		type fields TLS
		var f fields
		dec := json.NewDecoder(bytes.NewReader(data))
		dec.DisallowUnknownFields()
		if err := dec.Decode(&f); err != nil {
			return err
		}
		*t = TLS(f)
		switch {
		case t.Mode != "":
			t.Mode = strings.ToLower(t.Mode)
		case t.CA != "":
			t.Mode = sslmode.VerifyCA
		default:
			t.Mode = sslmode.Required
		}
	}
	return nil
}
