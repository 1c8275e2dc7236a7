package check

import (
	"testing"

	"github.com/stretchr/testify/require"

	"binraft/applier/jobfile"
	"binraft/applier/model"
	"binraft/applier/rules"
)

func TestACascadePassesATableThatIsMarkedAlready(t *testing.T) {
	named := func(table string) sourceTable { return sourceTable{name: model.Name{Schema: "s", Table: table}} }
	parent, child, grandchild := named("parent"), named("child"), named("grandchild")
	p := &plan{children: map[sourceTable][]dependent{parent: {{table: child}}, child: {{table: grandchild}, {table: child}}}}
	c := newChanges()
	c.tables[child] = true
	c.addChange(p, 0, &model.Change{Table: &model.Table{Name: parent.name}, Before: model.Row{}, Cascades: true})
	require.True(t, c.tables[grandchild])
}

func TestAWriteWithoutRowsMarksItsTableAndWhatFollowsFromIt(t *testing.T) {
	named := func(table string) sourceTable { return sourceTable{name: model.Name{Schema: "s", Table: table}} }
	written, child, reader := named("written"), named("child"), named("reader")
	selection, err := rules.New(t.Context(), &jobfile.Job{Tables: []string{"s.*"}, Sources: []jobfile.Source{{}}}, 0)
	require.NoError(t, err)
	p := &plan{children: map[sourceTable][]dependent{written: {{table: child}}},
		readers: map[sourceTable][]dependent{written: {{table: reader}}}}
	c := newChanges()
	require.True(t, c.addRowless(p, 0, []model.Name{written.name}, selection))
	require.Equal(t, map[sourceTable]bool{written: true, child: true}, c.tables)
	require.True(t, c.outdated[reader])
	require.Positive(t, c.transactions)
}
