package write

import (
	"cmp"
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strings"
	"time"

	"github.com/go-mysql-org/go-mysql/mysql"

	"binraft/applier/connector/mysql/catalog"
	"binraft/applier/endpoint"
	"binraft/applier/model"
	"binraft/internal/mysql/client"
	"binraft/internal/mysql/gtid"
	"binraft/internal/mysql/sqllex"
)

// DDL commits by itself, so a row of binraft.intents first records a digest of its tables' definitions.
// If they differ after a restart, the statement has run.
const createIntents = `CREATE TABLE IF NOT EXISTS binraft.intents (
	job VARBINARY(64) NOT NULL, shard VARBINARY(16) NOT NULL, gtid VARBINARY(128) NOT NULL, definitions VARBINARY(64) NOT NULL,
	PRIMARY KEY (job, shard)) ENGINE = InnoDB`

// ddlTimeout lets an ALTER rebuild any table.
const ddlTimeout = 30 * 24 * time.Hour

// Alter implements endpoint.Writer.
func (w *Writer) Alter(ctx context.Context, transaction *model.Transaction) error {
	defer w.watch(ctx)()
	for _, change := range transaction.DDL.Tables {
		w.forgetTables(change.Before, change.After)
	}
	w.altering = transaction.GTID
	err := w.alter(transaction)
	w.altering = gtid.GTID{}
	if isPermanent(err) && transaction.DDL.Kind == model.DefineObject {
		return ExplainObject(transaction.DDL.Object, err)
	} else if _, unrepeatable := errors.AsType[*endpoint.Unrepeatable](err); unrepeatable {
		return &endpoint.Unrepeatable{Cause: fmt.Errorf("%s of transaction %s on %s: %w", transaction.DDL.Kind, transaction.GTID, w.URL, err)}
	} else if isPermanent(err) {
		err = fmt.Errorf("%s of transaction %s on %s: %w; mend the cause and run the job again, or make the change by hand and add the GTID to `skip`",
			transaction.DDL.Kind, transaction.GTID, w.URL, err)
	}
	if err == nil && !transaction.More && !transaction.GTID.IsZero() {
		w.applied[transaction.Source] = w.applied[transaction.Source].Union(gtid.Of(transaction.GTID))
		err = w.control.markAlone(transaction.GTID, w.executed(nil, nil))
	}
	return classify(err)
}

func (w *Writer) alter(transaction *model.Transaction) error {
	ddl := transaction.DDL
	var names []string
	for _, change := range ddl.Tables {
		if change.Before != nil {
			names = append(names, change.Before.Name.Quoted())
		}
		if change.After != nil {
			if err := w.ensureSchema(change.After.Name.Schema, change.After.SchemaCollation); err != nil {
				return err
			}
		}
	}
	switch ddl.Kind {
	case model.CreateDatabase:
		return w.ensureSchema(ddl.Database, ddl.Collation)
	case model.AlterDatabase:
		if err := w.ensureSchema(ddl.Database, ddl.Collation); err != nil || ddl.Collation == "" {
			return err
		}
		return w.define(nil, alterSchemaSQL(w.control.conn, ddl.Database, ddl.Collation), true)
	case model.DropDatabase:
		return w.dropSchema(ddl.Database)
	case model.CreateTable:
		if err := w.detach(ddl.Strays, ddl.Tables[0].After.Name); err != nil {
			return err
		}
		// A table that a DBA has made beforehand, or that an earlier attempt has, stays.
		return w.createTable(&model.Session{Micros: ddl.Session.Micros, TimeZone: ddl.Session.TimeZone, SystemOffset: ddl.Session.SystemOffset, SystemZone: ddl.Session.SystemZone}, ddl.Tables[0].After)
	case model.DropTable:
		return w.define(nil, "DROP TABLE IF EXISTS "+strings.Join(names, ", "), true)
	case model.TruncateTable:
		return w.judge(ddl, w.define(nil, "TRUNCATE TABLE "+names[0], true))
	case model.DefineObject:
		return w.defineObject(ddl)
	case model.RenameTable:
		return w.renameTables(transaction)
	}
	return w.alterTable(transaction)
}

