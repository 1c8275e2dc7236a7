package cutover

import (
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"slices"
	"strings"

	"github.com/go-mysql-org/go-mysql/mysql"

	"binraft/applier/check"
	"binraft/applier/connector/mysql/catalog"
	"binraft/applier/cutover/reverse"
	"binraft/applier/endpoint"
	"binraft/applier/jobfile"
	"binraft/applier/model"
	"binraft/internal/mysql/client"
	"binraft/internal/mysql/sqllex"
)

// A guard is three triggers on one of a source's tables. Each reads the table's row
// in the job's gate, a table in schema binraft, and refuses the write if that says so.
//
// MySQL opens a trigger's tables before the statement runs, and keeps them open until the
// transaction ends. So a write lock on the gate waits for every writer of every guarded
// table, holds back new ones and leaves readers alone. It is one lock, it does not starve
// as LOCK TABLES ... READ does, and the session that has it can still change the gate.

// lockAttempts is how often a statement waits a second for a table, during which writers queue behind it.
const lockAttempts = 5

// gate is the guards of one job on one of its sources.
type gate struct {
	url endpoint.URL
	id  string
}

func newGate(job *jobfile.Job, place int) gate {
	return gate{url: job.Sources[place].URL, id: reverse.GateID(job.Name, place)}
}

func (g gate) table() string {
	return model.Name{Schema: model.OwnSchema, Table: reverse.GatePrefix + g.id}.Quoted()
}

// connect opens a session that waits at most a second for a lock.
func connect(ctx context.Context, url endpoint.URL) (*client.Bulk, error) {
	return client.ConnectBulk(ctx, url.Endpoints()[0], "SET lock_wait_timeout = 1, innodb_lock_wait_timeout = 1 /*!80000 , information_schema_stats_expiry = 0 */")
}

// withSession runs work in a session of its own.
func withSession(ctx context.Context, url endpoint.URL, work func(*client.Bulk) error) error {
	conn, err := connect(ctx, url)
	if err != nil {
		return err
	}
	defer conn.Quit()
	return work(conn)
}

func isBusy(err error) bool {
	return client.ErrorCode(err) == mysql.ER_LOCK_WAIT_TIMEOUT || client.ErrorCode(err) == mysql.ER_LOCK_DEADLOCK
}

// execRetrying repeats a statement that finds its table in use.
func execRetrying(conn *client.Bulk, statement string) (err error) {
	for range lockAttempts {
		if err = conn.Exec(statement); !isBusy(err) {
			return err
		}
	}
	return fmt.Errorf("a long transaction, a long query or a prepared XA transaction has the table open: %w", err)
}

// targetChange is what a pause does on one shard: it creates the trigger Name, or opens the guard of an earlier cutover that reads Row in Gate.
type targetChange struct {
	Target int        `json:"target"`
	Shard  int        `json:"shard,omitempty"`
	Name   model.Name `json:"name,omitzero"`
	Gate   string     `json:"gate,omitempty"`
	Row    string     `json:"row,omitempty"`
}

// state tells whether the guards refuse writes, and what that cutover was to do on the targets.
func (g gate) state(conn *client.Bulk) (closed bool, carried []targetChange, err error) {
	rows, err := conn.Query("SELECT carried FROM " + g.table() + " WHERE closed AND id = 'note'")
	if err != nil || len(rows) == 0 {
		return false, nil, ignoreMissing(err)
	}
	if text := rows[0]["carried"]; text != "" {
		err = json.Unmarshal([]byte(text), &carried)
	}
	return true, carried, err
}

func (g gate) explain(err error) error {
	switch client.ErrorCode(err) {
	case mysql.ER_BINLOG_CREATE_ROUTINE_NEED_SUPER:
		return fmt.Errorf("%s may not create the triggers that guard the source: SET GLOBAL log_bin_trust_function_creators = 1, or grant it SUPER (%w)", g.url, err)
	case mysql.ER_DBACCESS_DENIED_ERROR, mysql.ER_TABLEACCESS_DENIED_ERROR, mysql.ER_COLUMNACCESS_DENIED_ERROR:
		return fmt.Errorf("%s lacks a grant: a cutover needs TRIGGER on the job's tables, and CREATE, DROP, SELECT, INSERT, UPDATE and LOCK TABLES on binraft.* (%w)", g.url, err)
	}
	return err
}

