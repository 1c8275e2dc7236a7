package decode_test

import (
	"slices"
	"testing"

	"github.com/stretchr/testify/require"

	"binraft/applier/connector/mysql/binlog/decode"
	"binraft/applier/model"
)

// row reads "?" as an absent value.
func row(texts ...string) model.Row {
	values := make(model.Row, len(texts))
	for i, text := range texts {
		if text != "?" {
			values[i] = model.Of(text)
		}
	}
	return values
}

func testImages(t *testing.T, s *server) {
	s.exec(t, "CREATE TABLE images (id INT PRIMARY KEY, a INT, b BLOB, c INT, more INT AS (a + 1) STORED) PARTITION BY HASH (id) PARTITIONS 2", "SET binlog_row_image = MINIMAL")
	changes := s.changes(t, "INSERT images (id, a, b) VALUES (1, 1, 'b')", "UPDATE images SET a = 2, c = NULL",
		"SET binlog_row_image = NOBLOB", "UPDATE images SET c = 5", "UPDATE images SET id = 2", "SET binlog_row_image = MINIMAL", "DELETE FROM images")
	require.Len(t, changes, 5)
	require.Equal(t, row("1", "1", "b", "?", "2"), changes[0].After)
	require.Equal(t, row("1", "?", "?", "?", "?"), changes[1].Before)
	require.Equal(t, model.Row{model.Of("1"), model.Of("2"), {}, {Kind: model.Null}, model.Of("3")}, changes[1].After)
	require.Equal(t, row("1", "2", "?", "5", "3"), changes[2].After)
	require.Equal(t, row("1", "2", "?", "5", "3"), changes[3].Before)
	require.Equal(t, model.Of("2"), changes[3].After[0])
	require.Equal(t, row("2", "?", "?", "?", "?"), changes[4].Before)
	require.Nil(t, changes[4].After)

	s.exec(t, "CREATE TABLE derived (a INT, b INT, id INT AS (a + 1) STORED PRIMARY KEY)", "INSERT derived (a) VALUES (1)")
	changes = s.changes(t, "UPDATE derived SET b = 7", "UPDATE derived SET a = 5")
	require.Equal(t, model.Of("2"), changes[0].After[2])
	require.Equal(t, model.Of("6"), changes[1].After[2])
}

func testCascades(t *testing.T, s *server) {
	s.exec(t, "CREATE TABLE parent (id INT PRIMARY KEY)", "CREATE TABLE child (id INT PRIMARY KEY, FOREIGN KEY (id) REFERENCES parent (id) ON DELETE CASCADE)",
		"INSERT parent VALUES (1), (2)", "INSERT child VALUES (1), (2)")
	changes := s.changes(t, "DELETE FROM parent WHERE id = 1")
	childIsLogged := slices.ContainsFunc(changes, func(c model.Change) bool { return c.Table.Name.Table == "child" })
	require.Equal(t, s.conn.AtLeast(9, 6, 0), childIsLogged)
	for _, change := range changes {
		require.Equal(t, !childIsLogged, change.Cascades)
	}
	require.False(t, s.changes(t, "SET foreign_key_checks = 0", "DELETE FROM parent")[0].Cascades)
}

func testVersionOne(t *testing.T, s *server) {
	const toFirst, extraInfoAt = 30 - 23, 8
	s.exec(t, "CREATE TABLE first (id INT PRIMARY KEY, a TEXT)")
	events := s.logged(t, "INSERT first VALUES (1, 'a'), (2, NULL)", "UPDATE first SET a = 'b'", "DELETE FROM first")
	want := s.decoded(t, events)
	require.Len(t, want, 6)
	for i := range events {
		events[i].kind -= toFirst
		events[i].body = slices.Delete(events[i].body, extraInfoAt, extraInfoAt+2)
	}
	require.Equal(t, want, s.decoded(t, events))
}

func testFunctionalIndexes(t *testing.T, s *server) {
	s.exec(t, "CREATE TABLE functional (id INT PRIMARY KEY, j JSON, KEY ((id + 1)), KEY ((CAST(j->'$.a' AS CHAR(9) ARRAY))), KEY ((CAST(j->'$.b' AS DECIMAL(5,2) ARRAY))))",
		"ALTER TABLE functional ADD later INT")
	s.requireRoundTrip(t, "functional", `INSERT functional VALUES (1, '{"a": ["x"], "b": [1.5]}', 2), (2, NULL, 3)`)
}

func testWrongDefinition(t *testing.T, s *server) {
	s.exec(t, "CREATE TABLE drift (id INT PRIMARY KEY, name VARCHAR(10), price DECIMAL(8,2))")
	event := s.logged(t, "INSERT drift VALUES (1, 'a', 1)")[0]
	for alter, want := range map[string]string{
		"MODIFY id BIGINT":          "column id of d.drift is int in the log, and bigint in its definition",
		"MODIFY name VARCHAR(11)":   "column name of d.drift is varchar(10) in the log, and varchar(11)",
		"MODIFY price DECIMAL(8,3)": "column price of d.drift is decimal(8,2) in the log",
		"ADD more INT":              "the log lacks column more",
		"DROP price":                "3 columns in the log, and 2 in its definition",
	} {
		s.exec(t, "DROP TABLE IF EXISTS drifted", "CREATE TABLE drifted LIKE drift", "ALTER TABLE drifted "+alter)
		_, err := decode.NewRows(event.tableMap, s.table(t, "drifted"))
		require.ErrorContains(t, err, want)
	}
}
