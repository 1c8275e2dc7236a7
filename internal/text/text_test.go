package text

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func TestDecode(t *testing.T) {
	for data, want := range map[string]string{
		"":                              "",
		"\ufeff":                        "",
		"\xff\xfe":                      "",
		"é\r\n":                         "é\r\n",
		"\ufeffé\ufffd":                 "é\ufffd",
		"\xff\xfe\xe9\x00\r\x00\n\x00":  "é\r\n",
		"\xfe\xff\x00a\xd8\x3d\xde\x00": "a😀",
	} {
		got, err := Decode([]byte(data))
		require.NoError(t, err, "%q", data)
		assert.Equal(t, want, string(got))
	}
}

func TestInvalidTextIsRefused(t *testing.T) {
	for data, cause := range map[string]string{
		"caf\xe9":               "not UTF-8",
		"\ufeffcaf\xe9":         "not UTF-8",
		"\xff\xfe\x3d\xd8x\x00": "broken character",
		"\xff\xfea\x00b":        "broken character",
	} {
		_, err := Decode([]byte(data))
		assert.ErrorContains(t, err, cause, "%q", data)
	}
}
