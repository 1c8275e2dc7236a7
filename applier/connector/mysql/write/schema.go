package write

import (
	"errors"
	"fmt"
	"strings"

	"github.com/go-mysql-org/go-mysql/mysql"

	"binraft/applier/connector/mysql/catalog"
	"binraft/applier/model"
	"binraft/internal/mysql/client"
	"binraft/internal/mysql/sqllex"
)

// schemaCollation returns a schema's default, or "" if there is no such schema.
func schemaCollation(conn *client.Bulk, schema string) (string, error) {
	rows, err := conn.Query("SELECT default_collation_name AS c FROM information_schema.schemata WHERE schema_name = " + sqllex.QuoteString(schema))
	if len(rows) == 0 {
		return "", err
	}
	return rows[0]["c"], err
}

// collationOn returns a collation as a server knows it. MySQL 5.7 gets its own default for utf8mb4 in place of one that it lacks.
func collationOn(conn *client.Bulk, collation string) string {
	if !conn.AtLeast(8, 0, 0) && strings.Contains(collation, "_0900_") {
		return "utf8mb4_general_ci"
	} else if !conn.AtLeast(8, 0, 30) {
		return strings.Replace(collation, "utf8mb3_", "utf8_", 1)
	}
	return collation
}

func alterSchemaSQL(conn *client.Bulk, schema, collation string) string {
	return "ALTER DATABASE " + sqllex.QuoteName(schema) + " COLLATE " + sqllex.QuoteName(collationOn(conn, collation))
}

// WithSchemaCollation has run create a routine, a trigger or an event while its schema has the given default, which its
// parameters and variables take for good. A schema that someone made beforehand then gets its own default back.
func WithSchemaCollation(conn *client.Bulk, schema, collation string, run func(statement string) error, create string) error {
	own, err := schemaCollation(conn, schema)
	if err != nil {
		return err
	} else if collation == "" || own == "" || own == collationOn(conn, collation) {
		return run(create)
	}
	if err := run(alterSchemaSQL(conn, schema, collation)); err != nil {
		return fmt.Errorf("its text would be kept in %s, the default of %s on the target, and not in %s: %w", own, schema, collation, err)
	}
	return errors.Join(run(create), run(alterSchemaSQL(conn, schema, own)))
}

// EnterObject gives a session the schema and the settings under which an object's SQL is to run.
func EnterObject(conn *client.Bulk, object catalog.Object) error {
	like := &model.Session{SQLModeNames: object.SQLMode, ConnectionCollation: object.Collation}
	return conn.Exec(dialectLike(like, conn.AtLeast(8, 0, 0)), "USE "+sqllex.QuoteName(object.Name.Schema))
}

// Respelling has run create an object. If the server cannot parse the statement, which is in the given sql_mode,
// it tries again with quotes around the names that a later version than the source's has reserved.
func Respelling(statement string, mode uint64, modeNames string, run func(statement string) error) error {
	for name, bit := range map[string]uint64{"ANSI_QUOTES": sqllex.ANSIQuotes, "NO_BACKSLASH_ESCAPES": sqllex.NoBackslashEscapes} {
		if strings.Contains(modeNames, name) {
			mode |= bit
		}
	}
	refusal := run(statement)
	if client.ErrorCode(refusal) == mysql.ER_PARSE_ERROR {
		for _, form := range catalog.Respellings(statement, mode) {
			if err := run(form); client.ErrorCode(err) != mysql.ER_PARSE_ERROR {
				return err
			}
		}
	}
	return refusal
}

// ExplainObject adds the fix to a target's refusal of a statement on a view, a routine or a trigger.
func ExplainObject(kind string, err error) error {
	switch client.ErrorCode(err) {
	case mysql.ER_DBACCESS_DENIED_ERROR, mysql.ER_TABLEACCESS_DENIED_ERROR, mysql.ER_COLUMNACCESS_DENIED_ERROR, mysql.ER_PROCACCESS_DENIED_ERROR:
		grants := "CREATE ROUTINE and ALTER ROUTINE on its schema"
		switch kind {
		case "view":
			grants = "CREATE VIEW and DROP on its schema, and SELECT or EXECUTE on what it reads"
		case "trigger":
			grants = "TRIGGER on its table"
		}
		return fmt.Errorf("%w; grant the target's account %s", err, grants)
	case mysql.ER_SPECIFIC_ACCESS_DENIED_ERROR:
		return fmt.Errorf("%w; another account is its definer, so grant the target's account that privilege on *.*", err)
	case mysql.ER_BINLOG_CREATE_ROUTINE_NEED_SUPER, mysql.ER_BINLOG_UNSAFE_ROUTINE:
		return fmt.Errorf("%w; on the target, SET GLOBAL log_bin_trust_function_creators = 1", err)
	}
	return classify(err)
}

func (w *Writer) ensureSchema(schema, collation string) error {
	rows, err := w.control.conn.Query("SELECT 1 FROM information_schema.schemata WHERE schema_name = " + sqllex.QuoteString(schema))
	if err != nil || len(rows) > 0 {
		return err
	}
	create := "CREATE DATABASE IF NOT EXISTS " + sqllex.QuoteName(schema)
	if collation != "" {
		create += " COLLATE " + sqllex.QuoteName(collationOn(w.control.conn, collation))
	}
	return w.define(nil, create, true)
}
