package read_test

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"slices"
	"strconv"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"binraft/applier/connector/mysql/read"
	"binraft/applier/endpoint"
	"binraft/applier/model"
	"binraft/internal/test/testbed"
)

// That each type's values are right is tested along with package decode.

const workers, manyRows = 2, 50_000

type server struct {
	*testbed.MySQL
	reader *read.Reader
}

// TestAgainstMySQL runs on the version in BINRAFT_TEST_MYSQL, if that is set.
func TestAgainstMySQL(t *testing.T) {
	s := &server{MySQL: testbed.StartMySQL(t, testbed.MySQLOptions{Version: cmp.Or(os.Getenv("BINRAFT_TEST_MYSQL"), testbed.MySQL84),
		Flags: []string{"--transaction-isolation=READ-COMMITTED"}})}
	s.Exec(t, "CREATE DATABASE d CHARACTER SET utf8mb4", "USE d", "CREATE TABLE digits (n INT PRIMARY KEY)", "INSERT digits VALUES (0),(1),(2),(3),(4),(5),(6),(7),(8),(9)",
		"CREATE TABLE numbers (n INT PRIMARY KEY)",
		"INSERT numbers SELECT a.n*10000 + b.n*1000 + c.n*100 + d.n*10 + e.n FROM digits a, digits b, digits c, digits d, digits e WHERE a.n < 5 ORDER BY 1",
		"CREATE USER reads_only IDENTIFIED BY 'secret'", "GRANT SELECT ON d.* TO reads_only")
	s.reader = s.open(t, testbed.AdminUser, testbed.AdminPassword)
	for name, test := range map[string]func(*testing.T, *server){
		"every kind of key": testKeys, "splitting": testSplitting, "page sizes": testPageSizes, "errors": testErrors, "finding": testFind,
		"a snapshot under writes": testPinUnderWrites, "a snapshot that needs a lock": testPinWithLock, "a snapshot of MyISAM": testPinMyISAM,
		"a stalled read and DDL": testStalledReadYields,
	} {
		t.Run(name, func(t *testing.T) { test(t, s) })
	}
}

func (s *server) open(t *testing.T, user, password string) *read.Reader {
	reader, err := read.Open(t.Context(), endpoint.URL{Hosts: []string{s.Addr}, User: user, Password: password}, workers)
	require.NoError(t, err)
	t.Cleanup(reader.Close)
	return reader
}

func (s *server) table(t *testing.T, name string) *model.Table {
	tables, err := s.reader.Tables(t.Context(), func(n model.Name) bool { return n == model.Name{Schema: "d", Table: name} })
	require.NoError(t, err)
	require.Len(t, tables, 1)
	return tables[0]
}

// create makes a table whose first column n counts from 0, and whose others are the given expressions of it.
func (s *server) create(t *testing.T, name, definition, values string, rows int) *model.Table {
	s.Exec(t, "USE d", "SET sql_mode = 'ALLOW_INVALID_DATES', time_zone = '+00:00', sql_log_bin = 0", "DROP TABLE IF EXISTS "+name, "CREATE TABLE "+name+" (n INT NOT NULL, "+definition+")",
		fmt.Sprintf("INSERT %s SELECT n, %s FROM numbers WHERE n < %d", name, values, rows), "ANALYZE TABLE "+name)
	return s.table(t, name)
}

func pagesOf(t *testing.T, reader endpoint.Reader, table *model.Table, from endpoint.Cursor) (pages []endpoint.Page) {
	require.NoError(t, reader.Read(t.Context(), table, from, func(page endpoint.Page) error {
		pages = append(pages, page)
		return nil
	}))
	for i, page := range pages {
		require.Equal(t, i == len(pages)-1, page.Last)
	}
	return pages
}

func firstColumn(pages []endpoint.Page) (numbers []int) {
	for _, page := range pages {
		for _, row := range page.Rows {
			number, _ := strconv.Atoi(row[0].Text)
			numbers = append(numbers, number)
		}
	}
	return numbers
}

func requireEachOnce(t *testing.T, numbers []int, rows int) {
	t.Helper()
	require.Equal(t, rows, len(numbers))
	require.Equal(t, rows, len(slices.Compact(slices.Sorted(slices.Values(numbers)))))
}

// rowsTouched counts the rows that all statements have fetched from tables.
func (s *server) rowsTouched(t *testing.T) (total int) {
	for _, row := range s.Query(t, "SHOW GLOBAL STATUS WHERE Variable_name IN ('Handler_read_next', 'Handler_read_prev')") {
		count, err := strconv.Atoi(row["Value"])
		require.NoError(t, err)
		total += count
	}
	return total
}

