package model_test

import (
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"binraft/applier/model"
)

func column(t testing.TB, sqlType string) *model.Column {
	c, err := model.ParseType(sqlType)
	require.NoError(t, err)
	c.Name = "c"
	return &c
}

// parseCases has a type, a text, and its value or, after "!", a part of the error.
func parseCases() [][3]string {
	return [][3]string{
		{"tinyint", "-128", "-128"}, {"tinyint", "128", "!out of range"}, {"tinyint", "true", "!want a number"},
		{"bool", "TRUE", "1"}, {"bit(1)", "false", "0"}, {"bit(3)", "8", "!out of range"}, {"bit(64)", "18446744073709551615", "18446744073709551615"},
		{"int", " +007 ", "7"}, {"int", "-0", "0"}, {"int", "1.50E+3", "1500"}, {"int", "1.5", "!rounded"}, {"int", "1,000", "!separator"},
		{"int", "", "!want a number"}, {"int", "1e30000", "!out of range"}, {"int unsigned", "-1", "!out of range"},
		{"bigint unsigned", "18446744073709551616", "!out of range"}, {"year", "1900", "!1901"}, {"year", "0000", "0"},
		{"decimal(5,2)", "-.5", "-0.50"}, {"decimal(5,2)", "999.9900", "999.99"}, {"decimal(5,2)", "1000", "!out of range"},
		{"decimal(5,2)", "1.005", "!rounded to 2"}, {"decimal(2,2)", "-0.00", "0.00"}, {"decimal(4,0)", "12e2", "1200"},
		{"float", "0.1", "0.1"}, {"float", "0.10000000149011612", "0.1"}, {"float", "16777217", "!rounded"}, {"float", "1e39", "!out of range"},
		{"double", "1000000000000000000000", "1e+21"}, {"double", "9007199254740993", "!rounded"}, {"double", "1e-400", "!rounded"},
		{"double", "NaN", "!want a number"}, {"double", "0x10", "!want a number"}, {"double", "-0", "-0"},
		{"date", "0000-00-00", "0000-00-00"}, {"date", "2024-02-29", "2024-02-29"}, {"date", "2023-02-29", "!no such date"},
		{"date", "2024/3/5", "2024-03-05"}, {"date", "20240305", "2024-03-05"}, {"date", "5.3.2024", "2024-03-05"},
		{"date", "25/03/2024", "2024-03-25"}, {"date", "03/25/2024", "2024-03-25"}, {"date", "03/05/2024", "!could be the month"},
		{"date", "March 5, 2024", "2024-03-05"}, {"date", "05-Oct-2024", "2024-10-05"}, {"date", "5/25/24", "!four digits"},
		{"date", "2024-03-05 00:00:00", "2024-03-05"}, {"date", "2024-03-05 00:00:01", "!would be lost"},
		{"datetime(3)", "2024-03-05T08:09:10.5Z", "2024-03-05 08:09:10.500"}, {"datetime", "2024-03-05", "2024-03-05 00:00:00"},
		{"datetime", "Tue, 5 Mar 2024 12:30 AM", "2024-03-05 00:30:00"}, {"datetime", "2024-03-05 08:09:10.5", "!rounded to 0"},
		{"datetime", "2024-03-05 24:00:00", "!no such time"}, {"datetime", "2024-03-05 08:00:00+02:00", "!time zone"},
		{"timestamp", "2024-03-01 01:00:00+05:30", "2024-02-29 19:30:00"}, {"timestamp", "2024-03-01 23:00:00-02", "2024-03-02 01:00:00"},
		{"timestamp(1)", "0000-00-00 00:00:00", "0000-00-00 00:00:00.0"}, {"timestamp", "2038-01-19 03:14:08", "!between"},
		{"time(2)", "-838:59:59", "-838:59:59.00"}, {"time(2)", "838:59:59.5", "!out of range"}, {"time", "1:05 pm", "13:05:00"},
		{"time", "-00:00:00", "00:00:00"}, {"time(1)", "-00:00:00.5", "-00:00:00.5"}, {"time", "10:60", "!no such time"},
		{"char(2)", "中文  ", "中文"}, {"varchar(2)", "ab ", "!3 characters"}, {"tinytext", strings.Repeat("é", 128), "!256 bytes"},
		{"text", "\xff", "!UTF-8"}, {"binary(3)", "a", "a\x00\x00"}, {"varbinary(1)", "é", "!2 bytes"},
		{"enum('a','it''s')", "it's", "2"}, {"enum('a')", "", "0"}, {"enum('a')", "b", "!no such label"},
		{"set('a','b','c')", "c,a", "5"}, {"set('a')", "a,x", "!no such label"},
		{"json", `{"a": 1}`, `{"a": 1}`}, {"json", "{", "!JSON"}, {"point", "POINT(1 2)", "!WKB"}, {"vector(1)", "12345678", "!floats"},
	}
}

