package files

import (
	"bytes"
	"compress/gzip"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"binraft/internal/test/testbed"
)

func formats() []string { return []string{"csv", "jsonl", "parquet"} }

// TestFiles has one server for both ends. What comes back from files goes into a schema of its own.
func TestFiles(t *testing.T) {
	server := testbed.StartMySQL(t, testbed.MySQLOptions{})
	server.Exec(t, "SET GLOBAL time_zone = '+08:00'")
	t.Run("types", func(t *testing.T) { testTypes(t, server) })
	t.Run("kill", func(t *testing.T) { testKill(t, server) })
	t.Run("rejects", func(t *testing.T) { testRejects(t, server) })
	t.Run("users' folder", func(t *testing.T) { testUsersFolder(t, server) })
}

// exportJob writes a folder of each format from one read.
func exportJob(t *testing.T, server *testbed.MySQL, schema, dir, more string) *testbed.Job {
	var targets []string
	for _, format := range formats() {
		targets = append(targets, fmt.Sprintf("{url: '%s://%s'}", format, dir))
	}
	return testbed.NewJob(t, "name: export\nsource: {url: %q}\ntables: ['%s.*']\ntargets: [%s]\n%s\n", server.URL(), schema, strings.Join(targets, ", "), more)
}

func importJob(t *testing.T, server *testbed.MySQL, url, schema, more string) *testbed.Job {
	return testbed.NewJob(t, "name: %s\nsource: {url: %q}\ntables: ['*.*']\ntarget: {url: '%s/%[1]s'}\n%[4]s\n", schema, url, server.URL(), more)
}

// run runs a job to its end, and requires its final counts.
func run(t *testing.T, job *testbed.Job, read, written, rejected int) {
	t.Helper()
	job.Start(t)
	require.Zero(t, job.Wait(t), "the job failed")
	require.Contains(t, job.Log(), fmt.Sprintf("%d read, %d written, %d rejected", read, written, rejected))
}

func requireSame(t *testing.T, server *testbed.MySQL, schema, other string) {
	t.Helper()
	describe := func(schema string) map[string]string {
		tables := map[string]string{}
		for name, sum := range server.Checksums(t, schema) {
			_, table, _ := strings.Cut(name, ".")
			tables[table] = sum + "\n" + server.Row(t, "SHOW CREATE TABLE "+name)["Create Table"]
			// MySQL repeats the table's defaults only where a statement has spelled them out.
			tables[table] = strings.ReplaceAll(tables[table], " CHARACTER SET utf8mb3 COLLATE utf8mb3_general_ci", "")
		}
		return tables
	}
	want := describe(schema)
	require.NotEmpty(t, want)
	require.Equal(t, want, describe(other))
}

func testTypes(t *testing.T, server *testbed.MySQL) {
	server.ExecFile(t, "../testdata/types.sql")
	server.Exec(t, "USE edges", "CREATE TABLE `no rows.é` (id INT PRIMARY KEY)",
		"CREATE TABLE keyless (note TEXT)", "INSERT INTO keyless VALUES (NULL), (''), ('=1+1'), ('a\r\nb'), (NULL)")
	rows := 0
	for name := range server.Checksums(t, "edges") {
		rows += len(server.Query(t, "SELECT 1 FROM "+name))
	}
	dir := t.TempDir()
	run(t, exportJob(t, server, "edges", dir, ""), rows, rows, 0)
	for _, format := range formats() {
		run(t, importJob(t, server, format+"://"+dir, "edges_"+format, ""), rows, rows, 0)
		// The checksums cover the inner types of documents, through a generated column.
		requireSame(t, server, "edges", "edges_"+format)
	}
	exportJob(t, server, "edges", dir, "").Fails(t, "already has rows")
}

