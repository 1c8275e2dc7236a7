package applier

import (
	"context"
	"fmt"

	"binraft/applier/connector/mysql/catalog"
	"binraft/applier/engine/checkpoint"
	"binraft/applier/jobfile"
	"binraft/applier/rules"
)

// start opens both ends, and gives a new job its first checkpoint.
func (r *runner) start(ctx context.Context) (err error) {
	for i, source := range r.job.Sources {
		in := &input{Source: source}
		if in.rules, err = rules.New(r.life, r.job, i); err != nil {
			return err
		}
		r.inputs = append(r.inputs, in)
		in.changes = r.options.Connectors.OpenChanges(r.changeSettings(i))
	}
	scope, fresh := scopeOf(r.job), r.state == nil
	if keepsRows(r.job) {
		scope.Outline = r.inputs[0].rules.Outline()
	}
	if !fresh {
		if err := r.checkResume(ctx, scope); err != nil {
			return err
		}
	}
	if fresh || r.state.Phase == checkpoint.Copying || r.state.Phase == checkpoint.CatchingUp {
		if err := r.openReaders(); err != nil {
			return err
		}
	}
	if err := r.claimHolds(ctx); err != nil {
		return err
	}
	if r.rejects, err = openRejects(r.job, fresh, r.progress); err != nil {
		return err
	}
	if err := r.openOutlets(anyTarget); err != nil {
		return err
	}
	if fresh {
		if err = r.begin(ctx, scope, r.job.Mode != jobfile.ModeIncremental); err != nil {
			r.state = nil
		}
		return err
	}
	r.indexFeeders()
	if err := checkPlaces(ctx, r, nil, false); err != nil {
		return err
	}
	r.publish()
	positions := r.positions()
	r.saver.held.Store(&positions)
	if err := r.fence(ctx); err != nil {
		return err
	}
	if err := checkEdits(ctx, r, scope); err != nil {
		return err
	}
	r.state.Scope.Rules, r.state.Scope.Outline = scope.Rules, scope.Outline
	if r.needsNoMoreLog() {
		return nil
	}
	if r.state.Abandoned || r.fellBehind(ctx) {
		return r.resnapshot(ctx, scope)
	}
	if err := r.checkHistory(ctx); err != nil {
		return err
	}
	return r.pair(ctx, false)
}

func (r *runner) checkHistory(ctx context.Context) error {
	for i := 0; r.state.Scope.Log && i < len(r.inputs); i++ {
		if err := r.inputs[i].checkHistory(ctx, r.state.Sources[i].Position); err != nil {
			return err
		}
	}
	return nil
}

// begin fixes where a new job starts, and makes its tables.
func (r *runner) begin(ctx context.Context, scope checkpoint.Scope, copies bool) error {
	names, err := listSources(ctx, r)
	if err != nil {
		return err
	}
	r.state = &checkpoint.State{ID: r.id, Phase: checkpoint.Copying, Scope: scope, Sources: make([]checkpoint.Source, len(r.inputs))}
	if !copies {
		r.state.Phase = checkpoint.Streaming
	}
	for i, in := range r.inputs {
		if err := r.locate(ctx, i); err != nil {
			return fmt.Errorf("source %s: %w", in.CopyURL(), err)
		}
	}
	if err := names.settleNew(ctx); err != nil {
		return err
	}
	r.indexFeeders()
	if err := checkPlaces(ctx, r, nil, true); err != nil {
		return err
	}
	if len(r.feeders) == 0 && !scope.Log {
		return fmt.Errorf("no table of the source matches %q", r.job.Tables)
	} else if len(r.feeders) == 0 {
		r.log.Warnf("no table of the source matches %q yet", r.job.Tables)
	}
	if err := r.checkHistory(ctx); err != nil {
		return err
	}
	// Records of an earlier job of this name, whose checkpoint is gone, must not pass for this one's.
	if err := r.forget(ctx); err != nil {
		return err
	}
	if err := r.fence(ctx); err != nil {
		return err
	}
	if err := r.pair(ctx, true); err != nil {
		return err
	}
	if err := r.admitTables(ctx); err != nil {
		return err
	}
	r.saver.definitions = true
	if err := r.save(ctx); err != nil {
		return err
	}
	return r.hold(ctx, r.positions())
}

// locate finds a source's start position, and the definitions there.
func (r *runner) locate(ctx context.Context, i int) (err error) {
	in, at := r.inputs[i], &r.state.Sources[i]
	if in.mirror != nil {
		*at, err = r.locateInMirror(ctx, i)
		return err
	}
	if in.reader.Live != nil {
		if at.Server, err = in.reader.Live.Describe(ctx); err != nil {
			return err
		}
	}
	if !r.state.Scope.Log {
		tables, err := in.reader.Tables(ctx, in.rules.Selects)
		at.Catalog = catalog.New(tables)
		return err
	}
	start, lacks, err := in.reader.Live.Locate(ctx, r.changeSettings(i), r.job.StartFrom)
	at.Position, at.Catalog, at.Server.Lacks = start.Position, start.Catalog, lacks
	return err
}
