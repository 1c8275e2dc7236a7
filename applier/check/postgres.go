package check

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/jackc/pgx/v5/pgconn"

	"binraft/applier/connector/postgres"
	"binraft/applier/model"
)

// outOfRange is the prefix for a PostgreSQL value that its MySQL type cannot hold. It makes the value differ from every other.
const outOfRange = "\xff\x00"

// asWritten returns a PostgreSQL copy's definition, with the source's type for each column that
// holds bytes on only one side. A BINARY(16) in a uuid is then read as its bytes.
func asWritten(target, from *model.Table) *model.Table {
	table := *target
	table.Columns = slices.Clone(target.Columns)
	for _, column := range from.Columns {
		if i := table.Index(column.Name); i >= 0 && column.Class().HoldsBytes() != table.Columns[i].Class().HoldsBytes() {
			column.Nullable, column.Generated = table.Columns[i].Nullable, ""
			table.Columns[i] = column
		}
	}
	return &table
}

// readPostgres does what read does, for a side in PostgreSQL.
func (s *side) readPostgres(ctx context.Context, conn *postgres.Conn, columns []int, chosen selection, visit func(scannedRow) error) error {
	layout, err := conn.Layout(ctx, s.table)
	if err != nil {
		return err
	}
	values := make([]string, len(columns))
	for i, position := range columns {
		values[i] = layout.Codecs[position].Select
	}
	query := "SELECT " + strings.Join(values, ", ") + " FROM " + layout.From + " WHERE " + chosen.wherePostgres(layout)
	return conn.Each(ctx, query, nil, func(texts [][]byte) error {
		row, sent := make(model.Row, len(s.table.Columns)), make(model.Row, len(s.table.Columns))
		for i, position := range columns {
			if texts[i] == nil {
				row[position].Kind, sent[position].Kind = model.Null, model.Null
				continue
			}
			sent[position] = model.Of(string(texts[i]))
			var err error
			if row[position], err = layout.Codecs[position].Decode(sent[position].Text); err != nil {
				row[position] = model.Of(outOfRange + sent[position].Text)
			}
		}
		return s.emit(scannedRow{row: row, sent: sent}, visit)
	})
}

func postgresLiteral(codec *postgres.Codec, value model.Value) (string, error) {
	if value.Kind != model.Present {
		return "NULL", nil
	}
	text, isOutOfRange := strings.CutPrefix(value.Text, outOfRange)
	if !isOutOfRange || codec.Cast == "bytea" {
		var err error
		if text, err = codec.Encode(value); err != nil {
			return "", err
		}
	}
	return postgres.Literal(text) + "::" + codec.Cast, nil
}

func (s selection) wherePostgres(layout *postgres.Layout) string {
	if s.columns == nil {
		return "true"
	}
	terms := []string{"false"}
next:
	for _, key := range s.keys {
		parts := make([]string, len(key))
		for i, position := range s.columns {
			value, err := postgresLiteral(&layout.Codecs[position], key[i])
			if err != nil {
				continue next
			} else if parts[i] = layout.Codecs[position].Name + " = " + value; key[i].Kind == model.Null {
				parts[i] = layout.Codecs[position].Name + " IS NULL"
			}
		}
		terms = append(terms, strings.Join(parts, " AND "))
	}
	return strings.Join(terms, " OR ")
}

// postgresEditor repairs a table in PostgreSQL.
type postgresEditor struct {
	conn   *postgres.Conn
	layout *postgres.Layout
}

func (p *pass) writePostgres(ctx context.Context, target *side, fixes []*fix) error {
	conn, err := postgres.Connect(ctx, target.server.url)
	if err != nil {
		return err
	}
	defer conn.Close()
	e := postgresEditor{conn: conn}
	if e.layout, err = conn.Layout(ctx, target.table); err != nil {
		return err
	}
	for _, f := range fixes {
		_, _, f.cause = e.values(f)
	}
	fixes = slices.DeleteFunc(fixes, func(f *fix) bool { return f.cause != nil })
	// Only a superuser can switch foreign keys off, so that is asked for only where there are some.
	if err := conn.Exec(ctx, "BEGIN", "SELECT set_config('session_replication_role', 'replica', true) FROM pg_constraint WHERE contype = 'f' AND "+
		postgres.Literal(postgres.QuoteName(target.table.Name))+"::regclass IN (conrelid, confrelid)"); err != nil {
		return err
	}
	if err := p.edit(ctx, e, fixes); err != nil {
		return err
	}
	if err := conn.RaiseSequences(ctx, e.layout); err != nil {
		return err
	}
	return conn.Exec(ctx, "COMMIT")
}