// guard is a trigger of a guard, as a server lists it.
type guard struct {
	name model.Name
	// table is the guarded one, gate the id of its gate, and row its row there.
	table     model.Name
	gate, row string
}

func listGuards(conn *client.Bulk) (guards []guard, err error) {
	rows, err := conn.Query("SELECT trigger_schema, trigger_name, event_object_table FROM information_schema.triggers WHERE trigger_name LIKE '" + check.GuardPrefix + "%'")
	for _, row := range rows {
		if parts := strings.Split(strings.TrimPrefix(row["trigger_name"], check.GuardPrefix), "_"); len(parts) == 3 {
			schema := row["trigger_schema"]
			guards = append(guards, guard{name: model.Name{Schema: schema, Table: row["trigger_name"]},
				table: model.Name{Schema: schema, Table: row["event_object_table"]}, gate: parts[0], row: parts[1]})
		}
	}
	return guards, err
}

// install puts open guards on the tables that lack them, and gives passes to the jobs in passing.
func (g gate) install(conn *client.Bulk, job string, moves []reverse.Move, reverseJobs []string) (err error) {
	defer func() { err = g.explain(err) }()
	if err := conn.Exec("CREATE DATABASE IF NOT EXISTS "+sqllex.QuoteName(model.OwnSchema), "CREATE TABLE IF NOT EXISTS "+g.table()+
		" (id CHAR(16) CHARACTER SET ascii PRIMARY KEY, guards TEXT NOT NULL, closed BOOL NOT NULL, carried MEDIUMTEXT) ENGINE = InnoDB CHARSET = utf8mb4"); err != nil {
		return err
	}
	existing, err := listGuards(conn)
	if err != nil {
		return err
	}
	for _, move := range moves {
		table := move.Table
		row := reverse.ShortHash(table.Schema, table.Table)
		text, err := json.Marshal(move)
		if err != nil {
			return err
		}
		rows := []string{fmt.Sprintf("INSERT IGNORE INTO %s VALUES ('%s', %s, FALSE, %s)", g.table(), row, sqllex.QuoteString(table.String()), sqllex.QuoteString(string(text)))}
		for _, other := range reverseJobs {
			rows = append(rows, reverse.GrantSQL(g.table(), row, other))
		}
		if err := conn.Exec(rows...); err != nil {
			return err
		}
		body := g.body(job, row)
		for _, event := range []string{"insert", "update", "delete"} {
			name := model.Name{Schema: table.Schema, Table: check.GuardPrefix + g.id + "_" + row + "_" + event}
			if i := slices.IndexFunc(existing, func(e guard) bool { return e.name == name }); i >= 0 && existing[i].table == table {
				continue
			} else if i >= 0 {
				// It has followed a table that was renamed.
				if err := dropTrigger(conn, name); err != nil {
					return err
				}
			}
			if err := execRetrying(conn, fmt.Sprintf("CREATE TRIGGER %s BEFORE %s ON %s FOR EACH ROW %s", name.Quoted(), event, table.Quoted(), body)); err != nil {
				return fmt.Errorf("cannot guard %s: %w", table, err)
			}
		}
	}
	return nil
}

// body is what a guard runs. Its reads lock, so that it sees the gate as it is now. InnoDB refuses
// even that to a transaction whose snapshot is older than the gate, which then goes by the run lock.
// A write that bypasses the log is refused from the start, as the check would not learn of it.
func (g gate) body(job, row string) string {
	signal := func(message string) string {
		return fmt.Sprintf("SIGNAL SQLSTATE 'HY000' SET MYSQL_ERRNO = %d, MESSAGE_TEXT = %s", mysql.ER_OPTION_PREVENTS_STATEMENT, sqllex.QuoteString(fmt.Sprintf(message, job)))
	}
	return strings.Join([]string{
		"BEGIN DECLARE refuse BOOL DEFAULT TRUE",
		"DECLARE pass CHAR(16) CHARACTER SET ascii",
		fmt.Sprintf("DECLARE CONTINUE HANDLER FOR %d SET refuse = IS_USED_LOCK(%s) IS NULL", mysql.ER_TABLE_DEF_CHANGED, g.lockSQL()),
		fmt.Sprintf("SELECT COUNT(*) INTO refuse FROM %s WHERE id = '%s' AND closed LOCK IN SHARE MODE", g.table(), row),
		"IF refuse AND @binraft_job IS NOT NULL THEN SET pass = " + reverse.PassSQL(row, "@binraft_job"),
		"SELECT COUNT(*) = 0 INTO refuse FROM " + g.table() + " WHERE id = pass LOCK IN SHARE MODE", "END IF",
		"IF refuse THEN " + signal("This table is read-only: binraft job %.40s has moved it to another server"),
		"ELSEIF NOT @@sql_log_bin THEN " + signal("This table takes no write with sql_log_bin = 0: binraft job %.40s is moving it"), "END IF", "END",
	}, "; ")
}

