package gtid

import (
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func TestParseGivesTheCanonicalForm(t *testing.T) {
	for text, want := range map[string]string{
		"":                                    "",
		" ,\n, ":                              "",
		a:                                     "",
		a + ":5-5":                            a + ":5",
		a + ":7:1-3:2-5:6:9":                  a + ":1-7:9",
		b + ":1,\\n" + a + ":2":               a + ":2," + b + ":1",
		strings.ToUpper(a) + " : 1 - 2 ,\r\n": a + ":1-2",
		strings.ReplaceAll(a, "-", "") + ":1": a + ":1",
		"{" + a + "}:1":                       a + ":1",
		a + ":t:1," + a + ":1":                a + ":1:t:1",
		a + ":1-9223372036854775806":          a + ":1-9223372036854775806",
	} {
		assert.Equal(t, want, mustParse(t, text).String(), text)
	}
}

// The expected text is what MySQL 8.4.2 gives for GTID_SUBTRACT(text, "").
func TestMySQLStringOrdersTagsAsMySQLDoes(t *testing.T) {
	set := mustParse(t, strings.ToUpper(b)+":zz:3:Ab:1-2:5:_x:9:b:4, "+a+":t:1,"+b+":7:8")
	assert.Equal(t, a+":t:1,\n"+b+":7-8:_x:9:ab:1-2:5:b:4:zz:3", set.MySQLString())
}

func TestParseQuotesTheBadPart(t *testing.T) {
	for text, want := range map[string]string{
		"nonsense:1":                       `"nonsense" is not a server UUID`,
		"x" + a + "y:1":                    "is not a server UUID",
		a + ":0":                           `"0" is not a transaction number`,
		a + ":":                            `"" is not a transaction number`,
		a + ":1-":                          `"" is not a transaction number`,
		a + ":+1":                          `"+1" is not a transaction number`,
		a + ":9223372036854775807":         `"9223372036854775807" is not a transaction number`,
		a + ":5-3":                         `"5-3" ends before it starts`,
		a + ":t-g:1":                       `"t-g" is not a tag`,
		a + ":" + strings.Repeat("t", 33):  "is not a tag",
		a + ":" + strings.Repeat("9", 1e5): `999..."`,
	} {
		_, err := Parse(text)
		require.ErrorContains(t, err, want)
		assert.Less(t, len(err.Error()), 300)
	}
}

func FuzzParse(f *testing.F) {
	f.Add(a + ":1-5:7:tag:3,\n" + b + ":2")
	f.Add(a + `:9223372036854775806,\n`)
	f.Fuzz(func(t *testing.T, text string) {
		if set, err := Parse(text); err == nil {
			require.Equal(t, set, mustParse(t, set.String()))
			require.Equal(t, set, mustDecode(t, set.Encode()))
		}
	})
}
