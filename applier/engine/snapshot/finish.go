package snapshot

import (
	"context"
	"fmt"
	"slices"

	"binraft/applier/endpoint"
	"binraft/applier/engine/checkpoint"
	"binraft/applier/engine/pipeline"
	"binraft/applier/jobfile"
	"binraft/applier/model"
	"binraft/internal/mysql/gtid"
)

// Finish tells the shards that the copy is complete, and gives them the counters and the objects.
func (cp *Copier) Finish(ctx context.Context) error {
	// A writer drops what it has staged in Finish, so no page may come again after that.
	if err := cp.Checkpoint.Save(ctx); err != nil {
		return err
	}
	if err := cp.withAllTables(func(to *pipeline.Shard, tables []*model.Table) error { return to.Writer.Finish(ctx, tables) }); err != nil {
		return err
	}
	// A resync copies only tables.
	if err := cp.copyCounters(ctx); err != nil || cp.Router.Shadowed != nil {
		return err
	}
	if err := cp.CopyObjects(ctx); err != nil {
		return err
	}
	cp.Log.Infof("the copy is complete: %d rows read, %d written", cp.Checkpoint.Read, cp.Checkpoint.Written)
	return nil
}

// withAllTables gives each shard the tables that the job writes there.
func (cp *Copier) withAllTables(do func(*pipeline.Shard, []*model.Table) error) error {
	var mappings []*pipeline.Mapping
	for _, merged := range cp.Router.ByTarget {
		if !cp.Router.Writes(merged[0]) {
			continue
		}
		m, err := cp.Router.MappingOf(merged[0])
		if err != nil {
			return err
		}
		mappings = append(mappings, m)
	}
	slices.SortFunc(mappings, func(a, b *pipeline.Mapping) int { return a.Shape.Name.Compare(b.Shape.Name) })
	return cp.Router.Shards.Each(func(i int, to *pipeline.Shard) error {
		tables := make([]*model.Table, len(mappings))
		for j, m := range mappings {
			tables[j] = m.Placed[i]
		}
		return do(to, tables)
	})
}

// copyCounters keeps the targets from giving ids that a source has given, also to rows that are gone or were not selected.
func (cp *Copier) copyCounters(ctx context.Context) error {
	for _, merged := range cp.Router.ByTarget {
		if !cp.Router.Writes(merged[0]) {
			continue
		}
		var highest *pipeline.Mapping
		var next uint64
		for _, from := range merged {
			m, err := cp.Router.MappingOf(from)
			if err != nil {
				return err
			}
			reader := cp.Router.Sources[from.Source].Reader
			if reader.NextID == nil || counterColumn(m) == "" {
				continue
			}
			if own, err := reader.NextID(ctx, m.From); err != nil {
				return fmt.Errorf("reading the AUTO_INCREMENT counter of %s: %w", m.From.Name, err)
			} else if own > next {
				highest, next = m, own
			}
		}
		if err := cp.Router.Shards.Each(func(i int, to *pipeline.Shard) error {
			if to.Writer.RaiseCounter != nil && highest != nil {
				return to.Writer.RaiseCounter(ctx, highest.Placed[i], counterColumn(highest), next)
			}
			return nil
		}); err != nil {
			return err
		}
	}
	return nil
}

// counterColumn is the target's name for the source's AUTO_INCREMENT column, or "" if none arrives.
func counterColumn(m *pipeline.Mapping) string {
	numbered := slices.IndexFunc(m.From.Columns, func(c model.Column) bool { return c.AutoIncrement })
	if m.Route == nil || numbered < 0 {
		return ""
	}
	name := ""
	for i, column := range m.Route.To.Columns {
		if m.Route.Origin[i] == numbered && (name == "" || column.AutoIncrement) {
			name = column.Name
		}
	}
	return name
}

// CopyObjects copies the views and routines, and lists what it leaves out.
func (cp *Copier) CopyObjects(ctx context.Context) error {
	var problems []error
	for i, src := range cp.Router.Sources {
		if src.Reader.Live == nil {
			continue
		}
		objects, err := src.Reader.Live.Objects(ctx, src.Rules.SelectsSchema)
		if err != nil {
			return fmt.Errorf("listing the views, routines and triggers of %s: %w", src.URL, err)
		}
		for _, object := range objects {
			if object.Kind == "trigger" && !src.Rules.Selects(model.Name{Schema: object.Name.Schema, Table: object.Table}) {
				continue
			}
			wanted := object.Kind != "trigger" && object.Kind != "event" &&
				slices.ContainsFunc(cp.Router.Shards, func(to *pipeline.Shard) bool {
					return to.URL.Can.RunsSourceDDL && cp.Router.Mirrors(to, object.Name.Schema)
				})
			if object.Problem != "" && wanted && pipeline.NeedsEveryObject(cp.Job) {
				problems = append(problems, fmt.Errorf("%s %s cannot be read: %s", object.Kind, object.Name, object.Problem))
				continue
			} else if object.Problem != "" {
				cp.Router.Omit(checkpoint.Omission{Kind: object.Kind, Name: object.Name}, gtid.GTID{}, object.Problem)
				continue
			}
			ddl := &model.DDL{Kind: model.DefineObject, Object: object.Kind, Objects: []model.Name{object.Name}, Database: object.Name.Schema, SQL: object.SQL,
				Collation: object.SchemaCollation,
				Session:   model.Session{Schema: object.Name.Schema, SQLModeNames: object.SQLMode, ConnectionCollation: object.Collation}}
			if err := cp.Router.DefineObject(ctx, &model.Transaction{Source: i, DDL: ddl}); endpoint.IsRetryable(err) {
				return err
			} else if err != nil {
				problems = append(problems, err)
			}
		}
	}
	if err := pipeline.JoinProblems(problems); err != nil {
		return fmt.Errorf("%w; the rows are copied: mend that and run the job again, or say `accept: [%s]` to go without", err, jobfile.AcceptMissingObjects)
	}
	return nil
}
