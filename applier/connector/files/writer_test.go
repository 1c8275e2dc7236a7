package files

import (
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"binraft/applier/endpoint"
	"binraft/applier/model"
)

func awkwardTexts() []string {
	return []string{"", null, " ", "a\r\nb\rc\n", `"`, `\.`, `\N`, `\x00`, "NULL", "=1+1", "'=1", "''@", "'", " -2", "\ta", "a,b;c|d", "\x00\b\x1f", "\uFEFFé🛶\uFFFD", "sep=;"}
}

func TestRoundTrip(t *testing.T) {
	var texts []model.Row
	for _, text := range awkwardTexts() {
		texts = append(texts, rowOf(text))
	}
	for name, c := range map[string]struct {
		columns string
		rows    []model.Row
	}{
		"one column": {"`=a b` TEXT", append(texts, rowOf(null))},
		"bytes":      {"a BLOB", append(slices.Clone(texts), rowOf("\xff\xfe"))},
		"no rows":    {"a INT PRIMARY KEY, b JSON", nil},
		"all NULL":   {"z INT, a TEXT, m JSON", []model.Row{rowOf(null, null, null), rowOf(null, "", "null"), rowOf(null, " ", `""`)}},
		"numbers": {"a TINYINT, b INT UNSIGNED, c BIGINT UNSIGNED, d DECIMAL(65,30), e DECIMAL(2,2), f FLOAT, g DOUBLE, h BIT(64), i YEAR", []model.Row{
			rowOf("-128", "4294967295", "18446744073709551615", "-"+strings.Repeat("9", 35)+"."+strings.Repeat("9", 30), "-0.99", "3.4028235e+38", "5e-324", "18446744073709551615", "0"),
			rowOf("127", "0", "0", "0."+strings.Repeat("0", 30), "0.01", "-0", "0.1", "1", "2155")}},
		"real moments": {"a DATE, b TIME(3), c DATETIME(6), d TIMESTAMP NULL", []model.Row{
			rowOf("0001-01-01", "00:00:00.000", "1000-01-01 00:00:00.000001", "1970-01-01 00:00:01"),
			rowOf("9999-12-31", "23:59:59.999", "9999-12-31 23:59:59.999999", "2038-01-19 03:14:07")}},
		"odd moments": {"a DATE, b TIME, c DATETIME", []model.Row{rowOf("2020-02-29", "01:00:00", null), rowOf("1999-07-00", "-838:59:59", "0000-00-00 00:00:00")}},
		"labels": {"a ENUM('2','1','=x') NOT NULL, b SET('x','y'), c CHAR(3) CHARSET latin1, d ENUM('a')", []model.Row{
			rowOf("0", "0", "\xfc\x9c", "0"), rowOf("3", "3", "", null), rowOf("1", null, null, "1")}},
		"inner types": {"doc JSON", []model.Row{rowOf(`{"a": 1}`), {{Kind: model.Present, Text: `{"k'": [1.250, "2020-01-02"], "z": [1]}`,
			SQL: `JSON_OBJECT('k\'',JSON_ARRAY(1.250,CAST('2020-01-02' AS DATE)),'z',CAST('[1]' AS JSON))`}},
			{{Kind: model.Present, Text: "5", SQL: "CAST(CAST('5' AS UNSIGNED) AS JSON)"}},
			{{Kind: model.Present, Text: `[0.30000000000000004, 5000000000]`, SQL: "JSON_ARRAY(3.0000000000000004e-01,CAST('5000000000' AS JSON))"}}}},
	} {
		for _, format := range formats() {
			t.Run(name+"/"+format, func(t *testing.T) {
				f, table := newFolder(t, format), define(t, c.columns)
				f.write("", table, c.rows...)
				got := f.read("")
				require.Empty(t, f.rejected)
				require.Empty(t, got.bad)
				require.Equal(t, table, got.table)
				require.Equal(t, c.rows, got.rows)
			})
		}
	}
}

func TestResumeRefusesAFolderThatLostItsStagedRows(t *testing.T) {
	f := newFolder(t, formatCSV)
	require.NoError(t, f.copy(f.writer("", 1), define(t, "a INT"), 1, 0, rowOf("1")))
	w, err := Open(t.Context(), endpoint.WriterSettings{Job: "job", URL: f.url(""), CopyState: endpoint.ResumedCopy})
	require.NoError(t, err)
	_, err = w.Fence(t.Context(), 2)
	require.NoError(t, err)
	require.NoError(t, os.RemoveAll(w.stage.dir))
	_, err = w.Fence(t.Context(), 3)
	require.ErrorContains(t, err, "copied so far are gone")
}

