package model_test

import (
	"encoding/json"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"binraft/applier/model"
	"binraft/internal/mysql/sqllex"
)

func hideColumns(t *testing.T, sql string) string {
	renamed, kept := model.ParseExpression(sql).Rename(func(string) string { return "?" })
	require.True(t, kept)
	require.Equal(t, model.ParseExpression(renamed.SQL), renamed)
	return renamed.SQL
}

func TestOnlyItsPlaceMakesAWordAColumn(t *testing.T) {
	// The columns are the words that start with a capital and go on in lower case.
	for _, expression := range []string{
		"cast(Date as date) > date '2020-01-01' and convert(Time, time) is not unknown",
		"At + interval Day day < timestampadd(day, Month, extract(year from Year))",
		"case End when binary Text then not Status else Value end",
		"convert(Name using latin1) collate latin1_bin not like _latin1'a' escape Escape",
		"trim(leading Pad from substring(Text from Start for Count)) not between Low and High",
		"cast(Doc->'$.a' as unsigned array) or Year mod Month in (Day, null, x'00', n'a')",
		"json_value(Doc, '$.a' returning date default '2020-01-01' on empty) = get_format(date, Code)",
	} {
		want := expression
		for word := range strings.FieldsFuncSeq(expression, func(r rune) bool { return !sqllex.IsWordByte(byte(r)) }) {
			if word != strings.ToLower(word) {
				want = strings.Replace(want, word, "`?`", 1)
			}
		}
		assert.Equal(t, want, hideColumns(t, expression))
	}
	assert.Equal(t, "PARTITION BY LIST COLUMNS (`?`) (PARTITION `date` VALUES IN (NULL) COMMENT = 'a')",
		hideColumns(t, "PARTITION BY LIST COLUMNS (`date`) (PARTITION `date` VALUES IN (NULL) COMMENT = 'a')"))
}

func TestWhatAnExpressionRefersTo(t *testing.T) {
	e := model.ParseExpression("(concat(`user`, version, uuid(), current_user))")
	assert.Equal(t, []string{"user", "version"}, e.Inputs())
	assert.Equal(t, "UUID", e.FirstCall("USER", "VERSION", "CURRENT_USER", "UUID"))
	_, kept := e.Rename(func(name string) string { return strings.TrimPrefix(name, "version") })
	assert.False(t, kept)

	for sql, want := range map[string]*model.Constant{
		"-1.5": {Kind: sqllex.Number, Text: "-1.5"}, `(_utf8mb4'a\'')`: {Kind: sqllex.String, Text: "a'", Charset: "utf8mb4"},
		"X'41'": {Kind: sqllex.Hex, Text: "A"}, "(true)": {Kind: sqllex.Word, Text: "true"},
		"": nil, "(yes)": nil, "(1) + (2)": nil, "DATE '2026-01-31'": nil, "(now())": nil,
	} {
		assert.Equal(t, want, model.ParseExpression(sql).Constant, sql)
	}
}

// FuzzStoredDefinition requires that no stored text makes loading panic, and that a column's place holds its name.
func FuzzStoredDefinition(f *testing.F) {
	for _, seed := range []string{"float(7,3) unsigned DEFAULT -1 COMMENT 'a'", "int GENERATED ALWAYS AS (`a` + b) STORED", "enum(X'FF','a') DEFAULT (", "int DEFAULT"} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, definition string) {
		stored, err := json.Marshal(model.Table{Columns: []model.Column{{Type: "enum", Charset: "binary", Labels: []string{"a"}, Definition: definition}}})
		require.NoError(t, err)
		var table model.Table
		require.NoError(t, json.Unmarshal(stored, &table))
		e := table.Columns[0].Computation()
		for _, column := range e.Columns {
			written := e.SQL[column.Start:column.End]
			require.Equal(t, column.Name, sqllex.UnquoteName(written))
		}
	})
}