func (e postgresEditor) run(ctx context.Context, fixes []*fix, statements func(*fix) []string) error {
	for _, f := range fixes {
		err := e.conn.Exec(ctx, slices.Concat([]string{"SAVEPOINT fix"}, statements(f), []string{"RELEASE fix"})...)
		// These two classes are bad values and broken constraints.
		if refusal, is := errors.AsType[*pgconn.PgError](err); is && (strings.HasPrefix(refusal.Code, "22") || strings.HasPrefix(refusal.Code, "23")) {
			const uniqueViolation = "23505"
			f.cause, f.rewrite = err, refusal.Code == uniqueViolation
			err = e.conn.Exec(ctx, "ROLLBACK TO fix", "RELEASE fix")
		}
		if err != nil {
			return err
		}
	}
	return nil
}

// matching is the condition for count rows of a version.
func (e postgresEditor) matching(f *fix, v *version, count int64) string {
	var terms []string
	identity := f.copy.table.Identity()
	for _, i := range identity {
		terms = append(terms, e.layout.Codecs[i].Name+" = "+postgres.Literal(v.have.sent[i].Text)+"::"+e.layout.Codecs[i].Cast)
	}
	if identity != nil {
		return strings.Join(terms, " AND ")
	}
	for _, i := range f.copy.at {
		if expression, value := e.layout.Codecs[i].Select, v.have.sent[i]; value.Kind == model.Null {
			terms = append(terms, expression+" IS NULL")
		} else {
			terms = append(terms, fmt.Sprintf("%s IS NOT NULL AND format('%%s', %[1]s) = %s", expression, postgres.Literal(value.Text)))
		}
	}
	return fmt.Sprintf("(tableoid, ctid) IN (SELECT tableoid, ctid FROM %s WHERE %s LIMIT %d)", e.layout.From, strings.Join(terms, " AND "), count)
}

func (e postgresEditor) values(f *fix) (names, values []string, err error) {
	for i, value := range f.row {
		if !value.Known() {
			continue
		}
		text, err := postgresLiteral(&e.layout.Codecs[i], value)
		if err != nil {
			return nil, nil, err
		}
		names, values = append(names, e.layout.Codecs[i].Name), append(values, text)
	}
	return names, values, nil
}

func (e postgresEditor) remove(f *fix) (statements []string) {
	for _, v := range f.extra {
		statements = append(statements, "DELETE FROM "+e.layout.From+" WHERE "+e.matching(f, v, v.found-v.wanted))
	}
	return statements
}

func (e postgresEditor) update(f *fix) []string {
	// An identity column takes no value in an UPDATE, not even its own.
	changed := *f
	changed.row = slices.Clone(f.row)
	for _, i := range f.copy.table.Identity() {
		if changed.row[i] == f.extra[0].have.row[i] {
			changed.row[i] = model.Value{}
		}
	}
	names, values, _ := e.values(&changed)
	return []string{fmt.Sprintf("UPDATE %s SET (%s) = ROW(%s) WHERE %s", e.layout.From, strings.Join(names, ", "), strings.Join(values, ", "), e.matching(f, f.extra[0], 1))}
}

func (e postgresEditor) insert(f *fix) []string {
	names, values, _ := e.values(f)
	return []string{fmt.Sprintf("INSERT INTO %s (%s) OVERRIDING SYSTEM VALUE SELECT %s FROM generate_series(1, %d)",
		postgres.QuoteName(f.copy.table.Name), strings.Join(names, ", "), strings.Join(values, ", "), f.missing.wanted-f.missing.found)}
}
