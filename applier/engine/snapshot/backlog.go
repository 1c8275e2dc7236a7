package snapshot

import (
	"context"
	"slices"

	"binraft/applier/endpoint"
	"binraft/applier/engine/pipeline"
	"binraft/applier/model"
	"binraft/internal/mysql/gtid"
)

// The backlog is the transactions that a source's new snapshot has, and its old one lacks.
// It may be of any length, so each step of a refresh reads it from the log again.

// eachInBacklog visits the items of every source's backlog. DDL has touched none of the refresh's tables in it.
func (r *refresh) eachInBacklog(ctx context.Context, visit func(source int, item *endpoint.Item) error) error {
	for i := range r.Router.Sources {
		var backlog gtid.Set
		for _, t := range r.ordered {
			if t.mapping.Source == i {
				backlog = backlog.Union(t.snapshot.Position.Subtract(t.Snapshot))
			}
		}
		if err := r.read(ctx, i, backlog.Subtract(r.Checkpoint.Sources[i].Position), visit); err != nil {
			return err
		}
	}
	return nil
}

func (r *refresh) read(ctx context.Context, source int, wanted gtid.Set, visit func(int, *endpoint.Item) error) error {
	if wanted.Empty() {
		return nil
	}
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	// Only at the checkpoint's position are the definitions of all tables known.
	start := r.Checkpoint.Sources[source].Start()
	start.Outage = func(cause error) { r.Progress.NoteOutage(source, cause) }
	defer start.Outage(nil)
	stream := r.Router.Sources[source].Changes.Open(ctx, start)
	defer stream.Close()
	for seen := (gtid.Set{}); !seen.ContainsSet(wanted); {
		item, err := stream.Next()
		if err != nil {
			return err
		} else if !wanted.Contains(item.GTID) {
			continue
		} else if err := visit(source, &item); err != nil {
			return err
		} else if !item.More {
			seen.Add(item.GTID)
		}
	}
	return nil
}

// survey notes the tables that the backlog changes, and the foreign keys through which it has cascaded.
func (r *refresh) survey(ctx context.Context, graph *cascadeGraph) error {
	var gaveUp error
	if err := r.eachInBacklog(ctx, func(source int, item *endpoint.Item) error {
		missed := func(name model.Name, cause any) {
			for _, t := range graph.below(r.tables, pipeline.SourceTable{Source: source, Name: name}) {
				gaveUp = t.giveUp("the log does not tell what transaction %s did to its rows: %v", item.GTID, cause)
			}
		}
		for _, write := range item.Unlogged {
			for _, name := range write.Tables {
				missed(name, write.Cause)
			}
		}
		for _, rows := range item.Undecoded {
			missed(rows.Table, rows.Cause)
		}
		for i := range item.Changes {
			change := &item.Changes[i]
			from := pipeline.SourceTable{Source: source, Name: change.Table.Name}
			if t := r.tables[from]; t != nil {
				t.changed = true
			}
			graph.note(from, change)
		}
		return nil
	}); err != nil {
		return err
	}
	return gaveUp
}

// eachStale passes work the images of the stale rows, a table and at most a page at a time. wantsAfter tells
// for which tables that includes the images after the changes. An image may lack columns, and come more than once.
func (r *refresh) eachStale(ctx context.Context, wantsAfter func(*resumedCopy) bool, work func(*resumedCopy, []model.Row) error) error {
	waiting, rows, bytes := map[*resumedCopy][]model.Row{}, 0, 0
	flush := func() error {
		for _, t := range r.ordered {
			if len(waiting[t]) > 0 {
				if err := work(t, waiting[t]); err != nil {
					return err
				}
			}
		}
		clear(waiting)
		rows, bytes = 0, 0
		return nil
	}
	add := func(t *resumedCopy, image model.Row) error {
		waiting[t], rows, bytes = append(waiting[t], image), rows+1, bytes+image.Size()
		if rows < endpoint.PageRows && bytes < endpoint.PageBytes {
			return nil
		}
		return flush()
	}
	for _, t := range r.ordered {
		for row := range t.cascaded.all() {
			if err := add(t, row); err != nil {
				return err
			}
		}
	}
	if err := r.eachInBacklog(ctx, func(source int, item *endpoint.Item) (err error) {
		for _, change := range item.Changes {
			t := r.tables[pipeline.SourceTable{Source: source, Name: change.Table.Name}]
			if t != nil && change.Before != nil && err == nil {
				err = add(t, change.Before)
			}
			if t != nil && change.After != nil && err == nil && wantsAfter(t) {
				err = add(t, withoutPatches(change.After))
			}
		}
		return err
	}); err != nil {
		return err
	}
	return flush()
}

// withoutPatches makes an image after a change fit to stand before one.
func withoutPatches(image model.Row) model.Row {
	if !slices.ContainsFunc(image, func(v model.Value) bool { return v.Kind == model.Patch }) {
		return image
	}
	image = slices.Clone(image)
	for i := range image {
		if image[i].Kind == model.Patch {
			image[i] = model.Value{}
		}
	}
	return image
}
