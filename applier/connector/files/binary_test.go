package files

import (
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
)

func TestSpellingsOfBytes(t *testing.T) {
	const defined = true
	for _, c := range []struct {
		format, text, query string
		defined             bool
		want, cause         string
	}{
		{formatCSV, `\x0012`, "", defined, "\x00\x12", ""},
		{formatCSV, `plain`, "", defined, "plain", ""},
		{formatCSV, `\x0012`, "binary=escaped", defined, "\x0012", ""},
		{formatCSV, `a\x5C\xFF`, "binary=escaped", defined, "a\\\xff", ""},
		{formatCSV, `\x0012`, "binary=text", defined, `\x0012`, ""},
		{formatCSV, `a\x00`, "", defined, "", "say ?binary=escaped"},
		{formatCSV, `\x00\x01`, "", defined, "", "say ?binary=escaped"},
		{formatCSV, `a\x0`, "binary=escaped", defined, "", "line 2: column v wants x and two hexadecimal digits"},
		{formatCSV, `\xf`, "", defined, "", "line 2: column v wants pairs"},
		{formatCSV, `plain`, "", !defined, "plain", ""},
		{formatCSV, `\xff`, "", !defined, "", "give the file a definition"},
		{formatCSV, `a\x00`, "binary=escaped", !defined, "", "give the file a definition"},
		{formatCSV, `a\x00`, "binary=text", !defined, `a\x00`, ""},
		{formatJSONL, `{"v":"abcd"}`, "binary=escaped", defined, "abcd", ""},
		{formatJSONL, `{"v":"a\\x00"}`, "binary=escaped", defined, "a\x00", ""},
		{formatJSONL, `{"v":"a\\x00"}`, "", defined, "", "say ?binary=escaped"},
		{formatJSONL, `{"v":"a\\x00"}`, "", !defined, "", "give the file a definition"},
	} {
		t.Run(c.text+" "+c.query, func(t *testing.T) {
			f, file := newFolder(t, c.format), "s.t."+c.format
			if f.target = define(t, "v BLOB"); c.defined {
				f.put(file+sidecarSuffix, "CREATE TABLE t (v BLOB)")
			}
			if c.format == formatCSV {
				c.text, c.query = "v\n"+c.text, "header=1&"+c.query
			}
			f.put(file, c.text)
			got, err := f.tryRead(c.query, taskBytes)
			switch {
			case c.cause == "":
				require.NoError(t, err)
				require.Equal(t, "v / "+c.want, got.String())
			case strings.HasPrefix(c.cause, "line"):
				require.NoError(t, err)
				require.Contains(t, strings.Join(got.bad, ""), c.cause)
			default:
				require.ErrorContains(t, err, c.cause)
			}
		})
	}
}

func FuzzEscapedBytes(f *testing.F) {
	f.Add(`a\x5C\xFF`)
	f.Add(`\x0`)
	f.Fuzz(func(t *testing.T, text string) {
		if raw, err := readEscaped(text); err == nil {
			require.Len(t, raw, len(text)-len("x00")*strings.Count(text, `\`))
		}
	})
}
