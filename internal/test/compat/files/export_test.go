//go:build compat

package files

import (
	"bytes"
	"encoding/json"
	"fmt"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"testing"

	"github.com/parquet-go/parquet-go"
	"github.com/stretchr/testify/require"

	"binraft/internal/test/testbed"
)

// request is a file for testdata/read.py.
type request struct {
	Library string   `json:"library"`
	Format  string   `json:"format"`
	Path    string   `json:"path"`
	Columns []column `json:"columns"`

	name, table string
}

type reply struct {
	Rows  [][]*string
	Error string
}

func TestLibrariesReadOurFiles(t *testing.T) {
	server := startMySQL(t)
	server.ExecFile(t, "testdata/types.sql")
	exports := []struct{ name, format, query, libraries, tables string }{
		{"parquet", "parquet", "", "pyarrow duckdb", ""},
		{"native", "parquet", "types=native", "pyarrow", "integers fractions moments odd_moments"},
		{"int96", "parquet", "timestamps=int96", "duckdb", "moments odd_moments"},
		{"csv", "csv", "guard=off", "pyarrow duckdb", ""},
		{"jsonl", "jsonl", "", "pyarrow duckdb", ""},
		{"strings", "jsonl", "decimals=string", "pyarrow duckdb", "fractions"},
	}
	dir := t.TempDir()
	var requests []request
	for _, export := range exports {
		tables := strings.Fields(export.tables)
		if len(tables) == 0 {
			tables = tablesOf(t, server, "ours")
		}
		folder := filepath.Join(dir, export.name)
		run(t, exportJob(t, server, "ours."+strings.Join(tables, ", ours."), export.format+"://"+folder+"?"+export.query))
		for _, table := range tables {
			for library := range strings.FieldsSeq(export.libraries) {
				requests = append(requests, request{library, export.format, filepath.Join(folder, "ours."+table+"."+export.format),
					columnsOf(t, server, "ours."+table), export.name + "/" + library + "/" + table, "ours." + table})
			}
		}
	}
	require.Greater(t, rowGroups(t, filepath.Join(dir, "parquet", "ours.many.parquet")), 1)

	// These are the limits that the manual names. A library that loses one fails the test, so that the manual follows.
	refusals := map[string]string{
		"jsonl/pyarrow/no_rows": "Empty JSON file", "jsonl/pyarrow/documents": "changed from string to object",
		"jsonl/duckdb/fractions": "Failed to cast value to decimal: 1e28",
	}
	for i, got := range readWithLibraries(t, requests) {
		r := requests[i]
		t.Run(r.name, func(t *testing.T) {
			if refusal, refused := refusals[r.name]; refused {
				require.Contains(t, got.Error, refusal)
				return
			}
			require.Empty(t, got.Error)
			want, rows := canonical(t, r.Columns, rowsOf(t, server, r.table, r.Columns)), canonical(t, r.Columns, got.texts())
			if r.name == "jsonl/duckdb/documents" {
				want[5][1] = null // DuckDB reads the document null as NULL
			}
			requireRows(t, want, rows)
		})
	}
}

func readWithLibraries(t *testing.T, requests []request) []reply {
	input, err := json.Marshal(requests)
	require.NoError(t, err)
	cmd := testbed.Python(t, "testdata/read.py")
	cmd.Stdin = bytes.NewReader(input)
	output, replies := json.NewDecoder(strings.NewReader(testbed.MustRun(t, cmd))), make([]reply, len(requests))
	for i := range replies {
		require.NoError(t, output.Decode(&replies[i]))
	}
	return replies
}

func (r reply) texts() (rows [][]string) {
	for _, values := range r.Rows {
		row := make([]string, len(values))
		for i, value := range values {
			if row[i] = null; value != nil {
				row[i] = *value
			}
		}
		rows = append(rows, row)
	}
	return rows
}

// canonical gives each float and each document one spelling.
func canonical(t *testing.T, columns []column, rows [][]string) [][]string {
	for _, row := range rows {
		for i, text := range row {
			switch sqlType := columns[i][1]; {
			case text == null:
			case sqlType == "float", sqlType == "double":
				number, err := strconv.ParseFloat(text, map[string]int{"float": 32, "double": 64}[sqlType])
				require.NoError(t, err)
				row[i] = fmt.Sprint(number)
			case sqlType == "json":
				var compact bytes.Buffer
				require.NoError(t, json.Compact(&compact, []byte(text)))
				row[i] = compact.String()
			}
		}
	}
	return rows
}

func rowGroups(t *testing.T, path string) int {
	data, err := os.ReadFile(path)
	require.NoError(t, err)
	file, err := parquet.OpenFile(bytes.NewReader(data), int64(len(data)))
	require.NoError(t, err)
	return len(file.RowGroups())
}