func TestSpelling(t *testing.T) {
	table := define(t, "n INT, t TEXT, b BLOB, j JSON")
	rows := []model.Row{rowOf("-1", "@sum", "\x01", `{"a": 1}`), rowOf(null, "", "", null)}
	for _, c := range []struct{ format, query, want string }{
		{formatCSV, "", "n,t,b,j\n-1,'@sum,\\x01,\"{\"\"a\"\": 1}\"\n,\"\",\\x,\n"},
		{formatCSV, "guard=off&delimiter=;", "n;t;b;j\n-1;@sum;\\x01;\"{\"\"a\"\": 1}\"\n;\"\";\\x;\n"},
		{formatJSONL, "", `{"n":-1,"t":"@sum","b":"AQ==","j":{"a": 1}}` + "\n" + `{"n":null,"t":"","b":""}` + "\n"},
	} {
		f := newFolder(t, c.format)
		f.write(c.query, table, rows...)
		require.Equal(t, c.want, f.get("s.t."+c.format))
		require.Equal(t, rows, f.read("").rows)
	}
	f := newFolder(t, formatCSV)
	f.write("guard=off", define(t, "t TEXT"), rowOf("'=1"))
	require.Equal(t, "t / '=1", f.read("").String())
}

func TestRejectsWhatWouldChange(t *testing.T) {
	table := define(t, "e ENUM('', 'a'), d DATE, s TEXT CHARSET ascii, j JSON")
	for _, format := range formats() {
		f := newFolder(t, format)
		foreign := rowOf(null, null, null, "1")
		foreign[3].SQL = "CAST(VERSION() AS JSON)"
		f.write("", table, rowOf("0", null, null, null), rowOf(null, "2023-02-31", null, null), rowOf(null, null, "\xff", null), foreign, rowOf("1", null, null, null))
		require.Len(t, f.rejected, 4)
		require.Equal(t, []model.Row{rowOf("1", null, null, null)}, f.read("").rows)
	}
}

func TestUnsafeNames(t *testing.T) {
	f, name := newFolder(t, formatCSV), model.Name{Schema: "..", Table: "a/b.c 100%é"}
	f.write("", define(t, "a INT").Named(name), rowOf("1"))
	require.Equal(t, "a\n1\n", f.get("%2E%2E.a%2Fb%2Ec%20100%25é.csv"))
	require.Equal(t, name, f.read("").table.Name)
	_, err := f.writer("", 1).Prepare(t.Context(), define(t, "a INT").Named(model.Name{Schema: "s", Table: strings.Repeat("€", 64)}))
	require.ErrorContains(t, err, "too long for a file")
}

func TestStaging(t *testing.T) {
	f, table := newFolder(t, formatCSV), define(t, "a INT")
	tables := []*model.Table{table}
	hasRows := func(w *Writer) bool {
		found, err := w.Prepare(t.Context(), table)
		require.NoError(t, err)
		return found.HasRows
	}
	w := f.writer("", 7)
	require.NoError(t, f.copy(w, table, 5, 0, rowOf("50")))
	require.NoError(t, w.Forget(t.Context()))

	w = f.writer("", 1)
	require.NoError(t, f.copy(w, table, 10, 0, rowOf("100")))
	for page, text := range []string{"1", "2", "3"} {
		require.NoError(t, f.copy(w, table, 2, page, rowOf(text)))
	}
	require.False(t, hasRows(w), "nothing shows before Finish")

	w = f.writer("", 2)
	require.NoError(t, f.copy(w, table, 2, 1, rowOf("22")))
	require.NoError(t, w.Finish(t.Context(), tables))
	w = f.writer("", 3)
	require.NoError(t, w.Finish(t.Context(), tables))
	require.Equal(t, "a\n1\n22\n100\n", f.get("s.t.csv"))
	require.True(t, hasRows(w))
	require.NoDirExists(t, w.stage.path("parts", "s.t.csv"))
	require.ErrorContains(t, f.copy(w, table, 2, 1, rowOf("2")), "is finished")

	require.NoError(t, w.Empty(t.Context(), table))
	require.NoError(t, f.copy(w, table, 3, 0, rowOf("4")))
	require.ErrorContains(t, w.Finish(t.Context(), []*model.Table{define(t, "a TEXT")}), "different columns")
	part := w.stage.path("parts", "s.t.csv", "3", "0")
	data, err := os.ReadFile(part)
	require.NoError(t, err)
	require.NoError(t, os.WriteFile(filepath.Clean(part), data[:len(data)-1], 0o600))
	require.ErrorContains(t, w.Finish(t.Context(), tables), "is damaged")
	require.Equal(t, "a\n1\n22\n100\n", f.get("s.t.csv"), "a failed Finish leaves the old file")
}

func TestDecimalsAsStrings(t *testing.T) {
	f, row := newFolder(t, formatJSONL), rowOf("1", "1.250", null)
	f.write("decimals=string", define(t, "n INT, a DECIMAL(5,3), b DECIMAL(5,3)"), row)
	require.Equal(t, `{"n":1,"a":"1.250","b":null}`+"\n", f.get("s.t.jsonl"))
	require.Equal(t, []model.Row{row}, f.read("").rows)
}
