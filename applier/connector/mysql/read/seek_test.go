package read_test

import (
	"strings"
	"testing"

	"github.com/sirupsen/logrus"
	"github.com/stretchr/testify/require"

	"binraft/applier/connector/mysql/read"
	"binraft/applier/endpoint"
	"binraft/applier/model"
)

// requireSeeks leaves two tasks of a table, whose rows are given in its key's order, and asks a snapshot which rows those hold.
func requireSeeks(t *testing.T, s *server, table *model.Table, rows []model.Row) {
	t.Helper()
	snapshot, err := s.reader.Pin(t.Context(), []model.Name{table.Name}, 1, logrus.New())
	require.NoError(t, err)
	defer snapshot.Close()
	after := func(i int) string {
		cursor, _ := read.CursorsAround(table, rows[i])
		return string(cursor)
	}
	_, through := read.CursorsAround(table, rows[19])
	tasks := []endpoint.Cursor{endpoint.Cursor(strings.TrimSuffix(after(9), "/")) + through, endpoint.Cursor(after(39))}

	query, want, got := endpoint.Query{Table: table, Columns: table.Identity(), Tasks: tasks}, map[string]int{}, map[string]int{}
	var copied []model.Row
	for i, row := range rows {
		switch query.Keys = append(query.Keys, row.Pick(query.Columns)); {
		case 10 <= i && i < 20:
			want[row[0].Text] = 0
		case 40 <= i:
			want[row[0].Text] = 1
		default:
			want[row[0].Text], copied = endpoint.NoTask, append(copied, row)
		}
	}
	found, err := snapshot.Seek(t.Context(), query)
	require.NoError(t, err)
	for _, sought := range found {
		got[sought.Row[0].Text] = sought.Task
	}
	require.Equal(t, want, got, table.Columns[1].SQLType())

	query.Limit = 3
	found, err = snapshot.Seek(t.Context(), query)
	require.NoError(t, err)
	require.Len(t, found, query.Limit)

	gaps, err := snapshot.Outside(table, tasks)
	require.NoError(t, err)
	var pages []endpoint.Page
	for _, gap := range gaps {
		pages = append(pages, pagesOf(t, snapshot, table, gap)...)
	}
	require.Equal(t, firstColumn([]endpoint.Page{{Rows: copied}}), firstColumn(pages))
}