// testKeys resumes after every row of a table, from a cursor that a page would give.
func testKeys(t *testing.T, s *server) {
	const rows = 60
	labels := make([]string, 64)
	for i := range labels {
		labels[i] = fmt.Sprintf("'%d'", 64-i)
	}
	for _, c := range []struct {
		definition, values string
		sorted             bool
	}{
		{definition: "a BIGINT UNSIGNED PRIMARY KEY", values: "~0 - n"},
		{definition: "a INT, b BIGINT, c INT, PRIMARY KEY (a, b DESC, c)", values: "n % 3, -9007199254740993 - n % 4, n"},
		{definition: "a VARCHAR(9), b INT, PRIMARY KEY (a, b)", values: `ELT(1 + n % 9, 'a', 'A', 'á', 'a ', 'a\t', 'ß', 'ss', '''\\', ''), n`},
		{definition: "a CHAR(9), b INT, PRIMARY KEY (a, b)", values: `ELT(1 + n % 5, 'a', 'A', 'a\t', 'b', ''), n`},
		{definition: "a VARCHAR(9) CHARSET latin1, b CHAR(3) COLLATE utf16_bin, PRIMARY KEY (a DESC, b)", values: `ELT(1 + n % 4, 'a', 'Ä', 'a\t', 'z'), n`},
		{definition: "a BINARY(2), b VARBINARY(3), PRIMARY KEY (a, b)", values: "CHAR(n % 3 * 127), CHAR(n * 4, 0)"},
		{definition: "a ENUM('z','1','a'), b SET('z','1','a'), c INT, PRIMARY KEY (a, b, c)", values: "n % 4, n % 7, n"},
		{definition: "a DATE, b TIME(2), c INT, PRIMARY KEY (a, b, c)", values: "ELT(1 + n % 4, '0000-00-00', '2021-02-31', '2021-03-01', '2021-00-00'), SEC_TO_TIME((n % 5 - 2) * 0.25), n"},
		{definition: "a TIMESTAMP(3), b DATETIME(6), PRIMARY KEY (a, b)", values: "IF(n < 9, 0, FROM_UNIXTIME(1 + n % 3 / 8)), '2020-01-01' + INTERVAL n MICROSECOND"},
		{definition: "a DECIMAL(65,30) PRIMARY KEY", values: "10000000000000000000000000 + n * 0.000000000000000000000000000001"},
		{definition: "a FLOAT, b FLOAT(7,3), c DOUBLE, PRIMARY KEY (a, b, c)", values: "n % 3 / 1e1, n % 4 / 1e1, n / 7e0"},
		{definition: "a BIT(64), b YEAR, c BIT(7), PRIMARY KEY (a, b, c)", values: "~0 - (n % 3 << 62), IF(n % 2, 0, 1999), n"},
		{definition: "a INT NOT NULL, UNIQUE KEY `u``` (a)", values: "-n"},
		{definition: "a TEXT, b INT, PRIMARY KEY (a(2), b)", values: `ELT(1 + n % 5, 'abz', 'ABa', 'ßßa', 'ssz', 'ab\t'), n`, sorted: true},
		{definition: "a SET(" + strings.Join(labels, ",") + ") PRIMARY KEY", values: "1 << n + 4 | 1", sorted: true},
	} {
		table := s.create(t, "keyed", c.definition, c.values, rows)
		pages := pagesOf(t, s.reader, table, "")
		all := firstColumn(pages)
		requireEachOnce(t, all, rows)
		touched := s.rowsTouched(t)
		for i, row := range pages[0].Rows {
			after, through := read.CursorsAround(table, row)
			require.Equal(t, all[i+1:], append([]int{}, firstColumn(pagesOf(t, s.reader, table, after))...), c.definition)
			require.Equal(t, all[:i+1], firstColumn(pagesOf(t, s.reader, table, through)), c.definition)
		}
		if !c.sorted {
			require.LessOrEqual(t, s.rowsTouched(t)-touched, rows*rows*11/10, "%s is not read by range", c.definition)
		}
		requireSeeks(t, s, table, pages[0].Rows)
	}
}

