package applier

import (
	"context"
	"fmt"
	"slices"

	"binraft/applier/catalog"
	"binraft/applier/checkpoint"
	"binraft/applier/cluster"
	"binraft/applier/jobfile"
	"binraft/applier/preflight"
	"binraft/applier/rules"
	"binraft/applier/stream"
	"binraft/internal/source"
)

// start checks both ends, and gives a new job its first checkpoint.
func (r *runner) start(ctx context.Context) (err error) {
	for i, source := range r.job.Sources {
		in := &input{Source: source}
		if in.rules, err = rules.New(r.life, r.job, i); err != nil {
			return err
		}
		r.inputs = append(r.inputs, in)
	}
	scope, fresh := scopeOf(r.job), r.state == nil
	if !fresh {
		if err := r.checkResume(scope); err != nil {
			return err
		}
	}
	if fresh || r.state.Phase == checkpoint.Copying || r.state.Phase == checkpoint.CatchingUp {
		if err := r.checkSources(ctx); err != nil {
			return err
		}
	}
	if r.rejects, err = openRejects(r.job, fresh, r.progress); err != nil {
		return err
	}
	if err := r.openOutlets(anyURL); err != nil {
		return err
	}
	if fresh {
		if err = r.begin(ctx, scope, r.job.Mode != jobfile.ModeIncremental); err != nil {
			r.state = nil
		}
		return err
	}
	r.indexFeeders()
	r.publish()
	positions := r.positions()
	r.saver.held.Store(&positions)
	if err := r.fence(ctx); err != nil {
		return err
	}
	if r.state.Abandoned || r.fellBehind(ctx) {
		return r.resnapshot(ctx, scope)
	}
	if err := r.checkHistory(ctx); err != nil {
		return err
	}
	return r.pair(ctx, false)
}

func scopeOf(job *jobfile.Job) checkpoint.Scope {
	scope := checkpoint.Scope{Tables: job.Tables, Exclude: job.Exclude, Log: true, Mirror: keepsMirror(job), TwoWay: !job.TwoWay.IsZero(),
		Rules: job.RulesDigest()}
	add := func(role string, url jobfile.URL) {
		end := role + " " + url.Scheme
		if isDatabase(url) {
			end += "/" + url.Database()
		}
		scope.Ends = append(scope.Ends, end)
	}
	for _, source := range job.Sources {
		add("source", source.URL)
		scope.Log = scope.Log && !source.Binlog.IsZero()
	}
	for _, target := range job.Targets {
		for _, url := range target.Shards {
			add("target", url)
			scope.Log = scope.Log && !slices.Contains([]string{"csv", "jsonl", "parquet"}, url.Scheme)
		}
	}
	return scope
}

func copiesDistinctRows(job *jobfile.Job) bool {
	from := job.Sources[0]
	return len(job.Sources) == 1 && from.URL.Scheme == "mysql" && from.Binlog.IsZero() && len(job.Rules) == 0 &&
		len(job.Targets) == 1 && !job.Accepts(jobfile.AcceptExistingRows)
}

// checkResume refuses a job file that asks for rows which the checkpoint has passed over.
func (r *runner) checkResume(scope checkpoint.Scope) error {
	was, phase := r.state.Scope, r.state.Phase
	const fix = "undo that, give the rest a job of its own, or start over with `binraft job reset`"
	within := func(some, all []string) bool {
		return !slices.ContainsFunc(some, func(pattern string) bool { return !slices.Contains(all, pattern) })
	}
	switch {
	case !slices.Equal(was.Ends, scope.Ends) || was.Log != scope.Log || was.TwoWay != scope.TwoWay:
		return fmt.Errorf("job %s has other sources, binlogs, targets, shards or directions than when it began: %s", r.job.Name, fix)
	case !within(scope.Tables, was.Tables) || !within(was.Exclude, scope.Exclude):
		return fmt.Errorf("job %s may select more tables than when it began, and would miss their rows: %s", r.job.Name, fix)
	case r.job.Mode == jobfile.ModeIncremental && r.job.OnGap != jobfile.GapResnapshot && (phase == checkpoint.Copying || phase == checkpoint.CatchingUp):
		return fmt.Errorf("the copy of job %s is not finished: run it with mode all or full first", r.job.Name)
	case was.Rules != scope.Rules:
		r.log.Warn("the rules have changed, and rows written so far follow the old ones: `binraft job check --repair` rewrites them")
	}
	scope.Mirror = scope.Mirror && was.Mirror
	r.state.Scope = scope
	for i := range r.state.Sources {
		at := &r.state.Sources[i]
		at.Copies = slices.DeleteFunc(at.Copies, func(c *checkpoint.Copy) bool { return !r.inputs[i].rules.Selects(c.Table) })
	}
	return nil
}

