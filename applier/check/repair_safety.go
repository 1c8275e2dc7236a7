package check

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"binraft/applier/engine/checkpoint"
	"binraft/applier/model"
	"binraft/internal/mysql/client"
	"binraft/internal/mysql/grants"
)

// GuardPrefix starts the names of the triggers by which a cutover stops a source's writes.
const GuardPrefix = "binraft_guard_"

// allowRepair refuses wherever the target may have rows that are newer than what a repair would read.
func (c *Checker) allowRepair(ctx context.Context, state JobState) error {
	switch {
	case state.Phase == checkpoint.CutOver:
		return errors.New("the job has been cut over, so a repair would replace the target's new rows with the old source's")
	case state.Phase == checkpoint.Copying:
		return errors.New("the job has not finished its copy: let it, and check again")
	case !c.job.TwoWay.IsZero():
		return errors.New("in a two-way sync the target has writes of its own, which a repair would undo on both sides: write the right row on one side instead")
	case state.Running && !state.follows:
		return errors.New("the job follows a log that this command cannot read: give source.binlog or --admin-url, and no mode: full")
	}
	// A cutover's guards outlast the job's checkpoint.
	for i, from := range c.sources {
		url := c.job.Sources[i].URL
		if !url.Can.Cutover {
			continue
		}
		if err := from.server.do(ctx, func(conn *client.Bulk) error {
			guards, err := conn.Query("SELECT event_object_schema AS s, event_object_table AS t FROM information_schema.triggers WHERE trigger_name LIKE '" + GuardPrefix + "%'")
			for _, guard := range guards {
				if name := (model.Name{Schema: guard["s"], Table: guard["t"]}); from.rules.Selects(name) {
					return fmt.Errorf("a cutover guards %s on %s, so the target may have newer rows, which a repair would replace; "+
						"if that cutover did not switch, `binraft job cutover --thaw` undoes it", name, url)
				}
			}
			return err
		}); err != nil {
			return err
		}
	}
	return nil
}

// confirmRepair checks all tables again if the targets' triggers may have carried a repair into tables that were checked already.
func (c *Checker) confirmRepair(ctx context.Context, repaired *Report) (*Report, error) {
	if repaired.Result != Equal || !slices.ContainsFunc(repaired.Tables, func(t *Table) bool { return t.Repaired > 0 }) {
		return repaired, nil
	}
	if fired, err := c.plan.Load().targetsHaveTriggers(ctx); err != nil || !fired {
		return repaired, err
	}
	report, err := c.check(ctx, Options{}, everyGroup)
	if err != nil {
		return nil, err
	}
	for _, table := range report.Tables {
		if i := slices.IndexFunc(repaired.Tables, func(t *Table) bool { return t.Target == table.Target && t.Name == table.Name }); i >= 0 {
			table.Repaired, table.Repairs = repaired.Tables[i].Repaired, repaired.Tables[i].Repairs
		}
	}
	if report.Result != Equal {
		report.Warnings = append(report.Warnings, "the target's triggers fired on the repair, and may have made these differences: drop them, and repair again")
	}
	return report, nil
}

// targetsHaveTriggers is also true where triggers cannot be ruled out.
func (p *plan) targetsHaveTriggers(ctx context.Context) (found bool, err error) {
	for to, tables := range p.copies {
		if to.postgres {
			return true, nil
		}
		err := to.do(ctx, func(conn *client.Bulk) error {
			account, err := grants.Read(conn)
			if err != nil {
				return err
			}
			triggers, err := conn.Query("SELECT DISTINCT event_object_schema AS s, event_object_table AS t FROM information_schema.triggers")
			found = slices.ContainsFunc(tables, func(name model.Name) bool { return !account.Has("TRIGGER", grants.Table(name.Schema, name.Table)) }) ||
				slices.ContainsFunc(triggers, func(row client.Row) bool {
					return slices.Contains(tables, model.Name{Schema: row["s"], Table: row["t"]})
				})
			return err
		})
		if err != nil || found {
			return found, err
		}
	}
	return false, nil
}
