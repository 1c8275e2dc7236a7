package gtid

import (
	"encoding/json"
	"testing"

	"github.com/google/uuid"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

const (
	a = "aaaaaaaa-0000-0000-0000-000000000000"
	b = "bbbbbbbb-0000-0000-0000-000000000000"
)

func mustParse(t testing.TB, text string) Set {
	t.Helper()
	set, err := Parse(text)
	require.NoError(t, err)
	return set
}

func TestParseGTID(t *testing.T) {
	g, err := ParseGTID(" " + a + ":Blue:7\n")
	require.NoError(t, err)
	assert.Equal(t, GTID{SID{uuid.MustParse(a), "blue"}, 7}, g)
	assert.Equal(t, a+":blue:7", g.String())

	for _, bad := range []string{"", a, a + ":0", a + ":1-2", a + ":1:2", a + "::1", a + ":t", a + ":t:1:2", "x:1"} {
		_, err := ParseGTID(bad)
		assert.Error(t, err, bad)
	}
}

func TestJSONRoundTrip(t *testing.T) {
	type progress struct {
		Last     GTID
		Executed Set
	}
	for text, want := range map[string]progress{
		`{"Last":"","Executed":""}`:                         {},
		`{"Last":"` + a + `:2","Executed":"` + a + `:1-2"}`: {GTID{SID{UUID: uuid.MustParse(a)}, 2}, mustParse(t, a+":1-2")},
	} {
		encoded, err := json.Marshal(want)
		require.NoError(t, err)
		assert.Equal(t, text, string(encoded))
		got := progress{GTID{Number: 9}, mustParse(t, b+":9")}
		require.NoError(t, json.Unmarshal(encoded, &got))
		assert.Equal(t, want, got)
	}
	assert.Error(t, json.Unmarshal([]byte(`{"Last":"x"}`), &progress{}))
	assert.Error(t, json.Unmarshal([]byte(`{"Executed":"x"}`), &progress{}))
}
