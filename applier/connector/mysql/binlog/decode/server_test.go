package decode_test

import (
	"cmp"
	"os"
	"path/filepath"
	"slices"
	"testing"

	"github.com/stretchr/testify/require"

	"binraft/applier/connector/mysql/binlog/decode"
	"binraft/applier/connector/mysql/catalog"
	"binraft/applier/connector/mysql/read"
	"binraft/applier/endpoint"
	"binraft/applier/model"
	"binraft/internal/mysql/binlog"
	"binraft/internal/mysql/client"
	"binraft/internal/mysql/sqllex"
	"binraft/internal/test/testbed"
)

// TestAgainstMySQL runs on the version in BINRAFT_TEST_MYSQL, if that is set.
func TestAgainstMySQL(t *testing.T) {
	mysql := testbed.StartMySQL(t, testbed.MySQLOptions{Version: cmp.Or(os.Getenv("BINRAFT_TEST_MYSQL"), testbed.MySQL84),
		Flags: []string{"--default-time-zone=+05:30"}})
	mysql.Exec(t, "CREATE DATABASE d CHARACTER SET utf8mb4")
	url := endpoint.URL{Hosts: []string{mysql.Addr}, User: testbed.AdminUser, Password: testbed.AdminPassword}
	reader, err := read.Open(t.Context(), url, 1)
	require.NoError(t, err)
	t.Cleanup(reader.Close)
	for _, test := range []struct {
		name  string
		major int
		run   func(*testing.T, *server)
	}{
		{"every type", 5, testTypes}, {"documents", 5, testDocuments}, {"documents of many shapes", 8, testDocumentShapes},
		{"partial images", 5, testImages}, {"partial JSON", 8, testPartialJSON}, {"cascades", 5, testCascades},
		{"first version of the events", 5, testVersionOne}, {"functional indexes", 8, testFunctionalIndexes},
		{"a wrong definition", 5, testWrongDefinition}, {"full metadata", 8, testFullMetadata},
	} {
		conn, err := client.ConnectBulk(t.Context(), url.Endpoints()[0])
		require.NoError(t, err)
		require.NoError(t, conn.Exec("USE d"))
		if conn.AtLeast(test.major, 0, 0) {
			t.Run(test.name, func(t *testing.T) { test.run(t, &server{mysql, conn, reader}) })
		}
		conn.Quit()
	}
}

type server struct {
	mysql  *testbed.MySQL
	conn   *client.Bulk
	reader *read.Reader
}

func (s *server) exec(t *testing.T, statements ...string) {
	t.Helper()
	for _, statement := range statements {
		_, err := s.conn.Run([]byte(statement))
		require.NoError(t, err, "%.2000s", statement)
	}
}

func (s *server) table(t *testing.T, name string) *model.Table {
	t.Helper()
	table, err := catalog.LoadTable(s.conn, model.Name{Schema: "d", Table: name})
	require.NoError(t, err)
	require.Empty(t, table.Unknown)
	return table
}

func (s *server) texts(t *testing.T, query string) (texts []string) {
	t.Helper()
	require.NoError(t, s.conn.Scan(query, func(row [][]byte) error {
		for _, value := range row {
			texts = append(texts, string(value))
		}
		return nil
	}))
	return texts
}

// rowsEvent is the body of an event, with that of its table map.
type rowsEvent struct {
	tableMap *decode.TableMap
	kind     binlog.Type
	body     []byte
}

// logged returns the rows events of the statements.
func (s *server) logged(t *testing.T, statements ...string) (events []rowsEvent) {
	t.Helper()
	const tableMap = 19
	s.exec(t, "FLUSH BINARY LOGS")
	s.exec(t, statements...)
	files, err := filepath.Glob(filepath.Join(s.mysql.DataDir, "binlog.0*"))
	require.NoError(t, err)
	data, err := os.ReadFile(slices.Max(files))
	require.NoError(t, err)
	maps := map[uint64]*decode.TableMap{}
	for data = data[binlog.FirstOffset:]; len(data) > 0; data = data[binlog.Event(data).Size():] {
		event := binlog.Event(data)
		if body := data[binlog.HeaderSize : event.Size()-binlog.ChecksumSize]; event.Type() == tableMap {
			m, err := decode.ParseTableMap(body)
			require.NoError(t, err)
			maps[m.ID] = m
		} else if decode.IsRows(event.Type()) {
			events = append(events, rowsEvent{maps[decode.TableID(body)], event.Type(), body})
		}
	}
	return events
}

func (s *server) decoded(t *testing.T, events []rowsEvent) (changes []model.Change) {
	t.Helper()
	tables := map[model.Name]*model.Table{}
	for _, event := range events {
		name := event.tableMap.Name
		if tables[name] == nil {
			tables[name] = s.table(t, name.Table)
		}
		rows, err := decode.NewRows(event.tableMap, tables[name])
		require.NoError(t, err)
		changes, err = rows.Append(changes, event.kind, event.body)
		require.NoError(t, err)
	}
	return changes
}

func (s *server) changes(t *testing.T, statements ...string) []model.Change {
	t.Helper()
	return s.decoded(t, s.logged(t, statements...))
}

// inserted returns the rows that the statements log.
func (s *server) inserted(t *testing.T, statements ...string) (rows []model.Row) {
	t.Helper()
	for _, change := range s.changes(t, statements...) {
		require.Nil(t, change.Before)
		rows = append(rows, change.After)
	}
	return rows
}

func (s *server) read(t *testing.T, name string) (rows []model.Row) {
	t.Helper()
	require.NoError(t, s.reader.Read(t.Context(), s.table(t, name), "", func(page endpoint.Page) error {
		rows = append(rows, page.Rows...)
		return nil
	}))
	return rows
}

func requireSameRows(t *testing.T, table *model.Table, want, got []model.Row) {
	t.Helper()
	require.Len(t, got, len(want))
	for n := range want {
		for i, column := range table.Columns {
			require.Equal(t, want[n][i], got[n][i], "row %s, column %s", want[n][0].Text, column.Name)
		}
	}
}

// requireRoundTrip fills a table, and requires the same values from its log, from reading it, and
// from the log of a copy that is written with them in strict mode. It returns them.
func (s *server) requireRoundTrip(t *testing.T, name string, inserts ...string) []model.Row {
	t.Helper()
	table, rows := s.table(t, name), s.inserted(t, inserts...)
	require.NotEmpty(t, rows)
	requireSameRows(t, table, rows, s.read(t, name))

	s.exec(t, "CREATE TABLE "+name+"_copy LIKE "+name, "SET sql_mode = 'STRICT_ALL_TABLES,ALLOW_INVALID_DATES'")
	var names, values []byte
	for n, row := range rows {
		opening := ",("
		for i, column := range table.Columns {
			if column.Generated != "" {
				continue
			} else if n == 0 {
				names = append(append(names, ','), sqllex.QuoteName(column.Name)...)
			}
			values, opening = column.AppendSQL(append(values, opening...), row[i]), ","
		}
		values = append(values, ')')
	}
	requireSameRows(t, table, rows, s.inserted(t, "INSERT "+name+"_copy ("+string(names[1:])+") VALUES "+string(values[1:])))
	s.exec(t, "SET sql_mode = ''")
	return rows
}
