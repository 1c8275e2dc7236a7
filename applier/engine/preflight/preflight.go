// Package preflight refuses a job whose sources and targets cannot give it what it needs, before
// anything is written. One error lists all that is missing, each refusal with its fix.
// The checks themselves are the connectors'. This package gives each its part of the job, and makes the report.
package preflight

import (
	"context"
	"fmt"
	"slices"

	"github.com/sirupsen/logrus"

	"binraft/applier/connector"
	"binraft/applier/endpoint"
	"binraft/applier/engine/checkpoint"
	"binraft/applier/engine/throttle"
	"binraft/applier/jobfile"
	"binraft/applier/model"
	"binraft/internal/mysql/client"
	"binraft/internal/mysql/grants"
)

// Attempt is a start of a job, or a new try after an error.
type Attempt struct {
	Job *jobfile.Job
	// Checkpoint is nil for a new job, and if CheckpointErr tells why it could not be read.
	Checkpoint    *checkpoint.State
	CheckpointErr error
	// Retry tells that this runner has had the job before.
	Retry bool
	// Edited tells that the file selects other tables than the checkpoint's, or has other rules. Widened adds that it may select more.
	Edited, Widened bool
	// SourcesOnly is for a caller that brings its own writer.
	SourcesOnly bool
	Connectors  connector.Table
	Log         logrus.FieldLogger
}

// Check inspects the sources and the targets, and changes nothing. The error is Retryable only if each failure is.
func (a *Attempt) Check(ctx context.Context) error {
	found := a.begin()
	if err := a.checkAll(ctx, found, func(from *source) { from.check(ctx) }, !a.SourcesOnly); err != nil {
		return err
	}
	// A job that has run gives way instead, and says why.
	if !a.Retry {
		for _, problem := range throttle.Check(ctx, a.Job, a.Connectors) {
			found.Note(problem)
		}
	}
	// The check of a MySQL server has said better why it refused the checkpoint.
	if found.Empty() || client.ErrorCode(a.CheckpointErr) == 0 {
		found.Note(a.CheckpointErr)
	}
	return verdict(ctx, found, "job "+a.Job.Name+" cannot run")
}

// ForCutover adds to a report all that a new job would be refused for on its sources, and with targets on those too.
// It returns the privileges that the job may come to need.
func (a *Attempt) ForCutover(ctx context.Context, targets bool, report *grants.Report) (advised map[*grants.Account][]grants.Need) {
	found := a.begin()
	found.Report = *report
	defer func() { *report = found.Report }()
	if err := a.checkAll(ctx, found, func(from *source) { from.check(ctx) }, targets); err != nil {
		found.Note(err)
		return nil
	}
	return found.Advised
}

// Visible refuses an account from which a source may hide selected tables, or columns of them. A check would pass those over.
func Visible(ctx context.Context, job *jobfile.Job, log logrus.FieldLogger) error {
	return (&Attempt{Job: job, Log: log}).checkEach(ctx, "cannot be checked", func(from *source) {
		if visible := connector.Of(from.URL).Preflight.Visible; visible != nil {
			from.Note(visible(ctx, &from.SourceCheck))
		}
	})
}

// ReportedFilters refuses a running job whose source, by the cluster's word, has stopped logging its tables.
func (a *Attempt) ReportedFilters(ctx context.Context) error {
	return a.checkEach(ctx, "cannot go on", func(from *source) { from.checkLog(ctx) })
}

// begin returns the attempt as connectors see it, with no findings yet.
func (a *Attempt) begin() *endpoint.Attempt {
	reads := a.Checkpoint == nil || a.Checkpoint.Phase == checkpoint.Copying || a.Checkpoint.Phase == checkpoint.CatchingUp
	return &endpoint.Attempt{Policy: a.Job.Policy(), Begun: a.Checkpoint != nil, MayHaveBegun: a.CheckpointErr != nil, Retry: a.Retry,
		ReadsSources: reads || a.Widened, Copies: reads && a.Job.Mode != jobfile.ModeIncremental, HasLog: a.Job.HasLog(), Log: a.Log}
}

// checkEach runs one check on each source.
func (a *Attempt) checkEach(ctx context.Context, outcome string, check func(*source)) error {
	found := a.begin()
	if err := a.checkAll(ctx, found, check, false); err != nil {
		return err
	}
	return verdict(ctx, found, "job "+a.Job.Name+" "+outcome)
}

// checkAll fails only for rules that do not compile.
func (a *Attempt) checkAll(ctx context.Context, found *endpoint.Attempt, check func(*source), targets bool) error {
	var sources []*source
	for number := range a.Job.Sources {
		from, err := a.source(ctx, found, number)
		if err != nil {
			return err
		}
		defer from.rules.Close()
		check(from)
		sources = append(sources, from)
	}
	if targets {
		a.checkTargets(ctx, found, sources)
	}
	return nil
}

func (a *Attempt) checkTargets(ctx context.Context, found *endpoint.Attempt, sources []*source) {
	run := func(role string, check func(context.Context, *endpoint.TargetCheck) error, url endpoint.URL, sources []*source) {
		if check == nil {
			return
		}
		target := &endpoint.TargetCheck{Attempt: found, URL: url, Tables: targetTables(url, sources),
			Current: !found.Begun && !found.MayHaveBegun && (a.Job.StartFrom == "" || a.Job.StartFrom == "now")}
		for _, from := range sources {
			target.Sources = append(target.Sources, &from.SourceCheck)
		}
		if err := check(ctx, target); err != nil {
			found.Note(fmt.Errorf("%s %s: %w", role, url, err))
		}
	}
	for _, target := range a.Job.Targets {
		for _, url := range target.Shards {
			run("target", a.Connectors.Of(url).Preflight.Target, url, sources)
		}
	}
	run("checkpoint", a.Connectors.Of(a.Job.Checkpoint).Preflight.Store, a.Job.Checkpoint, nil)
}

// targetTables returns the job's tables as a target gets them.
func targetTables(url endpoint.URL, sources []*source) (tables []*model.Table) {
	for _, from := range sources {
		for _, table := range from.Tables {
			name := url.Place(from.rules.Rename(table.Name))
			// A rule that does not fit is refused when the job binds it.
			shape := &model.Table{Name: name, Unknown: "its rule does not fit"}
			if route, err := from.rules.Bind(table); err == nil && table.Unknown == "" {
				shape = route.To.Named(name)
			}
			tables = append(tables, shape)
		}
	}
	slices.SortStableFunc(tables, func(a, b *model.Table) int { return a.Name.Compare(b.Name) })
	return slices.CompactFunc(tables, func(a, b *model.Table) bool { return a.Name == b.Name })
}

// verdict makes one error of the findings, or nil.
func verdict(ctx context.Context, found *endpoint.Attempt, heading string) error {
	switch {
	case ctx.Err() != nil:
		return ctx.Err()
	case found.Empty():
		return nil
	case found.Retryable() && found.Restarting != nil:
		return causedError{text: heading + ":" + found.Err().Error(), cause: found.Restarting}
	case found.Retryable():
		return endpoint.Retryable(fmt.Errorf("%s:%w", heading, found.Err()))
	}
	for account, needs := range found.Advised {
		found.Require(account, needs...)
	}
	return fmt.Errorf("%s:%w", heading, found.Err())
}

// causedError has a text that tells of its cause already.
type causedError struct {
	text  string
	cause error
}

func (e causedError) Error() string { return e.text }
func (e causedError) Unwrap() error { return e.cause }
