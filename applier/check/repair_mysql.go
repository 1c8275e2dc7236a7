package check

import (
	"context"
	"fmt"
	"slices"
	"strings"

	"github.com/go-mysql-org/go-mysql/mysql"

	"binraft/applier/model"
	"binraft/internal/mysql/client"
	"binraft/internal/mysql/sqllex"
)

// scriptBytes is the size at which statements are sent.
const scriptBytes = 256 << 10

// mysqlEditor repairs a table in MySQL.
type mysqlEditor struct{ conn *client.Bulk }

// writeMySQL repairs one shard in one transaction, without foreign-key actions.
func (p *pass) writeMySQL(ctx context.Context, conn *client.Bulk, fixes []*fix) error {
	if err := conn.Exec("SET foreign_key_checks = 0, innodb_lock_wait_timeout = 50, @binraft_job = "+sqllex.QuoteString(p.job.Name), "START TRANSACTION READ WRITE"); err != nil {
		return err
	}
	if err := p.edit(ctx, mysqlEditor{conn}, fixes); err != nil {
		return err
	}
	return conn.Exec("COMMIT", "SET foreign_key_checks = 1, innodb_lock_wait_timeout = 2")
}

func (e mysqlEditor) run(_ context.Context, fixes []*fix, statements func(*fix) []string) error {
	for len(fixes) > 0 {
		var script []byte
		// owners has the fix of each statement, and ends its end in the script.
		var owners, ends []int
		next := 0
		for ; next < len(fixes) && len(script) < scriptBytes; next++ {
			for _, statement := range statements(fixes[next]) {
				script, owners = append(append(script, statement...), ';'), append(owners, next)
				ends = append(ends, len(script)-len(";"))
			}
		}
		done, err := e.conn.RunScript(script, ends)
		for i, statement := range done {
			// MySQL skips an update between JSON documents that differ only in their numbers' types.
			if strings.Contains(statement.Info, "Changed: 0") && statement.Rows > 0 {
				fixes[owners[i]].rewrite = true
			}
		}
		const checkViolated = 3819
		switch client.ErrorCode(err) {
		case mysql.ER_DUP_ENTRY, mysql.ER_BAD_NULL_ERROR, mysql.ER_NO_PARTITION_FOR_GIVEN_VALUE, checkViolated:
			failed := owners[len(done)]
			fixes[failed].rewrite = client.ErrorCode(err) == mysql.ER_DUP_ENTRY
			fixes[failed].cause, next, err = err, failed+1, nil
		}
		if err != nil {
			return err
		}
		fixes = fixes[next:]
	}
	return nil
}

// matching is the condition for exactly the rows of a version.
func (f *fix) matching(v *version) string {
	table, row := f.copy.table, v.have.row
	var terms []string
	positions := table.Identity()
	if positions == nil {
		positions = shortValues(table, row)
	}
	for _, i := range positions {
		if table.Identity() != nil || slices.Contains(f.copy.at, i) {
			terms = append(terms, equals(&table.Columns[i], row[i]))
		}
	}
	if table.Identity() != nil {
		return strings.Join(terms, " AND ")
	}
	// Equality under a collation is too wide, and only spares most rows the digest.
	for i, position := range f.copy.at {
		if column := &table.Columns[position]; !f.copy.group.fields[i].digested {
			terms = append(terms, fmt.Sprintf("CAST(%s AS BINARY) <=> CAST(%s AS BINARY)", selectValue(column), bytesLiteral(column, row[position])))
		}
	}
	if f.copy.digest != "" {
		terms = append(terms, f.copy.digest+" = "+sqllex.QuoteString(v.have.digested))
	}
	return strings.Join(terms, " AND ")
}

// bytesLiteral gives a value that turns into the same bytes as selectValue.
func bytesLiteral(column *model.Column, value model.Value) string {
	if class := column.Class(); class == model.Float || class == model.Double || value.Kind != model.Present {
		return literal(column, value)
	}
	return "_binary" + string(sqllex.AppendString(nil, value.Text))
}

func (mysqlEditor) remove(f *fix) (statements []string) {
	for _, v := range f.extra {
		statements = append(statements, fmt.Sprintf("DELETE FROM %s WHERE %s LIMIT %d", f.copy.table.Name.Quoted(), f.matching(v), v.found-v.wanted))
	}
	return statements
}

func (f *fix) assignments() string {
	var parts []string
	for i, value := range f.row {
		if column := &f.copy.table.Columns[i]; value.Known() {
			parts = append(parts, sqllex.QuoteName(column.Name)+" = "+literal(column, value))
		}
	}
	return strings.Join(parts, ", ")
}

func (mysqlEditor) update(f *fix) []string {
	return []string{"UPDATE " + f.copy.table.Name.Quoted() + " SET " + f.assignments() + " WHERE " + f.matching(f.extra[0]) + " LIMIT 1"}
}

func (mysqlEditor) insert(f *fix) []string {
	statement := "INSERT INTO " + f.copy.table.Name.Quoted() + " SET " + f.assignments()
	return slices.Repeat([]string{statement}, int(f.missing.wanted-f.missing.found))
}
