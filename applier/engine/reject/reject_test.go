package reject

import (
	"errors"
	"testing"

	"github.com/stretchr/testify/require"

	"binraft/applier/endpoint"
	"binraft/applier/jobfile"
	"binraft/applier/model"
	"binraft/applier/rules"
)

func TestUnreadableInputShowsNothingWithheld(t *testing.T) {
	table := &model.Table{Name: model.Name{Schema: "s", Table: "t"}, Columns: []model.Column{{ID: 1, Name: "id", Type: "int"}, {ID: 2, Name: "pin", Type: "int"}}}
	reject := func(byKey bool, columns ...jobfile.ColumnRule) (Line, error) {
		selection, err := rules.New(t.Context(), &jobfile.Job{Sources: []jobfile.Source{{}}, Rules: []jobfile.Rule{{Table: "s.t", Columns: columns}}}, 0)
		require.NoError(t, err)
		route, err := selection.Bind(table)
		require.NoError(t, err)
		_, cause := table.Columns[1].Parse("secret")
		return Input(route, endpoint.BadRow{Place: "place", PlacedByKey: byKey, Text: "1,secret", Cause: cause}, "ordinal")
	}
	line, cause := reject(false)
	require.Equal(t, "1,secret", line.Text)
	require.ErrorContains(t, cause, "secret")

	line, cause = reject(false, jobfile.ColumnRule{Name: "pin"})
	require.Equal(t, Line{Table: "s.t", Place: "place"}, line)
	require.ErrorContains(t, cause, "column pin (int) cannot hold …")
	line, _ = reject(true, jobfile.ColumnRule{Name: "pin"})
	require.Equal(t, "ordinal", line.Place)
}

func TestThePartThatABadRowBlames(t *testing.T) {
	for cause, part := range map[string]string{
		"table s.t, row id = 1: shard_by gives NULL":   "shard_by",
		"table s.t, row id = 1: where: cannot compare": "where",
		"Data too long for column 'My Note' at row 1":  "column my note",
		`column born (date) cannot hold "0000-00-00"`:  "column born",
	} {
		require.Equal(t, []string{part}, stopAtRow("s.t", errors.New(cause)).Parts)
	}
}
