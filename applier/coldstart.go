package applier

import (
	"context"
	"errors"
	"fmt"
	"strings"

	"binraft/applier/endpoint"
	"binraft/applier/engine/checkpoint"
	"binraft/applier/jobfile"
	"binraft/applier/model"
	"binraft/applier/rules"
)

// locateInMirror starts a source where its mirror's job last saved its checkpoint.
func (r *runner) locateInMirror(ctx context.Context, i int) (checkpoint.Source, error) {
	in := r.inputs[i]
	documents, err := in.mirror.Checkpoint(ctx)
	if err != nil {
		return checkpoint.Source{}, err
	}
	state, err := checkpoint.Parse(documents)
	if err != nil {
		return checkpoint.Source{}, err
	}
	theirs := state.Sources[0]
	// The scope has the mirrored source as "source SCHEME/DATABASE".
	url := in.Snapshot.URL
	url.Path = strings.TrimPrefix(state.Scope.Ends[0], "source "+url.Scheme)
	mirrored, err := rules.New(ctx, &jobfile.Job{Tables: state.Scope.Tables, Exclude: state.Scope.Exclude, Sources: []jobfile.Source{{URL: url}}}, 0)
	if err != nil {
		return theirs, err
	}
	defer mirrored.Close()
	mirrored.IgnoreCase(theirs.Catalog.IgnoresCase())
	in.rules.IgnoreCase(theirs.Catalog.IgnoresCase())
	lacks := func(what string) error {
		return fmt.Errorf("the mirror %s may lack %s: select only what its job %s does", in.Snapshot.URL, what, in.Snapshot.Job)
	}
	for _, pattern := range r.job.Tables {
		// As a name, a pattern is matched only by one that is at least as wide.
		schema, table, _ := strings.Cut(pattern, ".")
		if schema == "*" && in.URL.Database() != "" {
			schema = in.URL.Database()
		}
		if !mirrored.Selects(model.Name{Schema: schema, Table: table}) {
			return theirs, lacks(pattern)
		}
	}
	for _, table := range theirs.Catalog.Tables() {
		if in.rules.Selects(table.Name) && !mirrored.Selects(table.Name) {
			return theirs, lacks(table.Name.String())
		}
	}
	for _, pattern := range state.Scope.Exclude {
		if schema, table, _ := strings.Cut(pattern, "."); in.rules.Selects(model.Name{Schema: schema, Table: table}) {
			return theirs, lacks(pattern)
		}
	}
	return checkpoint.Source{Position: theirs.Position, Catalog: theirs.Catalog, Server: theirs.Server},
		in.checkHistory(ctx, theirs.Position)
}

// fellBehind tells a job that is to rescue itself that the cluster no longer has what it needs.
func (r *runner) fellBehind(ctx context.Context) bool {
	if r.job.OnGap != jobfile.GapResnapshot {
		return false
	}
	_, purged := errors.AsType[*endpoint.PurgedError](r.checkHistory(ctx))
	return purged
}

// resnapshot clears the targets for a new copy from the mirrors. Once it has begun, the old checkpoint is of no more use.
func (r *runner) resnapshot(ctx context.Context, scope checkpoint.Scope) error {
	if err := r.openReaders(); err != nil {
		return err
	}
	fresh := make([]checkpoint.Source, len(r.inputs))
	for i := range fresh {
		var err error
		if fresh[i], err = r.locateInMirror(ctx, i); err != nil {
			return fmt.Errorf("the job has fallen behind the cluster's log, and cannot start over: %w", err)
		}
	}
	r.log.Warn("the job has fallen behind the cluster's log, and copies its tables anew from the mirror")
	r.state.Abandoned = true
	if err := r.save(ctx); err != nil {
		return err
	}
	for _, feeders := range r.feeders {
		f, err := r.feedOf(feeders[0])
		if err != nil {
			return err
		}
		now := fresh[f.source].Catalog.Table(f.from.Name)
		if err := r.eachOutlet(func(i int, o *outlet) error {
			if o.URL.Can.Tables && (now == nil || outline(now) != outline(f.from)) {
				return o.writer.Alter(ctx, &model.Transaction{Source: f.source,
					DDL: &model.DDL{Kind: model.DropTable, Tables: []model.TableChange{{Before: f.placed[i]}}}})
			}
			// An earlier attempt may have dropped it, by an earlier definition.
			if _, err := o.writer.Prepare(ctx, f.placed[i]); err != nil {
				return err
			}
			return o.writer.Empty(ctx, f.placed[i])
		}); err != nil {
			return err
		}
	}
	r.closeOutlets()
	if err := r.openOutlets(anyTarget); err != nil {
		return err
	}
	return r.begin(ctx, scope, true)
}

// rescuable makes a failure pass if the next attempt will start over from the mirror.
func (r *runner) rescuable(ctx context.Context, err error) error {
	if err != nil && !errors.Is(err, endpoint.ErrTakenOver) && r.fellBehind(ctx) {
		return endpoint.Retryable(err)
	}
	return err
}
