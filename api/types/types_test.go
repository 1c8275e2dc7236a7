package types

import (
	"encoding/json"
	"testing"

	jsonv2 "github.com/go-json-experiment/json"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"binraft/internal/mysql/sslmode"
)

func TestRetentionJSON(t *testing.T) {
	var r Retention
	require.NoError(t, json.Unmarshal([]byte(`{"retain_size":"1KiB","retain_age":"7d","hard_cap":5}`), &r))
	text, err := json.Marshal(r)
	require.NoError(t, err)
	assert.Contains(t, string(text), `"retain_size":1024,"retain_age":"168h","hard_cap":5`)
}

func TestTLSForms(t *testing.T) {
	for text, want := range map[string]TLS{
		`true`:                        {Mode: sslmode.Required},
		`false`:                       {Mode: sslmode.Disabled},
		`"VERIFY_IDENTITY"`:           {Mode: sslmode.VerifyIdentity},
		`{"ca":"pem"}`:                {Mode: sslmode.VerifyCA, CA: "pem"},
		`{"cert":"c","key":"secret"}`: {Mode: sslmode.Required, Cert: "c", Key: "secret"},
	} {
		var got TLS
		require.NoError(t, jsonv2.Unmarshal([]byte(text), &got), text)
		assert.Equal(t, want, got)
		shown, err := json.Marshal(got.Status())
		require.NoError(t, err)
		assert.NotContains(t, string(shown), "secret")
	}
	for _, text := range []string{`1`, `[]`, `{"mood":"required"}`} {
		assert.Error(t, jsonv2.Unmarshal([]byte(text), new(TLS), jsonv2.RejectUnknownMembers(true)), text)
	}
}
