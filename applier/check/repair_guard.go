package check

import (
	"context"
	"errors"
	"fmt"

	"binraft/applier/checkpoint"
	"binraft/applier/model"
	"binraft/internal/source"
)

// GuardPrefix starts the names of the triggers by which a cutover stops a source's writes.
const GuardPrefix = "binraft_guard_"

// allowRepair refuses wherever the target may have rows that are newer than what a repair would read.
func (c *Checker) allowRepair(ctx context.Context, state jobState) error {
	switch {
	case state.phase == checkpoint.CutOver:
		return errors.New("the job has been cut over, so a repair would replace the target's new rows with the old source's")
	case state.phase == checkpoint.Copying:
		return errors.New("the job has not finished its copy: let it, and check again")
	case !c.job.TwoWay.IsZero():
		return errors.New("in a two-way sync the target has writes of its own, which a repair would undo on both sides: write the right row on one side instead")
	case state.running && !state.follows:
		return errors.New("the job follows a log that this command cannot read: give source.binlog or --admin-url, and no mode: full")
	}
	// A cutover's guards outlast the job's checkpoint.
	for i, from := range c.sources {
		url := c.job.Sources[i].URL
		if url.Scheme != "mysql" {
			continue
		}
		if err := from.server.do(ctx, func(conn *source.Bulk) error {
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
