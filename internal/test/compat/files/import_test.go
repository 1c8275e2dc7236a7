//go:build compat

package files

import (
	"bytes"
	"encoding/json"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"binraft/internal/test/testbed"
)

// order is a file that testdata/write.py is to write.
type order struct {
	Library string `json:"library"`
	Format  string `json:"format"`
	Path    string `json:"path"`
	Options string `json:"options"`
	Value   string `json:"value"`
	Without string `json:"without"`
}

func writeWithLibraries(t *testing.T, orders []order) {
	for _, o := range orders {
		require.NoError(t, os.MkdirAll(filepath.Dir(o.Path), 0o700))
	}
	input, err := json.Marshal(orders)
	require.NoError(t, err)
	cmd := testbed.Python(t, "testdata/write.py")
	cmd.Stdin = bytes.NewReader(input)
	testbed.MustRun(t, cmd)
}

// sample returns the sample table of testdata/write.py as MySQL must have it.
func sample(without string) (columns []column, rows [][]string) {
	const count = 1000
	columns = []column{{"id", "bigint"}, {"label", "longtext"}}
	for n := range count {
		rows = append(rows, []string{strconv.Itoa(n), fmt.Sprint("row ", n)})
	}
	for _, c := range [][5]string{
		{"flag", "tinyint(1)", "1", "0", "1"},
		{"tiny", "tinyint", "127", "-128", "0"},
		{"i32", "int", "-2147483648", "2147483647", "-2147483647"},
		{"u32", "int unsigned", "4294967295", "0", "2147483648"},
		{"i64", "bigint", "9223372036854775807", "-9223372036854775808", "9007199254740993"},
		{"u64", "bigint unsigned", "18446744073709551615", "0", "9223372036854775808"},
		{"f", "float", "0.10000000149011612", "16777215", "-1.5"},
		{"g", "double", "1.7976931348623157e308", "-5e-324", "0.30000000000000004"},
		{"d9", "decimal(9,3)", "999999.999", "-0.001", "1.250"},
		{"d18", "decimal(18,2)", "9999999999999999.99", "-1234567890123456.78", "0.00"},
		{"d38", "decimal(38,10)", "9999999999999999999999999999.9999999999", "-0.0000000001", "0.0000000000"},
		{"note", "longtext", "🛶 \"a\",b\r\nc\\", "", "NULL"},
		{"day", "date", "9999-12-31", "1000-01-01", "1969-12-31"},
		{"clock", "time(6)", "23:59:59.999999", "00:00:00.000000", "08:00:00.000000"},
		{"civil", "datetime(6)", "9999-12-31 23:59:59.999999", "1000-01-01 00:00:00.000000", "1969-12-31 23:59:59.500000"},
		{"instant", "timestamp(6)", "2024-01-30 16:00:00.000001", "2024-01-31 00:00:00.000001", "2024-01-31 15:00:00.000001"},
		{"nothing", "int", null, null, null},
		{"raw", "longblob", "00FF5C272261", "", "003132"},
		{"items", "json", "[1, null, 3]", "[]", "[4]"},
		{"pair", "json", `{"x": 1, "tags": ["a", ""]}`, `{"x": null, "tags": null}`, `{"x": 2, "tags": []}`},
	} {
		if slices.Contains(strings.Fields(without), c[0]) {
			continue
		}
		columns = append(columns, column{c[0], c[1]})
		for n := range rows {
			rows[n] = append(rows[n], []string{c[2], c[3], c[4], null}[n%4])
		}
	}
	return columns, rows
}

func createSQL(table string, columns []column) string {
	var definitions []string
	for _, c := range columns {
		definitions = append(definitions, c[0]+" "+c[1])
	}
	return "CREATE TABLE " + table + " (" + strings.Join(definitions, ", ") + ") CHARSET utf8mb4"
}

func TestWeReadTheLibrariesFiles(t *testing.T) {
	server := startMySQL(t)
	t.Run("parquet", func(t *testing.T) { testParquetOptions(t, server) })
	t.Run("text", func(t *testing.T) { testTextOptions(t, server) })
	t.Run("values", func(t *testing.T) { testValues(t, server) })
}

