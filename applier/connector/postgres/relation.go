package postgres

import (
	"context"
	"encoding/json"
	"fmt"
	"slices"
	"strings"

	"binraft/applier/model"
)

// relation is a table as PostgreSQL's catalog describes it.
type relation struct {
	Name        model.Name `json:"-"`
	Partitioned bool
	Comment     string
	Fields      []field
	Indexes     []index
	ForeignKeys []model.ForeignKey
	// Referenced means that a foreign key points at it.
	Referenced bool
	// Triggers has those that would fire in this session, on the table or on a partition, and its rules.
	Triggers []string
	// NotDurable has the table or its partitions, where they are unlogged or foreign.
	NotDurable []string
	Sequences  []sequence

	// The rest is about the session. RowSecurity means that policies apply to its role.
	privileges
	SchemaUsable, Owned, RowSecurity bool
	// PlainMoney means that lc_monetary reads a point as a decimal point.
	PlainMoney bool
}

// privileges are those that the session's role has on a table or a sequence.
type privileges struct{ Granted []string }

// lacks returns those of the wanted that are not granted, or nil.
func (p privileges) lacks(wanted ...string) (lacking []string) {
	for _, privilege := range wanted {
		if !slices.Contains(p.Granted, privilege) {
			lacking = append(lacking, privilege)
		}
	}
	return lacking
}

// readable tells whether the role sees all rows.
func (r *relation) readable() bool {
	return r.SchemaUsable && r.lacks("SELECT") == nil && !r.RowSecurity
}

// field is a column of a relation.
type field struct {
	Name string
	// Declared is the type as CREATE TABLE has it. The next four describe what lies beneath any domains.
	Declared string
	// Base is the name of a built-in type in pg_type, "array", "enum" or "other".
	Base string
	// Cast is the type as SQL, without the modifier, to which a cast would silently cut a value.
	Cast     string
	Modifier int // -1 for none
	Labels   []string

	NotNull, Generated bool
	// Folds means that values may be equal that differ in their characters, as in citext.
	Folds   bool
	Comment string
}

// index is a valid B-tree over plain columns and all rows.
type index struct {
	OID             string
	Name            string
	Primary, Unique bool
	Constraint      string // that owns it, if any
	Columns         []string
	Comment         string
}

