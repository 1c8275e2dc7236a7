//go:build compat

package files

import (
	"encoding/json"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"binraft/internal/test/testbed"
)

// value is the one value of a library's file, and what becomes of it.
type value struct {
	library, format, expression string
	// sqlType is the type that the job must give a Parquet column. A CSV's target has it already, and JSON Lines get a definition.
	sqlType string
	// want is the value in MySQL, unless the row is rejected with a cause.
	want, cause string
}

func parquetValues() []value {
	arrow := func(expression, sqlType, want, cause string) value {
		return value{"pyarrow", "parquet", expression, sqlType, want, cause}
	}
	duck := func(expression, sqlType, want, cause string) value {
		return value{"duckdb", "parquet", expression, sqlType, want, cause}
	}
	const id = "00112233-4455-6677-8899-aabbccddeeff"
	return []value{
		arrow("pa.array([-1.5]).cast(pa.float16())", "float", "-1.5", ""),
		arrow("pa.array([2.0**-24]).cast(pa.float16())", "float", "5.960464477539063e-8", ""),
		arrow("pa.array([float('inf')]).cast(pa.float16())", "float", "", `"+Inf"`),
		arrow("[float('nan')]", "double", "", `"NaN"`),
		arrow("[[float('-inf')]]", "json", "", "-Inf"),
		arrow("pa.nulls(1)", "longtext", null, ""),
		arrow("pa.array([[None]])", "json", "[null]", ""),
		arrow("pa.array([uuid.UUID('"+id+"').bytes], pa.uuid())", "char(36)", id, ""),
		arrow("pa.array([b'ab'], pa.binary(2))", "longblob", "6162", ""),
		arrow(`pa.array(['{"a": 1}'], pa.json_())`, "json", `{"a": 1}`, ""),
		arrow("pa.array(['a']).dictionary_encode()", "longtext", "a", ""),
		arrow("pa.array([b'\\xff']).view(pa.string())", "longtext", "", "cannot hold"),
		arrow("pa.array([Decimal('-'+'9'*35+'.'+'9'*30)], pa.decimal256(65, 30))", "decimal(65,30)", "-"+strings.Repeat("9", 35)+"."+strings.Repeat("9", 30), ""),
		arrow("pa.array([Decimal('9'*76)], pa.decimal256(76, 0))", "longtext", strings.Repeat("9", 76), ""),
		arrow("pa.array([-1], pa.timestamp('s'))", "datetime(6)", "1969-12-31 23:59:59.000000", ""),
		arrow("pa.array([1], pa.timestamp('ns'))", "datetime(6)", "", "rounded to 6 digits"),
		arrow("pa.array([1], pa.time32('ms'))", "time(6)", "00:00:00.001000", ""),
		arrow("pa.array([1000], pa.time64('ns'))", "time(6)", "00:00:00.000001", ""),
		arrow("pa.array([86400000], pa.date64())", "date", "1970-01-02", ""),
		arrow("pa.array([-5], pa.duration('ms'))", "bigint", "-5", ""),
		arrow("pa.array([[('k', [1]), ('l', None)]], pa.map_(pa.string(), pa.list_(pa.int8())))", "json", `[{"key": "k", "value": [1]}, {"key": "l", "value": null}]`, ""),
		arrow("[[[1], [], None, [2, 3]]]", "json", "[[1], [], null, [2, 3]]", ""),
		arrow("[[{'a': True}, None]]", "json", `[{"a": true}, null]`, ""),
		arrow("[{'b': b'\\xff', 'd': dt.date(2024, 1, 31)}]", "json", `{"b": "/w==", "d": "2024-01-31"}`, ""),
		arrow("[[Decimal('1234567890123456789.01')]]", "json", "", "would round"),
		duck("'"+id+"'::UUID", "char(36)", id, ""),
		duck("INTERVAL '14 months 3 days 1.5 seconds'", "json", `{"days": 3, "months": 14, "milliseconds": 1500}`, ""),
		duck("TIME '24:00:00'", "time(6)", "24:00:00.000000", ""),
		duck("TIMETZ '08:00:00+00'", "time(6)", "08:00:00.000000", ""),
		duck("TIMESTAMP_NS '2024-01-31 08:00:00.000001'", "datetime(6)", "2024-01-31 08:00:00.000001", ""),
		duck("TIMESTAMP 'infinity'", "datetime(6)", "", "cannot hold"),
		duck("DATE '-infinity'", "date", "", "cannot hold"),
		duck("DATE '10000-01-01'", "date", "", "cannot hold"),
		duck("DATE '0044-03-15 (BC)'", "date", "", "cannot hold"),
		duck("'b'::ENUM('a', 'b')", "longtext", "b", ""),
		duck("MAP {1: 'a'}", "json", `[{"key": 1, "value": "a"}]`, ""),
		duck("[1, 2]::INT[2]", "json", "[1, 2]", ""),
		duck("'null'::JSON", "json", "null", ""),
		duck("NULL", "int", null, ""),
		duck("'inf'::FLOAT", "float", "", `"+Inf"`),
	}
}

