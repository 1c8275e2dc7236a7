package postgres

import (
	"context"
	"encoding/json"
	"fmt"
	"slices"

	"binraft/applier/endpoint"
	"binraft/applier/model"
	"binraft/internal/mysql/grants"
)

// listedTable is a table, and its place among partitions or inheritance.
type listedTable struct {
	Name               model.Name
	Partition, Foreign bool
	// Ancestors has all that it is a partition or a child of, directly or not.
	Ancestors []model.Name
}

const listSQL = `
SELECT json_build_object('name', json_build_object('schema', nspname, 'table', relname), 'partition', relispartition, 'foreign', relkind = 'f',
  'ancestors', (
    WITH RECURSIVE up(oid) AS (
      SELECT inhparent FROM pg_inherits WHERE inhrelid = c.oid
      UNION SELECT inhparent FROM pg_inherits JOIN up ON inhrelid = up.oid)
    SELECT json_agg(json_build_object('schema', s.nspname, 'table', p.relname))
    FROM up JOIN pg_class p ON p.oid = up.oid JOIN pg_namespace s ON s.oid = p.relnamespace))
FROM pg_class c JOIN pg_namespace n ON n.oid = relnamespace
WHERE relkind IN ('r', 'p', 'f') AND nspname !~ '^pg_' AND nspname NOT IN ('information_schema', $1) ORDER BY nspname, relname`

func (c *Conn) listTables(ctx context.Context) (tables []listedTable, err error) {
	err = c.Each(ctx, listSQL, []string{model.OwnSchema}, func(values [][]byte) error {
		tables = append(tables, listedTable{})
		return json.Unmarshal(values[0], &tables[len(tables)-1])
	})
	return tables, err
}

// isExcluded recognizes a table that a selection leaves out by its own name, and not for its schema or because no pattern matches it.
func isExcluded(name model.Name, selected func(model.Name) bool) bool {
	return !selected(name) && (selected(model.Name{Schema: name.Schema, Table: name.Table + "\x00"}) || selected(model.Name{Schema: name.Schema, Table: "\x00"}))
}

// chooseTables returns the tables to read, so that each row of a selected table is read once, and notes the rows that would not be.
// A partitioned table has the rows of all its partitions. A child by inheritance is a table of its own, as it may have more columns and the same keys.
func (c *Conn) chooseTables(ctx context.Context, selected func(model.Name) bool, found *report) (chosen []model.Name, err error) {
	listed, err := c.listTables(ctx)
	if err != nil {
		return nil, err
	}
	var children, partitions []string
	for _, table := range listed {
		var parent *model.Name
		for i, ancestor := range table.Ancestors {
			if selected(ancestor) {
				parent = &table.Ancestors[i]
			}
		}
		switch {
		case table.Partition && parent != nil:
			if isExcluded(table.Name, selected) {
				partitions = append(partitions, fmt.Sprintf("%s (of %s)", table.Name, parent))
			}
		case table.Foreign && table.Ancestors == nil:
		case selected(table.Name):
			if !table.Partition || !slices.ContainsFunc(table.Ancestors, func(name model.Name) bool { return isExcluded(name, selected) }) {
				chosen = append(chosen, table.Name)
			}
		case parent != nil:
			if holds, err := c.mayHoldRows(ctx, table.Name); err != nil {
				return nil, err
			} else if holds {
				children = append(children, fmt.Sprintf("%s (of %s)", table.Name, parent))
			}
		}
	}
	if children != nil {
		found.refuse("rows of a selected table lie in children that inherit from it, and that the job leaves out: %s. "+
			"Select them in `tables`; a rule's `to` merges them into one table, and `where: \"false\"` drops their rows", grants.Some(children))
	}
	if partitions != nil {
		found.refuse("a partitioned table is read whole, so `exclude` cannot leave out %s: filter the rows with a rule's `where`, "+
			"or name the other partitions in `tables` in the place of their table", grants.Some(partitions))
	}
	return chosen, nil
}

// mayHoldRows is true for a table that the role cannot look into.
func (c *Conn) mayHoldRows(ctx context.Context, name model.Name) (bool, error) {
	described, err := c.mustDescribe(ctx, name)
	if err != nil || !described.readable() {
		return true, err
	}
	return c.finds(ctx, "SELECT FROM "+described.from())
}

// rewrittenSQL finds a table or a partition whose storage, in the snapshot's catalog, is no longer that which the name $3 reaches.
const rewrittenSQL = `
WITH RECURSIVE tree AS (
  SELECT c.oid, relfilenode FROM pg_class c JOIN pg_namespace n ON n.oid = relnamespace WHERE nspname = $1 AND relname = $2
  UNION ALL SELECT c.oid, c.relfilenode FROM tree JOIN pg_inherits ON inhparent = tree.oid JOIN pg_class c ON c.oid = inhrelid AND relispartition)
SELECT FROM tree WHERE relfilenode <> coalesce(pg_relation_filenode(oid), 0)
  OR oid <> $3::regclass AND oid NOT IN (SELECT relid FROM pg_partition_tree($3::regclass))`

// lockForSnapshot locks a table against DDL for the rest of the transaction, and makes sure that the snapshot still shows its rows:
// one that was rewritten or swapped since looks empty.
func (c *Conn) lockForSnapshot(ctx context.Context, l *Layout) error {
	if err := c.Exec(ctx, "SELECT FROM "+l.From+" LIMIT 0"); err != nil {
		return err
	}
	name := l.Table.Name
	rewritten, err := c.finds(ctx, rewrittenSQL, schemaName(name.Schema), Identifier(name.Table), QuoteName(name))
	if err == nil && rewritten {
		return endpoint.Retryable(fmt.Errorf("%s was rewritten or replaced after the job took its snapshot, and needs a new one", name))
	}
	return err
}
