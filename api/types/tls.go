package types

import (
	"cmp"
	"strings"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"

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

// UnmarshalJSONFrom takes an object, a bare mode, or a boolean (true is required). An object without
// a mode means verify_ca if it has a CA, else required. The decoder's options apply to the object too.
func (t *TLS) UnmarshalJSONFrom(dec *jsontext.Decoder) (err error) {
	switch dec.PeekKind() {
	case 't':
		t.Mode, err = sslmode.Required, dec.SkipValue()
	case 'f':
		t.Mode, err = sslmode.Disabled, dec.SkipValue()
	case '"':
		err = json.UnmarshalDecode(dec, &t.Mode)
	default:
		type fields TLS // without this method
		err = json.UnmarshalDecode(dec, (*fields)(t))
		if t.Mode == "" && t.CA != "" {
			t.Mode = sslmode.VerifyCA
		}
		t.Mode = cmp.Or(t.Mode, sslmode.Required)
	}
	t.Mode = strings.ToLower(t.Mode)
	return err
}