func (w *Writer) defineObject(ddl *model.DDL) error {
	if err := w.ensureSchema(ddl.Database, ddl.Collation); err != nil {
		return err
	}
	collation := ddl.Collation
	if ddl.Redefines || ddl.Object != "procedure" && ddl.Object != "function" {
		collation = ""
	}
	return WithSchemaCollation(w.control.conn, ddl.Database, collation, func(statement string) error {
		err := Respelling(statement, ddl.Session.SQLMode, ddl.Session.SQLModeNames, func(statement string) error { return w.define(&ddl.Session, statement, false) })
		if alreadyDone(err) {
			return nil // the copy may have brought a later state of the object
		}
		return err
	}, ddl.SQL)
}

func alreadyDone(err error) bool {
	const duplicateKey, duplicateForeignKey, duplicateCheck, unknownCheck = 1022, 1826, 3822, 3821
	return slices.Contains([]uint16{mysql.ER_TABLE_EXISTS_ERROR, mysql.ER_BAD_TABLE_ERROR, mysql.ER_SP_ALREADY_EXISTS, mysql.ER_SP_DOES_NOT_EXIST,
		mysql.ER_DUP_FIELDNAME, mysql.ER_DUP_KEYNAME, mysql.ER_CANT_DROP_FIELD_OR_KEY, mysql.ER_MULTIPLE_PRI_KEY,
		duplicateKey, duplicateForeignKey, duplicateCheck, unknownCheck}, client.ErrorCode(err))
}

// once runs a statement that must not run twice.
func (w *Writer) once(transaction *model.Transaction, session *model.Session, statement string) error {
	ddl := transaction.DDL
	// A swap can leave every definition as it was.
	swaps := ddl.Kind == model.RenameTable && len(ddl.Tables) > 1
	exchanges := ddl.MovesRows && strings.Contains(strings.ToUpper(statement), "EXCHANGE")
	if !w.recorded {
		if ddl.Again && (swaps || exchanges) {
			return inDoubt()
		}
		if err := w.checkFills(ddl); err != nil {
			return w.judge(ddl, err)
		}
		if err := w.define(session, statement, true); !ddl.Again || !alreadyDone(err) {
			return w.judge(ddl, err)
		}
		return nil
	}
	conn := w.control.conn
	intents, err := conn.Query("SELECT definitions FROM binraft.intents WHERE " + w.ownRows() + " AND gtid = " + sqllex.QuoteString(transaction.GTID.String()))
	if err != nil {
		return err
	}
	var names []string
	for _, change := range ddl.Tables {
		names = append(names, change.Before.Name.Quoted(), change.After.Name.Quoted())
	}
	if swaps {
		// So the same statement renames an empty table of ours, which does show.
		from, to, err := w.renameMarker()
		if err != nil {
			return err
		}
		statement, names = statement+", "+from+" TO "+to, append(names, min(from, to))
	}
	definitions, err := digest(conn, names)
	switch {
	case err != nil:
		return err
	case len(intents) > 0 && intents[0]["definitions"] != definitions:
		return nil
	case len(intents) > 0 && exchanges:
		// The intent stays until the next one takes its place: without it, a crash now would let the exchange run again.
		return inDoubt()
	}
	if err := w.checkFills(ddl); err != nil {
		return w.judge(ddl, err)
	}
	if err := conn.Exec(fmt.Sprintf("REPLACE INTO binraft.intents VALUES (%s, %s, %s, '%s')",
		sqllex.QuoteString(w.Job), sqllex.QuoteString(w.shard), sqllex.QuoteString(transaction.GTID.String()), definitions)); err != nil {
		return err
	}
	if err = w.define(session, statement, true); isPermanent(err) {
		// A change that a DBA now makes by hand must not be taken for this statement.
		if err := conn.Exec("DELETE FROM binraft.intents WHERE " + w.ownRows()); err != nil {
			return err
		}
	}
	return w.judge(ddl, err)
}

// renameMarker returns the present name of this shard's empty table, and the name that it gets next.
func (w *Writer) renameMarker() (from, to string, err error) {
	stem := fmt.Sprintf("binraft.witness_%.8x_", sha256.Sum256([]byte(w.Job+"/"+w.shard)))
	for _, names := range [...][2]string{{stem + "a", stem + "b"}, {stem + "b", stem + "a"}} {
		if _, err := w.control.conn.Query("SELECT 1 FROM " + names[0]); !catalog.IsMissing(err) {
			return names[0], names[1], err
		}
	}
	return stem + "a", stem + "b", w.control.conn.Exec("CREATE TABLE " + stem + "a (id INT PRIMARY KEY) ENGINE = InnoDB")
}

var autoIncrement = regexp.MustCompile(` AUTO_INCREMENT=\d+`)

