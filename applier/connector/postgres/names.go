package postgres

import (
	"context"
	"crypto/sha256"
	"fmt"
	"slices"
	"strings"
	"unicode/utf8"

	"binraft/applier/model"
)

// maxNameBytes is where PostgreSQL cuts an identifier.
const maxNameBytes = 63

// Identifier returns the name that PostgreSQL has for a MySQL name: the same, or
// for one over 63 bytes its start and a hash of the whole.
func Identifier(name string) string {
	if len(name) <= maxNameBytes {
		return name
	}
	sum := sha256.Sum256([]byte(name))
	suffix := fmt.Sprintf("_%x", sum[:4])
	end := maxNameBytes - len(suffix)
	for end > 0 && !utf8.RuneStart(name[end]) {
		end--
	}
	return name[:end] + suffix
}

// schemaName is Identifier for a schema. A name that PostgreSQL keeps for its own gets a leading underscore.
func schemaName(name string) string {
	if strings.HasPrefix(name, "pg_") || name == "information_schema" {
		name = "_" + name
	}
	return Identifier(name)
}

// columnName is Identifier for a column. The name of a system column is put in capitals,
// which no other column of the table can have, as MySQL ignores the case of columns.
func columnName(name string) string {
	if slices.Contains([]string{"tableoid", "xmin", "cmin", "xmax", "cmax", "ctid"}, name) {
		return strings.ToUpper(name)
	}
	return Identifier(name)
}

// OwnName is a table's name as PostgreSQL has it.
func OwnName(name model.Name) model.Name {
	return model.Name{Schema: schemaName(name.Schema), Table: Identifier(name.Table)}
}

// quote returns a name's Identifier as SQL.
func quote(name string) string { return `"` + strings.ReplaceAll(Identifier(name), `"`, `""`) + `"` }

func quoteSchema(name string) string { return quote(schemaName(name)) }
func quoteColumn(name string) string { return quote(columnName(name)) }

// QuoteName returns a table's name as SQL.
func QuoteName(name model.Name) string { return quoteSchema(name.Schema) + "." + quote(name.Table) }

// CheckNames is WriterParts.CheckNames. It also logs each name that PostgreSQL has otherwise than the source, once.
func (w *Writer) CheckNames(_ context.Context, tables []*model.Table) error {
	schemas, names := map[string]string{}, map[model.Name]model.Name{}
	for _, table := range tables {
		name, own := table.Name, OwnName(table.Name)
		if other, taken := schemas[own.Schema]; taken && other != name.Schema {
			return fmt.Errorf("the schemas %s and %s would both be %s: rename one with a rule's `to`, or exclude it", other, name.Schema, quote(own.Schema))
		} else if other, taken := names[own]; taken && other != name {
			return fmt.Errorf("%s and %s would both be %s: rename one with a rule's `to`, or exclude it", other, name, QuoteName(name))
		}
		schemas[own.Schema], names[own] = name.Schema, name
		w.reportName("schema "+name.Schema, name.Schema, own.Schema)
		w.reportName("table "+name.String(), name.Table, own.Table)
		for _, column := range table.Columns {
			if own := columnName(column.Name); own != column.Name {
				if table.Index(own) >= 0 && !strings.EqualFold(own, column.Name) {
					return fmt.Errorf("the columns %s and %s of %s would both be %s: rename one with a rule", column.Name, own, name, quote(own))
				}
				w.reportName("column "+column.Name+" of "+name.String(), column.Name, own)
			}
		}
	}
	return nil
}

func (w *Writer) reportName(what, name, own string) {
	if name == own {
		return
	}
	if _, reported := w.reportedNames.LoadOrStore(what, true); !reported {
		w.log.Warnf("%s is %s in PostgreSQL, which does not allow the source's name", what, quote(own))
	}
}

// holderSQL finds what has a name in a schema, and tells whether it is only a part of a table: an index, or the sequence of
// a column. The type of a table's arrays is left out, as PostgreSQL renames that by itself.
const holderSQL = `
SELECT pg_describe_object(class, oid, 0), part
FROM (
  SELECT c.tableoid, c.oid, relkind IN ('i', 'I') OR relkind = 'S' AND EXISTS (
      SELECT FROM pg_depend WHERE classid = c.tableoid AND objid = c.oid AND refclassid = c.tableoid AND deptype IN ('a', 'i'))
    FROM pg_class c JOIN pg_namespace n ON n.oid = relnamespace WHERE nspname = $1::text AND relname = $2::text AND relkind NOT IN ('r', 'p', 'f')
  UNION ALL SELECT t.tableoid, t.oid, false
    FROM pg_type t JOIN pg_namespace n ON n.oid = typnamespace WHERE nspname = $1 AND typname = $2 AND typrelid = 0 AND typcategory <> 'A'
) holder(class, oid, part)`

// makeWay frees a name for a table. In PostgreSQL indexes, sequences, views and types share their names with tables, and
// an index or a sequence is named after its own table, as t_pkey is. It gives way, since nothing refers to it by name.
func (c *Conn) makeWay(ctx context.Context, name model.Name) error {
	own := OwnName(name)
	rows, err := c.Query(ctx, holderSQL, own.Schema, own.Table)
	if err != nil || len(rows) == 0 {
		return err
	}
	holder, isPart := rows[0][0].Text, rows[0][1].Text == "t"
	if !isPart {
		return fmt.Errorf("the %s has its name in PostgreSQL: rename that, or give the table another name with a rule's `to`", holder)
	}
	free, err := c.freeName(ctx, name.Schema, own.Table)
	if err != nil {
		return err
	}
	// ALTER TABLE renames a relation of any kind.
	if err := c.Exec(ctx, "ALTER TABLE "+QuoteName(name)+" RENAME TO "+quote(free)); err != nil {
		return fmt.Errorf("the %s has its name in PostgreSQL, and cannot be renamed: %w", holder, err)
	}
	if c.log != nil {
		c.log.Warnf("the %s is now %s, as the table %s needs its name", holder, quote(free), name)
	}
	return nil
}
