package check

import (
	"context"

	"binraft/applier/connector/mysql/binlog"
	"binraft/applier/connector/mysql/catalog"
	"binraft/applier/model"
	"binraft/applier/rules"
	"binraft/internal/mysql/client"
)

// addDependencies notes the tables from which a table's rows follow: the parents whose
// changes cascade to it, and those that its rule looks up. They may be outside the job.
func (p *plan) addDependencies(ctx context.Context, from *origin, place int, table *model.Table, lookups []rules.Lookup) error {
	self := sourceTable{place, table.Name}
	for _, key := range table.ForeignKeys {
		if parent := (sourceTable{place, key.Parent}); key.Cascades() {
			p.children[parent] = append(p.children[parent], dependent{self, key.ParentColumns})
			if err := p.addOutside(ctx, from, parent); err != nil {
				return err
			}
		}
	}
	for _, lookup := range lookups {
		read := sourceTable{place, lookup.Table}
		p.readers[read.folded()] = append(p.readers[read.folded()], dependent{self, lookup.Columns})
		if err := p.addOutside(ctx, from, read); err != nil {
			return err
		}
	}
	return nil
}

// addOutside notes a table that is not one of the job's, and in turn those that cascade to it.
func (p *plan) addOutside(ctx context.Context, from *origin, name sourceTable) error {
	if _, known := p.outside[name]; known || p.selected[name] {
		return nil
	}
	var table *model.Table
	err := from.server.do(ctx, func(conn *client.Bulk) (err error) {
		table, err = catalog.LoadTable(conn, name.name)
		return err
	})
	switch {
	case err != nil:
		return err
	case table == nil || table.Unknown != "":
		p.outside[name] = nil
		return nil
	}
	// The server may spell the name in another case than a rule does.
	if name.name = table.Name; p.selected[name] || p.outside[name] != nil {
		return nil
	}
	p.outside[name] = table
	return p.addDependencies(ctx, from, name.source, table, nil)
}

// watchOutside widens what a stream decodes to the tables that changes.watched has.
func (c *changes) watchOutside(config binlog.Config) binlog.Config {
	schemas := map[string]bool{}
	for name, table := range c.watched {
		if name.source != config.Source {
			continue
		}
		if schemas[name.name.Schema] = true; config.Catalog.Table(name.name) == nil {
			config.Catalog = config.Catalog.With(table)
		}
	}
	selectsSchema, selects := config.Schemas, config.Selects
	config.Schemas = func(schema string) bool { return schemas[schema] || selectsSchema(schema) }
	config.Selects = func(name model.Name) bool { return c.watched[sourceTable{config.Source, name}] != nil || selects(name) }
	return config
}
