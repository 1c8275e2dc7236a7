package applier

import (
	"testing"

	"github.com/stretchr/testify/require"

	"binraft/applier/endpoint"
	"binraft/applier/jobfile"
	"binraft/applier/model"
	"binraft/applier/rules"
)

func TestUnreadableInputShowsNothingWithheld(t *testing.T) {
	table := &model.Table{Name: model.Name{Schema: "s", Table: "t"}, Columns: []model.Column{{ID: 1, Name: "id", Type: "int"}, {ID: 2, Name: "pin", Type: "int"}}}
	reject := func(byKey bool, columns ...jobfile.ColumnRule) (rejected, error) {
		selection, err := rules.New(t.Context(), &jobfile.Job{Sources: []jobfile.Source{{}}, Rules: []jobfile.Rule{{Table: "s.t", Columns: columns}}}, 0)
		require.NoError(t, err)
		route, err := selection.Bind(table)
		require.NoError(t, err)
		_, cause := table.Columns[1].Parse("secret")
		return rejectedInput(route, endpoint.BadRow{Place: "place", PlacedByKey: byKey, Text: "1,secret", Cause: cause}, "ordinal")
	}
	line, cause := reject(false)
	require.Equal(t, "1,secret", line.Text)
	require.ErrorContains(t, cause, "secret")

	line, cause = reject(false, jobfile.ColumnRule{Name: "pin"})
	require.Equal(t, rejected{Table: "s.t", Place: "place"}, line)
	require.ErrorContains(t, cause, "column pin (int) cannot hold …")
	line, _ = reject(true, jobfile.ColumnRule{Name: "pin"})
	require.Equal(t, "ordinal", line.Place)
}
