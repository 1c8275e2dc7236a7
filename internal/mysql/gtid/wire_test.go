package gtid

import (
	"bytes"
	"testing"

	"github.com/go-mysql-org/go-mysql/mysql"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func mustDecode(t testing.TB, data []byte) Set {
	t.Helper()
	set, err := Decode(data)
	require.NoError(t, err)
	return set
}

func TestWireFormAgreesWithGoMySQL(t *testing.T) {
	for _, text := range []string{"", a + ":1-5:9," + b + ":3", a + ":tag:300," + b + ":1-8:x:1:3"} {
		theirs, err := mysql.ParseMysqlGTIDSet(text)
		require.NoError(t, err)
		assert.Equal(t, theirs.Encode(), mustParse(t, text).Encode(), text)
		assert.Equal(t, text, mustDecode(t, theirs.Encode()).String())
	}
}

func TestDecodeRefusesDamage(t *testing.T) {
	plain, tagged := mustParse(t, a+":1-5").Encode(), mustParse(t, a+":tag:1-5").Encode()
	for _, data := range [][]byte{plain, tagged} {
		for size := range len(data) {
			_, err := Decode(data[:size])
			assert.Error(t, err, "cut to %d bytes", size)
		}
	}
	with := func(data []byte, offset int, b byte) []byte {
		data = bytes.Clone(data)
		data[offset] = b
		return data
	}
	for want, data := range map[string][]byte{
		"unknown format":   with(plain, 7, 2),
		"cut short":        with(plain, 6, 0xff),
		"do not fit":       with(plain, 31, 0xff),
		"bad interval [0,": with(plain, 32, 0),
		"bad interval [1,": with(plain, 40, 1),
		"bad tag length":   with(tagged, 24, 7),
		"is not a tag":     with(tagged, 25, ':'),
		"follow its end":   append(bytes.Clone(plain), 0),
	} {
		_, err := Decode(data)
		assert.ErrorContains(t, err, want)
	}
}

func FuzzDecode(f *testing.F) {
	f.Add(mustParse(f, a+":1-5:9,"+b+":3").Encode())
	f.Add(mustParse(f, a+":1:tag:2").Encode())
	f.Fuzz(func(t *testing.T, data []byte) {
		if set, err := Decode(data); err == nil {
			require.Equal(t, set, mustDecode(t, set.Encode()))
			require.Equal(t, set, mustParse(t, set.String()))
		}
	})
}