func digest(conn *client.Bulk, tables []string) (string, error) {
	sum := sha256.New()
	for _, table := range tables {
		rows, err := conn.Query("SHOW CREATE TABLE " + table)
		if err == nil {
			sum.Write([]byte(autoIncrement.ReplaceAllString(rows[0]["create table"], "")))
		} else if !catalog.IsMissing(err) {
			return "", err
		}
		sum.Write([]byte{0})
	}
	return fmt.Sprintf("%x", sum.Sum(nil)), nil
}

// define runs DDL in a session of its own, set up as the source's was.
// A statement whose names are all qualified needs no default schema.
func (w *Writer) define(like *model.Session, statement string, qualified bool) error {
	like = cmp.Or(like, &model.Session{})
	s := w.ddlSession
	strict, err := w.strictness()
	if err != nil {
		return err
	}
	if qualified {
		// A table gets the default engine in place of one that the target has disabled. An object keeps its sql_mode for good.
		const noEngineSubstitution = 1 << 30
		substituting := *like
		substituting.SQLMode &^= noEngineSubstitution
		like = &substituting
	}
	s.conn.Timeout = ddlTimeout
	if err := s.conn.Exec("SET timestamp = DEFAULT"); err != nil {
		return err
	}
	if err := s.markAlone(w.altering, ""); err != nil {
		return err
	}
	if err := s.conn.Exec(settingsLike(like, s.conn.AtLeast(8, 0, 0))); err != nil {
		return err
	}
	// Only a source with the defaults of MySQL 5.7 calls for this, which may take a privilege. An ALTER does without, as Adapt names the collations.
	if like.Thread != 0 && like.UTF8MB4Collation != "utf8mb4_0900_ai_ci" && s.conn.AtLeast(8, 0, 11) && strings.Contains(strings.ToLower(statement), "utf8mb4") {
		if err := s.conn.Exec("SET default_collation_for_utf8mb4 = utf8mb4_general_ci"); err != nil && (!qualified || !isPermanent(err)) {
			return err
		}
		defer func() { _ = s.conn.Exec("SET default_collation_for_utf8mb4 = DEFAULT") }()
	}
	if !qualified && like.Schema != "" {
		if err := s.conn.Exec("USE " + sqllex.QuoteName(like.Schema)); err != nil {
			return err
		}
	}
	_, err = s.conn.RunLong([]byte(statement))
	return strict.explain(err)
}

// dialectLike sets what decides how a statement's text is read.
func dialectLike(like *model.Session, knows0900 bool) string {
	const modesOf57 = 0x3ff00 | 1<<28 // which MySQL 8 refuses, and which change no definition
	mode := fmt.Sprint(like.SQLMode &^ modesOf57)
	if like.SQLModeNames != "" {
		names := slices.DeleteFunc(strings.Split(like.SQLModeNames, ","), func(name string) bool { return name == "NO_AUTO_CREATE_USER" })
		mode = sqllex.QuoteString(strings.Join(names, ","))
	}
	collation := like.ConnectionCollation
	if collation == "" || !knows0900 && strings.Contains(collation, "_0900_") {
		collation = "utf8mb4_general_ci"
	}
	return fmt.Sprintf("SET sql_mode = %s, collation_connection = %s", mode, sqllex.QuoteString(collation))
}

func settingsLike(like *model.Session, knows0900 bool) string {
	zone := sqllex.QuoteString(cmp.Or(like.TimeZone, "+00:00"))
	if like.TimeZone == "SYSTEM" && like.SystemOffset != "" {
		// The target's own zone knows of summer time, but serves only if it is the source's.
		same := client.ZoneOffsetSQL + " = " + sqllex.QuoteString(like.SystemOffset)
		if like.SystemZone != "" {
			same = catalog.SystemZoneSQL() + " = " + sqllex.QuoteString(like.SystemZone)
		}
		zone = fmt.Sprintf("IF(%s, 'SYSTEM', %s)", same, sqllex.QuoteString(like.SystemOffset))
	}
	return fmt.Sprintf("%s, time_zone = %s, timestamp = %d.%06d, explicit_defaults_for_timestamp = %t, auto_increment_increment = %d, auto_increment_offset = %d, lc_time_names = %d",
		dialectLike(like, knows0900), zone, like.Micros/1e6, like.Micros%1e6, !like.ImplicitTimestamps,
		max(like.AutoIncrementStep, 1), max(like.AutoIncrementOffset, 1), like.TimeNames)
}
