package catalog

import "maps"

// Merge returns the catalog with the tables of another. A schema whose default the other knows is taken from there alone.
func (c *Catalog) Merge(other *Catalog) *Catalog {
	next := c.clone()
	for schema := range other.collations {
		next = next.WithoutSchema(schema)
	}
	maps.Copy(next.collations, other.collations)
	maps.Copy(next.views, other.views)
	for _, table := range other.tables {
		next.tables[next.Fold(table.Name)] = table
	}
	return next
}
