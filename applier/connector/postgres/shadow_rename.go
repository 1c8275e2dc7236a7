package postgres

import (
	"context"
	"fmt"
	"slices"
	"strings"

	"binraft/applier/model"
)

// Each of these queries returns statements. Where there are two tables, $1 is the live one and $2 its shadow.
const (
	// revokeSQL leaves $1 to its owner.
	revokeSQL = `
SELECT DISTINCT format('REVOKE ALL ON %s FROM %s', oid::regclass, CASE grantee WHEN 0 THEN 'PUBLIC' ELSE grantee::regrole::text END)
FROM pg_class, aclexplode(relacl) WHERE oid = $1::regclass AND grantee <> relowner`

	// viewsSQL defines anew the views that read $1, which then read whatever table has that name. They keep their grants and their own dependents.
	viewsSQL = `
SELECT format('CREATE OR REPLACE VIEW %s%s AS %s', v.oid::regclass,
  (SELECT ' WITH (' || string_agg(format('%I = %L', option_name, option_value), ', ') || ')' FROM pg_options_to_table(v.reloptions)), pg_get_viewdef(v.oid))
FROM pg_class v WHERE v.oid IN (
  SELECT ev_class FROM pg_depend JOIN pg_rewrite r ON classid = r.tableoid AND objid = r.oid WHERE refclassid = v.tableoid AND refobjid = $1::regclass)
ORDER BY v.oid DESC`

	// ownerSQL comes first, as a sequence and the table that it belongs to must have one owner.
	ownerSQL = `
SELECT format('ALTER TABLE %s OWNER TO %s', s.oid::regclass, l.relowner::regrole)
FROM pg_class l, pg_class s WHERE l.oid = $1::regclass AND s.oid = $2::regclass AND l.relowner <> s.relowner`

	// inheritanceSQL passes on what LIKE does not: options, comments, serial sequences, and the grants on the table, its columns and its identities.
	inheritanceSQL = `
WITH columns AS (
  SELECT l.attnum AS old, s.attnum AS new, s.attname, l.attacl FROM pg_attribute l JOIN pg_attribute s USING (attname)
  WHERE l.attrelid = $1::regclass AND s.attrelid = $2::regclass AND l.attnum > 0 AND NOT l.attisdropped),
sequences AS (
  SELECT objid, refobjid, refobjsubid, deptype FROM pg_depend JOIN pg_sequence ON seqrelid = objid
  WHERE classid = 'pg_class'::regclass AND refclassid = 'pg_class'::regclass AND refobjid IN ($1::regclass, $2::regclass)),
grants(acl, target, part) AS (
  SELECT relacl, $2::regclass, '' FROM pg_class WHERE oid = $1::regclass
  UNION ALL SELECT attacl, $2::regclass, format(' (%I)', attname) FROM columns
  UNION ALL SELECT relacl, s.objid::regclass, '' FROM columns
    JOIN sequences l ON l.refobjid = $1::regclass AND l.refobjsubid = old
    JOIN sequences s ON s.refobjid = $2::regclass AND s.refobjsubid = new JOIN pg_class ON oid = l.objid)
SELECT format('GRANT %s%s ON %s TO %s%s', privilege_type, part, target, CASE grantee WHEN 0 THEN 'PUBLIC' ELSE grantee::regrole::text END,
  CASE WHEN is_grantable THEN ' WITH GRANT OPTION' END) FROM grants, aclexplode(acl)
UNION ALL SELECT format('ALTER SEQUENCE %s OWNED BY %s.%I', objid::regclass, $2::regclass, attname)
  FROM sequences JOIN columns ON refobjsubid = old WHERE refobjid = $1::regclass AND deptype = 'a'
UNION ALL SELECT format('ALTER TABLE %s SET (%s%I = %L)', $2::regclass, CASE c.oid WHEN l.reltoastrelid THEN 'toast.' END, option_name, option_value)
  FROM pg_class l JOIN pg_class c ON c.oid IN (l.oid, l.reltoastrelid), pg_options_to_table(c.reloptions) WHERE l.oid = $1::regclass
UNION ALL SELECT format('COMMENT ON TABLE %s IS %L', $2::regclass, obj_description($1::regclass, 'pg_class'))`
)

// partsSQL lists the indexes and identity sequences of a table, whose names are unique in a schema, with what makes one like another.
const partsSQL = `
SELECT x.relname, 'INDEX', concat(indisprimary, indisunique, substr(def, strpos(def, lead) + length(lead)))
FROM pg_index JOIN pg_class x ON x.oid = indexrelid JOIN pg_class t ON t.oid = indrelid, pg_get_indexdef(indexrelid) def, format('.%I USING ', t.relname) lead
WHERE indrelid = $1::regclass
UNION ALL SELECT relname, 'SEQUENCE', attname FROM pg_depend JOIN pg_class s ON s.oid = objid AND relkind = 'S'
  JOIN pg_attribute ON attrelid = refobjid AND attnum = refobjsubid
WHERE classid = 'pg_class'::regclass AND refclassid = 'pg_class'::regclass AND refobjid = $1::regclass AND deptype = 'i'
ORDER BY 1`