func testSplitting(t *testing.T, s *server) {
	for _, c := range [][2]string{
		{"a BIGINT PRIMARY KEY", "IF(n < 49990, n, n << 40)"},
		{"a ENUM('x','y'), b DATETIME, PRIMARY KEY (a, b DESC)", "1 + (n > 100), '2020-01-01' + INTERVAL n MINUTE"},
		{"a SET('x','y'), b DECIMAL(9,2), PRIMARY KEY (a, b)", "1 + 2 * (n > 100), n / 100"},
		{"a VARCHAR(40) PRIMARY KEY", "CONCAT(IF(n % 2, 'User-', 'user-'), MD5(n))"},
		{"a BINARY(16) PRIMARY KEY", "UNHEX(MD5(n))"},
		{"a TIME PRIMARY KEY", "SEC_TO_TIME(n)"},
	} {
		table := s.create(t, "large", c[0], c[1], manyRows)
		touched := s.rowsTouched(t)
		tasks, estimate, err := s.reader.Split(t.Context(), table)
		require.NoError(t, err)
		require.InEpsilon(t, manyRows, estimate, 0.2)
		require.Len(t, tasks, 2, c[0])
		if table.Columns[1].Type != "time" {
			require.Less(t, s.rowsTouched(t)-touched, manyRows/10, c[0])
		}
		s.Exec(t, "DROP TABLE IF EXISTS d.renamed", "ALTER TABLE d.large RENAME d.renamed")
		table = table.Named(model.Name{Schema: "d", Table: "renamed"})
		touched = s.rowsTouched(t)
		var all []int
		for _, task := range tasks {
			numbers := firstColumn(pagesOf(t, s.reader, table, task))
			require.Greater(t, len(numbers), manyRows/5, c[0])
			all = append(all, numbers...)
		}
		requireEachOnce(t, all, manyRows)
		require.Less(t, s.rowsTouched(t)-touched, manyRows*11/10, c[0])
	}
	for _, table := range []*model.Table{s.table(t, "digits"), s.create(t, "empty_table", "a INT PRIMARY KEY", "n", 0), s.create(t, "keyless", "a INT", "n", manyRows)} {
		tasks, _, err := s.reader.Split(t.Context(), table)
		require.NoError(t, err)
		require.Len(t, tasks, 1)
		requireEachOnce(t, firstColumn(pagesOf(t, s.reader, table, tasks[0])), map[string]int{"digits": 10, "keyless": manyRows}[table.Name.Table])
	}
}

func testPageSizes(t *testing.T, s *server) {
	const rows = 120
	table := s.create(t, "uneven", "a LONGBLOB, j JSON, PRIMARY KEY (n)", "REPEAT('a', IF(n < 100, 1, 600000)), JSON_OBJECT(n DIV 50, 1.0)", rows)
	pages := pagesOf(t, s.reader, table, "")
	all := firstColumn(pages)
	requireEachOnce(t, all, rows)
	for _, page := range pages[:len(pages)-1] {
		size := 0
		for _, row := range page.Rows[1:] {
			size += row.Size()
		}
		require.Less(t, size-page.Rows[len(page.Rows)-1].Size(), endpoint.PageBytes)
		all = all[len(page.Rows):]
		require.Equal(t, all, append([]int{}, firstColumn(pagesOf(t, s.reader, table, page.Rest))...))
	}
}

func testErrors(t *testing.T, s *server) {
	table, refusal := s.table(t, "numbers"), errors.New("enough")
	require.Same(t, refusal, s.reader.Read(t.Context(), table, "", func(endpoint.Page) error { return refusal }))
	require.ErrorContains(t, s.reader.Read(t.Context(), table, ".31.32/", nil), "does not fit the table's key")

	ctx, cancel := context.WithCancel(t.Context())
	defer cancel()
	require.ErrorIs(t, s.reader.Read(ctx, table, "", func(endpoint.Page) error { cancel(); return nil }), context.Canceled)

	proxy := testbed.StartProxy(t, s.Addr)
	reader, err := read.Open(t.Context(), endpoint.URL{Hosts: []string{proxy.Addr}, User: "reads_only", Password: "secret"}, 1)
	require.NoError(t, err)
	defer reader.Close()
	err = reader.Read(t.Context(), table, "", func(endpoint.Page) error { proxy.Cut(); return nil })
	require.True(t, endpoint.IsRetryable(err), err)
}

func testFind(t *testing.T, s *server) {
	table := s.create(t, "sought", "a VARCHAR(9) CHARSET latin1, j JSON, KEY (a, n)", "'é', JSON_OBJECT(n, 1.50)", 1300)
	var keys []model.Row
	for n := range 1200 {
		keys = append(keys, model.Row{model.Of("\xc9"), model.Of(strconv.Itoa(n))})
	}
	rows, err := s.open(t, "reads_only", "secret").Find(t.Context(), table, []int{1, 0}, keys)
	require.NoError(t, err)
	requireEachOnce(t, firstColumn([]endpoint.Page{{Rows: rows}}), len(keys))
	require.Equal(t, "JSON_OBJECT('7',1.50)", rows[7][2].SQL)
}
