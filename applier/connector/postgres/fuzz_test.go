package postgres

import (
	"testing"

	"github.com/stretchr/testify/require"

	"binraft/applier/model"
)

func FuzzDefault(f *testing.F) {
	for _, seed := range []string{"'a''b\\n'", "(_utf8mb4'{}')", "b'101'", "0x41", "-1.5e-3", "NOW(3)", "(", "()", "'", "_", "(_ ')"} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, text string) {
		for _, sqlType := range []string{"int", "float", "bit(8)", "year", "varchar(9)", "binary(2)", "json", "timestamp"} {
			column, err := model.ParseType(sqlType)
			require.NoError(t, err)
			column.Define(model.Clauses{Default: model.ParseExpression(text)})
			if value, err := defaultOf(&column, &model.Session{TimeZone: "+00:00"}); err == nil {
				require.True(t, value.Known())
			}
		}
	})
}

func FuzzJSON(f *testing.F) {
	for _, seed := range []string{`{"bb":1.50,"a":[1e15,1e-16,-0.0,null]}`, `"\ud800"`, `"\u0001\"é"`, "18446744073709551616", "1e999999999"} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, text string) {
		if printed, err := mysqlJSON(text); err == nil {
			again, err := mysqlJSON(printed)
			require.NoError(t, err)
			require.Equal(t, printed, again)
		}
	})
}
