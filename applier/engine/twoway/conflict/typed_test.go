package conflict

import (
	"testing"

	"github.com/stretchr/testify/require"

	"binraft/applier/model"
)

func TestAResendKeepsTheTypesInADocument(t *testing.T) {
	table := &model.Table{Columns: []model.Column{{Name: "id", Type: "int"}, {Name: "doc", Type: "json"}},
		Keys: []model.Key{{Primary: true, Unique: true, Parts: []model.KeyPart{{Column: "id"}}}}}
	resent := func(sql string) (*model.Change, error) {
		row := model.Row{model.Of("1"), {Kind: model.Present, Text: "[1.50]", SQL: sql}}
		encoded := Encode(&model.Change{Table: table, Before: row, After: row, Signal: &model.Signal{Kind: resend}})
		return Decode(string(encoded), func(model.Name) *model.Table { return table })
	}
	for _, sql := range []string{"", "JSON_ARRAY(1.50)", `JSON_OBJECT('it\'s)',-1e-05,'b',_binary'` + "\xff" + `','d',CAST('2026-01-01' AS DATE))`,
		"CAST((SELECT CAST(v AS JSON) FROM JSON_TABLE('1','$' COLUMNS(v BIT(8) PATH '$' ERROR ON ERROR)) AS typed) AS JSON)"} {
		change, err := resent(sql)
		require.NoError(t, err, sql)
		require.Equal(t, sql, change.After[1].SQL)
	}
	for _, sql := range []string{"USER()", "JSON_ARRAY(1), JSON_ARRAY(2)", "JSON_ARRAY(1))", "JSON_ARRAY(1 -- )", "JSON_ARRAY('1)", "JSON_ARRAY(@v)", "v,JSON_ARRAY(1)"} {
		_, err := resent(sql)
		require.ErrorContains(t, err, "damaged", sql)
	}
}
