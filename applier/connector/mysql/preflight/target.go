package preflight

import (
	"context"
	"fmt"
	"slices"

	"github.com/go-mysql-org/go-mysql/mysql"

	"binraft/applier/connector/mysql/write"
	"binraft/applier/endpoint"
	"binraft/applier/model"
	"binraft/internal/mysql/client"
	"binraft/internal/mysql/grants"
)

// target is the checks of one MySQL server, or one shard on it.
type target struct {
	*endpoint.TargetCheck
	conn     *client.Bulk
	settings client.Row
	// account is nil behind a proxy that does not show grants.
	account *grants.Account
}

// onTarget runs a check over a connection of its own.
func onTarget(check func(*target) error) func(context.Context, *endpoint.TargetCheck) error {
	return func(ctx context.Context, given *endpoint.TargetCheck) error {
		conn, err := client.ConnectBulk(ctx, given.URL.Endpoints()[0])
		if err != nil {
			return err
		}
		defer conn.Quit()
		t := &target{TargetCheck: given, conn: conn}
		if err := t.describe(); err != nil {
			return err
		}
		return check(t)
	}
}

// describe reads the server's settings and the account's grants, and notes a server that is read-only.
func (t *target) describe() (err error) {
	t.conn.Timeout = statementTimeout
	notePlainText(t.Log, t.conn.Conn, t.URL.TLS)
	if t.settings, err = readSettings(t.conn.Conn); err == nil {
		t.account, err = grants.Read(t.conn)
	}
	if mayBeProxy := !t.Checkpoint.IsZero(); mayBeProxy && !client.Retryable(err) {
		err = nil
	}
	passes := t.account != nil && t.account.Has("CONNECTION_ADMIN", grants.Object{})
	if t.settings["super_read_only"] == "ON" || t.settings["read_only"] == "ON" && !passes {
		closed := fmt.Errorf("%s is read-only: run SET GLOBAL read_only = OFF there, or point the job at the server that is writable", t.conn.Addr())
		if t.Retry {
			t.Restarting = mysql.NewError(mysql.ER_OPTION_PREVENTS_STATEMENT, closed.Error())
			t.NoteRetryable(closed)
		} else {
			t.Note(closed)
		}
	}
	return err
}

func (t *target) check() error {
	if t.Checkpoint.IsZero() {
		own := []string{"checkpoints", "intents"}
		if !t.TwoWay.IsZero() {
			own = append(own, "signals", "conflicts")
		}
		if err := t.checkOwnSchema(own...); err != nil {
			return err
		}
	}
	if !t.TwoWay.IsZero() {
		if err := t.checkPeer(t.Sources[0]); err != nil {
			return err
		}
	}
	for _, table := range t.Tables {
		if uuid := t.settings["server_uuid"]; uuid != "" && slices.ContainsFunc(t.Sources, func(from *endpoint.SourceCheck) bool {
			return from.Settings["server_uuid"] == uuid && from.Selection.Selects(table.Name)
		}) {
			t.Note(endpoint.ReadsItself(table.Name))
			return nil
		}
	}
	// A schema whose tables the source's account does not see yet will need the same.
	for _, from := range t.Sources {
		in := &inspection{from}
		for _, name := range slices.Concat(in.named()) {
			if name = t.URL.Place(in.Selection.Rename(name)); len(in.Tables) == 0 {
				t.Advise(t.account, slices.Concat(writeNeeds(name), grants.OnTable(name.Schema, name.Table, "to create tables and to follow DDL", "CREATE", "ALTER", "DROP", "INDEX", "REFERENCES"))...)
			}
		}
	}
	return t.checkTables(t.Tables)
}

func (t *target) checkOwnSchema(tables ...string) error {
	present, err := t.present([]*model.Table{{Name: model.Name{Schema: model.OwnSchema}}})
	if err != nil {
		return err
	}
	for _, table := range tables {
		privileges := []string{"SELECT", "INSERT", "UPDATE", "DELETE"}
		if !present[model.Name{Schema: model.OwnSchema, Table: table}] {
			privileges = append(privileges, "CREATE")
		}
		t.Require(t.account, grants.OnTable(model.OwnSchema, table, "to keep the checkpoint", privileges...)...)
	}
	t.Advise(t.account, grants.Each(grants.Schema(model.OwnSchema), "to follow a RENAME of several tables", "CREATE", "ALTER", "DROP")...)
	return nil
}

