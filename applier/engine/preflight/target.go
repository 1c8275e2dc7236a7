package preflight

import (
	"context"
	"fmt"
	"slices"
	"strings"

	"github.com/go-mysql-org/go-mysql/mysql"

	"binraft/applier/connector/mysql/write"
	"binraft/applier/endpoint"
	"binraft/applier/jobfile"
	"binraft/applier/model"
	"binraft/internal/mysql/client"
	"binraft/internal/mysql/grants"
)

func mysqlTargets(job *jobfile.Job) (urls []jobfile.URL) {
	for _, target := range job.Targets {
		for _, url := range target.Shards {
			if url.Scheme == "mysql" {
				urls = append(urls, url)
			}
		}
	}
	return urls
}

// target is the checks of one MySQL server, or one shard on it.
type target struct {
	*findings
	*Attempt
	url      jobfile.URL
	conn     *client.Bulk
	settings client.Row
	// account is nil behind a proxy that does not show grants.
	account *grants.Account
}

func (a *Attempt) checkTargets(ctx context.Context, sources []*inspection, found *findings) {
	visit := func(role string, url jobfile.URL, check func(*target) error) {
		t := &target{findings: found, Attempt: a, url: url}
		err := t.connect(ctx)
		if err == nil {
			err = check(t)
		}
		if t.conn != nil {
			t.conn.Quit()
		}
		if err != nil {
			found.note(fmt.Errorf("%s %s: %w", role, url, err))
		}
	}
	for _, url := range mysqlTargets(a.Job) {
		visit("target", url, func(t *target) error { return t.check(sources) })
	}
	if a.Job.Checkpoint.Scheme == "mysql" {
		visit("checkpoint", a.Job.Checkpoint, func(t *target) error { return t.checkOwnSchema("runners", "documents") })
	}
}

func (t *target) connect(ctx context.Context) (err error) {
	if t.conn, err = client.ConnectBulk(ctx, t.url.Endpoints()[0]); err != nil {
		return err
	}
	t.conn.Timeout = statementTimeout
	notePlainText(t.Log, t.conn.Conn, t.url.TLS)
	if t.settings, err = readSettings(t.conn.Conn); err == nil {
		t.account, err = grants.Read(t.conn)
	}
	if mayBeProxy := !t.Job.Checkpoint.IsZero(); mayBeProxy && !client.Transient(err) {
		err = nil
	}
	passes := t.account != nil && t.account.Has("CONNECTION_ADMIN", grants.Object{})
	if t.settings["super_read_only"] == "ON" || t.settings["read_only"] == "ON" && !passes {
		closed := fmt.Errorf("%s is read-only: run SET GLOBAL read_only = OFF there, or point the job at the server that is writable", t.conn.Addr())
		if t.Retry {
			t.restarting = mysql.NewError(mysql.ER_OPTION_PREVENTS_STATEMENT, closed.Error())
			t.NoteRetryable(closed)
		} else {
			t.Note(closed)
		}
	}
	return err
}

func (t *target) check(sources []*inspection) error {
	if t.Job.Checkpoint.IsZero() {
		own := []string{"checkpoints", "intents"}
		if !t.Job.TwoWay.IsZero() {
			own = append(own, "signals", "conflicts")
		}
		if err := t.checkOwnSchema(own...); err != nil {
			return err
		}
	}
	if !t.Job.TwoWay.IsZero() {
		if err := t.checkPeer(sources[0]); err != nil {
			return err
		}
	}
	var tables []*model.Table
	for _, in := range sources {
		for _, table := range in.tables {
			name := t.url.Place(in.rules.Rename(table.Name))
			if uuid := t.settings["server_uuid"]; uuid != "" && slices.ContainsFunc(sources, func(other *inspection) bool {
				return other.settings["server_uuid"] == uuid && other.rules.Selects(name)
			}) {
				t.note(ReadsItself(name))
				return nil
			}
			// A rule that does not fit is refused when the job binds it.
			shape := &model.Table{Name: name, Unknown: "its rule does not fit"}
			if route, err := in.rules.Bind(table); err == nil && table.Unknown == "" {
				shape = route.To.Named(name)
			}
			tables = append(tables, shape)
		}
	}
	slices.SortStableFunc(tables, func(a, b *model.Table) int { return a.Name.Compare(b.Name) })
	// A schema whose tables the source's account does not see yet will need the same.
	for _, in := range sources {
		named, schemas := in.named()
		for _, schema := range schemas {
			named = append(named, model.Name{Schema: schema, Table: absentTable})
		}
		for _, name := range named {
			if name = t.url.Place(in.rules.Rename(name)); len(in.tables) == 0 {
				t.advise(t.account, slices.Concat(writeNeeds(name), onTable(name.Schema, name.Table, "to create tables and to follow DDL", "CREATE", "ALTER", "DROP", "INDEX", "REFERENCES"))...)
			}
		}
	}
	return t.checkTables(slices.CompactFunc(tables, func(a, b *model.Table) bool { return a.Name == b.Name }))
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
		t.Require(t.account, onTable(model.OwnSchema, table, "to keep the checkpoint", privileges...)...)
	}
	t.advise(t.account, grants.Each(grants.Schema(model.OwnSchema), "to follow a RENAME of several tables", "CREATE", "ALTER", "DROP")...)
	return nil
}

