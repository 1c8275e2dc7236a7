package write

import (
	"context"
	"fmt"
	"slices"
	"strings"

	"github.com/go-mysql-org/go-mysql/mysql"

	"binraft/applier/connector/mysql/catalog"
	"binraft/applier/model"
	"binraft/internal/mysql/client"
	"binraft/internal/mysql/grants"
)

// Shadows is the endpoint.Shadows of a Writer, whose sessions it uses.
type Shadows struct{ *Writer }

// Inspect implements endpoint.Shadows.
func (w Shadows) Inspect(ctx context.Context, table model.Name) (exists, hasRows bool, err error) {
	defer w.watch(ctx)()
	exists, hasRows, err = w.probe(table)
	return exists, hasRows, classify(err)
}

func (w Shadows) probe(table model.Name) (exists, hasRows bool, err error) {
	rows, err := w.control.conn.Query("SELECT 1 FROM " + table.Quoted() + " LIMIT 1")
	if catalog.IsMissing(err) {
		return false, false, nil
	}
	return err == nil, len(rows) > 0, err
}

// CheckReplace implements endpoint.Shadows.
func (w Shadows) CheckReplace(ctx context.Context, was *model.Table) error {
	defer w.watch(ctx)()
	return w.explainShadow("replace", was.Name, w.checkReplace(was))
}

func (w Shadows) checkReplace(was *model.Table) error {
	live, err := w.loadKnown(was.Name)
	if err != nil || live == nil {
		return err
	}
	var own []string
	for _, c := range withoutSurrogate(live, was).Columns {
		if c.Generated == "" && was.Index(c.Name) < 0 {
			own = append(own, c.Name)
		}
	}
	if len(own) > 0 {
		if _, has, err := w.probe(was.Name); err != nil {
			return err
		} else if has {
			return fmt.Errorf("it has columns of its own (%s), whose values a new copy would lose: move them to another table, or drop them", strings.Join(own, ", "))
		}
	}
	if err := w.requireShadowGrants(live); err != nil {
		return err
	}
	return w.tryTriggers(was.Name)
}

// requireShadowGrants asks for privileges on the schema, as those on a table do not reach its shadow.
func (w Shadows) requireShadowGrants(live *model.Table) error {
	const reason = "to fill a new table and swap it in"
	account, err := grants.Read(w.control.conn)
	if err != nil && (w.recorded || client.Retryable(err)) {
		return err
	} else if err != nil {
		return nil // a proxy shows no grants
	}
	needs := grants.Each(grants.Schema(live.Name.Schema), reason, "SELECT", "INSERT", "UPDATE", "DELETE", "CREATE", "ALTER", "DROP", "TRIGGER")
	for _, key := range live.ForeignKeys {
		needs = append(needs, grants.OnTable(key.Parent.Schema, key.Parent.Table, "to give the new table its foreign keys", "REFERENCES")...)
	}
	var report grants.Report
	if !report.Require(account, needs...) {
		return fmt.Errorf("the account lacks privileges:%w", report.Err())
	}
	return nil
}

// DropShadow implements endpoint.Shadows.
func (w Shadows) DropShadow(ctx context.Context, name model.Name) error {
	defer w.watch(ctx)()
	w.forgetAllTables()
	return w.explainShadow("drop", name, w.dropTables(name, retiredName(name)))
}

// SetAside implements endpoint.Shadows.
func (w Shadows) SetAside(ctx context.Context, table, as model.Name) error {
	defer w.watch(ctx)()
	w.forgetAllTables()
	present, err := w.existing(table, as)
	if err == nil && slices.Equal(present, []model.Name{table}) {
		if err = w.releaseNames(table, as); err == nil {
			err = w.define(nil, "RENAME TABLE "+table.Quoted()+" TO "+as.Quoted(), true)
		}
	}
	return w.explainShadow("rename", table, err)
}

// releaseNames gives a table's constraints other names, so that a new table can have theirs. To rename
// an enforced check would copy the table, so such a check is enforced no longer.
func (w Shadows) releaseNames(name, as model.Name) error {
	table, err := w.loadKnown(name)
	if err != nil || table == nil {
		return err
	}
	released := table.Named(name)
	released.Checks, released.ForeignKeys = slices.Clone(table.Checks), slices.Clone(table.ForeignKeys)
	for i, check := range released.Checks {
		if !strings.HasPrefix(check.Name, name.Table+checkInfix) {
			released.Checks[i].Name, released.Checks[i].Unenforced = releasedName(as, check.Name), true
		}
	}
	for i, key := range released.ForeignKeys {
		if !strings.HasPrefix(key.Name, name.Table+foreignKeyInfix) {
			released.ForeignKeys[i].Name = releasedName(as, key.Name)
		}
	}
	return w.redefine(table, released)
}

func (w Shadows) explainShadow(verb string, table model.Name, err error) error {
	if err != nil {
		err = fmt.Errorf("cannot %s %s on %s: %w", verb, table, w.URL, err)
	}
	return classify(err)
}

// forgetAllTables is forgetTables for a change that can reach the foreign keys of any table.
func (w Shadows) forgetAllTables() {
	w.foreignKeys = nil
	clear(w.bindings)
}

// existing returns those of the tables that are there.
func (w Shadows) existing(names ...model.Name) (present []model.Name, err error) {
	for _, name := range names {
		if exists, _, err := w.probe(name); err != nil {
			return nil, err
		} else if exists {
			present = append(present, name)
		}
	}
	return present, nil
}

// dropTables leaves no statement in the target's log if none of the tables is there.
func (w Shadows) dropTables(names ...model.Name) error {
	present, err := w.existing(names...)
	if err != nil || len(present) == 0 {
		return err
	}
	quoted := make([]string, len(present))
	for i, name := range present {
		quoted[i] = name.Quoted()
	}
	return w.define(nil, "DROP TABLE "+strings.Join(quoted, ", "), true)
}

// withSetting runs work while a variable of the session for DDL has another value than usual.
func (w Shadows) withSetting(variable, value, usual string, work func() error) error {
	s := w.ddlSession
	if err := s.ready(); err != nil {
		return err
	}
	if err := s.conn.Exec("SET " + variable + " = " + value); err != nil {
		return err
	}
	err := work()
	if restoring := s.conn.Exec("SET " + variable + " = " + usual); err == nil {
		return restoring
	}
	return err
}

// impatiently runs DDL on tables that others read. Every reader queues behind a statement that waits for its table.
func (w Shadows) impatiently(work func() error) error {
	return w.withSetting("lock_wait_timeout", "1", "DEFAULT", work)
}

func isBusy(err error) bool {
	return client.ErrorCode(err) == mysql.ER_LOCK_WAIT_TIMEOUT || client.ErrorCode(err) == mysql.ER_LOCK_DEADLOCK
}