func (r *runner) checkSources(ctx context.Context) error {
	for i, in := range r.inputs {
		if in.URL.Scheme == "mysql" && in.Snapshot.URL.IsZero() {
			if err := preflight.Source(ctx, r.job, i, r.log); err != nil {
				return err
			}
		}
	}
	return r.openReaders()
}

func (r *runner) checkHistory(ctx context.Context) error {
	for i := 0; r.state.Scope.Log && i < len(r.inputs); i++ {
		if err := preflight.History(ctx, r.inputs[i].Binlog.Endpoints(), r.state.Sources[i].Position); err != nil {
			return err
		}
	}
	return nil
}

// begin fixes where a new job starts, and makes its tables.
func (r *runner) begin(ctx context.Context, scope checkpoint.Scope, copies bool) error {
	r.state = &checkpoint.State{Phase: checkpoint.Copying, Scope: scope, Sources: make([]checkpoint.Source, len(r.inputs))}
	if !copies {
		r.state.Phase = checkpoint.Streaming
	}
	for i, in := range r.inputs {
		if err := r.locate(ctx, i); err != nil {
			return fmt.Errorf("source %s: %w", in.copyURL(), err)
		}
	}
	r.indexFeeders()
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
	if scope.Log {
		if err := r.hold(ctx, r.positions()); err != nil {
			return err
		}
	}
	r.saver.definitions = true
	return r.save(ctx)
}

// locate finds a source's start position, and the definitions there.
func (r *runner) locate(ctx context.Context, i int) (err error) {
	in, at := r.inputs[i], &r.state.Sources[i]
	if in.mirror != nil {
		*at, err = r.locateInMirror(ctx, i)
		return err
	}
	if in.mysql != nil {
		if err := in.mysql.Do(ctx, func(conn *source.Bulk) (err error) {
			at.Server, err = describeServer(conn)
			return err
		}); err != nil {
			return err
		}
	}
	if !r.state.Scope.Log {
		tables, err := in.reader.Tables(ctx, in.rules.Selects)
		at.Catalog = catalog.New(tables)
		return err
	}
	from, err := cluster.Start(ctx, in.Binlog.Endpoints(), r.job.StartFrom)
	if err != nil {
		return err
	}
	info, err := cluster.Describe(ctx, in.Binlog.Endpoints())
	if err != nil {
		return err
	}
	return in.mysql.Do(ctx, func(conn *source.Bulk) (err error) {
		at.Catalog, at.Position, err = stream.Definitions(ctx, conn, r.streamConfig(i, at), from)
		if from == nil {
			// What the source was accepted without is not in its rows, and must not be replayed over them.
			at.Position, at.Server.Lacks = at.Position.Union(info.Lost), info.Lost
		}
		return err
	})
}

func describeServer(conn *source.Bulk) (server checkpoint.Server, err error) {
	settings, err := conn.Pairs("SHOW GLOBAL VARIABLES WHERE variable_name IN ('server_uuid', 'binlog_row_image', 'innodb_native_foreign_keys')")
	if err != nil {
		return server, err
	}
	server = checkpoint.Server{UUID: settings["server_uuid"], PartialRows: settings["binlog_row_image"] != "FULL",
		LogsCascades: settings["innodb_native_foreign_keys"] == "OFF"}
	server.SystemOffset, err = conn.Value(source.ZoneOffsetSQL)
	return server, err
}
