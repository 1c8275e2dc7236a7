package onlineddl

import (
	"context"
	"slices"
	"strings"

	"binraft/applier/connector/mysql/catalog"
	"binraft/applier/engine/pipeline"
	"binraft/applier/model"
	"binraft/applier/rules"
)

// UnderWay returns the working tables of the changes that a tool is making as a job begins. The job has not seen
// their ghosts filled, so it will resync each table at its swap. Without a sign of the tool, a table is an ordinary one.
func UnderWay(ctx context.Context, src *pipeline.Source, tables *catalog.Catalog) (working []model.Name, err error) {
	var ghosts, others []model.Name
	for _, table := range tables.Tables() {
		role, bases := rules.WorkingTable(table.Name)
		if !slices.ContainsFunc(bases, func(base model.Name) bool { return tables.Table(base) != nil && src.Rules.Selects(base) }) {
			continue
		} else if role == rules.Ghost {
			ghosts = append(ghosts, table.Name)
		} else if role == rules.Records {
			others = append(others, table.Name)
		}
	}
	if len(ghosts) == 0 {
		return nil, nil
	}
	objects, err := src.Reader.Live.Objects(ctx, func(schema string) bool {
		return slices.ContainsFunc(ghosts, func(ghost model.Name) bool { return ghost.Schema == schema })
	})
	for _, ghost := range ghosts {
		records := slices.DeleteFunc(slices.Clone(others), func(name model.Name) bool {
			_, bases := rules.WorkingTable(name)
			return !slices.ContainsFunc(bases, func(base model.Name) bool { return isGhostOf(ghost, base) })
		})
		if len(records) > 0 || slices.ContainsFunc(objects, func(o catalog.Object) bool {
			return o.Kind == "trigger" && isGhostOf(ghost, model.Name{Schema: o.Name.Schema, Table: o.Table}) && strings.Contains(o.SQL, ghost.Table)
		}) {
			working = append(append(working, ghost), records...)
		}
	}
	return working, err
}