// testParquetOptions lets the job make each table.
func testParquetOptions(t *testing.T, server *testbed.MySQL) {
	const small = "row_group_size=301, data_page_size=512, write_batch_size=37"
	variants := map[string]string{
		"pyarrow_default":  "",
		"pyarrow_plain":    "compression='none', use_dictionary=False, store_schema=False, " + small,
		"pyarrow_gzip":     "compression='gzip', write_page_index=True, write_page_checksum=True, " + small,
		"pyarrow_zstd_v2":  "compression='zstd', data_page_version='2.0', " + small,
		"pyarrow_plain_v2": "data_page_version='2.0', use_dictionary=False, " + small,
		"pyarrow_brotli":   "compression='brotli'",
		"pyarrow_lz4":      "compression='lz4', " + small,
		"pyarrow_lz4_v2":   "compression='lz4', data_page_version='2.0', " + small,
		"pyarrow_overflow": "dictionary_pagesize_limit=200, " + small,
		"pyarrow_integers": "store_decimal_as_integer=True",
		"pyarrow_int96":    "use_deprecated_int96_timestamps=True, use_compliant_nested_type=False, version='2.4'",
		"pyarrow_delta": "use_dictionary=False, column_encoding=dict(id='DELTA_BINARY_PACKED', i32='DELTA_BINARY_PACKED', i64='DELTA_BINARY_PACKED', u32='DELTA_BINARY_PACKED', " +
			"u64='DELTA_BINARY_PACKED', civil='DELTA_BINARY_PACKED', nothing='DELTA_BINARY_PACKED', label='DELTA_BYTE_ARRAY', d38='DELTA_BYTE_ARRAY', " +
			"note='DELTA_LENGTH_BYTE_ARRAY', raw='DELTA_BYTE_ARRAY', flag='RLE'), " + small,
		"pyarrow_split":  "use_dictionary=False, use_byte_stream_split=['f', 'g', 'i64', 'u32', 'd38', 'day', 'nothing'], " + small,
		"duckdb_default": "",
		"duckdb_v2":      "PARQUET_VERSION v2, COMPRESSION zstd",
		"duckdb_delta":   "PARQUET_VERSION v2, DICTIONARY_SIZE_LIMIT 1",
		"duckdb_plain":   "COMPRESSION uncompressed, DICTIONARY_SIZE_LIMIT 1",
		"duckdb_gzip":    "COMPRESSION gzip",
		"duckdb_brotli":  "COMPRESSION brotli",
		"duckdb_lz4":     "COMPRESSION lz4",
	}
	dir := t.TempDir()
	var orders []order
	for name, options := range variants {
		library, _, _ := strings.Cut(name, "_")
		orders = append(orders, order{Library: library, Format: "parquet", Path: filepath.Join(dir, name+".parquet"), Options: options})
	}
	writeWithLibraries(t, orders)
	run(t, importJob(t, server, "parquet://"+dir, "theirs"))
	columns, rows := sample("")
	columns[slices.Index(columns, column{"instant", "timestamp(6)"})][1] = "datetime(6)"
	for name := range variants {
		t.Run(name, func(t *testing.T) {
			require.Equal(t, columns, columnsOf(t, server, "theirs."+name))
			requireRows(t, rows, rowsOf(t, server, "theirs."+name, columns))
		})
	}
}

// testTextOptions takes the types from the target's table, or from a definition.
func testTextOptions(t *testing.T, server *testbed.MySQL) {
	const nested, notText = "items pair", "items pair raw"
	variants := []struct {
		name, file, options, without, query string
		defined                             bool
	}{
		{name: "pyarrow_csv", file: "t.csv", without: notText, query: "empty_rows=keep&binary=text"},
		{name: "pyarrow_quoted", file: "t.csv", options: "pa.csv.WriteOptions(quoting_style='all_valid', delimiter='\\t')", without: notText},
		{name: "pyarrow_headless", file: "t.csv", options: "pa.csv.WriteOptions(include_header=False)", without: notText, query: "header=none", defined: true},
		{name: "duckdb_csv", file: "t.csv", without: notText, query: "empty_rows=keep&binary=escaped"},
		{name: "duckdb_quoted", file: "t.csv.gz", options: "FORCE_QUOTE *, DELIMITER '|'", without: notText},
		{name: "duckdb_null", file: "t.csv.zst", options: "NULLSTR 'NULL'", without: notText, query: "null=NULL"},
		{name: "duckdb_bytes", file: "t.csv", without: nested, query: "binary=escaped", defined: true},
		{name: "duckdb_jsonl", file: "t.jsonl", without: "raw f"},
		{name: "duckdb_jsonl_bytes", file: "t.jsonl.gz", options: "FORMAT json", without: nested, query: "binary=escaped", defined: true},
	}
	dir := t.TempDir()
	var orders []order
	for _, v := range variants {
		library, _, _ := strings.Cut(v.name, "_")
		orders = append(orders, order{library, strings.Split(v.file, ".")[1], filepath.Join(dir, v.name, v.file), v.options, "", v.without})
	}
	writeWithLibraries(t, orders)
	for i, v := range variants {
		t.Run(v.name, func(t *testing.T) {
			columns, rows := sample(v.without)
			if v.defined {
				require.NoError(t, os.WriteFile(orders[i].Path+".sql", []byte(createSQL("t", columns)), 0o600))
			} else {
				server.Exec(t, "CREATE DATABASE "+v.name, createSQL(v.name+".t", columns))
			}
			url := orders[i].Format + "://" + filepath.Join(dir, v.name)
			if !strings.Contains(v.without, "raw") {
				importJob(t, server, url, v.name+"_refused").Fails(t, "column raw", "?binary=escaped")
			}
			run(t, importJob(t, server, url+"?"+v.query, v.name))
			requireRows(t, rows, rowsOf(t, server, v.name+".t", columns))
		})
	}
}
