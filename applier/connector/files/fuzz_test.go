package files

import (
	"testing"
	"unicode/utf8"

	"github.com/parquet-go/parquet-go/deprecated"
	"github.com/stretchr/testify/require"

	"binraft/applier/model"
)

// fuzzFile requires that any bytes give an error or whole rows, and the same rows however the file is split.
func fuzzFile(f *testing.F, format string, seeds ...string) {
	for _, seed := range seeds {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, text string) {
		folder := newFolder(t, format)
		folder.put("s.t."+format, text)
		whole, err := folder.tryRead("", taskBytes)
		if err != nil {
			require.ErrorContains(t, err, "s.t."+format)
			return
		}
		parts, err := folder.tryRead("", 7)
		require.NoError(t, err)
		require.Equal(t, whole.rows, parts.rows)
		for _, row := range whole.rows {
			require.Len(t, row, len(whole.table.Columns))
		}
	})
}

func FuzzCSV(f *testing.F) {
	fuzzFile(f, formatCSV, "a,b\n1,\"2\"\"\r\n\"\r\n,\n", "sep=;", "sep=\"\n\"", "\xff\xfea\x00", "t\n\na;b\n1;2;3\n\"", "\"a\" ,\"\n")
}

func FuzzJSONLines(f *testing.F) {
	fuzzFile(f, formatJSONL, `{"a":[{"b":"]\""}],"":1}`, "{}\n{\"a\":1e999}\r{\"a\":\"\\ud800\"}", "nul", "{\"\xff\":1}")
}

func FuzzParquet(f *testing.F) {
	whole := string(foreignParquet(f))
	seeds := []string{whole, whole[:len(whole)-1], "PAR1\xff\xff\xff\x7fPAR1", string(lz4Text(f)), string(wideDeltas(f, deprecated.Int32, 1, -1<<31, 1<<31-1))}
	for at := 4; at < len(whole); at += 61 {
		seeds = append(seeds, whole[:at]+"\x7f"+whole[at+1:])
	}
	fuzzFile(f, formatParquet, seeds...)
}

func FuzzTextRoundTrip(f *testing.F) {
	for _, text := range awkwardTexts()[:6] {
		f.Add(text)
	}
	f.Fuzz(func(t *testing.T, text string) {
		for _, format := range formats() {
			folder := newFolder(t, format)
			folder.write("", define(t, "a LONGTEXT"), rowOf(text))
			if rows := folder.read("").rows; utf8.ValidString(text) {
				require.Equal(t, []model.Row{rowOf(text)}, rows)
			} else {
				require.Len(t, folder.rejected, 1)
			}
		}
	})
}

// FuzzDefinition requires that what a target would run is itself one CREATE TABLE of the file's own table.
func FuzzDefinition(f *testing.F) {
	f.Add("CREATE TABLE x.y (a INT DEFAULT (1 /*!+ 2 */), KEY (a)) COMMENT 'it''s'")
	f.Add("CREATE TABLE t LIKE u")
	f.Fuzz(func(t *testing.T, sql string) {
		name := model.Name{Schema: "s", Table: "t"}
		if table, err := parseDefinition(sql, name); err == nil {
			again, err := parseDefinition(definitionSQL(table), name)
			require.NoError(t, err)
			require.Len(t, again.Columns, len(table.Columns))
		}
	})
}

// FuzzDocumentTypes requires that a document with types, once read, is written and read back unchanged.
func FuzzDocumentTypes(f *testing.F) {
	f.Add(`{"\u00e9'":[1.50,"2020-01-01 00:00:00.000000"],"b":"base64:type15:yv4="}`, "1:DECIMAL 2:TIMESTAMP 3:BLOB")
	f.Add(`["40:00:00.000000", "base64:type16:AQ==", "2020-01-01 00:00:00.000000", 5000000000]`, "1:TIME 2:BLOB 3:DATETIME 4:INTEGER")
	f.Add(`1`, "1:DATE 9:BLOB")
	f.Fuzz(func(t *testing.T, text, types string) {
		column := &model.Column{Name: "doc", Type: "json"}
		if value, err := parseValue(column, text, types); err == nil && value.SQL != "" {
			back, err := parseValue(column, value.Text, documentTypes(value))
			require.NoError(t, err)
			require.Equal(t, value, back)
		}
	})
}
