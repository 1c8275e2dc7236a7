package write

import (
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"maps"

	"binraft/applier/connector/mysql/catalog"
	"binraft/applier/endpoint"
	"binraft/applier/model"
	"binraft/internal/mysql/client"
	"binraft/internal/mysql/grants"
	"binraft/internal/mysql/sqllex"
)

// Inspect describes a target's table, and fails if the given one does not fit it. It changes nothing. Found.Table is nil if there is none.
func Inspect(conn *client.Bulk, policy endpoint.Policy, given *model.Table) (found endpoint.Found, err error) {
	if found.Table, err = catalog.LoadTable(conn, given.Name); err != nil || found.Table == nil {
		return found, err
	}
	found.Table = withoutSurrogate(found.Table, given)
	b, err := newBinding(given, found.Table)
	if err != nil {
		return found, fmt.Errorf("it %w", err)
	}
	if policy.Streams {
		if err := b.checkRepeatable(policy, nil); err != nil {
			return found, err
		}
	}
	if len(b.written) == 0 {
		return found, errors.New("it takes none of the source's columns")
	}
	rows, err := conn.Query("SELECT 1 FROM " + b.name + " LIMIT 1")
	if found.HasRows = len(rows) > 0; err == nil {
		found.Triggers, err = triggers(conn, given.Name)
	}
	return found, err
}

// HasTransactions tells an engine whose writes commit along with the checkpoint.
func HasTransactions(engine string) bool {
	return !slices.Contains([]string{"myisam", "memory", "csv", "archive", "mrg_myisam", "federated"}, engine)
}

const memoryEngineCause = "its engine is MEMORY, so a restart of the target would lose its rows unnoticed: "

// CheckEngine refuses a table that the job would create, and whose rows it could not then keep right.
func CheckEngine(table *model.Table) error {
	if table.Engine == "memory" {
		return errors.New(memoryEngineCause + "create it on the target with ENGINE = InnoDB, or leave it out with `exclude`")
	}
	if HasTransactions(table.Engine) || table.Identity() != nil {
		return nil
	}
	return errors.New("it would have neither transactions nor a key, so a change that is sent again would double its rows: " +
		"create it on the target with ENGINE = InnoDB, or give it a key, or leave it out with `exclude`")
}

// checkRepeatable refuses a table, or a change of it, that would leave other rows when it is sent twice, or that the target would forget.
func (b *binding) checkRepeatable(policy endpoint.Policy, change *model.Change) error {
	if b.transactional && policy.Checkpoint.IsZero() {
		return nil
	}
	if b.inMemory && policy.Streams {
		return errors.New(memoryEngineCause + "convert it to ENGINE = InnoDB on the target, or leave it out with `exclude`")
	}
	why, fix := "the checkpoint is outside the target", "leave out `checkpoint`"
	if !b.transactional {
		why, fix = "it has no transactions", "convert it to ENGINE = InnoDB on the target"
	}
	if b.identity == nil {
		return fmt.Errorf("it has no key and %s, so a change that is sent again would double its rows: %s, or give it a key", why, fix)
	}
	if change == nil || change.Before == nil || change.After == nil || change.Complete() {
		return nil
	}
	moves := slices.ContainsFunc(b.identity, func(i int) bool { return change.After[i].Known() && change.After[i] != change.Before[i] })
	if moves || slices.ContainsFunc(change.After, func(v model.Value) bool { return v.Kind == model.Patch }) {
		return fmt.Errorf("the log has only a part of an updated row and %s, so the update could take effect twice: %s", why, fix)
	}
	return nil
}

// LowerNames completes a query for schemas s and tables t with IN and the schemas of the given tables. It returns the names in lower case.
func LowerNames(conn *client.Bulk, query string, tables []*model.Table) (map[model.Name]bool, error) {
	schemas := []string{"''"}
	for _, table := range tables {
		schemas = append(schemas, sqllex.QuoteString(table.Name.Schema), sqllex.QuoteString(table.Name.Lower().Schema))
	}
	slices.Sort(schemas)
	rows, err := conn.Query(query + " IN (" + strings.Join(slices.Compact(schemas), ", ") + ")")
	names := map[model.Name]bool{}
	for _, row := range rows {
		names[model.Name{Schema: row["s"], Table: row["t"]}.Lower()] = true
	}
	return names, err
}

// Triggers returns the triggers of those tables that have any, as far as the account sees them.
func Triggers(conn *client.Bulk, tables []*model.Table) (map[model.Name][]string, error) {
	candidates, err := LowerNames(conn, "SELECT DISTINCT event_object_schema AS s, event_object_table AS t FROM information_schema.triggers WHERE event_object_schema", tables)
	found := map[model.Name][]string{}
	// Only the server knows whether letter case tells two tables apart.
	for i := 0; err == nil && i < len(tables); i++ {
		if name := tables[i].Name; candidates[name.Lower()] {
			found[name], err = triggers(conn, name)
		}
	}
	return found, err
}

// requireTriggerGrant refuses a table whose triggers the server hides from the account. The caller holds the mutex.
func (w *Writer) requireTriggerGrant(table model.Name) error {
	need := grants.Need{Privilege: "TRIGGER", On: grants.Table(table.Schema, table.Table), Reason: "to see triggers, which would fire on the job's writes"}
	if w.account != nil && w.account.Meets(need) {
		return nil
	}
	account, err := grants.Read(w.control.conn)
	if err != nil && (w.recorded || client.Retryable(err)) {
		return err
	} else if w.account = account; err != nil {
		return nil // a proxy shows neither grants nor triggers
	}
	var report grants.Report
	if report.Require(account, need) {
		return nil
	}
	return fmt.Errorf("the job cannot write to %s:%w", table, report.Err())
}

// recheckTriggers finds triggers that were created since their tables were bound. It spends at most a fiftieth of the time on that.
func (w *Writer) recheckTriggers() error {
	w.mutex.Lock()
	defer w.mutex.Unlock()
	began := time.Now()
	if began.Before(w.nextTriggerCheck) || len(w.bindings) == 0 {
		return nil
	}
	found, err := Triggers(w.control.conn, slices.Collect(maps.Keys(w.bindings)))
	if err != nil {
		return err
	}
	w.nextTriggerCheck = began.Add(50 * time.Since(began))
	for given, b := range w.bindings {
		if b.triggered != (len(found[given.Name]) > 0) {
			delete(w.bindings, given) // bind judges it anew
		}
	}
	return nil
}
