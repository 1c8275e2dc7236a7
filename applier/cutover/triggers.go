package cutover

import (
	"fmt"
	"slices"
	"strings"

	"binraft/applier/catalog"
	"binraft/applier/check"
	"binraft/applier/model"
	"binraft/applier/mysqlwrite"
	"binraft/internal/source"
)

// placedTrigger names a trigger on a target.
type placedTrigger struct {
	Target int        `json:"target"`
	Name   model.Name `json:"name"`
}

type trigger struct {
	placedTrigger
	object catalog.Object
}

func (t trigger) table() model.Name { return model.Name{Schema: t.Name.Schema, Table: t.object.Table} }

// planTriggers gives each shard the triggers of one source that it can take, and lists the others as left out.
func (c *cutover) planTriggers(source int, objects []catalog.Object) {
	tables := tablesOf(c.checker.Pairs(), source)
	for _, object := range objects {
		table := model.Name{Schema: object.Name.Schema, Table: object.Table}
		if object.Kind != "trigger" || strings.HasPrefix(object.Name.Table, "binraft_") || !slices.Contains(tables, table) || c.unwanted(object) {
			continue
		}
		for _, s := range c.shards {
			// A trigger's body may name any table of its schema.
			altered := slices.ContainsFunc(s.pairs, func(p check.Pair) bool {
				return p.Source == source && p.Route.From.Name.Schema == object.Name.Schema && (p.Copy.Name != p.Route.From.Name || p.Route.Reshaped || p.Merged)
			})
			switch {
			case altered || c.job.Targets[s.target].Sharded:
				c.leaveOut(object, "the tables of its schema are renamed, reshaped, merged or sharded")
			case object.Problem != "":
				c.lack(s, object, object.Problem)
			default:
				s.triggers = append(s.triggers, trigger{placedTrigger{s.target, object.Name}, object})
			}
		}
	}
}

// tryTriggers drops from the plan the triggers that a shard has, and notes those that it would refuse during the pause.
func (c *cutover) tryTriggers(conn *source.Bulk, s *shard) error {
	if s.triggers == nil {
		return nil
	}
	rows, err := conn.Query("SELECT trigger_schema, trigger_name FROM information_schema.triggers")
	if err != nil {
		return err
	}
	for _, row := range rows {
		existing := model.Name{Schema: row["trigger_schema"], Table: row["trigger_name"]}
		s.triggers = slices.DeleteFunc(s.triggers, func(t trigger) bool { return t.Name == existing })
	}
	for _, t := range s.triggers {
		if err := t.try(conn); source.Transient(err) {
			return err
		} else if err != nil {
			c.lack(s, t.object, mysqlwrite.ExplainObject("trigger", err).Error())
		}
	}
	return nil
}

// try asks for a trigger that follows one that does not exist. MySQL finds that out only after
// it has checked the grants and the definer, so nothing is created. A table in use gives no verdict.
func (t trigger) try(conn *source.Bulk) error {
	const noSuchTrigger = 3011
	at := strings.LastIndex(t.object.Definer, "@")
	user, host := t.object.Definer[:max(at, 0)], t.object.Definer[at+1:]
	err := conn.Exec(fmt.Sprintf("CREATE DEFINER = %s@%s TRIGGER %s BEFORE INSERT ON %s FOR EACH ROW FOLLOWS binraft_absent DO 0",
		model.Quote(user), model.Quote(host), t.Name.Quoted(), t.table().Quoted()))
	if source.ErrorCode(err) == noSuchTrigger || isBusy(err) || catalog.IsMissing(err) {
		return nil
	}
	return err
}

func (c *cutover) plannedTriggers() (planned []placedTrigger) {
	for _, s := range c.shards {
		for _, t := range s.triggers {
			planned = append(planned, t.placedTrigger)
		}
	}
	return planned
}
