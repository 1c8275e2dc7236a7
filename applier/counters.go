package applier

import (
	"context"
	"fmt"
	"slices"

	"binraft/applier/model"
)

// copyCounters keeps the targets from giving ids that a source has given, also to rows that are gone or were not selected.
func (r *runner) copyCounters(ctx context.Context) error {
	for _, feeders := range r.feeders {
		var highest *feed
		var next uint64
		for _, from := range feeders {
			f, err := r.feedOf(from)
			if err != nil {
				return err
			}
			reader := r.inputs[from.source].reader
			if reader.NextID == nil || f.counterColumn() == "" {
				continue
			}
			if own, err := reader.NextID(ctx, f.from); err != nil {
				return fmt.Errorf("reading the AUTO_INCREMENT counter of %s: %w", f.from.Name, err)
			} else if own > next {
				highest, next = f, own
			}
		}
		if err := r.eachOutlet(func(i int, o *outlet) error {
			if o.writer.RaiseCounter != nil && highest != nil {
				return o.writer.RaiseCounter(ctx, highest.placed[i], highest.counterColumn(), next)
			}
			return nil
		}); err != nil {
			return err
		}
	}
	return nil
}

// counterColumn is the target's name for the source's AUTO_INCREMENT column, or "" if none arrives.
func (f *feed) counterColumn() string {
	numbered := slices.IndexFunc(f.from.Columns, func(c model.Column) bool { return c.AutoIncrement })
	if f.route == nil || numbered < 0 {
		return ""
	}
	name := ""
	for i, column := range f.route.To.Columns {
		if f.route.Origin[i] == numbered && (name == "" || column.AutoIncrement) {
			name = column.Name
		}
	}
	return name
}
