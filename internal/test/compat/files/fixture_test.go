//go:build compat

package files

import (
	"fmt"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"binraft/internal/test/testbed"
)

const null = "∅"

// column is a name and a MySQL type.
type column [2]string

func startMySQL(t *testing.T) *testbed.MySQL {
	t.Parallel()
	server := testbed.StartMySQL(t, testbed.MySQLOptions{})
	// No value may depend on the server's zone.
	server.Exec(t, "SET GLOBAL time_zone = '+08:00'")
	return server
}

func exportJob(t *testing.T, server *testbed.MySQL, tables string, urls ...string) *testbed.Job {
	return testbed.NewJob(t, "name: export\nsource: {url: %q}\ntables: [%s]\ntargets: [{url: '%s'}]\n", server.URL(), tables, strings.Join(urls, "'}, {url: '"))
}

func importJob(t *testing.T, server *testbed.MySQL, url, schema string) *testbed.Job {
	return testbed.NewJob(t, "name: %s\nsource: {url: %q}\ntables: ['*.*']\ntarget: {url: '%s/%[1]s'}\n", schema, url, server.URL())
}

func run(t *testing.T, job *testbed.Job) {
	t.Helper()
	job.Start(t)
	require.Zero(t, job.Wait(t), "the job failed")
}

func tablesOf(t *testing.T, server *testbed.MySQL, schema string) (tables []string) {
	for _, row := range server.Query(t, "SELECT table_name AS name FROM information_schema.tables WHERE table_schema = '"+schema+"'") {
		tables = append(tables, row["name"])
	}
	require.NotEmpty(t, tables)
	return tables
}

func columnsOf(t *testing.T, server *testbed.MySQL, table string) (columns []column) {
	for _, row := range server.Query(t, "SHOW COLUMNS FROM "+table) {
		columns = append(columns, column{row["Field"], row["Type"]})
	}
	return columns
}

// rowsOf returns a table's values as texts: bytes in hexadecimal, bits as a number, and a TIMESTAMP in UTC.
func rowsOf(t *testing.T, server *testbed.MySQL, table string, columns []column) (rows [][]string) {
	holdsBytes := regexp.MustCompile("binary|blob|point")
	var selected []string
	for i, c := range columns {
		expression := "`" + c[0] + "`"
		switch {
		case holdsBytes.MatchString(c[1]):
			expression = "HEX(" + expression + ")"
		case strings.HasPrefix(c[1], "bit"), c[1] == "year", c[1] == "float":
			expression += " + 0"
		}
		selected = append(selected, fmt.Sprintf("IFNULL(CONVERT(%s USING utf8mb4), '%s') AS c%d", expression, null, i))
	}
	conn := server.Connect(t)
	defer conn.Close()
	testbed.Query(t, conn, "SET NAMES utf8mb4, time_zone = '+00:00'")
	for _, row := range testbed.Query(t, conn, "SELECT "+strings.Join(selected, ", ")+" FROM "+table) {
		texts := make([]string, len(columns))
		for i := range texts {
			texts[i] = row["c"+strconv.Itoa(i)]
		}
		rows = append(rows, texts)
	}
	return rows
}

// requireRows compares rows in any order.
func requireRows(t *testing.T, want, got [][]string) {
	t.Helper()
	slices.SortFunc(want, slices.Compare)
	slices.SortFunc(got, slices.Compare)
	require.Equal(t, len(want), len(got), "the number of rows")
	for i := range want {
		require.Equal(t, want[i], got[i])
	}
}