func lower(name model.Name) model.Name {
	return model.Name{Schema: strings.ToLower(name.Schema), Table: strings.ToLower(name.Table)}
}

// present has the tables that the account sees in the schemas of the given ones, in lower case.
func (t *target) present(tables []*model.Table) (map[model.Name]bool, error) {
	schemas := []string{"''"}
	for _, table := range tables {
		schemas = append(schemas, client.Quote(table.Name.Schema), client.Quote(lower(table.Name).Schema))
	}
	slices.Sort(schemas)
	rows, err := t.conn.Query("SELECT table_schema AS s, table_name AS t FROM information_schema.tables WHERE table_schema IN (" + strings.Join(slices.Compact(schemas), ", ") + ")")
	present := map[model.Name]bool{}
	for _, row := range rows {
		present[lower(model.Name{Schema: row["s"], Table: row["t"]})] = true
	}
	return present, err
}

func writeNeeds(name model.Name) []grants.Need {
	return append(onTable(name.Schema, name.Table, "to write rows", "SELECT", "INSERT", "UPDATE", "DELETE"),
		onTable(name.Schema, name.Table, "to see triggers, which would fire on the job's writes", "TRIGGER")...)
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
	for _, table := range tables {
		name, exists := table.Name, present[lower(table.Name)]
		t.requireFor(table, exists)
		creates = creates || !exists && t.Checkpoint == nil
		var found endpoint.Found
		if !t.Retry { // a retry may meet the triggers of a cutover that will yet drop them, for which the writer waits
			found.Triggers = triggers[name]
		}
		var err error
		switch readable := t.account == nil || t.account.Has("SELECT", grants.Table(name.Schema, name.Table)); {
		case table.Unknown != "" || t.Checkpoint != nil:
		case exists && readable && t.copies():
			found, err = write.Inspect(t.conn, t.Job, table)
		case !exists && t.streams():
			err = write.VetEngine(table)
		}
		if client.Transient(err) {
			return err
		} else if err != nil {
			problems = append(problems, fmt.Errorf("table %s on %s: %w", name, t.url, err))
		}
		problems = append(problems, Occupied(t.Job, t.url, name, found, t.copies())...)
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
		if needs := onTable(table.Name.Schema, table.Name.Table, reason, privileges...); required {
			t.Require(t.account, needs...)
		} else {
			t.advise(t.account, needs...)
		}
	}
	t.Require(t.account, writeNeeds(table.Name)...)
	creates := !exists && t.Checkpoint == nil
	const defines = "to create tables and to follow DDL"
	need(creates, defines, "CREATE")
	need(creates && len(table.ForeignKeys) > 0, defines, "REFERENCES")
	need(false, defines, "ALTER", "DROP", "INDEX")
	if t.copies() && !t.streams() && slices.ContainsFunc(table.Columns, func(c model.Column) bool { return c.AutoIncrement }) {
		need(true, "to carry over AUTO_INCREMENT counters", "ALTER")
	}
}

func (t *target) refuseSome(problems []error) {
	const mostListed = 20
	for _, problem := range problems[:min(len(problems), mostListed)] {
		// Rows that a job has written are no fault, and emptying their table would be one.
		if t.CheckpointErr != nil {
			problem = fmt.Errorf("unless the job has run before: %w", problem)
		}
		t.refuse("%v", problem)
	}
	if more := len(problems) - mostListed; more > 0 {
		t.refuse("and %d more of the tables on %s", more, t.url)
	}
}

// ReadsItself is the refusal of a target table that is also a source table.
func ReadsItself(name model.Name) error {
	return fmt.Errorf("the job would write to %s, which it also reads: name fewer `tables`, or give it a rule with `to`", name)
}

// Occupied lists what a target's table has that the job file does not accept.
func Occupied(job *jobfile.Job, url jobfile.URL, name model.Name, found endpoint.Found, copies bool) (problems []error) {
	switch {
	case !found.HasRows || !copies || job.Accepts(jobfile.AcceptExistingRows):
	case !job.TwoWay.IsZero():
		problems = append(problems, fmt.Errorf("%s on %s already has rows: only one direction of a two-way sync copies, so give the other `mode: incremental`", name, url))
	default:
		problems = append(problems, fmt.Errorf("%s on %s already has rows: empty it, or say `accept: [%s]` to write over them", name, url, jobfile.AcceptExistingRows))
	}
	if err := write.VetTriggers(job, url, name, found.Triggers); err != nil {
		problems = append(problems, err)
	}
	return problems
}