const describeSQL = `
SELECT json_build_object('partitioned', c.relkind = 'p', 'comment', obj_description(c.oid, 'pg_class'),
  'fields', (
    SELECT json_agg(json_build_object('name', a.attname, 'declared', format_type(a.atttypid, a.atttypmod),
      'base', CASE WHEN t.typcategory = 'A' THEN 'array' WHEN t.typtype = 'e' THEN 'enum'
        WHEN t.typnamespace = 'pg_catalog'::regnamespace THEN t.typname ELSE 'other' END,
      'cast', format_type(t.oid, -1), 'modifier', base.modifier,
      'labels', (SELECT json_agg(enumlabel ORDER BY enumsortorder) FROM pg_enum WHERE enumtypid = t.oid),
      'folds', t.typname = 'citext' OR EXISTS (SELECT FROM pg_collation WHERE oid = a.attcollation AND NOT collisdeterministic),
      'notnull', a.attnotnull, 'generated', a.attgenerated <> '', 'comment', col_description(c.oid, a.attnum)) ORDER BY a.attnum)
    FROM pg_attribute a, LATERAL (
      WITH RECURSIVE chain(type, modifier) AS (
        SELECT a.atttypid, a.atttypmod
        UNION ALL SELECT d.typbasetype, d.typtypmod FROM chain JOIN pg_type d ON d.oid = chain.type AND d.typtype = 'd')
      SELECT * FROM chain) base
    JOIN pg_type t ON t.oid = base.type AND t.typtype <> 'd'
    WHERE a.attrelid = c.oid AND a.attnum > 0 AND NOT a.attisdropped),
  'indexes', (
    SELECT json_agg(json_build_object('oid', x.oid::text, 'name', x.relname, 'primary', i.indisprimary, 'unique', i.indisunique,
      'constraint', (SELECT conname FROM pg_constraint WHERE conrelid = c.oid AND conindid = x.oid AND contype IN ('p', 'u')),
      'columns', (SELECT json_agg(attname ORDER BY n) FROM unnest(i.indkey::int2[]) WITH ORDINALITY k(number, n)
        JOIN pg_attribute ON attrelid = c.oid AND attnum = number WHERE n <= i.indnkeyatts),
      'comment', obj_description(x.oid, 'pg_class')) ORDER BY NOT i.indisprimary, NOT i.indisunique, x.oid)
    FROM pg_index i JOIN pg_class x ON x.oid = i.indexrelid JOIN pg_am m ON m.oid = x.relam
    WHERE i.indrelid = c.oid AND i.indisvalid AND i.indexprs IS NULL AND i.indpred IS NULL AND m.amname = 'btree'),
  'foreignkeys', (
    SELECT json_agg(json_build_object('name', f.conname, 'parent', json_build_object('schema', s.nspname, 'table', p.relname),
      'columns', (SELECT json_agg(attname ORDER BY array_position(f.conkey, attnum)) FROM pg_attribute WHERE attrelid = c.oid AND attnum = ANY (f.conkey)),
      'parent_columns', (SELECT json_agg(attname ORDER BY array_position(f.confkey, attnum)) FROM pg_attribute WHERE attrelid = p.oid AND attnum = ANY (f.confkey)),
      'on_delete', CASE f.confdeltype WHEN 'c' THEN 'CASCADE' WHEN 'n' THEN 'SET NULL' WHEN 'd' THEN 'SET DEFAULT' END,
      'on_update', CASE f.confupdtype WHEN 'c' THEN 'CASCADE' WHEN 'n' THEN 'SET NULL' WHEN 'd' THEN 'SET DEFAULT' END))
    FROM pg_constraint f JOIN pg_class p ON p.oid = f.confrelid JOIN pg_namespace s ON s.oid = p.relnamespace
    WHERE f.conrelid = c.oid AND f.contype = 'f'),
  'referenced', EXISTS (SELECT FROM pg_constraint WHERE confrelid = c.oid),
  'triggers', (
    SELECT json_agg(DISTINCT name) FROM (
      SELECT tgname, tgenabled FROM pg_trigger WHERE tgrelid = ANY (tree) AND NOT tgisinternal
      UNION ALL SELECT rulename, ev_enabled FROM pg_rewrite WHERE ev_class = c.oid) fired(name, enabled)
    WHERE enabled::text IN ('A', CASE current_setting('session_replication_role') WHEN 'replica' THEN 'R' ELSE 'O' END)),
  'notdurable', (SELECT json_agg(relname) FROM pg_class WHERE oid = ANY (tree) AND (relpersistence = 'u' OR relkind = 'f')),
  'sequences', (
    SELECT json_agg(json_build_object('column', attname, 'name', format('%I.%I', sn.nspname, s.relname), 'identity', attidentity <> '', 'ascending', seqincrement > 0,
      'granted', (SELECT json_agg(p) FROM unnest('{SELECT,UPDATE,USAGE}'::text[]) p WHERE has_sequence_privilege(seqrelid, p))))
    FROM (
      SELECT objid, refobjsubid FROM pg_depend
      WHERE refclassid = 'pg_class'::regclass AND refobjid = c.oid AND classid = 'pg_class'::regclass AND deptype = 'i'
      UNION SELECT refobjid, adnum FROM pg_attrdef d JOIN pg_depend ON classid = 'pg_attrdef'::regclass AND objid = d.oid
      WHERE adrelid = c.oid AND refclassid = 'pg_class'::regclass) used(sequence, number)
    JOIN pg_sequence ON seqrelid = sequence JOIN pg_class s ON s.oid = seqrelid JOIN pg_namespace sn ON sn.oid = s.relnamespace
    JOIN pg_attribute ON attrelid = c.oid AND attnum = number),
  'granted', (
    SELECT json_agg(p) FROM unnest('{SELECT,INSERT,UPDATE,DELETE,TRUNCATE}'::text[]) p
    WHERE has_table_privilege(c.oid, p) OR p = 'SELECT' AND (
      SELECT bool_and(has_column_privilege(c.oid, attnum, 'SELECT')) FROM pg_attribute WHERE attrelid = c.oid AND attnum > 0 AND NOT attisdropped)),
  'schemausable', has_schema_privilege(n.oid, 'USAGE'), 'owned', pg_has_role(c.relowner, 'USAGE'), 'rowsecurity', row_security_active(c.oid),
  'plainmoney', 1.25::money::text ~ '1\.25')
FROM pg_class c JOIN pg_namespace n ON n.oid = c.relnamespace,
  LATERAL (SELECT ARRAY(SELECT relid::oid FROM pg_partition_tree(c.oid)) || c.oid) partitions(tree)
WHERE n.nspname = $1 AND c.relname = $2 AND c.relkind IN ('r', 'p', 'f')`

// describe returns nil if there is no such table.
func (c *Conn) describe(ctx context.Context, name model.Name) (*relation, error) {
	rows, err := c.Query(ctx, describeSQL, schemaName(name.Schema), Identifier(name.Table))
	if err != nil || len(rows) == 0 {
		return nil, err
	}
	described := &relation{Name: name}
	return described, json.Unmarshal([]byte(rows[0][0].Text), described)
}

// mustDescribe is describe for a table that has to be there.
func (c *Conn) mustDescribe(ctx context.Context, name model.Name) (*relation, error) {
	described, err := c.describe(ctx, name)
	if err == nil && described == nil {
		return nil, fmt.Errorf("PostgreSQL has no table %s: create it, or reset the job", QuoteName(name))
	}
	return described, err
}

// field finds a column by its MySQL name, which ignores case unless that is ambiguous. It returns nil for none.
func (r *relation) field(name string) *field {
	name = columnName(name)
	at := slices.IndexFunc(r.Fields, func(f field) bool { return f.Name == name })
	if at < 0 {
		at = slices.IndexFunc(r.Fields, func(f field) bool { return strings.EqualFold(f.Name, name) })
	}
	if at < 0 {
		return nil
	}
	return &r.Fields[at]
}

// from names the table's own rows: its partitions', but not those of tables that inherit from it.
func (r *relation) from() string {
	if r.Partitioned {
		return QuoteName(r.Name)
	}
	return "ONLY " + QuoteName(r.Name)
}

// The catalog adds this to the modifiers of text and numeric types.
const modifierOffset = 4

// length is the most characters of a varchar or bpchar, or -1.
func (f *field) length() int { return max(f.Modifier-modifierOffset, -1) }

// digits returns the precision and the scale of a numeric that has a modifier. The scale may be negative.
func (f *field) digits() (precision, scale int) {
	packed := f.Modifier - modifierOffset
	return packed >> 16, (packed&0x7ff ^ 0x400) - 0x400
}

// fraction is how many digits of a second a type of time keeps.
func (f *field) fraction() int { return min(f.Modifier&0xffff, 6) }