// part is a row of partsSQL.
type part struct{ name, kind, likeness string }

func (c *Conn) parts(ctx context.Context, table model.Name) (parts []part, err error) {
	rows, err := c.Query(ctx, partsSQL, QuoteName(table))
	for _, row := range rows {
		parts = append(parts, part{row[0].Text, row[1].Text, row[2].Text})
	}
	return parts, err
}

// succeed gives a shadow all that its table has, and then the table's place.
func (c *Conn) succeed(ctx context.Context, r *replacement) error {
	live, shadow := QuoteName(r.live.Name), QuoteName(r.Name)
	views, err := c.statements(ctx, viewsSQL, live)
	if err != nil {
		return err
	}
	// A wait for the shadow holds up no reader. The views are defined a first time only to lock them before the table, as readers do.
	if err := c.Exec(ctx, slices.Concat([]string{"LOCK " + shadow}, views, []string{"LOCK " + live})...); err != nil {
		return err
	}
	old, err := c.parts(ctx, r.live.Name)
	if err == nil {
		err = c.raiseLike(ctx, r.filled, r.live)
	}
	for _, query := range []string{ownerSQL, inheritanceSQL} {
		if err == nil {
			err = c.execEach(ctx, query, live, shadow)
		}
	}
	retired := model.Name{Schema: r.Name.Schema, Table: r.Name.Table + "_old"}
	for _, step := range [][2]model.Name{{r.live.Name, retired}, {r.Name, r.live.Name}} {
		if err == nil {
			err = c.rename(ctx, step[0], step[1])
		}
	}
	if err == nil {
		err = c.Exec(ctx, append(views, "DROP TABLE "+QuoteName(retired))...)
	}
	if err != nil {
		return err
	}
	return c.nameParts(ctx, r, old)
}

// nameParts gives the parts of a renamed shadow the names of the old table's, or else those that PostgreSQL would have given them.
func (c *Conn) nameParts(ctx context.Context, r *replacement, old []part) error {
	name := r.Table.Name
	parts, err := c.parts(ctx, name)
	if err != nil {
		return err
	}
	rename := func(p part, to string) error {
		return c.Exec(ctx, fmt.Sprintf("ALTER %s %s.%s RENAME TO %s", p.kind, quoteSchema(name.Schema), quoteExactly(p.name), quoteExactly(to)))
	}
	var unmatched []part
	for _, p := range parts {
		at := slices.IndexFunc(old, func(other part) bool { return other.kind == p.kind && other.likeness == p.likeness })
		if at < 0 {
			unmatched = append(unmatched, p)
			continue
		}
		if err := rename(p, old[at].name); err != nil {
			return err
		}
		old = slices.Delete(old, at, at+1)
	}
	for _, p := range unmatched {
		free, err := c.freeName(ctx, name.Schema, Identifier(name.Table)+strings.TrimPrefix(p.name, r.Name.Table))
		if err == nil {
			err = rename(p, free)
		}
		if err != nil {
			return err
		}
	}
	// PostgreSQL 18 names each NOT NULL after the table.
	return c.execEach(ctx, `SELECT format('ALTER TABLE %s RENAME CONSTRAINT %I TO %I', conrelid::regclass, conname, wanted)
		FROM pg_constraint k, CAST($3 || substr(conname, length($2) + 1) AS name) wanted
		WHERE conrelid = $1::regclass AND contype = 'n' AND starts_with(conname, $2) AND octet_length($3 || conname) - length($2) < 64
		AND NOT EXISTS (SELECT FROM pg_constraint WHERE conrelid = k.conrelid AND conname = wanted)`, QuoteName(name), r.Name.Table, Identifier(name.Table))
}

// quoteExactly is quote for a name that comes from PostgreSQL.
func quoteExactly(name string) string { return `"` + strings.ReplaceAll(name, `"`, `""`) + `"` }

// freeName adds a number to a name that is taken, as PostgreSQL does.
func (c *Conn) freeName(ctx context.Context, schema, stem string) (string, error) {
	for n, name := 1, Identifier(stem); ; n, name = n+1, Identifier(fmt.Sprint(stem, n)) {
		if taken, err := c.finds(ctx, "SELECT WHERE to_regclass($1) IS NOT NULL", quoteSchema(schema)+"."+quoteExactly(name)); err != nil || !taken {
			return name, err
		}
	}
}