func TestParse(t *testing.T) {
	for _, c := range parseCases() {
		value, err := column(t, c[0]).Parse(c[1])
		if cause, refused := strings.CutPrefix(c[2], "!"); refused {
			assert.ErrorContains(t, err, cause, c)
		} else if assert.NoError(t, err, c) {
			assert.Equal(t, model.Of(c[2]), value, c)
		}
	}
}

func TestParseType(t *testing.T) {
	for written, want := range map[string]string{
		"INT(11) UNSIGNED ZEROFILL": "int unsigned", "numeric( 10 , 2 )": "decimal(10,2)", "decimal": "decimal(10,0)", "boolean": "tinyint(1)",
		"char": "char(1)", "datetime(6)": "datetime(6)", "float(53)": "double", `enum('a,b', ')\\')`: `enum('a,b',')\\')`,
	} {
		assert.Equal(t, want, column(t, written).SQLType())
	}
	for _, bad := range []string{"", "string", "varchar", "varchar(1,2)", "decimal(66)", "decimal(2,3)", "time(7)", "text unsigned", "enum()", "int; DROP", "int not null"} {
		_, err := model.ParseType(bad)
		assert.Error(t, err, bad)
	}
}

func TestConvert(t *testing.T) {
	convert := func(from, to *model.Column, text string) string {
		value, err := model.Convert(from, to, model.Of(text))
		if err != nil {
			return err.Error()
		}
		return value.Text
	}
	utf8, latin1 := column(t, "text"), column(t, "text")
	latin1.Charset = "latin1"
	assert.Equal(t, "é€", convert(latin1, utf8, "\xe9\x80"))
	assert.Equal(t, "\xe9", convert(utf8, latin1, "é"))
	assert.Contains(t, convert(utf8, latin1, "中"), "no character")
	assert.Equal(t, "1", convert(column(t, "enum('a','b')"), column(t, "enum('b','a')"), "2"))
	assert.Equal(t, "1.5", convert(column(t, "decimal(5,2)"), column(t, "decimal(5,1)"), "1.50"))
	assert.Contains(t, convert(column(t, "decimal(5,2)"), column(t, "decimal(5,1)"), "1.55"), "rounded")
	assert.True(t, model.SameForm(column(t, "int"), column(t, "bigint")))

	null, err := model.Convert(utf8, column(t, "int"), model.Value{Kind: model.Null})
	require.NoError(t, err)
	assert.Equal(t, model.Null, null.Kind)
	_, err = model.Convert(column(t, "json"), utf8, model.Value{Kind: model.Patch})
	assert.ErrorContains(t, err, "binlog_row_value_options")
}

// Whatever Parse takes must come back the same through Show.
func FuzzParse(f *testing.F) {
	for _, c := range parseCases() {
		f.Add(c[0], c[1])
	}
	f.Fuzz(func(t *testing.T, sqlType, text string) {
		c, err := model.ParseType(sqlType)
		if err != nil {
			return
		}
		value, err := c.Parse(text)
		if err != nil {
			return
		}
		shown, err := c.Show(value)
		require.NoError(t, err)
		again, err := c.Parse(shown)
		require.NoError(t, err)
		reshown, err := c.Show(again)
		require.NoError(t, err)
		require.Equal(t, shown, reshown)
	})
}
