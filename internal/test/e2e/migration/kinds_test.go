package migration

import (
	"os"
	"path/filepath"
	"regexp"
	"testing"

	"github.com/stretchr/testify/require"

	"binraft/internal/test/testbed"
)

// runKinds runs the scripts of every kind of value, key, transaction and DDL, all as rows: a resync would hide a fault of the replay.
func runKinds(t *testing.T, source *testbed.MySQL) {
	t.Helper()
	statementFormat := regexp.MustCompile(`SET binlog_format = STATEMENT;`)
	for _, name := range []string{"types", "keys", "transactions", "schema"} {
		script, err := os.ReadFile(filepath.Join("..", "testdata", name+".sql"))
		require.NoError(t, err)
		path := filepath.Join(t.TempDir(), name+".sql")
		require.NoError(t, os.WriteFile(path, statementFormat.ReplaceAll(script, nil), 0o600))
		source.ExecFile(t, path)
	}
	source.Exec(t, "CREATE DATABASE images", "USE images", "SET sql_generate_invisible_primary_key = ON",
		"CREATE TABLE unseen (v INT, secret INT INVISIBLE DEFAULT 5, twice INT AS (v * 2) STORED UNIQUE)",
		"SET sql_generate_invisible_primary_key = OFF",
		"CREATE TABLE notes (id INT PRIMARY KEY, u VARCHAR(9) UNIQUE, body TEXT, doc JSON, seen TIMESTAMP(6) DEFAULT NOW(6) ON UPDATE NOW(6))",
		"CREATE TABLE twins (word VARCHAR(9), doc JSON, mood ENUM('up'))",
		"INSERT INTO unseen (v, secret) VALUES (1, 7), (2, 8)", "UPDATE unseen SET v = v + 10",
		"INSERT INTO notes (id, u, body, doc) VALUES (1, 'a', 'one', JSON_OBJECT('k', 1, 'pad', REPEAT('x', 500))), (2, 'b', 'two', NULL)",
		"INSERT IGNORE INTO twins VALUES ('same', '[1.5]', 'no'), ('SAME', '[1.5]', 'no'), ('same ', '[1.5]', 'no')",
		"DELETE FROM twins WHERE BINARY word = 'SAME'", "UPDATE twins SET doc = NULL WHERE BINARY word = 'same '",
		"SET binlog_row_image = MINIMAL, binlog_row_value_options = PARTIAL_JSON",
		"INSERT INTO notes (id) VALUES (3)", "UPDATE notes SET u = NULL WHERE id = 1", "UPDATE notes SET u = 'A' WHERE id = 2",
		"UPDATE notes SET doc = JSON_REPLACE(doc, '$.k', 2.50) WHERE id = 1", "UPDATE notes SET id = 9 WHERE id = 2", "DELETE FROM notes WHERE id = 3",
		"SET binlog_row_image = NOBLOB", "UPDATE notes SET u = 'c' WHERE id = 9", "UPDATE unseen SET secret = 0 LIMIT 1",
		"ALTER TABLE notes ADD born DATETIME(6) DEFAULT NOW(6)",
		"CREATE FUNCTION half(n INT) RETURNS INT DETERMINISTIC RETURN n DIV 2")
}

func TestEveryKindArrivesEqual(t *testing.T) {
	t.Parallel()
	testEveryKindArrivesEqual(t, "transaction")
}

// testEveryKindArrivesEqual streams in both consistency modes, and copies in the given one.
func testEveryKindArrivesEqual(t *testing.T, copyBy string) {
	b := startBed(t, 1)
	schemas := []string{"edges", "ordering", "shapes", "evolving", "images"}
	newJob := func(name, consistency string) *testbed.Job {
		return testbed.NewJob(t, "name: %s\nsource: {url: %q, binlog: %q}\ntables: ['*.*']\ntarget: {url: %q}\nconsistency: %s\n",
			name, b.source.URL(), b.cluster.BinlogURL(), b.target.URL(), consistency)
	}
	// The streaming jobs start on an empty source and stop, so no early row fits the definitions of the day they resume.
	jobs := map[string]*testbed.Job{"copy by " + copyBy: newJob("copy_"+copyBy, copyBy)}
	for _, consistency := range []string{"transaction", "row"} {
		jobs["stream by "+consistency] = newJob("stream_"+consistency, consistency)
		jobs["stream by "+consistency].RunUntil(t, b.source.Commit(t, "CREATE USER "+consistency+"_reader"))
	}
	runKinds(t, b.source)
	for name, job := range jobs {
		t.Run(name, func(t *testing.T) {
			for _, schema := range schemas {
				b.target.Exec(t, "DROP DATABASE IF EXISTS "+schema)
			}
			b.finish(t, job, schemas...)
			require.Equal(t, "3", b.target.Value(t, "SELECT images.half(7)"))
			require.Equal(t, "0", b.target.Value(t, "SELECT COUNT(*) FROM information_schema.triggers WHERE trigger_schema = 'evolving'"))
			require.Contains(t, job.Log(), "left out: trigger")
			for _, query := range []string{"SELECT GROUP_CONCAT(JSON_TYPE(doc -> '$.k')) FROM images.notes",
				"SELECT GROUP_CONCAT(column_name, column_type, extra ORDER BY table_name, ordinal_position) FROM information_schema.columns WHERE table_schema = 'images'"} {
				require.Equal(t, b.source.Value(t, query), b.target.Value(t, query), query)
			}
		})
	}
}