func testKill(t *testing.T, server *testbed.MySQL) {
	const rows, keyless, slowly = 24_000, 3_000, "limit: {rows_per_second: 8000}"
	server.Exec(t, "CREATE DATABASE big", "USE big", "SET cte_max_recursion_depth = 100000",
		"CREATE TABLE keyed (id INT PRIMARY KEY, note TEXT)", "CREATE TABLE keyless (n INT)",
		fmt.Sprintf("INSERT INTO keyed WITH RECURSIVE s AS (SELECT 1 AS n UNION ALL SELECT n + 1 FROM s WHERE n < %d) SELECT n, CONCAT('line\n', n) FROM s", rows),
		fmt.Sprintf("INSERT INTO keyless SELECT id %% 7 FROM keyed LIMIT %d", keyless))
	// interrupt kills a runner that has begun, and requires that it had not finished.
	interrupt := func(job *testbed.Job, begun func() bool) {
		job.Start(t)
		job.Await(t, "the copy to be under way", func() error {
			if !begun() {
				return errors.New("too little has arrived")
			}
			return nil
		})
		job.Kill()
		require.NotContains(t, job.Log(), "the copy is complete")
		job.Remove(t, slowly)
	}

	dir := t.TempDir()
	job := exportJob(t, server, "big", dir, slowly)
	interrupt(job, func() bool {
		parts, _ := filepath.Glob(filepath.Join(dir, ".binraft-*", "parts", "big.keyed.*", "*", "*"))
		return len(parts) >= 2*len(formats())
	})
	require.NoFileExists(t, filepath.Join(dir, "big.keyed.csv"))
	run(t, job, rows+keyless, rows+keyless, 0)

	conn := server.Connect(t)
	for _, format := range formats() {
		schema := "big_" + format
		job := importJob(t, server, format+"://"+dir, schema, slowly)
		interrupt(job, func() bool {
			result, err := conn.Execute("SELECT 1 FROM " + schema + ".keyed WHERE id = 11000")
			return err == nil && result.RowNumber() > 0
		})
		run(t, job, rows+keyless, rows+keyless, 0)
		requireSame(t, server, "big", schema)
	}
}

func testRejects(t *testing.T, server *testbed.MySQL) {
	dir := t.TempDir()
	require.NoError(t, os.WriteFile(filepath.Join(dir, "people.CSV"), []byte("\uFEFFStaff list\r\n\r\n Born ;ID;Name\r\n"+
		"31.01.1990;1;Zoë\r\n"+
		"01/02/1990;2;ambiguous\r\n"+
		";3\r\n"+
		";4;\"\"\r\n"+
		";1;twin\r\n"+
		";5;far too long a name\r\n"+
		"2 Mar 1991;6;\r\n;;\r\n"), 0o600))
	server.Exec(t, "CREATE DATABASE staff", "CREATE TABLE staff.people (id INT PRIMARY KEY, name VARCHAR(10), born DATE)")
	job := importJob(t, server, "csv://"+dir, "staff", "")
	job.Fails(t, "people.CSV line 5", "?dates=dmy", "error_limit")
	job.Add(t, "error_limit: 4")
	run(t, job, 7, 3, 4)
	require.Equal(t, "1 'Zoë' '1990-01-31',4 '' NULL,6 NULL '1991-03-02'",
		server.Value(t, "SELECT GROUP_CONCAT(CONCAT_WS(' ', id, QUOTE(name), QUOTE(born)) ORDER BY id) FROM staff.people"))

	text, err := os.ReadFile(filepath.Join(filepath.Dir(job.Path), "staff.rejects.jsonl"))
	require.NoError(t, err)
	causes := map[string]string{}
	for line := range strings.Lines(string(text)) {
		var bad struct{ Place, Cause string }
		require.NoError(t, json.Unmarshal([]byte(line), &bad))
		causes[bad.Place] += bad.Cause
	}
	require.Len(t, causes, 4)
	for line, cause := range map[int]string{5: "could be the month", 6: "2 fields", 8: "key collision", 9: "too long"} {
		require.Contains(t, causes[fmt.Sprint("people.CSV line ", line)], cause)
	}
}

// testUsersFolder loads a compressed file without a definition into a table whose types tell numbers from text.
func testUsersFolder(t *testing.T, server *testbed.MySQL) {
	server.Exec(t, "CREATE DATABASE local", "CREATE TABLE local.sums (id INT PRIMARY KEY, sum DECIMAL(8,2), code VARCHAR(9))")
	dir := t.TempDir()
	var packed bytes.Buffer
	out := gzip.NewWriter(&packed)
	_, err := out.Write([]byte("id;sum;code\n1;1250,50;1,5\n2;1.250;1.250\n"))
	require.NoError(t, errors.Join(err, out.Close(), os.WriteFile(filepath.Join(dir, "sums.csv.gz"), packed.Bytes(), 0o600),
		os.Mkdir(filepath.Join(dir, "dt=1"), 0o700), os.WriteFile(filepath.Join(dir, "dt=1", "sums.csv"), []byte("id\n3\n"), 0o600)))

	refused := testbed.Run(t, testbed.Command(t, "job", "run", importJob(t, server, "csv://"+dir, "local", "").Path))
	require.NotZero(t, refused.ExitCode)
	require.Contains(t, refused.Stderr, "dt=1/sums.csv")
	run(t, importJob(t, server, "csv://"+dir+"?ignore=dt=1", "local", ""), 2, 2, 0)
	require.Equal(t, "1250.50 1,5|1250.00 1.250", server.Value(t, "SELECT GROUP_CONCAT(sum, ' ', code ORDER BY id SEPARATOR '|') FROM local.sums"))
}