// present returns the tables that the account sees in the schemas of the given ones, in lower case.
func (t *target) present(tables []*model.Table) (map[model.Name]bool, error) {
	return write.LowerNames(t.conn, "SELECT table_schema AS s, table_name AS t FROM information_schema.tables WHERE table_schema", tables)
}

func writeNeeds(name model.Name) []grants.Need {
	return append(grants.OnTable(name.Schema, name.Table, "to write rows", "SELECT", "INSERT", "UPDATE", "DELETE"),
		grants.OnTable(name.Schema, name.Table, "to see triggers, which would fire on the job's writes", "TRIGGER")...)
}

func (t *target) checkTables(tables []*model.Table) error {
	present, err := t.present(tables)
	if err != nil {
		return err
	}
	triggers, err := write.Triggers(t.conn, tables)
	if err != nil {
		return err
	}
	var problems []error
	creates := false
	strict, err := write.Relax(t.conn)
	if err != nil {
		return err
	}
	for _, table := range tables {
		name, exists := table.Name, present[table.Name.Lower()]
		t.requireFor(table, exists)
		creates = creates || !exists && !t.Begun
		if !exists && !t.Begun && t.account != nil && strict.Refuses(table) {
			t.Missing(t.account, grants.Need{Privilege: write.SessionGrant, Reason: "to create " + name.String() + " without the primary key that the server's settings call for"})
		}
		var found endpoint.Found
		if !t.Retry { // a retry may meet the triggers of a cutover that will yet drop them, for which the writer waits
			found.Triggers = triggers[name]
		}
		var err error
		switch readable := t.account == nil || t.account.Has("SELECT", grants.Table(name.Schema, name.Table)); {
		case table.Unknown != "" || t.Begun:
		case exists && readable && t.Copies:
			found, err = write.Inspect(t.conn, t.Policy, table)
		case !exists && t.Streams:
			err = write.CheckEngine(table)
		}
		if client.Retryable(err) {
			return err
		} else if err != nil {
			problems = append(problems, fmt.Errorf("table %s on %s: %w", name, t.URL, err))
		}
		problems = append(problems, t.Occupied(t.URL, name, found, t.Copies)...)
	}
	t.refuseSome(problems)
	// Early releases of MySQL 5.7 keep this setting of every DDL session to SUPER.
	if creates && t.account != nil && denied(t.conn.Exec("SET explicit_defaults_for_timestamp = ON")) {
		t.Missing(t.account, grants.Need{Privilege: "SUPER", Reason: "to set explicit_defaults_for_timestamp for DDL"})
	}
	return nil
}

func (t *target) requireFor(table *model.Table, exists bool) {
	need := func(required bool, reason string, privileges ...string) {
		if needs := grants.OnTable(table.Name.Schema, table.Name.Table, reason, privileges...); required {
			t.Require(t.account, needs...)
		} else {
			t.Advise(t.account, needs...)
		}
	}
	t.Require(t.account, writeNeeds(table.Name)...)
	creates := !exists && !t.Begun
	const defines = "to create tables and to follow DDL"
	need(creates, defines, "CREATE")
	need(creates && len(table.ForeignKeys) > 0, defines, "REFERENCES")
	need(false, defines, "ALTER", "DROP", "INDEX")
	if t.Copies && !t.Streams && slices.ContainsFunc(table.Columns, func(c model.Column) bool { return c.AutoIncrement }) {
		need(true, "to carry over AUTO_INCREMENT counters", "ALTER")
	}
}

func (t *target) refuseSome(problems []error) {
	const mostListed = 20
	for _, problem := range problems[:min(len(problems), mostListed)] {
		// The rows may be the job's own, and then the table must not be emptied.
		if t.MayHaveBegun {
			problem = fmt.Errorf("unless the job has run before: %w", problem)
		}
		t.Refuse("%v", problem)
	}
	if more := len(problems) - mostListed; more > 0 {
		t.Refuse("and %d more of the tables on %s", more, t.URL)
	}
}
