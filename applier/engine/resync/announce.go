package resync

import (
	"context"

	"binraft/applier/connector/mysql/catalog"
	"binraft/applier/engine/checkpoint"
	"binraft/applier/model"
	"binraft/applier/rules"
)

// announce tells the targets that take messages that a table's rows come again: with a truncate, and then
// the DDL that gives the empty table its present definition.
func (q *Queue) announce(ctx context.Context, pending *checkpoint.Resync) error {
	mapping, err := q.Leading(pending.Table)
	if err != nil {
		return err
	}
	placed := map[int]*model.Table{}
	for i, to := range q.Shards {
		if to.URL.Can.Tables {
			continue
		} else if placed[i] = mapping.Placed[i]; pending.WasOn(i) != nil {
			if err := to.Writer.Empty(ctx, placed[i]); err != nil {
				return err
			}
		}
	}
	if len(placed) == 0 {
		return nil
	}
	// The definition may have changed again by the time that a crashed job comes back here.
	pending.Announcing = &checkpoint.Announcement{Source: mapping.Source, Shape: mapping.Shape, Placed: placed}
	if err := q.Checkpoint.Save(ctx); err != nil {
		return err
	}
	return q.finishAnnouncement(ctx, pending)
}

// finishAnnouncement sends an announcement's DDL. A repeat sends the same messages, with the same IDs.
func (q *Queue) finishAnnouncement(ctx context.Context, pending *checkpoint.Resync) error {
	announcement := pending.Announcing
	for i, to := range q.Shards {
		was, table := q.PlaceShape(to, pending.WasOn(i)), announcement.Placed[i]
		if table == nil {
			continue
		}
		for _, ddl := range redefinition(was, table) {
			ddl.SQL = rules.Restate(ddl, false, func(name model.Name) bool { return q.ByTarget[q.MergeName(name)] != nil })
			transaction := &model.Transaction{Source: announcement.Source, Time: pending.Since, Offset: uint64(q.Checkpoint.Announcements), DDL: ddl}
			if err := to.Writer.Alter(ctx, transaction); err != nil {
				return err
			}
		}
		if was == nil || !sameDefinition(was, table) {
			pending.SetWas(i, announcement.Shape)
		}
	}
	pending.Announcing = nil
	q.Checkpoint.Announcements++
	return nil
}

// Introduce sends the CREATE of a table that is new to a shard's messages ahead of its run, so that another statement can name it.
// It reports whether the shard now has the table. It cannot have one whose definition the job has yet to read.
func (q *Queue) Introduce(ctx context.Context, pending *checkpoint.Resync, shard int) (bool, error) {
	if pending.WasOn(shard) != nil {
		return true, nil
	} else if pending.Undefined || q.checkSources(pending) != nil {
		return false, nil
	}
	return true, q.announce(ctx, pending)
}

func sameDefinition(a, b *model.Table) bool {
	return a.Unknown == "" && catalog.CreateSQL(a, nil) == catalog.CreateSQL(b, nil)
}

// redefinition returns the statements that make an empty table of one definition, or none, into another.
func redefinition(was, table *model.Table) []*model.DDL {
	create := &model.DDL{Kind: model.CreateTable, SQL: catalog.CreateSQL(table, nil), Tables: []model.TableChange{{After: table}}}
	if was == nil {
		return []*model.DDL{create}
	} else if was.Unknown != "" {
		return []*model.DDL{{Kind: model.DropTable, Tables: []model.TableChange{{Before: table}}}, create}
	}
	after := catalog.Aligned(was, table)
	if sql := catalog.AlterSQL(was, after); sql != "" {
		return []*model.DDL{{Kind: model.AlterTable, SQL: sql, Tables: []model.TableChange{{Before: was, After: after}}}}
	}
	return nil
}