func textValues() []value {
	const zoned = "TIMESTAMPTZ '2024-01-31 08:00:00+00'"
	return []value{
		{"pyarrow", "csv", "[float('nan')]", "double", "", `"nan"`},
		{"pyarrow", "csv", "pa.array([0], pa.timestamp('s', 'UTC'))", "datetime", "1970-01-01 00:00:00", ""},
		{"pyarrow", "csv", "pa.array([0], pa.timestamp('s', 'Asia/Shanghai'))", "datetime", "", "only a TIMESTAMP takes a time zone"},
		{"pyarrow", "csv", "pa.array([1], pa.timestamp('ns'))", "datetime(6)", "", "rounded to 6 digits"},
		{"pyarrow", "csv", "[b'ab']", "blob", "6162", ""},
		{"pyarrow", "csv", "['=1+1']", "text", "=1+1", ""},
		{"pyarrow", "csv", "[' a ']", "text", " a ", ""},
		{"duckdb", "csv", "' a '", "text", " a ", ""},
		{"duckdb", "csv", "'-inf'::DOUBLE", "double", "", `"-inf"`},
		{"duckdb", "csv", zoned, "datetime", "", "only a TIMESTAMP takes a time zone"},
		{"duckdb", "csv", "DATE '0044-03-15 (BC)'", "date", "", "cannot hold"},
		{"duckdb", "csv", "TIMESTAMP 'infinity'", "datetime", "", "cannot hold"},
		{"duckdb", "csv", "INTERVAL '-30 hours'", "time", "-30:00:00", ""},
		{"duckdb", "csv", "{'a': 1}", "json", "", "not a JSON document"},
		{"duckdb", "csv", "to_json({'a': 'b'})", "json", `{"a": "b"}`, ""},
		{"duckdb", "jsonl", "'nan'::DOUBLE", "double", "", "NaN"},
		{"duckdb", "jsonl", "['-inf'::DOUBLE]", "json", "", "Infinity"},
		{"duckdb", "jsonl", "(1::HUGEINT << 100)", "decimal(40,0)", "1267650600228229401496703205376", ""},
		{"duckdb", "jsonl", "MAP {'k': 1}", "json", `{"k": 1}`, ""},
		{"duckdb", "jsonl", "0.1::FLOAT", "float", "0.10000000149011612", ""},
		{"duckdb", "jsonl", zoned, "timestamp", "2024-01-31 08:00:00", ""},
	}
}

func testValues(t *testing.T, server *testbed.MySQL) {
	values, dir := append(parquetValues(), textValues()...), t.TempDir()
	server.Exec(t, "CREATE DATABASE single")
	var orders []order
	for i, v := range values {
		orders = append(orders, order{Library: v.library, Format: v.format, Path: filepath.Join(dir, v.format, fmt.Sprintf("t%d.%s", i, v.format)), Value: v.expression})
	}
	writeWithLibraries(t, orders)
	for i, v := range values {
		switch create := createSQL(fmt.Sprint("single.t", i), []column{{"id", "int"}, {"v", v.sqlType}}); v.format {
		case "csv":
			server.Exec(t, create)
		case "jsonl":
			require.NoError(t, os.WriteFile(orders[i].Path+".sql", []byte(create), 0o600))
		}
	}
	causes := map[string]string{}
	for _, format := range []string{"parquet", "csv", "jsonl"} {
		job := testbed.NewJob(t, "name: %s\nsource: {url: '%[1]s://%s/%[1]s'}\ntables: ['*.*']\ntarget: {url: '%[3]s/single'}\nerror_limit: 100\n", format, dir, server.URL())
		run(t, job)
		rejects, err := os.ReadFile(filepath.Join(filepath.Dir(job.Path), format+".rejects.jsonl"))
		require.NoError(t, err)
		for line := range strings.Lines(string(rejects)) {
			var bad struct{ Place, Cause string }
			require.NoError(t, json.Unmarshal([]byte(line), &bad))
			table, _, _ := strings.Cut(bad.Place, ".")
			causes["single."+table] = bad.Cause
		}
	}
	for i, v := range values {
		t.Run(v.library+"/"+v.format+"/"+v.expression, func(t *testing.T) {
			table := fmt.Sprint("single.t", i)
			columns := columnsOf(t, server, table)[1:]
			require.Equal(t, v.sqlType, columns[0][1])
			if rows := rowsOf(t, server, table, columns); v.cause == "" {
				require.Equal(t, [][]string{{v.want}}, rows, causes[table])
			} else {
				require.Empty(t, rows)
				require.Contains(t, causes[table], v.cause)
			}
		})
	}
}
