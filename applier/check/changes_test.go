package check

import (
	"testing"

	"github.com/stretchr/testify/require"

	"binraft/applier/model"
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