// runLockName is the lock that a cutover holds for as long as its guards are open, or may open again.
func (g gate) runLockName() string { return "binraft_open_" + g.id }

func (g gate) lockSQL() string { return sqllex.QuoteString(g.runLockName()) }

// ignoreMissing drops the error for a table or a schema that does not exist.
func ignoreMissing(err error) error {
	if catalog.IsMissing(err) {
		return nil
	}
	return err
}

func dropTrigger(conn *client.Bulk, name model.Name) error {
	return ignoreMissing(execRetrying(conn, "DROP TRIGGER IF EXISTS "+name.Quoted()))
}

// tryLock freezes the guarded tables until the session ends or unlocks, and runs a statement in the same round trip.
// The attempt is short, as a writer inside the gate may wait for a row that one outside has locked.
func (g gate) tryLock(conn *client.Bulk, then string) error {
	// The row locks wait for prepared XA transactions, which may have outlived their metadata locks.
	_, err := conn.Run([]byte("LOCK TABLES " + g.table() + " WRITE; " + then + "; SELECT COUNT(*) FROM " + g.table() + " FOR UPDATE; " + then))
	if isBusy(err) {
		return cmp.Or(conn.Exec("UNLOCK TABLES"), err)
	}
	return err
}

// note keeps, in one row, which run of a cutover owns the gate, and what Thaw has to undo on the targets if it finds it closed.
func (g gate) note(conn *client.Bulk, owner string, carried []targetChange) error {
	text, err := json.Marshal(carried)
	if err != nil {
		return err
	}
	// The row is one of its own, which no guard reads or locks.
	return conn.Exec("INSERT IGNORE INTO "+g.table()+" VALUES ('note', '', FALSE, NULL)",
		"UPDATE "+g.table()+" SET guards = "+sqllex.QuoteString(owner)+", carried = "+sqllex.QuoteString(string(text))+" WHERE id = 'note'")
}

func (g gate) errClosed() error {
	return fmt.Errorf(`%s refuses writes since an earlier cutover of this job: if that one did not switch, "binraft job cutover --thaw" undoes it`, g.url)
}

// closeSQL makes the guards refuse writes.
func (g gate) closeSQL() string { return "UPDATE " + g.table() + " SET closed = TRUE" }

// closeForGood waits for the writers that are inside.
func (g gate) closeForGood(conn *client.Bulk) error {
	for {
		if err := g.tryLock(conn, "DO 0"); err == nil {
			return conn.Exec(g.closeSQL(), "UNLOCK TABLES")
		} else if !isBusy(err) {
			return err
		}
	}
}

// remove drops the guards that chosen holds for, and the gate with the last of them.
func (g gate) remove(conn *client.Bulk, chosen func(guard) bool) error {
	guards, err := listGuards(conn)
	if err != nil {
		return err
	}
	inUse := false
	for _, one := range guards {
		if one.gate == g.id && !chosen(one) {
			inUse = true
		} else if one.gate == g.id {
			if err := dropTrigger(conn, one.name); err != nil {
				return err
			}
		}
	}
	if inUse {
		return nil
	}
	// The listing hides triggers on tables for which the user lacks TRIGGER, but it cannot have made those.
	return execRetrying(conn, "DROP TABLE IF EXISTS "+g.table())
}

func everyGuard(guard) bool { return true }
